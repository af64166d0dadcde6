"""A later day is built from its own Observations, and must equal one built from all of them."""

from datetime import timedelta

import pytest

from fhir_mapping import PatientCharts, Site
from fhir_mapping.chart.build import build_chart
from fhir_mapping.chart.timeline import Timeline
from fhir_mapping.r4.resources import Observation
from tests import resources as fhir

NOW = fhir.START + timedelta(days=30)
HEART_RATE, WEIGHT, URINE, CODE_STATUS = "8867-4", "29463-7", "9187-6", "75320-2"


def without_time(observation, **fields):
    return {k: v for k, v in observation.items() if k != "effectiveDateTime"} | fields


def patient_with(*rows):
    pulses = (fhir.observation(HEART_RATE, 60 + h, "/min", h, id=f"h{h}") for h in range(121))
    record = fhir.record_of(fhir.patient(), fhir.icu_encounter(end=120), *pulses, *rows)
    return PatientCharts(record, Site(), NOW)


def pulse(hour, **fields):
    return fhir.observation(HEART_RATE, 199, "/min", hour, **fields)


def drip(drug, start, end=None, status="completed"):
    return fhir.resource(
        "MedicationAdministration",
        id=f"drip-{start}",
        status=status,
        subject=fhir.ref("Patient/p1"),
        medicationCodeableConcept={"text": drug} if drug else fhir.coded("urn:drugs", "1"),
        effectivePeriod=fhir.period(start, end),
        dosage={"rateQuantity": fhir.quantity(8, "ug/min")},
    )


SHARED = {"identifier": [{"system": "urn:rows", "value": "1"}]}
ROWS = {
    "a weight from day 1": [fhir.observation(WEIGHT, 80, "kg"), drip("levophed", 80, 90)],
    "another drug over several days": [drip("propofol", 10, 100)],
    "a drug with no name, still running": [drip(None, 10, status="in-progress")],
    "a vasopressor that a later entry ends": [
        drip("levophed", 1, status="in-progress"),
        drip("levophed", 5, 6),
        pulse(80),
    ],
    "a code status from day 1": [fhir.observation(CODE_STATUS, valueString="DNR")],
    "an instant": [without_time(pulse(1), effectiveInstant=fhir.at(80))],
    "a date alone": [pulse(1) | {"effectiveDateTime": fhir.at(80)[:10]}],
    "no time": [without_time(pulse(1))],
    "a malformed time": [pulse(1) | {"effectiveDateTime": "2020-01-01Tnoon"}],
    "urine across two days": [
        without_time(fhir.observation(URINE, 800, "mL"), effectivePeriod=fhir.period(90, 100))
    ],
    "a member that has its panel's time": [
        fhir.observation("85353-1", hour=80, hasMember=[fhir.ref("Observation/m")]),
        without_time(pulse(1, id="m")),
    ],
    "a retracted copy": [
        pulse(80, id="first", **SHARED),
        pulse(80, id="second", status="entered-in-error", **SHARED),
        pulse(81) | {"valueQuantity": fhir.quantity(198, "/min")},
    ],
    "an element that is not understood": [pulse(80, modifierExtension=[{"url": "urn:not"}])],
}


@pytest.mark.parametrize("rows", ROWS.values(), ids=list(ROWS))
def test_each_day_is_as_if_built_from_the_whole_record(rows):
    patient = patient_with(*rows)
    [stay] = patient.stays()

    days = list(patient.days(stay))

    assert days == [build_chart(patient.record, stay, Site(), None, NOW, d) for d in range(1, 6)]
    assert days[3] != patient_with().chart(stay, 4)


def test_a_day_lists_only_the_observations_of_its_window():
    patient = patient_with()
    [stay] = patient.stays()
    since = (stay.window(4).read_since - stay.start) // timedelta(hours=1)

    listed = Timeline(patient.record, stay, Site()).record_for(4).all(Observation)

    assert [each.id for each in listed] == [f"h{hour}" for hour in range(since, 97)]
    assert len(patient.record.all(Observation)) == 121


@pytest.mark.parametrize("day", range(1, 6))
def test_a_time_with_no_offset_is_never_guessed_into_a_day(day):
    patient = patient_with(pulse(1) | {"effectiveDateTime": fhir.at(24 * day - 1)[:19]})
    [stay] = patient.stays()

    assert "no UTC offset" in patient.chart(stay, day).unreadable
    assert "no UTC offset" in patient.chart(stay, min(day + 1, 5)).unreadable
