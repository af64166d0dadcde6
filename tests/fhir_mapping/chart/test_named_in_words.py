"""Orders, Consents and Procedures that have a name and no known code."""

import pytest

from scoring.assessment import Basis
from scoring.features import day_features
from tests.resources import (
    SNOMED,
    assessment_of,
    at,
    chart_of,
    coded,
    device,
    order,
    period,
    resource,
)


def performed(name, hour, **fields):
    usual = {"status": "completed", "code": {"text": name}, "performedDateTime": at(hour)}
    return resource("Procedure", **usual | fields)


def consent(kind="Treatment", **provision):
    fields = {"subject": None, "patient": {"reference": "Patient/p1"}, "dateTime": at(2)}
    category = [{"text": kind}]
    return resource("Consent", status="active", category=category, provision=provision, **fields)


@pytest.mark.parametrize(
    ("stated", "status"),
    [
        (order("CPR", 2, doNotPerform=True), "limited"),
        (order("Mechanical ventilation", 2, doNotPerform=True), "limited"),
        (order("DNR", 2, status="unknown"), "limited"),
        (order("Full code", 2, orderDetail=[{"text": "No shocks or adrenaline"}]), "unread"),
        (order("Full code", 2, orderDetail=[{"text": "Grandson present"}]), "full"),
        (performed("Full resuscitation", 2), None),
        (order("Resuscitation plan B", 2), "unread"),
        (consent(type="deny", code=[{"text": "Cardiopulmonary resuscitation"}]), "limited"),
        (consent(type="permit", code=[{"text": "CPR"}]), "full"),
        (consent("DNR tier B"), "unread"),
        (performed("Compassionate extubation", 2), "comfort"),
        (performed("Comfort measures only", -2000), None),
        (performed("Cardiopulmonary resuscitation", 2), None),
        (order("Fluid resuscitation", 2, doNotPerform=True), None),
    ],
)
def test_words_about_code_status_are_never_passed_over(stated, status):
    assert [entry.status for entry in chart_of(stated).code_status] == ([status] if status else [])


@pytest.mark.parametrize(
    "name", ["Intubation", "Rapid sequence intubation", "Insertion of endotracheal tube"]
)
def test_an_intubation_lasts_until_the_extubation(name):
    tube = performed(name, -2)
    assert day_features(chart_of(tube))["ventilation_at_24h"].value == 1
    features = day_features(chart_of(tube, performed("Extubation", 9)))
    assert (features["ventilation"].value, features["ventilation_at_24h"].value) == (1, 0)


@pytest.mark.parametrize(
    "stated",
    [
        performed("Intubation, second attempt", -1),
        performed("Ventilator bundle", 3),
        performed("", 3, code=coded(SNOMED, "47545007") | {"text": "CPAP refused"}),
        performed("Lung-protective ventilation", 0, performedDateTime=None)
        | {"status": "in-progress", "performedPeriod": period(-100)},
        order("Mechanical ventilation", 2),
        order("Adult vent protocol, ARDSnet", 2),
    ],
)
def test_words_about_ventilation_leave_it_in_doubt(stated):
    used = assessment_of(stated).grace_icu.inputs["ventilation"]
    assert (used.basis, used.possible) == (Basis.UNREAD, (0, 1))


@pytest.mark.parametrize(
    "rows",
    [
        [performed("Ventilation-perfusion scan", 3)],
        [performed("Nasogastric intubation", 3)],
        [performed("PCV 13", 3), order("CMV", 3)],
        [performed("Ventilator bundle", -2000), performed("Ventilator bundle", 30)],
        [performed("", 3, code=coded("http://hl7.org/fhir/sid/icd-9-cm", "96.04", "Insert ETT"))],
        [order("BiPAP PRN", 2), order("Do not intubate", 2)],
        [order("Mechanical ventilation", 2), device("Room air", 3)],
    ],
)
def test_other_names_are_neither_ventilation_nor_a_doubt(rows):
    chart = chart_of(*rows)
    assert (chart.ventilation, chart.unread) == ((), ())
