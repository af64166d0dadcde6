"""Ten years of history, at 50 resources a page, and the scheduler's checks for changes."""

import base64
from collections import Counter

import pytest

from fhir_mapping import LivePatient, read_charts
from fhir_mapping.client import FhirClient
from fhir_mapping.site import Site
from scoring.chart import DAY
from tests import resources as r
from tests.fhir_server import running_server
from tests.vendors import Plain

pytestmark = pytest.mark.integration

NOW = r.START + 1.1 * DAY
MOST_ROUND_TRIPS = 16
"""At 300 ms each, under half of a hook's 10 seconds."""


def note(text, hour, **fields):
    data = base64.b64encode(text.encode()).decode()
    content = [{"attachment": {"contentType": "text/plain", "data": data}}]
    return r.resource(
        "DocumentReference", type={"text": "H&P"}, date=r.at(hour), content=content, **fields
    )


def order(text, hour, status="active", **fields):
    usual = {"status": status, "code": {"text": text}, "authoredOn": r.at(hour)}
    return r.resource("ServiceRequest", **usual | fields)


def hours_ago(count):
    """Evenly over ten years, ending two months before admission."""
    return [-1500 - 86_000 * number // count for number in range(count)]


def history():
    ended = {"status": "completed", "medicationReference": r.ref("Medication/gone")}
    for hour in hours_ago(2000):
        yield order("Chest X-ray", hour, "completed")
    for hour in hours_ago(501):
        yield r.resource("MedicationStatement", effectivePeriod=r.period(hour, hour + 9), **ended)
        yield r.resource("MedicationRequest", authoredOn=r.at(hour), **ended)
        yield r.observation("29463-7", 70, "kg", hour)
    for hour in hours_ago(400):
        yield note("HPI: an old illness", hour)
        yield r.encounter(f"visit{-hour}", hour, hour + 1, **{"class": {"code": "AMB"}})
        yield r.resource("Condition", code=r.coded(r.ICD10, "I10"), recordedDate=r.at(hour))
        yield r.resource("Procedure", status="completed", performedDateTime=r.at(hour))


def what_matters():
    """Some of it is old, and some has no date by which it could be found."""
    in_force = {"occurrencePeriod": r.period(-9000, 30)}
    tracheostomy = {"code": r.coded(r.SNOMED, "40617009"), "performedDateTime": r.at(-2000)}
    undated = note("PMH: asthma", 2) | {"context": {"period": r.period(1, 2)}}
    del undated["date"]
    return [
        r.patient(),
        r.icu_encounter(),
        *(vital for hour in range(24) for vital in r.vitals(hour)),
        order("DNR", -50_000),
        order("DNI", -9000, "revoked", **in_force),
        order("Full code", 1, "completed"),
        r.resource("Procedure", status="in-progress", **tracheostomy),
        r.resource("MedicationStatement", status="active", medicationCodeableConcept={"text": "A"}),
        note("HPI: septic shock", 1),
        undated,
    ]


@pytest.fixture(scope="module")
def resources():
    return [*history(), *what_matters()]


def live(front, token=None, **options):
    client = FhirClient(front.base, lambda: token, **options)
    [patient] = read_charts(LivePatient(client, "p1"), Site(), NOW)
    return patient


def count_round_trips(monkeypatch):
    """Return a list whose one number is the longest chain of requests so far.

    Each gathered job is run alone, from the count at which all were started, so neither a clock
    nor the order of threads matters.
    """
    count, get, gather = [0], FhirClient.get, FhirClient.gather

    def counted_get(client, *arguments, **options):
        count[0] += 1
        return get(client, *arguments, **options)

    def counted_gather(client, jobs):
        results, lanes = [], [count[0]] * client.limits.concurrent_requests
        for job in jobs:
            count[0] = lanes.pop(lanes.index(min(lanes)))
            results += gather(client, [job])
            lanes.append(count[0])
        count[0] = max(lanes)
        return results

    monkeypatch.setattr(FhirClient, "get", counted_get)
    monkeypatch.setattr(FhirClient, "gather", counted_gather)
    return count


@pytest.mark.slow
def test_ten_years_of_history_are_scored_in_few_round_trips(resources, monkeypatch):
    with running_server() as real, Plain(real) as front:
        real.load(resources)
        front.remember_answers()

        def read():
            patient = live(front)
            return patient.chart(*patient.stays())

        [from_files] = next(read_charts(r.bundle(*resources), Site(), NOW))
        assert read() == from_files
        assert len(from_files.code_status) == 3 and len(from_files.note.sources) == 3
        asked = Counter(each.path.partition("?")[0].rpartition("/")[2] for each in front.log)
        assert asked["ServiceRequest"] == 4 and asked["Medication"] == 0
        assert max(asked[k] for k in ("DocumentReference", "MedicationStatement", "Procedure")) == 3
        round_trips = count_round_trips(monkeypatch)
        assert read() == from_files
        assert 2 < round_trips[0] <= MOST_ROUND_TRIPS < len(front.log) / 2


@pytest.fixture
def ward(fhir_server):
    fhir_server.load([r.patient(), r.icu_encounter(), *r.vitals()])
    return fhir_server


def test_code_status_alone_costs_four_requests_until_there_is_comfort_care(ward):
    with Plain(ward) as front:
        [stay] = live(front).stays()
        front.log.clear()
        assert not live(front).code_status(stay).comfort_care
        assert len(front.log) == 4
        ward.load([order("Comfort measures only", 25)])
        assert live(front).code_status(stay).comfort_care


def test_ended_medications_are_not_looked_up_though_the_server_sends_them(ward):
    ended = [
        r.resource(
            "MedicationStatement", status="stopped", medicationReference=r.ref(f"Medication/{n}")
        )
        for n in range(3)
    ]
    ward.load([note("HPI: cough", 1), *ended])
    with Plain(ward) as front:
        patient = live(front)
        assert patient.chart(*patient.stays()).note
        assert not [each for each in front.log if "/Medication/" in each.path]
