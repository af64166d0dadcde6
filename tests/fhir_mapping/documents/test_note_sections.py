import csv
import re
from itertools import pairwise

import pytest

from fhir_mapping.documents.sections import find_sections
from scoring.chart import Section
from tests.parts import open_data

COMPLAINT, ILLNESS, MEDICINES, HISTORY, EXAM, ASSESSMENT, COURSE, PLAN = Section
BODIES = dict(
    zip(
        list(Section)[:6],
        ["Fever.", "Two days of cough.", "aspirin", "COPD", "Drowsy.", "Admit."],
        strict=True,
    )
)
LONG = [
    "Chief Complaint",
    "History of Present Illness",
    "Home Medications",
    "Past Medical History",
    "Physical Examination",
]
SHORT = ["CC", "HPI", "Home meds", "PMHx", "PE"]


@pytest.mark.parametrize("names", [LONG, SHORT], ids=["long", "short"])
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    "layout",
    [
        "{}: {}\n",
        "{}:\r\n{}\r\n\r\n",
        "{}\n\n{}\n\n",
        "## {}\n{}\n",
        "**{}:** {}\n",
        "**{}**\n{}\n",
        "  1. {} - {}\n",
        "{}\n-------\n{}\n",
        "{}\xa0(per family): {}\n",
    ],
)
def test_real_headings(names, case, layout):
    parts = zip([*names, "Assessment/Plan"], BODIES.values(), strict=True)
    assert find_sections("".join(layout.format(case(n), body) for n, body in parts)) == BODIES


def test_a_note_saved_as_one_paragraph():
    note = "CC: Fever. HPI: Two days of cough. ROS: None. Physical Exam: Drowsy. Labs: None."
    assert find_sections(note) == {s: BODIES[s] for s in (COMPLAINT, ILLNESS, EXAM)}


@pytest.mark.parametrize(
    "exam",
    [
        "Vitals: HR 120\nGENERAL: unwell\nHEENT:\ndry\nHEAD AND NECK:\nsupple\nDischarge: purulent",
        "## General\nunwell\n## Lungs\ncrackles\n### Right base\ndull",
    ],
)
def test_subheadings_stay_inside_the_exam(exam):
    assert find_sections(f"## Physical exam\n{exam}\n## Billing\n99291") == {EXAM: exam}


@pytest.mark.parametrize(
    "hindsight",
    [
        "Brief Hospital Course:",
        "DISCHARGE EXAM:",
        "Physical exam on discharge:",
        "Discharge:",
        "Pertinent Results:",
        "Follow-up:",
        "Addendum 3 January:",
        "Addendum 1/3/27 10:30",
        "ADDENDUM (ICU day 3) by Dr A, 10:30: worse",
        "** Attending addendum, day 3 **",
        "1/12/27 09:00 Addendum - she arrested",
        "Late entry: worse",
        "Update 12 January:",
        "ICU day 3: worse",
        "DISCHARGE: Patient expired",
        "D/C exam:",
        "DC physical exam: no pulse",
        "Exam at time of discharge:",
        "Death exam:",
    ],
)
def test_a_section_stops_before_hindsight(hindsight):
    assert find_sections(f"Physical exam:\nDrowsy.\n{hindsight}\nDied.") == {EXAM: "Drowsy."}


def test_nothing_is_taken_from_after_hindsight_begins():
    note = "HPI: Cough.\nHospital course:\nWorse.\nExam:\nNo pulse.\nMeds on admission: none"
    assert find_sections(note) == {ILLNESS: "Cough.", MEDICINES: "none"}


def test_words_that_only_look_like_headings():
    note = (
        "HPI: A normal\nexam.\nHer last\nhospital course was long\nNo sign of discharge\n"
        "PMH:\nHIV\nPE\nATRIAL FIBRILLATION\nPE: 2019\n"
        "Exam: Drowsy.\nPlan:\nMedications: start heparin\ncc: the family doctor"
    )
    assert find_sections(note) == {
        ILLNESS: "A normal\nexam.\nHer last\nhospital course was long\nNo sign of discharge",
        HISTORY: "HIV\nPE\nATRIAL FIBRILLATION\nPE: 2019",
        EXAM: "Drowsy.",
        PLAN: "Plan: Medications: start heparin\ncc: the family doctor",
    }


