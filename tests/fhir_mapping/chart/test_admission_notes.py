import base64
import re
from datetime import UTC, datetime, timedelta
from itertools import permutations

import msgspec
import pytest

from fhir_mapping.chart.issues import DropReason, MappingReport
from fhir_mapping.chart.notes import add_note
from fhir_mapping.r4.decoding import decode
from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from scoring.builder import ChartBuilder
from scoring.chart import Note, Section, Stay
from scoring.notes.text import PAPER_SECTIONS
from tests import resources as r

START = datetime(2027, 1, 10, 8, tzinfo=UTC)
STAY = Stay(
    patient="p",
    encounter="icu",
    start=START,
    age=70,
    hospital_start=START - timedelta(hours=3),
    encounters=("admission", "icu"),
)
SUBJECT = {"reference": "Patient/p"}
ALL_FIVE = "CC: a\nHPI: b\nHome meds: c\nPMH: d\nPE: e"
MEDICINES = Note({Section.MEDICATIONS: "aspirin"}, ("MedicationStatement/1",))


def at(hour):
    return (START + timedelta(hours=hour)).isoformat()


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def loinc(code):
    return {"coding": [{"system": "http://loinc.org", "code": code}]}


def document(name="hp", text="HPI: cough", hour=1, encounter=None, attachments=None, **fields):
    attachments = attachments or [{"contentType": "text/plain", "data": encoded(text)}]
    return {
        "resourceType": "DocumentReference",
        "id": name,
        "status": "current",
        "subject": SUBJECT,
        "type": loinc("34117-2"),
        "date": at(hour),
        "context": {"encounter": [{"reference": f"Encounter/{encounter}"}] if encounter else []},
        "content": [{"attachment": attachment} for attachment in attachments],
    } | fields


def visit(name, kind, start, end):
    period = {"start": at(start), "end": at(end)}
    return {
        "resourceType": "Encounter",
        "id": name,
        "subject": SUBJECT,
        "class": {"code": kind},
        "period": period,
    }


def read(*resources, home_medications=None, site=None):
    record, builder = Record("p"), ChartBuilder(STAY)
    visits = [visit("ed", "EMER", -9, -4), visit("earlier", "IMP", -200, -12)]
    record.add(*(decode(msgspec.json.encode(r)) for r in (*visits, *resources)))
    add_note(builder, record, site or Site(), home_medications)
    return builder.build()


USED = {
    "at hour 24": document(hour=24),
    "unsigned": document(docStatus="preliminary"),
    "of the emergency visit": document(type=loinc("34111-5"), hour=-8, encounter="ed"),
    "a consult": document(type=loinc("78496-7"), encounter="icu"),
    "named locally": document(type={"text": "H&P"}),
    "named in words": document(type={"text": "H and P"}),
    "named for the ICU": document(type={"text": "ICU Admission"}),
    "an ED note named locally": document(type={"text": "ED Provider Notes"}),
    "by its category": document(type={"text": "Note 7"}, category=[loinc("34117-2")]),
}
NEVER = {
    **{
        f"type {code}": document(type=loinc(code))
        for code in ("18842-5", "11490-0", "34105-7", "11506-3")
    },
    "a discharge summary filed as an H&P": document(
        type={"text": "Discharge summary"}, category=[loinc("34117-2")]
    ),
    "the code in another system": document(
        type={"coding": [{"system": "urn:x", "code": "34117-2"}]}
    ),
    "superseded": document(status="superseded"),
    "in error": document(docStatus="entered-in-error"),
    "after hour 24": document(hour=24.1),
    "dated only by the day of hour 24": document(date="2027-01-11"),
    "undated": document(date=""),
    "of an earlier admission, filed late": document(encounter="earlier"),
    "written during an earlier admission": document(hour=-14),
    "from last week": document(hour=-170),
    "about someone else": document(subject={"reference": "Patient/q"}),
    "a scan": document(attachments=[{"contentType": "image/tiff", "url": "Binary/1"}]),
}


@pytest.mark.parametrize("case", USED)
def test_notes_that_are_used(case):
    assert read(USED[case]).note == Note(
        {Section.PRESENT_ILLNESS: "cough"}, ("DocumentReference/hp",)
    )


@pytest.mark.parametrize("case", NEVER)
def test_notes_that_are_never_used(case):
    chart = read(NEVER[case], home_medications=MEDICINES)
    assert (chart.note, chart.note_unreadable) == (None, None)


@pytest.mark.parametrize("kind", ["history-and-physical", "emergency", "consult"])
def test_a_site_can_map_its_own_note_types(tmp_path, kind):
    (tmp_path / "map.csv").write_text(f"system,code,concept\nurn:local,4,note:{kind}")
    local = document(type={"coding": [{"system": "urn:local", "code": "4"}]})
    assert read(local).note is None
    assert read(local, site=Site(code_map=tmp_path / "map.csv")).note == read(document()).note


