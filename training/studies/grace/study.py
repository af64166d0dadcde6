"""The study's design: which stays fit the models, and which measure them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
import polars as pl

from scoring.notes.text import PAPER_SECTIONS
from training.reports.progress import progress
from training.reports.validation import Validation
from training.stats import metrics
from training.studies.grace.learners import Fitted, Learner, note_learners, structured_learners
from training.studies.grace.note_scores import NoteScores
from training.studies.grace.stays import scored_cohort
from training.tables import cohorts, splits
from training.tables.columns import DIED, NOTE_PROBABILITY

INTERNAL = "Internal"
FOLDS = 5
FEWEST_DEATHS = 30

_Model = TypeVar("_Model")


@dataclass(frozen=True, kw_only=True)
class GraceDesign:
    held_out: float | None = None
    """The share of patients for internal validation. With none, all are cross-validated."""
    temporal_from: int | None = None
    note_model: str = ""
    """Its name in the settings."""
    trials: int
    shap_notes: int
    resamples: int
    outside: Mapping[str, str] = field(default_factory=dict)
    """The tables' columns of outside predictions, and their names."""


@dataclass(frozen=True)
class GraceStudy:
    design: GraceDesign
    notes: NoteScores
    flows: dict[str, list[cohorts.Step]]
    development: pl.DataFrame
    sets: dict[str, pl.DataFrame]
    """Each validation set, with a column of held-out risks for each model."""
    models: dict[str, Fitted]
    """Fitted on the whole of `development`."""
    fold_models: list[dict[str, Fitted]]

    @classmethod
    def run(
        cls,
        data: Mapping[str, pl.DataFrame],
        external: Mapping[str, pl.DataFrame],
        notes: NoteScores,
        design: GraceDesign,
    ) -> Self:
        """`data` and `external` are tables from `stays.read_table`, by name."""
        rules = (*cohorts.GRACE_ICU, *cohorts.apart_from(*data.values()))
        read = {name: scored_cohort(t, rules, notes) for name, t in {**data, **external}.items()}
        _require_deaths(pl.concat(read[name].table[DIED] for name in data))
        ready = {name: _with_sections(cohort.table, notes) for name, cohort in read.items()}
        development, sets = _split(
            [ready[name] for name in data], {name: ready[name] for name in external}, design
        )
        learners = structured_learners(design.trials)
        if has_notes(development):
            learners |= note_learners()
        models = _fit(learners, development, "Fitting")
        sets = {name: _predict(models, table) for name, table in sets.items()}
        fold_models = []
        if INTERNAL not in sets:
            tested = []
            for fold, (train, test) in enumerate(splits.folds(development, DIED, FOLDS), 1):
                fold_models.append(_fit(learners, development[train], f"Fold {fold} of {FOLDS}"))
                tested.append(_predict(fold_models[-1], development[test]))
            sets = {INTERNAL: pl.concat(tested), **sets}
        flows = {name: stays.flow for name, stays in read.items()}
        return cls(design, notes, flows, development, sets, models, fold_models)

    def model(self, name: str, kind: type[_Model]) -> _Model:
        model = self.models[name]
        assert isinstance(model, kind)
        return model

    def validation(self, name: str, models: Mapping[str, str]) -> Validation:
        """The first model is cut at the development set's death rate."""
        cut_off = float(np.mean(self.development[DIED].to_numpy()))
        return Validation(self.sets[name], DIED, models, self.design.resamples, cut_off)


def has_notes(table: pl.DataFrame) -> bool:
    return table[NOTE_PROBABILITY].is_not_null().any()


def _with_sections(stays: pl.DataFrame, notes: NoteScores) -> pl.DataFrame:
    """Add the note model's probability for each section, under the section's name."""
    return stays.with_columns(
        notes.scores(stays, section)[NOTE_PROBABILITY].alias(section.value)
        for section in PAPER_SECTIONS
    )


def _split(
    data: Iterable[pl.DataFrame], external: Mapping[str, pl.DataFrame], design: GraceDesign
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    development = everyone = pl.concat(data, how="diagonal")
    sets = {}
    if design.temporal_from:
        development, sets["Temporal"] = splits.temporal_split(development, design.temporal_from)
    if design.held_out:
        development, internal = splits.random_split(development, design.held_out)
        sets = {INTERNAL: internal, **sets}
    _require_deaths(development[DIED])
    for name, table in external.items():
        sets[f"External: {name}"] = splits.external_split(everyone, table, name).validation
    return development, sets


def _require_deaths(died: pl.Series) -> None:
    metrics.require_both_outcomes(died, f"{DIED} in the development set", FEWEST_DEATHS)


def _fit(learners: Mapping[str, Learner], table: pl.DataFrame, stage: str) -> dict[str, Fitted]:
    return {name: learn(table) for name, learn in progress(learners.items(), stage)}


def _predict(models: Mapping[str, Fitted], table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(**{name: model.risk(table) for name, model in models.items()})