def test_home_medications_win_over_the_wards():
    note = "Current medications:\nnorepinephrine\nHome medications:\naspirin"
    assert find_sections(note) == {MEDICINES: "aspirin"}


def test_a_note_that_opens_with_its_plan():
    note = "ASSESSMENT AND PLAN\nAdmit.\nSUBJECTIVE\nTwo days of cough.\nOBJECTIVE\nDrowsy."
    assert find_sections(note) == {s: BODIES[s] for s in (ILLNESS, EXAM, ASSESSMENT)}


HELD_OUT = ["valid", "clinicalnlp_taskB_test1", "clinicalnlp_taskC_test2", "clef_taskC_test3"]
KEYWORDS = {COMPLAINT: "COMPLAINT|^CC", ILLNESS: "ILLNESS|^HPI", EXAM: "EXAM"}


def opening_line(note, keyword):
    """By layout alone: the corpus gives each section a line of capitals of its own."""
    lines = [line.strip() for line in note.splitlines() if line.strip()]
    for line, following in pairwise(lines):
        if line.isupper() and re.search(keyword, line):
            return following
    return None


@pytest.mark.parametrize("section", KEYWORDS)
def test_aci_bench_notes_give_their_sections(section):
    folder, found = open_data("samples/notes-aci-bench"), []
    for name in HELD_OUT:
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if line := opening_line(row["note"], KEYWORDS[section]):
                    text = find_sections(row["note"]).get(section, "")
                    found.append(line.lstrip("- ") in text and "ASSESSMENT" not in text)
    print(f"{section}: {sum(found)} of {len(found)}")
    assert len(found) > 90
    assert sum(found) >= 0.95 * len(found)


def test_the_story_of_the_emergency_visit_keeps_its_findings():
    story = "Fever.\nVitals: 80/40\nExam: rales\nLabs: lactate 5\nShe was intubated."
    found = find_sections(f"HPI: {story}\nPMH: COPD\nPhysical exam: sedated")
    assert found[Section.PRESENT_ILLNESS] == story
    assert find_sections("HPI: Fever.\nLabs: lactate 5") == {Section.PRESENT_ILLNESS: "Fever."}


def test_epics_tables_of_history_and_medications():
    found = find_sections(
        "Past Medical History:\nDiagnosis\nDate\nCHF\n"
        "Current Outpatient Medications on File Prior to Encounter\naspirin\nDiagnosis\nsepsis"
    )
    assert found == {HISTORY: "Diagnosis\nDate\nCHF", MEDICINES: "aspirin", ASSESSMENT: "sepsis"}


def test_one_paragraph_in_lower_case():
    found = find_sections("chief complaint: cough. past medical history: copd. labs: none")
    assert found == {Section.CHIEF_COMPLAINT: "cough.", Section.PAST_HISTORY: "copd."}


@pytest.mark.parametrize(
    "heading",
    [
        "Fam Hx",
        "FamHx",
        "FMHx",
        "F/H",
        "Fam. history",
        "Family Medical History",
        "Soc/Fam Hx",
        "FH/SH",
        "Pertinent family history",
        "Social & Family History",
    ],
)
@pytest.mark.parametrize("before", ["\n", " "])
def test_a_family_history_is_in_no_section(heading, before):
    note = f"PMH: COPD.{before}{heading}: father had a cardiac arrest\nExam: Drowsy."
    assert find_sections(note) == {HISTORY: "COPD.", EXAM: "Drowsy."}


@pytest.mark.parametrize("heading", ["Assessment", "A/P", "A&P", "Impression", "IMP", "MDM"])
def test_the_assessment_is_the_clinician_s_and_not_the_radiologist_s(heading):
    problems = "Stroke.\nNeuro: hourly checks\nMedications: aspirin"
    note = f"Imaging:\nCT head\nIMPRESSION: no bleed\n{heading}:\n{problems}\nPlan:\nadmit"
    assert find_sections(note) == {ASSESSMENT: problems, PLAN: "Plan: admit"}


def test_words_that_only_look_like_an_addendum():
    story = "Cough.\nHer daughter gave an update on Monday: worse.\nSeen on ICU day 1."
    assert find_sections(f"HPI: {story}") == {ILLNESS: story}


