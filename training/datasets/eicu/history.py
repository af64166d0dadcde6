"""eICU's diagnoses and past history, and a note put together from its structured entries."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from scoring.builder import ChartBuilder
from scoring.chart import AdmissionType, Diagnosis, Note, Section, Timing
from scoring.diagnoses import Terminology, categories
from scoring.spreadsheet import bundled_table
from training.datasets.database import Database, Event, Events
from training.datasets.eicu.queries import gather

AFTER_SURGERY = ("operating room", "recovery room", "pacu")
NO_HISTORY_TAKEN = ("Performed", "Not Performed", "Not Obtainable")
NOTE_TABLES = ("admissiondx", "diagnosis", "admissiondrug", "pasthistory", "physicalexam")

_ICD9 = re.compile(r"\d|V|E\d{3}")  # the column mixes ICD-9 and ICD-10 codes
# APACHE's names end in advice to the coder, such as "(for hepatic see GI)", which names others.
_CODING_ADVICE = re.compile(r" ?\([^()]*\b(see|includ\w+|excluding)\b[^()]*\)", re.IGNORECASE)
# Numbers are inputs in their own right, and would count twice if the note held them too.
_NOT_A_FINDING = re.compile(r"Obtain Options|/GCS/(\w+ )?Score/|/GCS/\d|/Weight and|/Hemodynamic")


def gather_history(database: Database) -> None:
    gather(
        database,
        "admissiondx",
        timed="admitdxenteredoffset",
        columns="admitdxpath TEXT, admitdxname TEXT",
        select="admitdxpath, shift, admitdxname",  # a shift of 0 marks the stay's first unit
        standing=True,
    )
    gather(
        database,
        "diagnosis",
        timed="diagnosisoffset",
        columns="diagnosisstring TEXT, icd9code TEXT",
        select="diagnosisstring, NULL, icd9code",
        standing=True,
    )
    gather(
        database,
        "pasthistory",
        timed="pasthistoryoffset",
        entered="pasthistoryenteredoffset",
        columns="pasthistorypath TEXT, pasthistoryvalue TEXT",
        select="pasthistorypath, NULL, pasthistoryvalue",
        where="pasthistoryvalue NOT IN " + repr(NO_HISTORY_TAKEN),
        standing=True,
    )
    gather(
        database,
        "admissiondrug",
        timed="drugenteredoffset",
        columns="drugname TEXT",
        select="'', NULL, lower(drugname)",
        standing=True,
    )
    gather(
        database,
        "physicalexam",
        timed="physicalexamoffset",
        columns="physicalexampath TEXT, physicalexamvalue TEXT",
        select="physicalexampath, NULL, physicalexamvalue",
        where="physicalexampath NOT LIKE '%/Vital Sign and Physiological Data/%'",
    )


def admission_type(events: Events, came_from: str | None) -> tuple[AdmissionType, bool]:
    """How the admission came about, and whether it followed surgery, from APACHE's questions."""
    answers = "\n".join(path for _, path, shift, _ in events["admissiondx"] if shift == 0)
    came_from = (came_from or "").lower()
    surgical = "|Operative|" in answers if answers else came_from in AFTER_SURGERY
    if "|Elective|Yes" in answers:
        return AdmissionType.ELECTIVE, surgical
    if "|Elective|No" in answers or "|Non-operative|" in answers or "emergency" in came_from:
        return AdmissionType.UNPLANNED, surgical
    return AdmissionType.UNKNOWN, surgical


def add_diagnoses(builder: ChartBuilder, events: Events) -> None:
    for entry in events["pasthistory"]:
        builder.diagnoses.append(
            _diagnosis(_entry_codes(entry.label), Timing.HISTORY, "pasthistory")
        )
    for entry in _reasons(events):
        builder.diagnoses.append(
            _diagnosis(_entry_codes(entry.label), Timing.DAY_ONE, "admissiondx")
        )
    for entry in events["diagnosis"]:
        builder.diagnoses.append(_diagnosis(entry.text, Timing.DAY_ONE, "diagnosis"))


def admission_note(events: Events) -> Note | None:
    sections = {
        Section.CHIEF_COMPLAINT: (_CODING_ADVICE.sub("", e.text) for e in _reasons(events)),
        Section.PRESENT_ILLNESS: (", ".join(e.label.split("|")[2:]) for e in events["diagnosis"]),
        Section.MEDICATIONS: (entry.text for entry in events["admissiondrug"]),
        Section.PAST_HISTORY: (_past_illness(e.label, e.text) for e in events["pasthistory"]),
        Section.PHYSICAL_EXAM: _findings(events),
    }
    written = {name: text for name, entries in sections.items() if (text := _sentences(entries))}
    return (
        Note(written, tuple(table for table in NOTE_TABLES if events[table])) if written else None
    )


def _reasons(events: Events) -> list[Event]:
    return [entry for entry in events["admissiondx"] if "|Diagnosis|" in entry.label]


@cache
def _diagnosis(codes: str, timing: Timing, source: str) -> Diagnosis:
    found = {
        category
        for code in codes.replace(",", " ").split()
        for category in categories(
            Terminology.ICD9 if _ICD9.match(code) else Terminology.ICD10, code
        )
    }
    return Diagnosis(tuple(sorted(found)), timing, source)


@cache
def _entry_codes(path: str) -> str:
    """Past history and APACHE's diagnosis are uncoded pick lists, so we give them ICD-10 codes."""
    table = bundled_table(__package__, "entry_codes.csv")
    return " ".join(row["icd10"] for row in table if row["words"] in path)


def _past_illness(path: str, value: str) -> str:
    """A value such as "lung" or "ascites" means little without the heading above it."""
    heading = path.removesuffix(f"/{value}").rpartition("/")[2].removesuffix(" (R)")
    if "Obtain Options" in path or heading.lower() in value.lower():
        return value
    return f"{heading}: {value}"


def _findings(events: Events) -> Iterator[str]:
    for _, path, _, value in events["physicalexam"]:
        if not _NOT_A_FINDING.search(path):
            system, *headings = path.removesuffix(f"/{value}").split("/")[4:] or [""]
            named = [h for h in headings if h != value and not h.startswith(("(", "Print "))]
            heading = named[-1] if named else system
            yield value if heading.lower() in value.lower() else f"{heading}: {value}"


def _sentences(entries: Iterable[str]) -> str:
    return " ".join(f"{entry}." for entry in dict.fromkeys(entries) if entry)
