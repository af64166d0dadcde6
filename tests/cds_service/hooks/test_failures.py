"""A hook is answered in time, and truly, when something behind it is locked, full or slow."""

import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import psycopg
import pytest
from sqlalchemy import event

from cds_service.hooks import routes
from cds_service.hooks.patient_view import PatientView
from cds_service.runtime.logs import JsonFormatter
from cds_service.store import database, failures
from fhir_mapping.live.reader import LiveCharts
from scoring.chart import Chart
from tests.ehr import (
    BOTH,
    HOOK,
    PUBLIC_URL,
    SEPTIC_SHOCK,
    Ehr,
    dismissal,
    prefetched_call,
    service_client,
    stored,
    topics,
)

COMFORT_CARE = "synthetic-10"


@pytest.fixture
def ehr(tmp_path, monkeypatch):
    for module in (database, failures):
        monkeypatch.setattr(module, "LOCK_SECONDS", 0.3)
    return Ehr(tmp_path)


@pytest.fixture
def client(tmp_path, ehr):
    with service_client(tmp_path, public_url=PUBLIC_URL, issuers=[ehr.as_issuer()]) as client:
        yield client


def call(client, ehr, patient=SEPTIC_SHOCK, headers=None):
    fresh = client.application.test_client()
    return fresh.post(HOOK, json=prefetched_call(patient), headers=headers or ehr.headers())


def not_ready(client):
    assert client.get("/healthz").status_code == 200
    response = client.get("/readyz")
    assert response.status_code == 503
    return response.json["issue"][0]["diagnostics"]


def test_a_locked_file_gives_cards_with_no_number_until_it_is_free(tmp_path, client, ehr):
    used = ehr.headers()
    assert topics(call(client, ehr, headers=used)) == BOTH
    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert topics(call(client, ehr)) == ["noScore"]
        assert topics(call(client, ehr, COMFORT_CARE)) == []
        assert "locked" in not_ready(client)
        assert call(client, ehr, headers=used).status_code == 401
        path = f"{HOOK}/feedback"
        lost = client.post(path, json={"feedback": [dismissal("a")]}, headers=ehr.headers(path))
        assert lost.status_code == 503
    assert topics(call(client, ehr)) == BOTH
    assert client.get("/readyz").status_code == 200


def test_writers_do_not_each_wait_for_the_lock_in_turn(tmp_path, client):
    store, waits = client.application.extensions["service"].store, []

    @event.listens_for(store.engine, "before_cursor_execute")
    def count(db, cursor, statement, *_):
        if statement.startswith("PRAGMA busy_timeout"):
            waits.append(int(statement.split()[-1]))

    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with ThreadPoolExecutor(32) as pool:
            tries = [pool.submit(store.check_writable) for _ in range(32)]
    assert all("locked" in str(each.exception()) for each in tries)
    assert waits.count(300) == 1
    assert len(waits) < 16


def test_a_full_disk_is_not_ready_though_a_small_write_still_fits(client, ehr):
    engine = client.application.extensions["service"].store.engine
    most_pages = 1

    @event.listens_for(engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {most_pages}")

    assert any(topics(call(client, ehr)) == ["noScore"] for _ in range(10))
    assert client.get("/cds-services", headers=ehr.headers("/cds-services")).status_code == 200
    assert "disk is full" in not_ready(client)
    assert "disk is full" in not_ready(client)
    most_pages = 10**6
    assert client.get("/readyz").status_code == 200
    assert topics(call(client, ehr)) == BOTH


def test_a_locked_table_of_postgresql_is_no_different(tmp_path, ehr, postgres):
    url = postgres.new_database()
    settings = {"database_url": url, "public_url": PUBLIC_URL, "issuers": [ehr.as_issuer()]}
    with service_client(tmp_path, **settings) as client:
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE tickets, assessments")
            assert topics(call(client, ehr)) == ["noScore"]
            assert "locked" in not_ready(client)
        assert topics(call(client, ehr)) == BOTH


@pytest.mark.parametrize(("slow", "seconds", "status"), [("chart", 3, 200), ("stays", 0.1, 412)])
def test_the_deadline_holds_whatever_is_slow(tmp_path, monkeypatch, slow, seconds, status):
    release, real = Event(), getattr(LiveCharts, slow)
    monkeypatch.setattr(LiveCharts, slow, lambda *given: release.wait() and real(*given))
    with service_client(tmp_path, no_auth=True, limits={"hook_seconds": seconds}) as client:
        response = client.post(HOOK, json=prefetched_call(SEPTIC_SHOCK))
        release.set()
        client.application.extensions["hook_threads"].shutdown()
        with stored(client) as tx:
            assert tx.cards.responses() == list(tx.audit.trail(SEPTIC_SHOCK)) == []
    assert (response.status_code, "%" in response.text) == (status, False)
    assert f"took more than {seconds} s" in response.text


def test_known_comfort_care_outlasts_a_read_that_fails_or_is_late(client, ehr, monkeypatch):
    def late(deadline, threads, work):
        monkeypatch.setattr(PatientView, "_assessed", lambda *_: [])
        work()
        raise TimeoutError

    assert topics(call(client, ehr, COMFORT_CARE)) == []
    monkeypatch.setattr(
        LiveCharts, "chart", lambda _, stay, day: Chart(stay=stay, day=day, unreadable="failed")
    )
    for run in (routes.run_until, late):
        monkeypatch.setattr(routes, "run_until", run)
        assert topics(call(client, ehr, COMFORT_CARE)) == []
        assert topics(call(client, ehr)) == ["noScore"]


def test_a_failed_page_leaves_its_signed_link_out_of_the_log(client, caplog):
    app = client.application
    app.add_url_rule("/failing/<link>", view_func=lambda link: 1 / 0)
    with caplog.at_level(logging.INFO):
        assert client.get("/failing/zqmarker").status_code == 500
    lines = "".join(map(JsonFormatter().format, caplog.records))
    assert "ZeroDivisionError" in lines
    assert "zqmarker" not in lines + caplog.text