def test_a_replacement_wins_even_if_the_original_is_still_current():
    replaces = [{"code": "replaces", "target": {"reference": "DocumentReference/hp"}}]
    note = read(document(text=ALL_FIVE), document("new", "HPI: fever", 5, relatesTo=replaces)).note
    assert note.sections == {Section.PRESENT_ILLNESS: "fever"}


def replacement(name, text, hour, of):
    relation = {"code": "replaces", "target": {"reference": f"DocumentReference/{of}"}}
    return document(name, text, hour, relatesTo=[relation])


@pytest.mark.parametrize("status", ["current", "superseded"])
def test_the_version_that_stood_at_hour_24_is_read(status):
    first, late = document(status=status), replacement("late", "HPI: died", 60, of="hp")
    assert read(first, late).note == read(document()).note
    second = replacement("second", "HPI: fever", 10, of="hp") | {"status": status}
    note = read(first, second, replacement("late", "HPI: died", 60, of="second")).note
    assert note == Note({Section.PRESENT_ILLNESS: "fever"}, ("DocumentReference/second",))


@pytest.mark.parametrize(("hour", "text"), [(60, "cough"), (10, "fever")])
def test_a_superseded_note_that_nothing_names_stood_until_the_next_of_its_kind(hour, text):
    note = read(document(status="superseded"), document("next", "HPI: fever", hour)).note
    assert note.sections == {Section.PRESENT_ILLNESS: text}


@pytest.mark.parametrize("status", ["preliminary", ""])
@pytest.mark.parametrize(
    "blank", ["***", "@HPI@", "{Symptoms:1234}", "___", "*** is a *** y.o. who presents with ***"]
)
def test_a_blank_draft_does_not_hide_the_signed_note(blank, status):
    draft = document("draft", re.sub("(?m): .$", f": {blank}", ALL_FIVE), hour=0, docStatus=status)
    signed = document(text=ALL_FIVE, hour=5, docStatus="final")
    assert read(draft, signed).note == read(signed).note


def test_a_signed_note_comes_before_a_draft_and_an_unfinished_one_before_none():
    draft = document(
        "draft", "HPI: fever\nPE: crackles, abdomen ***", hour=0, docStatus="preliminary"
    )
    assert read(draft, document(hour=5)).note.sections == {
        Section.PRESENT_ILLNESS: "cough",
        Section.PHYSICAL_EXAM: "crackles, abdomen ***",
    }
    assert read(document(text="HPI: ***")).note is None


def test_a_template_s_assessment_is_not_added_to_a_written_note():
    template = document("draft", "HPI: ***\nA/P: # Sepsis ***", hour=0)
    assert Section.ASSESSMENT not in read(template, document(hour=5)).note.sections
    assert Section.ASSESSMENT in read(document(text="HPI: fever\nA/P: Sepsis, ***")).note.sections


def test_each_section_comes_from_the_best_note_in_any_order():
    documents = [
        document("hp", "HPI: from the H&P", hour=6),
        document("ed", "HPI: from the ED\nExam: from the ED", hour=-1, type=loinc("34111-5")),
        document("consult", "Exam: from the consult", hour=0, type=loinc("11488-4")),
    ]
    for order in permutations(documents):
        assert read(*order).note == Note(
            {Section.PRESENT_ILLNESS: "from the H&P", Section.PHYSICAL_EXAM: "from the ED"},
            ("DocumentReference/hp", "DocumentReference/ed"),
        )


def test_home_medications_fill_only_a_gap():
    filled = read(document(), home_medications=MEDICINES).note
    assert filled.sections[Section.MEDICATIONS] == "aspirin"
    assert filled.sources == ("DocumentReference/hp", "MedicationStatement/1")
    own = read(document(text=ALL_FIVE), home_medications=MEDICINES).note
    assert own.sections[Section.MEDICATIONS] == "c"


@pytest.mark.parametrize("url", ["Binary/7", "https://ehr.example/fhir/Binary/7", "#7"])
def test_an_attachment_by_reference(url):
    binary = {
        "resourceType": "Binary",
        "id": "7",
        "contentType": "text/html",
        "data": encoded("<p>HPI: cough"),
    }
    note = document(attachments=[{"url": url}], contained=[binary] if url == "#7" else [])
    assert read(note, *([] if url == "#7" else [binary])).note == read(document()).note


def test_a_rendition_that_fails_gives_way_to_the_next():
    broken = [
        {"contentType": "text/plain", "url": "Binary/gone"},
        {"contentType": "text/xml", "data": encoded("<")},
    ]
    html = {"contentType": "text/rtf", "data": encoded("{\\rtf1 HPI: cough}")}
    assert read(document(attachments=[*broken, html])).note == read(document()).note
    assert read(document(attachments=broken)).note_unreadable


def test_an_unreadable_note_matters_only_if_it_could_add_something():
    lost = document("consult", attachments=[{"url": "Binary/gone"}], type=loinc("11488-4"))
    assert read(document(), lost).note_unreadable
    assert read(document(text=ALL_FIVE), lost).note_unreadable is None