@pytest.mark.parametrize(
    ("heading", "section"),
    [
        ("DIAGNOSTIC IMPRESSION", ASSESSMENT),
        ("ASSESSMENT / PLAN", ASSESSMENT),
        ("IMPRESSION / DIAGNOSIS", ASSESSMENT),
        ("Assessment, Plan & Recommendations", ASSESSMENT),
        ("Intensivist Assessment and Plan", ASSESSMENT),
        ("Diagnoses on admission", ASSESSMENT),
        ("COURSE", COURSE),
        ("Emergency Department Course", COURSE),
        ("Reason for ICU transfer", COMPLAINT),
        ("Brief history of the present illness", ILLNESS),
        ("Prior medical history", HISTORY),
    ],
)
def test_a_heading_is_known_by_its_key_words(heading, section):
    found = find_sections(f"Physical exam: Drowsy.\n{heading}: Brain haemorrhage.")
    assert found == {EXAM: "Drowsy.", section: "Brain haemorrhage."}


@pytest.mark.parametrize(
    "heading",
    ["Fall Risk Assessment", "DIFFERENTIAL DIAGNOSIS", "FINAL DISCHARGE DIAGNOSES", "Family Dx"],
)
def test_a_key_word_in_a_heading_about_something_else(heading):
    assert ASSESSMENT not in find_sections(f"HPI: Cough.\n{heading}: cardiac arrest")


def test_a_key_word_in_prose_is_no_heading():
    story = (
        "Cough.\nHer own impression was this: a cold.\nHistory of stroke\nShe had an exam - fine."
    )
    assert find_sections(f"HPI: {story}") == {ILLNESS: story}


@pytest.mark.parametrize(
    ("form", "left"),
    [
        ("[ ] Cardiac arrest\n[] Stroke\n[x] DKA", "DKA"),
        ("☐ Cardiac arrest ☒ DKA ☐ Stroke", "DKA"),
        ("( ) Cardiac arrest (X) DKA", "DKA"),
        ("Cardiac arrest [ ]\nDKA [X]", "DKA"),
        ("Cardiac arrest: [ ] yes [ ] no\nDKA: [x] yes [ ] no", "DKA: yes"),
        ("DKA. [ ] Echo for tamponade", "DKA."),
        ("DKA, {Arrest/Stroke:1234}", "DKA, ***"),
    ],
)
@pytest.mark.parametrize("space", [" ", "\n"])
def test_only_what_was_ticked_is_read(form, left, space):
    assert find_sections(f"Reason for admission:{space}{form}") == {COMPLAINT: left}


@pytest.mark.parametrize("blank", ["***", "See below", "(as above)", "@HPI@", "*** is a *** y.o."])
def test_a_placeholder_gives_way_to_the_real_section(blank):
    assert find_sections(f"HPI: {blank}\nPMH: COPD\nHPI: Cough.")[ILLNESS] == "Cough."


def test_hl7_line_breaks():
    note = r"HPI: Cough\.br\Family history: cardiac arrest\X0D\PMH: COPD"
    assert find_sections(note) == {ILLNESS: "Cough", HISTORY: "COPD"}


def test_the_code_status_joins_the_plan():
    found = find_sections("Code status: DNR\nExam: Drowsy.\nPlan: fluids")
    assert found[PLAN] == "Code status: DNR\n\nPlan: fluids"


def test_prose_under_no_heading_is_the_course_unless_it_is_a_stub():
    prose = "Called to the ward, where he had no pulse. " * 4 + "Moved to ICU."
    assert find_sections(f"{prose}\nHospital course: Died.") == {COURSE: prose}
    assert find_sections(f"{prose}\nHPI: Cough.") == {ILLNESS: "Cough."}
    assert find_sections("See the scanned note.") == {}


def test_subheadings_with_a_key_word_stay_in_the_papers_sections():
    bodies = {
        ILLNESS: "Fever.\nOutside Hospital Course: intubated.",
        HISTORY: "COPD\nHistory of DVT: 2019",
        EXAM: "Drowsy.\nNeuro Assessment: GCS 9\nRectal Exam: normal",
    }
    note = "".join(f"{section}: {body}\n" for section, body in bodies.items())
    assert find_sections(note) == bodies


def test_an_assessment_after_the_hospital_course_is_read_but_not_one_after_discharge():
    note = "Hospital course: DKA.\nA/P: Arrest.\nDischarge exam: well\nAssessment: Recovered."
    assert find_sections(note) == {ASSESSMENT: "Arrest."}
