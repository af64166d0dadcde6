import json
import random
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from fhir.resources.R4B.operationoutcome import OperationOutcome

from cds_service.settings import SANDBOX
from cds_service.store import StoreError
from tests.ehr import (
    BOTH,
    HOOK,
    LOW_RISK,
    NO_GCS,
    SEPTIC_SHOCK,
    TOO_EARLY,
    UNDER_65,
    dismissal,
    hook_call,
    prefetch_of,
    record_of,
    service_client,
    stored,
    topics,
)
from tests.parts import open_data

FAILED_QUERY = {
    "resourceType": "OperationOutcome",
    "issue": [{"severity": "error", "code": "timeout"}],
}


@pytest.fixture
def client(tmp_path):
    with service_client(tmp_path, no_auth=True, limits={"body_mb": 2.5}) as client:
        yield client


def call(client, patient, record=None, prefetch=None, **fields):
    prefetch = prefetch_of(record or record_of(patient)) | (prefetch or {})
    return client.post(HOOK, json=hook_call(patient, prefetch=prefetch, **fields))


def of_type(record, kind):
    return [resource for resource in record if resource["resourceType"] == kind]


def values_in(element):
    children = element.values() if isinstance(element, dict) else element
    for child in children:
        yield child
        if isinstance(child, dict | list):
            yield from values_in(child)


def test_discovery_lists_the_service(client):
    (service,) = client.get("/cds-services").json["services"]
    assert (service["id"], service["hook"]) == ("icu-day1-risk", "patient-view")
    assert service["description"] and service["version"] == "STU2"
    assert all("{{context.patientId}}" in query for query in service["prefetch"].values())


@pytest.mark.parametrize(
    ("patient", "expected"),
    [
        (SEPTIC_SHOCK, BOTH),
        (LOW_RISK, BOTH),
        (UNDER_65, ["prolongedStay"]),
        (TOO_EARLY, ["noScore"]),
        (NO_GCS, ["noScore", "prolongedStay"]),
        ("synthetic-09", ["hospitalMortality"]),
    ],
)
def test_each_patient_gets_cards_that_follow_the_specification(client, patient, expected):
    response = call(client, patient)
    assert topics(response) == expected
    assert not [value for value in values_in(response.json) if value in (None, "", [], {})]
    for card in response.json["cards"]:
        assert len(card["summary"]) < 140
        assert card["indicator"] in ("info", "warning")
        assert card["source"]["label"]
        assert UUID(card["uuid"])
        assert all({"system", "code", "display"} <= set(r) for r in card.get("overrideReasons", []))


@pytest.mark.parametrize("user", ["Patient/1", "RelatedPerson/2", "https://ehr.example/Patient/1"])
def test_a_patient_or_relative_gets_no_card(client, user):
    assert topics(call(client, SEPTIC_SHOCK, user=user)) == []


def test_no_card_after_death_or_discharge_or_on_comfort_measures(client):
    dead, discharged = record_of(SEPTIC_SHOCK), record_of(SEPTIC_SHOCK)
    of_type(dead, "Patient")[0]["deceasedBoolean"] = True
    for encounter in of_type(discharged, "Encounter"):
        encounter["status"] = "finished"
        encounter["period"]["end"] = (datetime.now(UTC) - timedelta(minutes=5)).isoformat()
    assert topics(call(client, SEPTIC_SHOCK, dead)) == []
    assert topics(call(client, SEPTIC_SHOCK, discharged)) == []
    assert topics(call(client, "synthetic-10")) == []


def test_a_hook_that_shows_nothing_still_records_a_death_or_a_new_name(client):
    record = record_of(SEPTIC_SHOCK)
    call(client, SEPTIC_SHOCK, record)
    of_type(record, "Patient")[0].update(deceasedBoolean=True, name=[{"family": "Corrected"}])
    assert topics(call(client, SEPTIC_SHOCK, record)) == []
    with stored(client) as tx:
        [saved] = tx.assessments.of_patient(SEPTIC_SHOCK)
    assert saved.stay.deceased and "Corrected" in saved.stay.name


