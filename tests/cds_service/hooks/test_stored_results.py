"""Who is given a stored result, and for how long, against a real FHIR server."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import requests

from cds_service.auth.backend_services import own_client
from cds_service.store import SITE, Scope
from fhir_mapping import LivePatient, read_charts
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


@pytest.fixture(scope="module")
def servers():
    with running_server(page_size=500) as ours, running_server() as theirs:
        ours.load(record_of(SEPTIC_SHOCK))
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


def call(client, ehr, server, tenant=None, **fields):
    body = hook_call(SEPTIC_SHOCK, fhirServer=server.base, **fields)
    return client.post(HOOK, json=body, headers=ehr.headers(tenant=tenant))


def reads_observations(server):
    return any("Observation" in line and "date=" in line for line in server.requests_seen())


def score_on_schedule(client, server, minutes_ago):
    service = client.application.extensions["service"]
    own = own_client(service.settings.server(server.base))
    record = next(
        read_charts(LivePatient(own, SEPTIC_SHOCK), service.settings.site, datetime.now(UTC))
    )
    chart = record.chart(record.stays()[0])
    with service.store.write(datetime.now(UTC) - timedelta(minutes=minutes_ago)) as tx:
        tx.assessments.save(Scope(SITE, server.base), chart, service.assessor.assess(chart))
    server.requests_seen()


def test_a_second_hook_reads_the_patient_but_not_the_chart(hospital, servers):
    client, ehr, _ = hospital
    first = call(client, ehr, servers[0])
    assert topics(first) == BOTH
    assert reads_observations(servers[0])
    second = call(client, ehr, servers[0])
    seen = " ".join(servers[0].requests_seen())
    assert f"Patient/{SEPTIC_SHOCK}" in seen
    assert "Condition" not in seen
    assert [c["uuid"] for c in second.json["cards"]] == [c["uuid"] for c in first.json["cards"]]


@pytest.mark.parametrize(("minutes_ago", "reused"), [(1, True), (3, False), (-60, False)])
def test_the_schedulers_work_is_reused_for_two_minutes(hospital, servers, minutes_ago, reused):
    client, ehr, _ = hospital
    score_on_schedule(client, servers[0], minutes_ago)
    assert topics(call(client, ehr, servers[0])) == BOTH
    assert reads_observations(servers[0]) is not reused


@pytest.mark.parametrize("first_read_by", ["hook", "scheduler"])
def test_a_hook_just_after_an_order_for_comfort_care_shows_no_card(
    hospital, servers, first_read_by
):
    client, ehr, _ = hospital
    if first_read_by == "hook":
        assert topics(call(client, ehr, servers[0])) == BOTH
    else:
        score_on_schedule(client, servers[0], 0)
    order = fhir.order("Comfort measures only", 0) | {
        "id": "comfort",
        "subject": fhir.ref(f"Patient/{SEPTIC_SHOCK}"),
        "authoredOn": datetime.now(UTC).isoformat(),
    }
    servers[0].load([order])
    try:
        assert topics(call(client, ehr, servers[0])) == []
    finally:
        requests.delete(f"{servers[0].base}/ServiceRequest/comfort", timeout=10)


def test_too_early_is_not_reused_once_hour_24_has_come(hospital, servers):
    client, ehr, _ = hospital
    service = client.application.extensions["service"]
    own = own_client(service.settings.server(servers[0].base))
    (stay,) = next(
        read_charts(LivePatient(own, SEPTIC_SHOCK), service.settings.site, datetime.now(UTC))
    ).stays()
    early = service.assessor.assess(Chart(stay=stay, too_early=True))
    with service.store.write() as tx:
        tx.assessments.save(Scope(json.dumps([ehr.iss, None]), own.base), Chart(stay=stay), early)
    assert topics(call(client, ehr, servers[0])) == BOTH


def test_a_prefetched_patient_does_not_unlock_a_stored_result(hospital, servers):
    client, ehr, _ = hospital
    score_on_schedule(client, servers[0], 0)
    whole = prefetch_of(record_of(SEPTIC_SHOCK))
    servers[0].stop()
    try:
        named = {key: whole[key] for key in ("patient", "encounters", "locations")}
        assert topics(call(client, ehr, servers[0], prefetch=named)) == ["noScore"]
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
    card = call(client, ehr, servers[0]).json["cards"][0]["uuid"]
    servers[0].requests_seen()
    assert call(client, neighbour, servers[0], tenant="partner").json["cards"][0]["uuid"] != card
    assert reads_observations(servers[0])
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
