"""The study's design: what is fitted on which stays, and measured on which."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from scoring.model_folder import ModelFile
from scoring.plos.model import PlosModel
from training.datasets import Case
from training.reports.progress import progress
from training.studies.plos.model_file import model_file, trainable
from training.studies.plos.nested import SELECTED, Fold, cross_validate, risks_of
from training.studies.plos.paper import SAPS, PaperModels
from training.studies.plos.selection import SERVABLE, Choice, choose
from training.studies.plos.stays import PlosCohort
from training.studies.plos.withheld import withheld_risks
from training.tables import cohorts, splits
from training.tables.cohorts import Cohort, Rule
from training.tables.stays import PROLONGED, feature_table

INTERNAL = "The 30 % held out"
FEWEST_HOSPITALS = 10
"""To hold out some in the outer folds and some more in the inner ones."""


@dataclass(frozen=True, kw_only=True)
class PlosDesign:
    repeats: int
    resamples: int
    grid_search: bool


@dataclass(frozen=True)
class CohortStudy:
    """Everything that is measured in one cohort."""

    cohort: Cohort
    stays: PlosCohort
    by_patient: list[list[Fold]]
    """Each repeat's folds. The first repeat has every rival model too."""
    by_hospital: list[list[Fold]]
    choice: Choice
    """Chosen and fitted on all the stays."""
    paper_models: PaperModels
    """Fitted on 70 % of the patients, as in the paper."""
    flows: dict[str, list[cohorts.Step]]
    held_out: dict[str, pl.DataFrame]
    """The other 30 % and each external set, with a column of risks for each model."""

    @classmethod
    def run(
        cls,
        cohort: Cohort,
        external: Mapping[str, Cohort],
        design: PlosDesign,
        prepare: Callable[[PlosCohort], PlosCohort] = lambda stays: stays,
    ) -> Self:
        stays = prepare(trainable(cohort))
        unseen = {
            name: splits.external_split(cohort.table, other.table, name).validation
            for name, other in external.items()
        }
        others = {name: prepare(PlosCohort.of(table)) for name, table in unseen.items()}
        by_patient = [
            cross_validate(stays, seed, rivals=seed == 0)
            for seed in progress(range(design.repeats), "Folds by patient")
        ]
        by_hospital = [
            cross_validate(stays, seed, by_hospital=True)
            for seed in progress(range(design.repeats), "Folds by hospital")
            if stays.table["hospital"].n_unique() >= FEWEST_HOSPITALS
        ]
        choice = choose(stays, SERVABLE)
        development, internal = splits.random_split(stays.table, held_out=0.3)
        paper_models = PaperModels(development, design.grid_search)
        held_out = {INTERNAL: internal.with_columns(**paper_models.risks(internal))} | {
            name: other.table.with_columns(
                **paper_models.risks(other.table), **{SELECTED: choice.risk(other)}
            )
            for name, other in others.items()
        }
        flows = {name: other.flow for name, other in external.items()}
        return cls(cohort, stays, by_patient, by_hospital, choice, paper_models, flows, held_out)

    @property
    def first_repeat(self) -> pl.DataFrame:
        """The cohort's table, with each stay's fold and every model's out-of-fold risk."""
        risks = risks_of(self.by_patient[0])
        added = risks.select("stay", pl.exclude(self.stays.table.columns))
        return self.stays.table.join(added, on="stay", maintain_order="left")


@dataclass(frozen=True)
class PlosStudy:
    design: PlosDesign
    served: CohortStudy
    paper: CohortStudy
    file: ModelFile[PlosModel]
    shuffled: list[list[Fold]]
    """The served cohort, with its outcomes shuffled."""
    unblinded: list[list[Fold]]
    """The paper's cohort, with the inputs that give away who was still in ICU at hour 24."""
    withheld: pl.DataFrame

    @classmethod
    def run(
        cls,
        read: Callable[[], Iterable[Case]],
        external: Mapping[str, pl.DataFrame],
        design: PlosDesign,
    ) -> Self:
        """`read` is called twice, because a whole database's charts do not fit in memory."""
        table = feature_table(progress(read(), "Reading stays"))

        def each_external(rules: Sequence[Rule]) -> dict[str, Cohort]:
            rules = (*rules, *cohorts.apart_from(table))
            return {name: cohorts.select(other, rules) for name, other in external.items()}

        served = CohortStudy.run(
            cohorts.select(table, cohorts.PLOS_SERVED), each_external(cohorts.PLOS_SERVED), design
        )
        paper = CohortStudy.run(
            cohorts.select(table, cohorts.PLOS_PAPER),
            each_external(cohorts.PLOS_PAPER_EXTERNAL),
            design,
            PlosCohort.blind_to_hour_24,
        )
        first, seeds = served.by_patient[0], range(design.repeats)
        held_out_from = {stay: fold.model for fold in first for stay in fold.risks["stay"]}
        return cls(
            design,
            served,
            paper,
            model_file(served.stays, served.choice, first),
            shuffled=[cross_validate(served.stays.shuffled(seed), seed) for seed in seeds],
            unblinded=[cross_validate(PlosCohort.of(paper.cohort.table), seed) for seed in seeds],
            withheld=withheld_risks(progress(read(), "Withholding sources"), held_out_from),
        )

    def predictions(self) -> pl.DataFrame:
        return self.served.first_repeat.select(
            "stay", "fold", SELECTED, SAPS, "patient", outcome=pl.col(PROLONGED).cast(pl.Int8)
        )
