"""The HTI-1 source attributes of the served models: fixed wording, and the facts of their files."""

import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Struct

from cds_service.service import Service
from scoring.assessment import NoteModelKind
from scoring.errors import InputError
from scoring.grace.model import AXES, PUBLISHED
from scoring.model_folder import BUNDLED, ModelFile, read_model
from scoring.notes import note_folder
from scoring.notes.folder import NOTE_MODEL_FILE
from scoring.risks import RISKS, Risk

_OWN_MODEL = (
    "This hospital serves a model of its own, so the bundled model's answer does not apply."
)
_NOT_CALIBRATED = "The served model has not been calibrated for this hospital."
_FIGURES = {
    "auroc": "AUROC",
    "brier": "Brier score",
    "slope": "calibration slope",
    "oe_ratio": "observed / expected",
}


class Attribute(Struct, frozen=True):
    number: str
    """Its paragraph in the rule, such as `4.ii`."""
    section: str
    question: str
    answer: str
    hospital_adds: str | None


class ModelAttributes(Struct, frozen=True):
    key: str
    name: str
    version: str
    provenance: dict[str, Any]
    """What its file says of where it came from. The published GRACE-ICU has no file."""
    attributes: list[Attribute]


def source_attributes(service: Service) -> list[ModelAttributes]:
    """Describe each risk's model, and then the note model, which is an input of GRACE-ICU."""
    settings, versions = service.settings, service.assessor.versions
    models = [_describe(risk, service) for risk in RISKS]
    numbers = {attribute.number for attribute in models[0].attributes}
    known = numbers | {f"{risk.key}.{number}" for risk in RISKS for number in numbers}
    if unknown := sorted(settings.source_attributes.keys() - known):
        raise InputError(f'source_attributes: "{unknown[0]}" is no attribute, as "8.i" is')
    in_use = settings.note_model != NoteModelKind.NONE
    note = _file(note_folder(settings.note_model), NOTE_MODEL_FILE) if in_use else None
    provenance = note.provenance if note else {}
    return [*models, ModelAttributes("note", "Note model", versions["note"], provenance, [])]


def _describe(risk: Risk, service: Service) -> ModelAttributes:
    settings, versions = service.settings, service.assessor.versions
    own, bundled = (_file(folder, risk.file) for folder in (settings.models, BUNDLED))
    served = own or bundled
    bundled_version = bundled.model["version"] if bundled else PUBLISHED.version
    provenance = served.provenance if served else {}
    ours = {bundled_version, PUBLISHED.version}
    is_ours = not ours.isdisjoint((versions[risk.key], provenance.get("recalibrates")))
    calibrated = service.assessor.models[risk.key].calibrated
    facts = {
        "version": versions[risk.key],
        "inputs": ", ".join(served.features if served else AXES).replace("_", " "),
        "note_model": versions["note"],
        "fitted": _fit(bundled.provenance) if bundled else "",
        "local": _fit(provenance) if calibrated else _NOT_CALIBRATED,
    }
    attributes = []
    for number, section, entry in _entries():
        answer = (entry.get(risk.key) or entry.get("answer", "Not stated.")).format_map(facts)
        if entry.get("development") and not is_ours:
            answer = f"{_OWN_MODEL} {_fit(provenance) if number in ('4.i', '7.i') else ''}".strip()
        added = settings.source_attributes
        adds = added.get(f"{risk.key}.{number}", added.get(number))
        attributes.append(Attribute(number, section, entry["question"], answer, adds))
    name = f"{risk.model}: {risk.outcome}"
    return ModelAttributes(risk.key, name, versions[risk.key], provenance, attributes)


def _entries() -> Iterator[tuple[str, str, dict[str, Any]]]:
    table = files(__package__) / "data" / "source_attributes.toml"
    for number, section in tomllib.loads(table.read_text(encoding="utf-8")).items():
        title = section.pop("title")
        for item, entry in section.items():
            yield f"{number}.{item}", title, entry


def _file(folder: Path | None, name: str) -> ModelFile[Any] | None:
    return read_model(folder / name, object) if folder and (folder / name).is_file() else None


def _fit(provenance: Mapping[str, Any]) -> str:
    """Say what a model was fitted on, and how it did on held-out stays."""
    if not {"made", "stays", "events"} <= provenance.keys():
        return "Its file does not say what it was fitted on."
    fitted = "It was fitted on {made}, on {stays:,} stays with {events:,} events.".format_map(
        provenance
    )
    by_set = provenance.get("held_out", {})
    held_out = by_set.get("after") or by_set.get("Internal") or by_set  # a calibration; a refit
    figures = [f"{label} {_figure(held_out[k])}" for k, label in _FIGURES.items() if k in held_out]
    return f"{fitted} On held-out stays: {', '.join(figures)}." if figures else fitted


def _figure(figure: Any) -> str:
    if not isinstance(figure, dict):
        return "not measured" if figure is None else f"{figure:.2f}"
    value, low, high = (_figure(figure.get(key)) for key in ("value", "low", "high"))
    return f"{value} (95 % CI {low} to {high})"
