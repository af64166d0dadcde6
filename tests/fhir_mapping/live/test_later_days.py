"""What began days earlier is the same on a later day, from a server as from a file."""

import pytest

from fhir_mapping import LivePatient
from fhir_mapping.chart.patient import PatientCharts
from fhir_mapping.client import FhirClient
from fhir_mapping.live.reader import LiveCharts
from fhir_mapping.site import Site
from scoring.chart import DAY
from tests import resources as r
from tests.fhir_mapping.live.test_long_histories import note
from tests.fhir_server import running_server
from tests.vendors.plain import Plain, error

pytestmark = pytest.mark.integration

NOW = r.START + 4.1 * DAY


def day_from_file(resources, day):
    patient = PatientCharts(r.record_of(*resources), Site(), NOW)
    [stay] = patient.stays()
    return patient._build(stay, NOW, day)


def given(drug, status, rate=0.2, unit="ug/kg/min", **when):
    dosage = {"rateQuantity": r.quantity(rate, unit)}
    named = {"medicationCodeableConcept": {"text": drug}}
    return r.resource("MedicationAdministration", status=status, dosage=dosage, **named, **when)


def running(**fields):
    return given("Norepinephrine", "in-progress", **fields)


def rates(chart):
    return [each.rate_ug_kg_min for each in chart.infusions]


STOPPED_ON_DAY_2 = given("Norepinephrine", "stopped", 0, effectiveDateTime=r.at(30))
HISTORIES = {
    "running since a time": ([running(effectiveDateTime=r.at(2))], rates, [0.2]),
    "running for an open period": ([running(effectivePeriod=r.period(2))], rates, [0.2]),
    "left open, and stopped": ([running(effectivePeriod=r.period(2)), STOPPED_ON_DAY_2], rates, []),
    "by the first day's weight": (
        [
            running(effectivePeriod=r.period(2), rate=8, unit="ug/min"),
            r.observation("29463-7", 80, "kg", 1),
            r.observation("29463-7", 100, "kg", 80),
        ],
        rates,
        [0.1],
    ),
    "another drug, left open": (
        [given("Propofol", "in-progress", effectivePeriod=r.period(2))],
        rates,
        [],
    ),
    "ventilated": (
        [r.procedure("40617009", 2, status="in-progress")],
        lambda chart: len(chart.ventilation),
        1,
    ),
    "not for resuscitation": ([r.order("DNR", 2)], lambda chart: len(chart.code_status), 1),
    "a note that was revised on day 4": (
        [
            note("HPI: septic shock", 1, status="superseded"),
            *(note("HPI: recovering", hour) for hour in range(75, 90)),
        ],
        lambda chart: list(chart.note.sections.values()),
        ["septic shock"],
    ),
}


def day_from_server(front, resources, day, **options):
    front.real.load(resources)
    client = FhirClient(front.base, lambda: None, **options)
    patient = LiveCharts(LivePatient(client, "p1"), Site(), NOW)
    [stay] = patient.stays()
    return patient.chart(stay, day)


@pytest.fixture
def front():
    with running_server() as server, Plain(server) as front:
        yield front


@pytest.mark.parametrize("history", HISTORIES)
def test_day_four_is_the_same_from_a_server_as_from_a_file(front, history):
    earlier, read, truth = HISTORIES[history]
    resources = [r.patient(), r.icu_encounter(), *r.vitals(84), *earlier]
    from_file = day_from_file(resources, 4)
    assert read(from_file) == truth
    for background in (True, False):
        assert day_from_server(front, resources, 4, background=background) == from_file


def test_a_server_that_cannot_search_by_status_is_asked_for_every_infusion(front):
    front.spoil = lambda request, reply: error(400, "invalid") if request.one("status") else reply
    resources = [r.patient(), r.icu_encounter(), running(effectiveDateTime=r.at(2))]
    assert rates(day_from_server(front, resources, 4)) == [0.2]


def test_the_notes_of_later_days_are_not_downloaded(front):
    notes = [note("HPI: septic shock", 1), *(note("HPI: later", 49 + n / 4) for n in range(150))]
    sent = []
    front.spoil = lambda request, reply: sent.append(str(reply.body)) or reply
    chart = day_from_server(front, [r.patient(), r.icu_encounter(), *notes], 4)
    assert list(chart.note.sections.values()) == ["septic shock"]
    assert "".join(sent).count("'resourceType': 'DocumentReference'") <= 11
