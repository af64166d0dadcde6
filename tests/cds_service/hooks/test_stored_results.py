"""Who is given a stored result, and for how long, against a real FHIR server."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import requests

from cds_service.auth.backend_services import own_client
from cds_service.store import SITE, Scope
from fhir_mapping import LivePatient, read_charts
from fhir_mapping.live.search import SearchPeriod
from scoring.chart import Chart
from tests import resources as fhir
from tests.ehr import (
    BOTH,
    HOOK,
    PUBLIC_URL,
    SEPTIC_SHOCK,
    Ehr,
    dismissal,
    hook_call,
    prefetch_of,
    record_of,
    service_client,
    topics,
)
from tests.fhir_server import running_server

pytestmark = pytest.mark.integration
LONG_STAY = "synthetic-11"


@pytest.fixture(scope="module")
def servers():
    with running_server(page_size=500) as ours, running_server() as theirs:
        ours.load(record_of(SEPTIC_SHOCK) + record_of(LONG_STAY))
        yield ours, theirs


@pytest.fixture
def hospital(tmp_path, servers):
    """One EHR is trusted for the server that has the patient; another, for an empty one."""
    ours, theirs = servers
    ehr, neighbour = Ehr(tmp_path), Ehr(tmp_path, iss="https://neighbour.example")
    settings = {
        "public_url": PUBLIC_URL,
        "fhir_servers": [{"url": ours.base}, {"url": theirs.base}],
        "issuers": [
            ehr.as_issuer(ours.base),
            neighbour.as_issuer(theirs.base, tenants={"partner": [ours.base]}),
        ],
    }
    with service_client(tmp_path, **settings) as client:
        ours.requests_seen(), theirs.requests_seen()
        yield client, ehr, neighbour


def call(client, ehr, server, tenant=None, patient=SEPTIC_SHOCK, **fields):
    body = hook_call(patient, fhirServer=server.base, **fields)
    return client.post(HOOK, json=body, headers=ehr.headers(tenant=tenant))


def long_stay(client, server):
    service = client.application.extensions["service"]
    own = own_client(service.settings.server(server.base))
    record = next(
        read_charts(LivePatient(own, LONG_STAY), service.settings.site, datetime.now(UTC))
    )
    return service, record, record.stays()[0]


def reads_day_one(client, server):
    seen = " ".join(server.requests_seen())
    _, until = SearchPeriod.of(long_stay(client, server)[2]).bounds()
    server.requests_seen()
    return until in seen


def score_on_schedule(client, server, minutes_ago):
    service, record, stay = long_stay(client, server)
    chart = record.chart(stay)
    with service.store.write(datetime.now(UTC) - timedelta(minutes=minutes_ago)) as tx:
        tx.assessments.save(Scope(SITE, server.base), chart, service.assessor.assess(chart))
    server.requests_seen()


def test_a_second_hook_does_not_read_an_earlier_day_again(hospital, servers):
    client, ehr, _ = hospital
    first = call(client, ehr, servers[0], patient=LONG_STAY)
    assert "on day 1" in first.json["cards"][0]["summary"]
    assert reads_day_one(client, servers[0])
    second = call(client, ehr, servers[0], patient=LONG_STAY)
    assert not reads_day_one(client, servers[0])
    assert second.json["cards"][0]["summary"] == first.json["cards"][0]["summary"]


@pytest.mark.parametrize(("minutes_ago", "reused"), [(1, True), (3, False), (-60, False)])
def test_the_schedulers_work_is_reused_for_two_minutes(hospital, servers, minutes_ago, reused):
    client, ehr, _ = hospital
    score_on_schedule(client, servers[0], minutes_ago)
    assert topics(call(client, ehr, servers[0], patient=LONG_STAY)) == BOTH[:1]
    assert reads_day_one(client, servers[0]) is not reused


@pytest.mark.parametrize("patient", [SEPTIC_SHOCK, LONG_STAY])
@pytest.mark.parametrize("kind", ["ServiceRequest", "Observation"])
def test_a_hook_just_after_comfort_care_is_charted_shows_no_card(hospital, servers, patient, kind):
    client, ehr, _ = hospital
    assert topics(call(client, ehr, servers[0], patient=patient))
    said, charted = "Comfort measures only", (datetime.now(UTC) - timedelta(seconds=5)).isoformat()
    named_row = {"code": fhir.coded("urn:example:rows", "17", "Code Status"), "valueString": said}
    entry = {
        "ServiceRequest": fhir.order(said, 0) | {"authoredOn": charted},
        "Observation": fhir.resource(kind, status="final", effectiveDateTime=charted, **named_row),
    }[kind]
    servers[0].load([entry | {"id": "comfort", "subject": fhir.ref(f"Patient/{patient}")}])
    try:
        assert topics(call(client, ehr, servers[0], patient=patient)) == []
    finally:
        requests.delete(f"{servers[0].base}/{kind}/comfort", timeout=10)


def test_too_early_is_not_reused_once_hour_24_has_come(hospital, servers):
    client, ehr, _ = hospital
    service, _, stay = long_stay(client, servers[0])
    early = service.assessor.assess(Chart(stay=stay, too_early=True))
    with service.store.write() as tx:
        scope = Scope(json.dumps([ehr.iss, None]), servers[0].base)
        tx.assessments.save(scope, Chart(stay=stay), early)
    assert (
        "on day 1" in call(client, ehr, servers[0], patient=LONG_STAY).json["cards"][0]["summary"]
    )


def test_a_prefetched_patient_does_not_unlock_a_stored_result(hospital, servers):
    client, ehr, _ = hospital
    score_on_schedule(client, servers[0], 0)
    whole = prefetch_of(record_of(LONG_STAY))
    servers[0].stop()
    try:
        named = {key: whole[key] for key in ("patient", "encounters", "locations")}
        answer = call(client, ehr, servers[0], patient=LONG_STAY, prefetch=named)
        assert topics(answer) == ["noScore"]
    finally:
        servers[0].resume()


def test_a_trusted_caller_cannot_name_another_servers_patient(hospital, servers):
    client, ehr, neighbour = hospital
    ours, theirs = servers
    assert topics(call(client, ehr, ours)) == BOTH
    ours.requests_seen()
    assert call(client, neighbour, ours).status_code == 403
    assert call(client, neighbour, ours, tenant="stranger").status_code == 403
    assert call(client, neighbour, theirs).status_code == 412
    assert ours.requests_seen() == []


def test_one_tenants_result_and_cards_are_not_anothers(hospital, servers):
    client, ehr, neighbour = hospital
    card = call(client, ehr, servers[0], patient=LONG_STAY).json["cards"][0]["uuid"]
    servers[0].requests_seen()
    theirs = call(client, neighbour, servers[0], tenant="partner", patient=LONG_STAY)
    assert theirs.json["cards"][0]["uuid"] != card
    assert reads_day_one(client, servers[0])
    headers = neighbour.headers(f"{HOOK}/feedback", tenant="partner")
    answer = client.post(f"{HOOK}/feedback", json={"feedback": [dismissal(card)]}, headers=headers)
    assert answer.json["recorded"] == 0


def test_an_unlisted_server_receives_no_request(tmp_path, servers):
    with service_client(tmp_path, no_auth=True) as client:
        servers[0].requests_seen()
        response = client.post(HOOK, json=hook_call(SEPTIC_SHOCK, fhirServer=servers[0].base))
    assert response.status_code == 412
    assert "--fhir-server" in response.text
    assert servers[0].requests_seen() == []
