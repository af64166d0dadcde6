"""The figures that the model files hold, and which of them are of the models as they are served."""

from collections.abc import Mapping
from math import nan
from pathlib import Path
from typing import Any

from msgspec import Struct

from scoring.accuracy import Accuracy, GroupAccuracy, Interval
from scoring.assessment import NoteModelKind
from scoring.assessor import Assessor
from scoring.model_folder import BUNDLED, ModelFile, read_model
from scoring.notes.version import is_same_model
from scoring.risks import Risk


class Evidence(Struct, frozen=True, kw_only=True):
    file: ModelFile[Any] | None
    """The served one. A risk may have none."""
    descends_from_bundled: bool
    """It is the bundled model, or a recalibration of it."""
    local: Accuracy | None
    """From the hospital's own file."""
    open_data: Accuracy | None
    """Of the bundled model, and so from before any recalibration."""
    served: Accuracy | None
    """The one of those two that measured the model as it now stands."""
    remarks: list[str]
    """Sentences on the figures that are left out, or that are not quite of what is served."""


def evidence_for(risk: Risk, assessor: Assessor, folder: Path | None) -> Evidence:
    own, bundled = model_file(folder, risk.file), model_file(BUNDLED, risk.file)
    if own == bundled:
        own = None
    parent = own.provenance.get("recalibrates", own.model["version"]) if own else None
    descends = not parent or bool(bundled and _root(parent) == _root(bundled.model["version"]))
    notes, remarks = assessor.notes.version, list[str]()

    def as_served(file: ModelFile[Any] | None, whose: str) -> Accuracy | None:
        found = (file.accuracy or _from_format_1(file)) if file else None
        if found and found.without_note and notes == NoteModelKind.NONE:
            return found.without_note
        if not found or found.note_model in (None, notes):
            return found
        if is_same_model(found.note_model or "", notes):
            remarks.append(f"{whose} figures are with another version of the note model.")
            return found
        remarks.append(f"{whose} figures are left out: the note model was set otherwise for them.")
        return None

    local = as_served(own, "This hospital's")
    open_data = as_served(bundled, "The open data's") if descends else None
    return Evidence(
        file=own or bundled,
        descends_from_bundled=descends,
        local=local,
        open_data=open_data,
        served=local if own else open_data,
        remarks=remarks,
    )


def model_file(folder: Path | None, name: str) -> ModelFile[Any] | None:
    return read_model(folder / name, object) if folder and (folder / name).is_file() else None


def group_of_figures(name: str, stays: int, events: int, of: Mapping[str, Any]) -> GroupAccuracy:
    """Read the figures that a file's provenance holds. One that it lacks is NaN."""

    def interval(figure: Any) -> Interval:
        ends = figure if isinstance(figure, dict) else {"value": figure}
        return Interval(*(ends.get(end) or nan for end in ("value", "low", "high")))

    auroc, oe_ratio = interval(of.get("auroc")), interval(of.get("oe_ratio"))
    return GroupAccuracy(name=name, stays=stays, events=events, auroc=auroc, oe_ratio=oe_ratio)


def _root(version: str) -> str:
    """A recalibration, or a link for later days, adds "+" and a digest to a version."""
    return version.partition("+")[0]


def _from_format_1(file: ModelFile[Any]) -> Accuracy | None:
    made = file.provenance
    if not {"held_out", "stays", "events"} <= made.keys():
        return None
    by_set = made["held_out"]
    figures = by_set.get("after") or by_set.get("Internal") or by_set  # a calibration; a refit
    note_model = file.model.get("note_version")
    method = "Each stay was held out of the fit that scored it."
    if "note_score" in file.features and not note_model:
        method += " The file does not say which note model was in use."
    cohort = group_of_figures("Held-out stays", made["stays"], made["events"], figures)
    return Accuracy(cohort=cohort, method=method, note_model=note_model, warnings=())
