"""A set of models, with the files that say which stays they have seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from scoring.assessor import Assessor
from scoring.model_folder import BUNDLED
from scoring.models import load_assessor
from scoring.notes import NoteModel, load_note_model, note_folder
from scoring.notes.folder import NOTE_MODEL_FILE
from scoring.notes.starter import StarterModel
from scoring.risks import MORTALITY, RISKS, Risk
from training.models.provenance import CALIBRATED, TRAINED, fitted_on, stays_seen
from training.reports.report import Caution
from training.tables.stays import SHIFTED_DATE

PUBLISHED_GRACE_ICU_SAW = frozenset({"MIMIC-III", "MIMIC-IV"})
STARTER_ON_EICU = (
    "The starter note model's weights come from APACHE IVa's predictions for eICU's stays, and not "
    "from their outcomes. eICU's text is a pick list, so what the note adds here may not hold for "
    "prose."
)


@dataclass(frozen=True)
class Models:
    assessor: Assessor
    folder: Path | None
    note_model: str
    """Its name in the settings."""

    @classmethod
    def load(cls, folder: Path | None, note_model: str) -> Self:
        return cls(load_assessor(folder, load_note_model(note_model)), folder, note_model)

    @property
    def note_file(self) -> Path | None:
        has_file = isinstance(self.assessor.notes, NoteModel)
        return note_folder(self.note_model) / NOTE_MODEL_FILE if has_file else None

    def versions(self) -> dict[str, str]:
        versions = self.assessor.versions
        return {risk.model: versions[risk.key] for risk in RISKS} | {"Note model": versions["note"]}

    def file(self, risk: Risk) -> Path | None:
        """Return the folder's file, or else the bundled one. The published GRACE-ICU has none."""
        folders = [self.folder] if risk is MORTALITY else [self.folder, BUNDLED]
        places = (folder / risk.file for folder in folders if folder)
        return next((path for path in places if path.is_file()), None)

    def seen(self, risk: Risk, how: str) -> frozenset[str]:
        if file := self.file(risk):
            return stays_seen(file, how)
        return PUBLISHED_GRACE_ICU_SAW if how == TRAINED else frozenset()

    def link_cautions(self, days: pl.DataFrame) -> Iterator[Caution]:
        """Say if the bundled links are being measured on the data that they were fitted on."""
        fitted = frozenset() if self.folder else fitted_on(BUNDLED / MORTALITY.file)
        if shared := sorted(fitted.intersection(days["dataset"])):
            yield Caution(
                f"The link for later days was fitted on {' and '.join(shared)} data, so its "
                "calibration here is optimistic. The model card has held-out figures."
            )

    def trained_on(self, risk: Risk, stays: pl.DataFrame) -> bool:
        """Whether more than an intercept and a slope were fitted on any of the stays."""
        files = (self.file(risk), self.note_file if risk is MORTALITY else None)
        return any(not stays_seen(file).isdisjoint(stays["digest"]) for file in files if file)

    def cautions(self, risk: Risk, stays: pl.DataFrame, whose: str = "") -> Iterator[Caution]:
        """Say where a model is being measured on stays that it learned from."""
        seen = {f"{whose}{risk.model}": self.seen(risk, TRAINED) | self.seen(risk, CALIBRATED)}
        if risk is MORTALITY and self.note_file:
            seen["The note model"] = stays_seen(self.note_file)
            if isinstance(self.assessor.notes, StarterModel) and "eICU" in stays["dataset"]:
                yield Caution(STARTER_ON_EICU)
        sources = {*stays["dataset"], *(["MIMIC-IV"] if len(stays.filter(SHIFTED_DATE)) else [])}
        for model, names in seen.items():
            if count := stays["digest"].is_in(list(names)).sum():
                yield Caution(
                    f"{model} was fitted on {count:,} of these {len(stays):,} stays, so its "
                    "figures are optimistic. Measure it on later admissions, with --since."
                )
            if shared := sorted(names & sources):
                yield Caution(
                    f"{model} was fitted on {' and '.join(shared)} data. If these stays were "
                    "among them, its figures here are optimistic, and no external validation."
                )
