"""The served models as a committee sees them: a summary of each, and its HTI-1 attributes."""

import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from msgspec import Struct

from cds_service.governance import summaries
from cds_service.governance.summaries import Summary
from cds_service.service import Service
from scoring.accuracy import GroupAccuracy
from scoring.assessment import NoteModelKind
from scoring.errors import InputError
from scoring.evidence import Evidence, model_file
from scoring.notes import note_folder
from scoring.notes.folder import NOTE_MODEL_FILE
from scoring.risks import MORTALITY, RISKS, Risk

_OTHER_MODEL = "This hospital serves another model than the bundled one, whose answer is left out."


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
    summary: Summary
    provenance: dict[str, Any]
    """What its file says of where it came from."""
    attributes: list[Attribute]


def source_attributes(service: Service) -> list[ModelAttributes]:
    """Describe each risk's model, and then the note model, which is an input of GRACE-ICU."""
    settings, evidence = service.settings, service.evidence
    models = [_describe(risk, evidence[risk], service) for risk in RISKS]
    numbers = {attribute.number for attribute in models[0].attributes}
    known = numbers | {f"{risk.key}.{number}" for risk in RISKS for number in numbers}
    if unknown := sorted(settings.source_attributes.keys() - known):
        raise InputError(f'source_attributes: "{unknown[0]}" is no attribute, as "8.i" is')
    return [*models, _describe_notes(evidence[MORTALITY], service)]


def _describe(risk: Risk, evidence: Evidence, service: Service) -> ModelAttributes:
    settings, model, file = service.settings, service.assessor.models[risk.key], evidence.file
    links, local, open_data = summaries.links_of(model), evidence.local, evidence.open_data
    here = local if model.calibrated else None
    facts = {
        "version": model.version,
        "inputs": ", ".join(file.features if file else sorted(risk.features)).replace("_", " "),
        "note_model": service.assessor.notes.version,
        "later_days": summaries.later_days(links),
        "further_patients": summaries.further_patients(links),
        "open_data": _figures([open_data.cohort] if open_data else []),
        "local": _figures([here.cohort]) if here else summaries.NOT_CALIBRATED,
        "local_groups": _figures(here.weakest if here else []),
    }
    attributes = []
    for number, section, entry in _entries():
        answer = (entry.get(risk.key) or entry.get("answer", "Not stated.")).format_map(facts)
        if entry.get("development") and not evidence.descends_from_bundled:
            answer = _figures([local.cohort]) if local and number == "7.i" else _OTHER_MODEL
        added = settings.source_attributes
        adds = added.get(f"{risk.key}.{number}", added.get(number))
        attributes.append(Attribute(number, section, entry["question"], answer, adds))
    answers = {attribute.number: attribute.answer for attribute in attributes}
    summary = summaries.risk_summary(model, evidence, answers, settings.cards.warning_level(risk))
    name, provenance = f"{risk.model}: {risk.outcome}", file.provenance if file else {}
    return ModelAttributes(risk.key, name, model.version, summary, provenance, attributes)


def _describe_notes(mortality: Evidence, service: Service) -> ModelAttributes:
    model, table = service.note_model, _table("note_models")
    file = model_file(note_folder(service.settings.note_model), NOTE_MODEL_FILE) if model else None
    words = table["any"] | table[model.kind if model else NoteModelKind.NONE]
    summary = summaries.note_summary(words, file, mortality)
    version, provenance = service.assessor.notes.version, file.provenance if file else {}
    return ModelAttributes("note", words["name"], version, summary, provenance, [])


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "data" / f"{name}.toml").read_text(encoding="utf-8"))


def _entries() -> Iterator[tuple[str, str, dict[str, Any]]]:
    for number, section in _table("source_attributes").items():
        title = section.pop("title")
        for item, entry in section.items():
            yield f"{number}.{item}", title, entry


def _figures(groups: Sequence[GroupAccuracy]) -> str:
    said = (
        f"{group.name}: {group.stays:,} stays with {group.events:,} events, AUROC "
        f"{group.auroc}, observed / expected {group.oe_ratio}."
        for group in groups
    )
    return " ".join(said) or "No figures are recorded for the model as it is served."
