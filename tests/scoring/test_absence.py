"""What was not seen is not absent, unless the chart or the site confirms it."""

from base64 import b64encode

import pytest

from fhir_mapping.site import Site
from scoring.assessment import Basis
from scoring.chart import NOT_SEEN, ONLY_IN_NOTE, Source
from tests import resources as r
from tests.resources import assessment_of

UNDECLARED = Site()
VENTILATED = r.procedure("40617009", 0, status="in-progress")


def given(drug, rate=None, hour=1, **fields):
    usual = {"status": "completed", "effectivePeriod": r.period(hour, hour + 30)}
    dosage = {"rateQuantity": r.quantity(*rate)} if rate else {"dose": r.quantity(1, "g")}
    name = {"medicationCodeableConcept": {"text": drug}, "dosage": dosage}
    return r.resource("MedicationAdministration", **usual | name | fields)


def diagnosis(code, **fields):
    usual = {"code": r.coded(r.ICD10, code), "recordedDate": r.at(-9000)}
    return r.resource("Condition", **usual | fields)


def note(text):
    data = b64encode(f"HPI: {text}".encode()).decode()
    return r.resource(
        "DocumentReference",
        status="current",
        type=r.coded(r.LOINC, "34117-2"),
        date=r.at(1),
        content=[{"attachment": {"contentType": "text/plain", "data": data}}],
    )


def doubted(assessment, why):
    return {row.concept for row in assessment.unread if row.why == why}


@pytest.mark.parametrize(
    "unseen",
    [
        [VENTILATED],
        [given("Norepinephrine", (0.3, "ug/kg/min"))],
        [diagnosis("C79.51")],
        [VENTILATED, given("Norepinephrine", (0.3, "ug/kg/min")), diagnosis("C79.51")],
    ],
)
def test_the_range_covers_what_may_not_have_been_seen(unseen):
    silent, truth = assessment_of(site=UNDECLARED), assessment_of(*unseen)
    assert doubted(silent, NOT_SEEN) == {"airway", "vasopressor", "diagnosis"}
    assert silent.grace_icu.inputs["ventilation"].basis is Basis.UNREAD
    for key, score in silent.risks.items():
        assert score.doubt.low - 1e-9 <= truth.risks[key].risk <= score.doubt.high + 1e-9
    assert silent.sofa.doubt.low <= truth.sofa.points <= silent.sofa.doubt.high


@pytest.mark.parametrize(
    ("row", "confirms"),
    [
        (r.device("Room air", 3), {"airway"}),
        (r.device("Room air", 30), set()),
        (given("Sodium chloride 0.9 %", (50, "mL/h")), {"vasopressor"}),
        (given("Sodium chloride 0.9 %", (50, "mL/h"), hour=30), set()),
        (given("Sodium chloride 0.9 %", (50, "mL/h"), hour=-900), set()),
        (given("Sodium chloride 0.9 %", (50, "mL/h"), status="entered-in-error"), set()),
        (given("Paracetamol"), set()),
        (diagnosis("I10"), {"diagnosis"}),
        (diagnosis("I10", recordedDate=r.at(60)), set()),
        (diagnosis("I10", recordedDate=None, encounter=r.ref("Encounter/e1")), set()),
    ],
)
def test_another_row_of_that_day_from_the_same_source_confirms_an_absence(row, confirms):
    left = doubted(assessment_of(row, site=UNDECLARED), NOT_SEEN)
    assert {"airway", "vasopressor", "diagnosis"} - left == confirms


def test_a_confirmed_absence_is_a_finding_with_its_evidence():
    air = r.device("Room air", 3)
    ventilation = assessment_of(air, site=UNDECLARED).grace_icu.inputs["ventilation"]
    assert (ventilation.value, ventilation.basis) == (0, Basis.MEASURED)
    assert ventilation.evidence == (f"Observation/{air['id']}",)
    declared = assessment_of()
    assert not (declared.unread or declared.grace_icu.inputs["charlson"].basis.assumed)


@pytest.mark.parametrize(
    ("text", "concept", "row"),
    [
        ("She was intubated in the emergency department.", "airway", VENTILATED),
        ("She was intubated in the emergency department.", "airway", r.device("Room air", 2)),
        ("Now on norepinephrine.", "vasopressor", given("Norepinephrine", (0.1, "ug/kg/min"))),
        ("She is DNR.", "code_status", r.order("Full code", 2)),
    ],
)
def test_a_treatment_in_the_note_alone_is_in_doubt_at_any_site(text, concept, row):
    alone = assessment_of(note(text))
    assert doubted(alone, ONLY_IN_NOTE) == {concept}
    assert any(score.doubt for score in alone.risks.values())
    assert not assessment_of(note(text), row).unread


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("She was intubated.", r.device("Room air", 22)),
        ("She is DNR.", r.order("Full code", -9000)),
    ],
)
def test_a_row_about_another_time_does_not_answer_the_note(text, row):
    assert doubted(assessment_of(note(text), row), ONLY_IN_NOTE)


def test_the_note_counts_where_the_source_is_not_supplied():
    site = Site(unsupplied=(Source.VENTILATION,))
    score = assessment_of(note("She was intubated."), site=site).grace_icu
    assert score.doubt.high == pytest.approx(assessment_of(VENTILATED).grace_icu.risk)


def test_a_denial_in_the_note_raises_no_doubt():
    assert not assessment_of(note("She is not intubated, and needs no vasopressors.")).unread