def test_a_note_with_no_headings_is_reported():
    report = MappingReport()
    prose = document(text="Septic shock.", subject=r.ref("Patient/p1"), date=r.at(1))
    assert r.chart_of(prose, report=report).note is None
    assert [dropped.why for dropped in report.dropped] == [DropReason.NO_SECTIONS]


WARD = "CC: Vomiting\nHPI: DKA.\nHome meds: insulin\nPMH: diabetes\nPE: dry\nA/P: DKA"
ARREST = "HPI: Cardiac arrest."
ICU_NOTES = {
    "an H&P": {},
    "a consult": {"type": loinc("11488-4")},
    "a critical care consult": {"type": loinc("78496-7")},
    "a progress note of the ICU": {"type": loinc("11506-3"), "description": "MICU accept note"},
    "named locally": {"type": {"text": "Critical Care Note"}},
}


@pytest.mark.parametrize("hour", [-100, -2, -0.5])
@pytest.mark.parametrize("kind", ICU_NOTES)
def test_the_reason_is_read_from_the_icus_note_and_not_the_wards(hour, kind):
    ward = document("ward", WARD, hour, "admission")
    note = read(ward, document("icu", ARREST, 1, "admission", **ICU_NOTES[kind])).note
    assert note.about_icu == Note(
        {Section.PRESENT_ILLNESS: "Cardiac arrest."}, ("DocumentReference/icu",)
    )
    assert note.sections[Section.PAST_HISTORY] == "diabetes"


def test_an_old_ward_note_gives_the_papers_sections_and_no_reason():
    note = read(document("ward", WARD, -100, "admission")).note
    assert tuple(note.sections) == PAPER_SECTIONS
    assert note.about_icu.sections == {}


@pytest.mark.parametrize("name", ["Cardiology consult", "ICU nursing note", "ICU transfer summary"])
def test_another_specialty_or_profession_does_not_give_the_reason(name):
    other = document("other", "A/P: Atrial fibrillation", 3, type={"text": name})
    note = read(document(text="A/P: Stroke", hour=-2), other).note
    assert note.about_icu.sections == {Section.ASSESSMENT: "Stroke"}


@pytest.mark.parametrize("encounter", [None, "admission"])
@pytest.mark.parametrize("dated_by", ["creation", "period"])
def test_an_old_note_that_was_imported_today_is_not_read(encounter, dated_by):
    old, then = document("copy", WARD, 1, encounter), at(-2 * 365 * 24)
    if dated_by == "creation":
        old["content"][0]["attachment"]["creation"] = then
    else:
        old["context"]["period"] = {"start": then, "end": then}
    today = document(text=ARREST, hour=5)
    assert read(old, today).note == read(today).note


@pytest.mark.parametrize(
    ("letterhead", "is_old"),
    [
        ("Date of Service: 01/12/2025", True),
        ("DOB: 3/4/55   Admission date: 4/12/96", True),
        ("Date: 2025-01-10 08:00\nPrinted: 2027-01-10", True),
        ("DATE OF ADMISSION:\nMarch 3rd, 2024", True),
        ("Date of Service: 10/01/27", False),
        ("Admission date: 1 Oct 2026\nDate of service: 10 Jan 2027", False),
        ("Birth date: 3/4/1955\nDate of birth: 3/4/1955", False),
        ("Date: 99/99/2020", False),
        ("PMH: Bypass\nDate: 3/4/2015", False),
    ],
)
def test_an_old_note_is_known_by_the_date_at_its_head(letterhead, is_old):
    first, today = document("first", f"{letterhead}\n{WARD}", 1), document(text=ARREST, hour=5)
    assert ("DocumentReference/first" not in read(first, today).note.sources) == is_old


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("1/9/27", "1/9"),
        ("09.01.2027", "09.01"),
        ("2027-01-10", "01-10"),
        ("January 9th, 2027", "January 9th"),
        ("9-Jan-27", "9-Jan"),
        ("1/9/26", "1/9/26"),
        ("4/12/96", "4/12/96"),
    ],
)
def test_only_the_starter_gets_this_weeks_dates_without_their_year(written, given):
    note = read(document(text=f"HPI: Arrested on {written}.")).note
    assert note.about_icu.sections == {Section.PRESENT_ILLNESS: f"Arrested on {given}."}
    assert note.sections == {Section.PRESENT_ILLNESS: f"Arrested on {written}."}


@pytest.mark.parametrize(
    ("text", "began", "complaint"),
    [("HPI: Unwell.", 0, "Stroke"), ("HPI: Unwell.", -100, None), ("A/P: DKA", 0, None)],
)
def test_the_encounters_reason_stands_in_for_a_missing_complaint(text, began, complaint):
    stay = visit("icu", "IMP", began, 50) | {"reasonCode": [{"text": "Stroke"}]}
    note = read(stay, document(text=text)).note
    assert note.about_icu.sections.get(Section.CHIEF_COMPLAINT) == complaint
    assert ("Encounter/icu" in note.about_icu.sources) == bool(complaint)
    assert Section.CHIEF_COMPLAINT not in note.sections
