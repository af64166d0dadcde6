"""A code status in a local row, on the problem list, or in words that are easily misread."""

import pytest

from scoring.code_status import in_force
from tests import resources as r

CONSENT_CATEGORY = "http://terminology.hl7.org/CodeSystem/consentcategorycodes"
Z66 = r.coded(r.ICD10, "Z66")


def status(*resources):
    chart = r.chart_of(*resources)
    entry = in_force(chart.code_status, chart.stay, chart.stay.due)
    return entry.status if entry else "full"


def row(name, value, hour=3):
    return r.observation(r.coded("urn:example:flowsheet", "7", name), value, hour=hour)


def problem(code, category="problem-list-item", **fields):
    return r.resource("Condition", code=code, category=[r.coded("", category)], **fields)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("Code Status", "Comfort measures only", "comfort"),
        ("Resuscitation Status", "DNR/DNI", "limited"),
        ("Code Status", "Tier 3", "unread"),
        ("DNR", "Yes", "limited"),
        ("Comfort measures only", "Yes", "comfort"),
        ("Goals of care", "DNR", "unread"),
        ("Row 17", "Comfort measures only", "unread"),
        ("For CPR?", "No", "limited"),
        ("CPR decision", "No", "unread"),
        ("Limitation of therapy", "Yes", "unread"),
        ("End of life care plan commenced", "Yes", "unread"),
        ("End of life care plan commenced", "No", "full"),
        ("Treatment Escalation Plan", "Level 2 only, DNACPR", "unread"),
        ("ReSPECT recommendation", "CPR attempts NOT recommended", "unread"),
        ("For CPR?", "Yes", "full"),
        ("Goals of care", "Full code", "full"),
        ("Goals of care", "Go home by Friday", "full"),
    ],
)
def test_a_local_row(name, value, expected):
    assert status(row(name, value)) == expected


@pytest.mark.parametrize(("value", "expected"), [("DNR", "limited"), ("Full code", "unread")])
def test_a_likely_row_leaves_a_doubt_only_if_it_differs_from_the_order(value, expected):
    assert status(r.order("DNR", 1), row("Goals of care", value)) == expected


@pytest.mark.parametrize(
    "code", [Z66, {"text": "Not for resuscitation"}, r.coded(r.SNOMED, "304253006")]
)
def test_a_limit_on_the_problem_list_counts_and_is_no_unread_diagnosis(code):
    assert status(problem(code)) == "limited"
    assert "diagnosis" not in [each.concept for each in r.chart_of(problem(code)).unread]


@pytest.mark.parametrize(
    "others",
    [
        [problem(Z66, "encounter-diagnosis", encounter=r.ref("Encounter/e1"))],
        [problem(Z66, "encounter-diagnosis", recordedDate=r.at(-5000))],
        [problem(Z66, recordedDate=r.at(30))],
        [problem(Z66, verificationStatus=r.coded("", "entered-in-error"))],
        [problem(Z66, clinicalStatus=r.coded("", "resolved"))],
        [problem(Z66, recordedDate=r.at(-5000)), r.order("Full code", 1)],
    ],
    ids=["discharge code", "old visit", "after day 1", "in error", "resolved", "lifted"],
)
def test_a_condition_that_does_not_hold_on_day_one(others):
    assert status(*others) == "full"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Unknown", "unread"),
        ("Husband is DNR", "unread"),
        ("DNR, no", "unread"),
        ("DNR per husband's wishes", "limited"),
    ],
)
def test_a_consent_is_read_with_its_answer(answer, expected):
    consent = r.resource(
        "Consent",
        subject=None,
        patient=r.ref("Patient/p1"),
        status="active",
        category=[r.coded(CONSENT_CATEGORY, "dnr")],
        dateTime=r.at(2),
        provision={"code": [{"text": answer}]},
    )
    assert status(consent) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("For CPR", "full"),
        ("For full resuscitation", "full"),
        ("Not for CPR", "limited"),
        ("Husband is DNR", "unread"),
        ("Wife DNR", "unread"),
        ("DNR, no", "unread"),
        ("Family requests comfort care", "comfort"),
        ("Transition to comfort-focused care", "comfort"),
    ],
)
def test_an_order_after_a_dnr(name, expected):
    assert status(r.order("DNR", 1), r.order(name, 5)) == expected


@pytest.mark.parametrize(
    ("detail", "expected"), [("Full Code", "full"), ("Do Not Resuscitate", "limited")]
)
def test_oracle_healths_order_detail_begins_with_its_time(detail, expected):
    details = [{"text": f"12/12/16 6:00:00 CST, {detail}"}]
    assert status(r.order("Resuscitation Status", 2, orderDetail=details)) == expected