@pytest.mark.parametrize("text", ["cut \ud83d", "\ude00", "\ud83d\ud83d\ude00", "\\ud800 \ud800"])
def test_half_a_surrogate_pair_in_a_field_that_is_not_read_changes_nothing(client, text):
    record = record_of(SEPTIC_SHOCK)
    expected = [card["uuid"] for card in call(client, SEPTIC_SHOCK, record).json["cards"]]
    of_type(record, "Observation")[0]["note"] = [{"text": text}]
    body = json.dumps(hook_call(SEPTIC_SHOCK, prefetch=prefetch_of(record)))
    assert [card["uuid"] for card in client.post(HOOK, data=body).json["cards"]] == expected


def test_a_code_status_that_cannot_be_read_today_leaves_no_number(client):
    record = record_of(SEPTIC_SHOCK)
    today = of_type(record, "Observation")[0] | {
        "id": "today",
        "code": {"coding": [{"system": "http://loinc.org", "code": "75320-2"}]},
        "effectiveDateTime": (datetime.now(UTC) - timedelta(minutes=5)).isoformat(),
        "valueString": "see family meeting",
    }
    today = {
        key: value for key, value in today.items() if key not in ("valueQuantity", "component")
    }
    response = call(client, SEPTIC_SHOCK, [*record, today])
    assert topics(response) == ["noScore"]
    assert "see family meeting" in response.text


def test_any_encounter_of_the_admission_finds_the_stay(client):
    for encounter in of_type(record_of(SEPTIC_SHOCK), "Encounter"):
        assert topics(call(client, SEPTIC_SHOCK, encounter=encounter["id"])) == BOTH


@pytest.mark.parametrize("key", ["patient", "encounters"])
def test_an_unreadable_patient_or_encounter_is_412(client, key):
    response = call(client, SEPTIC_SHOCK, prefetch={key: FAILED_QUERY})
    assert response.status_code == 412
    assert OperationOutcome.model_validate(response.json).issue[0].diagnostics


def test_another_patients_prefetch_is_not_scored(client):
    assert call(client, LOW_RISK, record_of(SEPTIC_SHOCK)).status_code == 412


def test_once_the_stay_is_known_a_failed_query_is_a_card_with_no_number(client):
    response = call(client, SEPTIC_SHOCK, prefetch={"conditions": FAILED_QUERY})
    assert topics(response) == ["noScore"]
    assert "%" not in response.text


def test_a_failed_store_is_a_card_with_no_number(client, monkeypatch):
    def fail():
        raise StoreError("the store failed")

    monkeypatch.setattr(client.application.extensions["service"].store, "write", fail)
    assert topics(call(client, SEPTIC_SHOCK)) == ["noScore"]


def test_a_reason_from_the_hospitals_own_list_in_epic_is_kept(client):
    card = call(client, SEPTIC_SHOCK).json["cards"][0]
    prefix = "com.epic.cdshooks.feedback.overrideReason"
    own = {f"{prefix}.reasonCategory": "45", f"{prefix}.reasonDisplay": "Seen already"}
    item = dismissal(card["uuid"], overrideReasons={"extension": own})
    assert client.post(f"{HOOK}/feedback", json={"feedback": [item]}).json["recorded"] == 1
    with client.application.extensions["service"].store.read() as tx:
        assert "epic-45 Seen already" in [response.reason for response in tx.cards.responses()]


