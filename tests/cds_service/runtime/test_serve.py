"""The real server process: its logs, its metrics and its shutdown."""

import json
import logging
import signal
import socket
import subprocess
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import flask
import pytest
import requests

from cds_service.runtime.logs import JsonFormatter
from tests.ehr import HOOK, PUBLIC_URL, SEPTIC_SHOCK, Ehr, bearer, dismissal, hook_call, record_of
from tests.fhir_server import running_server
from tests.note_models import starter
from tests.serving import free_port, icu_risk, serving

pytestmark = pytest.mark.integration

MARKER = "zqmarker"


def marked_record():
    record = json.loads(json.dumps(record_of(SEPTIC_SHOCK)).replace(SEPTIC_SHOCK, MARKER))
    for resource in record:
        if resource["resourceType"] == "Patient":
            resource["name"] = [{"given": [MARKER], "family": MARKER}]
        if resource["resourceType"] == "DocumentReference":
            note = resource["content"][0]["attachment"]
            text = b64decode(note["data"]).replace(b".", f" {MARKER}.".encode())
            note["data"] = b64encode(text).decode()
    return record


def test_a_hospitals_day_leaves_no_patient_data_in_logs_or_metrics(tmp_path):
    starter()
    ehr = Ehr(tmp_path)
    with running_server(page_size=500) as fhir:
        fhir.load(marked_record())
        variables = {
            "ICU_RISK_MODE": "live",
            "ICU_RISK_PUBLIC_URL": PUBLIC_URL,
            "ICU_RISK_FHIR_SERVERS": json.dumps([{"url": fhir.base, "census": "encounters"}]),
            "ICU_RISK_ISSUERS": json.dumps([ehr.as_issuer(fhir.base)], default=str),
            "ICU_RISK_LIMITS__REUSE_SECONDS": "0",
        }
        with serving(tmp_path, **variables) as server:

            def post(path, body, headers=None):
                headers = (headers or ehr.headers(path)) | {"X-Request-ID": MARKER}
                return requests.post(server.url + path, json=body, headers=headers, timeout=60)

            granted = {"fhirServer": fhir.base, "fhirAuthorization": {"access_token": MARKER}}
            call = hook_call(MARKER, user=f"Practitioner/{MARKER}", **granted)
            card = post(HOOK, call).json()["cards"][0]
            assert "%" in card["summary"]
            link = urlsplit(card["links"][0]["url"]).path
            requests.get(server.url + link, allow_redirects=False, timeout=60)
            item = dismissal(card["uuid"], overrideReason={"userComment": MARKER})
            assert post(f"{HOOK}/feedback", {"feedback": [item]}).json()["recorded"] == 1
            assert post(HOOK, call, bearer(MARKER)).status_code == 401
            assert post(HOOK, call | {"hook": MARKER}).status_code == 400
            assert post(f"/{MARKER}?q={MARKER}", call).status_code == 404
            with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as raw:
                raw.sendall(f"GET /{MARKER} {MARKER}\r\n\r\n".encode())
                assert b"400" in raw.recv(100)
            fhir.stop()
            assert post(HOOK, call).status_code == 412
            metrics = requests.get(f"{server.url}/metrics", timeout=60).text

            fhir.resume()
            fhir.delay(300)
            fhir.requests_seen()
            with ThreadPoolExecutor() as pool:
                in_hand = pool.submit(post, HOOK, call)
                while not (in_hand.done() or f"Patient/{MARKER}" in "".join(fhir.requests_seen())):
                    pass
                server.terminate()
                assert "%" in in_hand.result().json()["cards"][0]["summary"]
            assert server.wait(60) == 0

    log = (tmp_path / "serve.log").read_text()
    answered = [line for line in map(json.loads, log.splitlines()) if "route" in line]
    assert len({line["request_id"] for line in answered}) == len(answered) == 8
    assert 'icu_risk_results_total{score="grace_icu",status="scored",trigger="hook"} 1' in metrics
    assert MARKER not in log + metrics
    assert link not in log + metrics


@pytest.mark.parametrize("workers", [1, 2])
def test_a_start_that_fails_says_why_in_one_line(workers):
    nowhere = f"postgresql://icu:{MARKER}@127.0.0.1:{free_port()}/icu"
    variables = {"ICU_RISK_DATABASE_URL": nowhere, "ICU_RISK_NOTE_MODEL": "none"}
    arguments = ["serve", "--no-auth", "--port", free_port(), "--workers", workers]
    with icu_risk(arguments, variables, stderr=subprocess.PIPE) as serve:
        (said,) = serve.communicate()[1].splitlines()
    assert serve.returncode == 1
    assert "cannot be opened" in said
    assert MARKER not in said


def test_a_chunked_body_is_held_to_the_limit_and_never_cut_short(tmp_path):
    variables = {"ICU_RISK_LIMITS__BODY_MB": "1", "ICU_RISK_NOTE_MODEL": "none"}
    with serving(tmp_path, "--no-auth", **variables) as server:

        def status(size):
            chunks = iter([b'{"feedback": []}'.ljust(size)])
            return requests.post(f"{server.url}{HOOK}/feedback", chunks, timeout=60).status_code

        assert [status(2**20), status(2**20 + 1)] == [200, 413]


def test_an_idle_connection_outlasts_gunicorns_own_two_seconds(tmp_path):
    with (
        serving(tmp_path, "--no-auth", ICU_RISK_NOTE_MODEL="none") as server,
        closing(HTTPConnection(urlsplit(server.url).netloc)) as connection,
    ):
        for idle_seconds in (3.5, 0):
            connection.request("GET", "/healthz")
            assert b"alive" in connection.getresponse().read()
            time.sleep(idle_seconds)


def test_a_second_ctrl_c_stops_a_scheduler_that_a_silent_server_holds_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        watched = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "census": "encounters"}
        variables = {
            "ICU_RISK_FHIR_SERVERS": json.dumps([watched]),
            "ICU_RISK_DATABASE_URL": f"sqlite:///{tmp_path}/store.db",
            "ICU_RISK_NOTE_MODEL": "none",
        }
        with icu_risk(["scheduler"], variables, stderr=subprocess.PIPE) as scheduler:
            assert watched["url"] in scheduler.stderr.readline()
            with silent.accept()[0]:
                for _ in range(2):
                    scheduler.send_signal(signal.SIGINT)
                    scheduler.stderr.readline()
                assert scheduler.wait() == -signal.SIGINT


def test_neither_an_exceptions_words_nor_a_librarys_reach_the_log():
    error = ValueError(MARKER)
    records = [
        {"name": "cds_service.app", "msg": "it failed", "exc_info": (ValueError, error, None)},
        {"name": "urllib3.connectionpool", "msg": f"Retrying /Patient/{MARKER}"},
        {"name": "cds_service.app", "msg": f"On /open/{MARKER}", "pathname": flask.__file__},
    ]
    lines = "".join(JsonFormatter().format(logging.makeLogRecord(record)) for record in records)
    assert "ValueError" in lines
    assert MARKER not in lines
