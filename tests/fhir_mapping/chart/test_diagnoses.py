"""Which diagnoses count, and how far one that is not certain can move Charlson's index."""

from itertools import chain

import pytest

from scoring.doubt import alternatives
from scoring.features import day_features
from tests.resources import ICD10, SNOMED, at, chart_of, coded, ref, resource

GERMAN = "http://fhir.de/CodeSystem/bfarm/icd-10-gm"
CERTAINTY = "http://fhir.de/StructureDefinition/icd-10-gm-diagnosesicherheit"


def points(code, **fields):
    """Return the diagnosis's points, and the most that it leaves possible."""
    chart = chart_of(resource("Condition", code=code, **fields))
    features = day_features(chart)
    doubted = (
        found
        for unread, found in alternatives(chart, features)
        if any(row.resource.startswith("Condition/") for row in unread)
    )
    highest = max(map(index, chain([features], *doubted)))
    return index(features), highest


def index(features):
    return features["charlson_diseases"].value


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Metastatic malignant neoplasm to adrenal gland", (6, 6)),
        ("Secondary malignant neoplasm of adrenal gland (disorder)", (6, 6)),
        ("Lebermetastasen", (6, 6)),
        ("Non-small cell carcinoma of lung", (2, 2)),
        ("Diffuse large B-cell lymphoma", (2, 2)),
        ("Chronic diastolic heart failure", (1, 1)),
        ("Polyneuropathy due to type 2 diabetes mellitus", (2, 2)),
        ("Stage 4 carcinoma of breast", (2, 6)),
        ("History of malignant neoplasm of colon", (0, 2)),
        ("Basal cell carcinoma of nose", (0, 2)),
        ("Hypernephrom", (0, 2)),
        ("Hypernephroma of left kidney", (0, 2)),
        ("Ependymoma of brain", (0, 2)),
        ("Neuroblastoma of the adrenal gland", (0, 2)),
        ("Glioma of brain with benign hypertension", (0, 2)),
        ("Subcutaneous hematoma of leg", (0, 0)),
        ("Glaucoma of left eye", (0, 0)),
        ("Irritable bowel syndrome", (0, 0)),
        ("Cardiomyopathy", (0, 1)),
        ("Family history of malignant neoplasm of breast", (0, 0)),
        ("Essential hypertension", (0, 0)),
        ("Prediabetes", (0, 0)),
        ("Osteoarthritis of knee", (0, 0)),
        ("Acute renal failure", (0, 0)),
        (None, (0, 6)),
        ("Unknown", (0, 6)),
        ("Métastase pleurale", (0, 6)),
        ("Hartfalen", (0, 6)),
        ("胸膜転移", (0, 6)),
        ("Cancer du sein métastatique", (2, 6)),
    ],
)
def test_a_snomed_code_outside_the_table_is_judged_by_its_name(name, expected):
    assert points(coded(SNOMED, "100000000", name)) == expected


@pytest.mark.parametrize(
    ("names", "in_doubt"),
    [
        (["Rosacea", "Chronic low back pain", "Hypertension"], []),
        (["Migraine", "Hyperlipidemia", "Acute sinusitis"], []),
        (["Hypertension", "Insuffisance cardiaque"], ["Insuffisance cardiaque"]),
        (["Chronic low back pain", "Problem"], ["Problem"]),
    ],
)
def test_a_name_that_shows_no_language_is_judged_by_the_rest_of_the_list(names, in_doubt):
    listed = (resource("Condition", code=coded(SNOMED, "100000000", name)) for name in names)
    assert [row.text for row in chart_of(*listed).unread] == in_doubt


@pytest.mark.parametrize(("status", "expected"), [("Confirmed", (6, 6)), ("Excluded", (0, 6))])
def test_a_certainty_that_is_not_understood_leaves_doubt(status, expected):
    assert points(coded(ICD10, "C78.7"), verificationStatus={"text": status}) == expected


def test_words_or_a_stage_that_go_beyond_the_code_leave_doubt():
    cancer = coded(SNOMED, "254837009", "Malignant neoplasm of breast")
    assert points(cancer) == (2, 2)
    assert points(cancer | {"text": "Breast cancer, metastatic to bone"}) == (2, 6)
    assert points(coded(ICD10, "C50.9"), stage=[{"summary": {"text": "Stage IV"}}]) == (2, 6)


@pytest.mark.parametrize(("letter", "expected"), [("A", 0), ("V", 0), ("G", 6), ("Z", 6)])
def test_a_german_diagnosis_counts_by_its_certainty(letter, expected):
    extended = coded(GERMAN, "C78.7")
    extended["coding"][0]["extension"] = [{"url": CERTAINTY, "valueCoding": {"code": letter}}]
    for code in (extended, coded(GERMAN, f"C78.7 {letter}")):
        assert points(code, recordedDate=at(2)) == (expected, expected)


@pytest.mark.parametrize(
    ("category", "onset", "expected"),
    [
        ("encounter-diagnosis", at(0), 0),
        ("encounter-diagnosis", at(0)[:10], 0),
        ("encounter-diagnosis", at(-9000), 6),
        ("problem-list-item", at(0), 6),
    ],
)
def test_an_onset_at_admission_does_not_date_a_discharge_diagnosis(category, onset, expected):
    visit = {"category": [coded("urn:x", category)], "encounter": ref("Encounter/e1")}
    assert points(coded(ICD10, "C78.7"), onsetDateTime=onset, **visit)[0] == expected
