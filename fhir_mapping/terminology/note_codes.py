"""Kinds of note and their sections, by LOINC code."""

import re
from enum import IntEnum
from typing import TypeGuard

from fhir_mapping.r4.datatypes import CodeableConcept
from fhir_mapping.r4.resources import DocumentReference
from fhir_mapping.terminology.concepts import IGNORED, URLS, CodeTable
from scoring.chart import Section


class NoteKind(IntEnum):
    """The notes that describe a patient on arrival, the fullest first."""

    HISTORY_AND_PHYSICAL = 1
    EMERGENCY = 2
    INTENSIVE_CARE = 3
    CONSULT = 4
    TRIAGE = 5
    OTHER = 6
    """Never read."""


NOTE_KINDS = {
    **dict.fromkeys(
        ("34117-2", "47039-3", "34094-3", "34763-3", "78249-0", "78307-6", "67851-6", "68552-9"),
        NoteKind.HISTORY_AND_PHYSICAL,
    ),
    **dict.fromkeys(("34111-5", "28568-4", "83818-5", "78337-3"), NoteKind.EMERGENCY),
    **dict.fromkeys(("34754-2", "78496-7"), NoteKind.INTENSIVE_CARE),
    **dict.fromkeys(("11488-4", "51846-4"), NoteKind.CONSULT),
    "54094-8": NoteKind.TRIAGE,
    **dict.fromkeys(("11506-3", "18761-7", "34746-8"), NoteKind.OTHER),
}
DISCHARGE_NOTES = {"18842-5", "11490-0", "34105-7"}
_NEVER_READ = {*DISCHARGE_NOTES, "34746-8"}

SECTION_CODES = {
    **dict.fromkeys(("10154-3", "46239-0", "29299-5"), Section.CHIEF_COMPLAINT),
    "10164-2": Section.PRESENT_ILLNESS,
    **dict.fromkeys(("42346-7", "10160-0"), Section.MEDICATIONS),
    "11348-0": Section.PAST_HISTORY,
    **dict.fromkeys(("29545-1", "10210-3"), Section.PHYSICAL_EXAM),
    **dict.fromkeys(("51848-0", "51847-2"), Section.ASSESSMENT),
    **dict.fromkeys(("18776-5", "42348-3"), Section.PLAN),
}
HINDSIGHT_SECTIONS = {"8648-8", "10183-2", "75311-1", "10184-0", "11535-2", "78375-3"}

# LOINC has hundreds of specialties' variants, and many sites code note types locally.
_NAMES = {
    NoteKind.OTHER: r"death|deceased|progress|follow|nurs|summary",
    NoteKind.HISTORY_AND_PHYSICAL: (
        r"\bh ?(&|and) ?p\b|history (and|&) physical|admission (\w+ )?note|icu admission$"
    ),
    NoteKind.TRIAGE: r"triage",
    NoteKind.EMERGENCY: r"\b(ed|emergency (department|medicine|room)) (\w+ )?notes?\b",
    NoteKind.CONSULT: r"\bconsult",
}
_OF_THE_ICU = re.compile(r"\b([a-z]{0,2}icu|itu|(intensive|critical) care|intensivist)\b")
_NOT_BY_A_DOCTOR = re.compile(r"nurs|\brn\b|therap|pharm|nutrition|diet|social|chaplain")
_OF_THE_END_OR_A_PROCEDURE = re.compile(r"discharge|death|deceased|summary|procedure")
_OF_A_SPECIALTY = re.compile(r"olog|surg|ortho|psych|infectious|palliat|renal|pain|wound")


def note_kind(document: DocumentReference, codes: CodeTable) -> NoteKind | None:
    """The type decides or, where that says nothing, the category. None if neither does."""
    kinds = (_kind(concept, codes) for concept in (document.type, *document.category))
    kind = next(filter(None, kinds), None)
    is_excluded = codes.find(document.type) == IGNORED or _loinc(document.type) & _NEVER_READ
    if kind in (None, NoteKind.OTHER) and is_the_icus(document) and not is_excluded:
        return NoteKind.INTENSIVE_CARE  # an ICU often admits a ward's patient with a progress note
    return kind


def is_the_icus(document: DocumentReference) -> bool:
    """Return whether its type or title says that an ICU's doctor wrote it."""
    names = _names(document)
    if _NOT_BY_A_DOCTOR.search(names) or _OF_THE_END_OR_A_PROCEDURE.search(names):
        return False
    kinds = map(NOTE_KINDS.get, _loinc(document.type))
    return NoteKind.INTENSIVE_CARE in kinds or bool(_OF_THE_ICU.search(names))


def is_another_specialtys(document: DocumentReference) -> bool:
    names = _names(document)
    return bool(_OF_A_SPECIALTY.search(names) or _NOT_BY_A_DOCTOR.search(names))


def _names(document: DocumentReference) -> str:
    return " | ".join([*document.type.wordings, document.description]).lower()


def _loinc(concept: CodeableConcept) -> set[str]:
    return {coding.code for coding in concept.coding if coding.system in URLS["loinc"]}


def is_on_arrival(kind: NoteKind | None) -> TypeGuard[NoteKind]:
    return kind is not None and kind is not NoteKind.OTHER


def _kind(concept: CodeableConcept, table: CodeTable) -> NoteKind | None:
    codes = _loinc(concept)
    names = " | ".join(concept.wordings).lower()
    if codes & DISCHARGE_NOTES or "discharge" in names:
        return NoteKind.OTHER
    if (mapped := table.find(concept)) and mapped.name == "note":
        return NoteKind[mapped.answer.upper().replace("-", "_")]
    if known := codes & NOTE_KINDS.keys():
        return min(NOTE_KINDS[code] for code in known)
    if mapped == IGNORED:
        return NoteKind.OTHER
    return next((kind for kind, pattern in _NAMES.items() if re.search(pattern, names)), None)
