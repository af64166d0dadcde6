"""Kinds of note and their sections, by LOINC code."""

import re
from enum import IntEnum

from fhir_mapping.concepts import URLS
from fhir_mapping.resources import DocumentReference
from scoring.chart import Section


class NoteKind(IntEnum):
    """The notes that describe a patient on arrival, the fullest first."""

    HISTORY_AND_PHYSICAL = 1
    EMERGENCY = 2
    CONSULT = 3
    TRIAGE = 4


NOTE_KINDS = {
    **dict.fromkeys(
        ("34117-2", "47039-3", "34094-3", "34763-3", "78249-0", "78307-6", "67851-6", "68552-9"),
        NoteKind.HISTORY_AND_PHYSICAL,
    ),
    **dict.fromkeys(("34111-5", "28568-4", "83818-5", "78337-3"), NoteKind.EMERGENCY),
    **dict.fromkeys(("11488-4", "51846-4", "78496-7"), NoteKind.CONSULT),
    "54094-8": NoteKind.TRIAGE,
}
DISCHARGE_NOTES = {"18842-5", "11490-0", "34105-7"}
OTHER_NOTES = {"11506-3", "18761-7", "34746-8"}

SECTION_CODES = {
    **dict.fromkeys(("10154-3", "46239-0", "29299-5"), Section.CHIEF_COMPLAINT),
    "10164-2": Section.PRESENT_ILLNESS,
    **dict.fromkeys(("42346-7", "10160-0"), Section.MEDICATIONS),
    "11348-0": Section.PAST_HISTORY,
    **dict.fromkeys(("29545-1", "10210-3"), Section.PHYSICAL_EXAM),
}
HINDSIGHT_SECTIONS = {"8648-8", "10183-2", "75311-1", "10184-0", "11535-2", "78375-3"}

# LOINC has hundreds of specialties' variants, and many sites code note types locally.
_NOT_ON_ARRIVAL = re.compile(r"death|deceased|progress|follow|nurs|summary")
_NAMES = {
    NoteKind.HISTORY_AND_PHYSICAL: r"\bh ?& ?p\b|history (and|&) physical|admission (\w+ )?note",
    NoteKind.TRIAGE: r"triage",
    NoteKind.EMERGENCY: r"\b(ed|emergency (department|medicine|room)) (\w+ )?notes?\b",
    NoteKind.CONSULT: r"\bconsult",
}


def note_kind(document: DocumentReference) -> NoteKind | None:
    """None for any other document. The type decides, or the category where the type is silent."""
    for concept in (document.type, *document.category):
        codes = {coding.code for coding in concept.coding if coding.system in URLS["loinc"]}
        names = " | ".join(concept.wordings).lower()
        if codes & DISCHARGE_NOTES or "discharge" in names:
            return None
        if known := codes & NOTE_KINDS.keys():
            return min(NOTE_KINDS[code] for code in known)
        if codes & OTHER_NOTES or _NOT_ON_ARRIVAL.search(names):
            return None
        if kind := next((k for k, pattern in _NAMES.items() if re.search(pattern, names)), None):
            return kind
    return None
