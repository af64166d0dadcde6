"""MIMIC's diagnoses, which are coded at discharge, and its notes."""

import re

from fhir_mapping.documents.sections import find_sections
from scoring.chart import Diagnosis, Note, Section, Timing
from scoring.diagnoses import Terminology, categories
from scoring.notes.text import PAPER_SECTIONS
from training.datasets.database import Database, Events
from training.datasets.mimic.stays import Edition

NOTE_TABLES = {
    "noteevents": (
        "category TEXT, description TEXT, iserror TEXT",
        "category ILIKE 'discharge summary' AND description ILIKE 'report'"
        " AND iserror IS DISTINCT FROM '1'",
    ),
    "discharge": ("note_type TEXT", "note_type ILIKE 'DS'"),
}
"""The columns and the condition that pick out discharge summaries, without their addenda."""

_DISCHARGE = re.compile("discharge", re.IGNORECASE)
_END_OF_THE_STAY = re.compile(
    r"discharge|\bd/?c\b(?!['’]?e?d\b)|expired|deceased|\bdied|\bdead\b"
    r"|\bdeath|passed away|pronounced (at|by)|autopsy",
    re.IGNORECASE,
)


def gather_history(database: Database, edition: Edition) -> None:
    columns, code, version = {
        Edition.III: ("icd9_code TEXT", "icd9_code", "9"),
        Edition.IV: ("icd_code TEXT, icd_version INT", "icd_code", "icd_version"),
    }[edition]
    database.gather(
        "diagnoses_icd",
        f"hadm_id BIGINT, {columns}",
        f"""SELECT stay, 0, {code}, {version},
            if(source.hadm_id = stays.hadm_id, '{Timing.DISCHARGE}', '{Timing.HISTORY}')
        FROM source JOIN admissions USING (hadm_id) JOIN stays USING (subject_id)
        WHERE source.hadm_id = stays.hadm_id OR dischtime <= intime""",
        standing="true",
    )
    for table, (columns, summaries) in NOTE_TABLES.items():
        if table in database.tables:
            database.gather(
                table,
                f"hadm_id BIGINT, text TEXT, {columns}",
                f"""SELECT stay, 0, '', NULL, text
                FROM source JOIN stays USING (hadm_id) WHERE {summaries}""",
                standing="true",
            )


def diagnoses(events: Events) -> tuple[Diagnosis, ...]:
    found = {
        Diagnosis(
            categories(Terminology.ICD9 if version == 9 else Terminology.ICD10, code),
            Timing(timing),
            "diagnoses_icd",
        )
        for _, code, version, timing in events["diagnoses_icd"]
    }
    return tuple(sorted(found, key=lambda diagnosis: (diagnosis.timing, diagnosis.categories)))


def note(events: Events) -> Note | None:
    """As in the paper, the five sections that a discharge summary copies from the admission."""
    for table in NOTE_TABLES:
        found = [_admission_text(find_sections(summary.text)) for summary in events[table]]
        if sections := max(found, key=len, default=None):
            return Note(sections, (table,))
    return None


def _admission_text(sections: dict[Section, str]) -> dict[Section, str]:
    """Cut each section at the word "discharge", as the authors did.

    The exam is where a summary most often tells how the stay ended, so it is cut at the start of
    any sentence that does.
    """
    kept = {name: _DISCHARGE.split(sections.get(name, ""))[0] for name in PAPER_SECTIONS}
    exam = sections.get(Section.PHYSICAL_EXAM, "")
    if end := _END_OF_THE_STAY.search(exam):
        before = exam[: end.start()]
        kept[Section.PHYSICAL_EXAM] = before[: max(map(before.rfind, ".\n")) + 1]
    return {name: text.strip() for name, text in kept.items() if text.strip()}