@pytest.mark.parametrize("spelling", ["overrideReason", "overrideReasons"])
def test_a_dismissed_card_stays_away_for_that_user_until_the_change_matters(client, spelling):
    record = record_of(SEPTIC_SHOCK)
    card = call(client, SEPTIC_SHOCK, record).json["cards"][0]
    item = dismissal(card["uuid"], **{spelling: {"reason": card["overrideReasons"][0]}})
    answer = client.post(f"{HOOK}/feedback", json={"feedback": [item, item | {"card": "other"}]})
    assert answer.json == {"recorded": 1, "unknownCards": 1}
    with client.application.extensions["service"].store.read() as tx:
        assert card["overrideReasons"][0]["code"] in [r.reason for r in tx.cards.responses()]
    assert topics(call(client, SEPTIC_SHOCK, record)) == ["prolongedStay"]
    assert topics(call(client, SEPTIC_SHOCK, record, user="Practitioner/2")) == BOTH

    def without(name):
        return [resource for resource in record if name not in resource["id"]]

    assert topics(call(client, SEPTIC_SHOCK, without("lactate-1"))) == ["prolongedStay"]
    assert topics(call(client, SEPTIC_SHOCK, without("lactate"))) == BOTH
    for _ in range(2):  # it has fallen and risen again, which the old dismissal does not cover
        assert topics(call(client, SEPTIC_SHOCK, record)) == BOTH


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b'{"hook": "\xff"}', 400, "not JSON"),
        (b"[]", 400, "Expected `object`"),
        (json.dumps(hook_call("p") | {"hook": "order-sign"}), 400, "$.hook"),
        (json.dumps(hook_call("p") | {"context": {"userId": "u"}}), 400, "patientId"),
        (b'{"prefetch": {"patient": ' + b"[" * 100_000, 400, "nested too deeply"),
        (b" " * 3_000_000, 413, "larger than 2.5 MB"),
        (b"[" + b"{}," * 800_000, 413, "more than 1,000,000 JSON values"),
    ],
    ids=range(8),
)
def test_a_bad_request_is_refused_with_its_cause(client, body, status, cause):
    response = client.post(HOOK, data=body)
    assert response.status_code == status
    assert cause in response.json["issue"][0]["diagnostics"]


@pytest.mark.parametrize(
    "odd",
    [
        {"outcomeTimestamp": "0001-01-01T00:00:00+10:00"},
        {"acceptedSuggestions": [{"id": "a"}] * 101},
    ],
)
def test_feedback_that_could_not_be_real_is_the_callers_fault(client, odd):
    item = dismissal(call(client, LOW_RISK).json["cards"][0]["uuid"], **odd)
    assert client.post(f"{HOOK}/feedback", json={"feedback": [item]}).status_code == 400


def test_a_compressed_request_is_not_opened(client):
    assert client.post(HOOK, data=b"", headers={"Content-Encoding": "gzip"}).status_code == 415


def test_a_caller_past_the_rate_is_told_when_to_return(tmp_path):
    with service_client(tmp_path, no_auth=True, limits={"calls_per_minute": 2}) as client:
        responses = [client.get("/cds-services") for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert 0 < int(responses[-1].headers["Retry-After"]) <= 61


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [(SANDBOX, True), ("http://localhost:8080", True), ("http://localhost.other.example", False)],
)
def test_cors_covers_preflights_and_errors_for_listed_origins(client, origin, allowed):
    asks = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    preflight, error = client.options(HOOK, headers=asks), client.post(HOOK, headers=asks)
    for response in (preflight, error):
        assert response.headers.get("Access-Control-Allow-Origin") == (origin if allowed else None)
    assert ("authorization" in preflight.headers.get("Access-Control-Allow-Headers", "")) is allowed


def test_without_authentication_only_loopback_names_are_served(client):
    assert client.get("/cds-services", base_url="http://rebound.example").status_code == 403


def test_other_projects_requests_get_an_orderly_answer(client):
    samples = sorted((open_data("samples") / "cds-hooks-requests").glob("*.json"))
    statuses = {client.post(HOOK, data=sample.read_bytes()).status_code for sample in samples}
    assert statuses
    assert statuses <= {200, 400, 412}


def test_no_mangled_request_is_a_server_error(client, caplog):
    chance = random.Random(7)
    oddities = [None, "", "\x00", "\ud800", "x" * 999, -1, 1e308, True, [], {}, [[]], "9999-12-31"]
    record = record_of(LOW_RISK)
    few = [r for r in record if r["resourceType"] != "Observation" or chance.random() < 0.2]
    original = json.dumps(hook_call(LOW_RISK, prefetch=prefetch_of(few)))
    for _ in range(200):
        request = json.loads(original)
        holders = [request, *(v for v in values_in(request) if isinstance(v, dict) and v)]
        for holder in chance.sample(holders, 4):
            holder[chance.choice(list(holder))] = chance.choice(oddities)
        assert client.post(HOOK, data=json.dumps(request)).status_code in (200, 400, 412)
    assert not [record for record in caplog.records if record.exc_info]
