"""Two replicas, two schedulers, PostgreSQL and a FHIR server, each of which fails in turn."""

import json
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
import requests
from sqlalchemy import func, select

from cds_service.store import SITE, Store, tables
from tests.cds_service.schedule.hospital import UNITS, admitted
from tests.ehr import HOOK, PUBLIC_URL, Ehr, dismissal, hook_call
from tests.fhir_server import running_server
from tests.resources import START
from tests.serving import free_port, icu_risk, is_ready, wait_until

pytestmark = pytest.mark.integration

PATIENTS = [f"p{number:03}" for number in range(200)]
FIRST_WAVE = 10


class Clinicians(threading.Thread):
    """Open charts on both replicas and dismiss each card, keeping what was acknowledged."""

    def __init__(self, ehr, fhir_base, replicas):
        super().__init__(daemon=True)
        self.ehr, self.fhir_base, self.replicas = ehr, fhir_base, replicas
        self.cards, self.dismissals, self.going_home = set(), set(), threading.Event()

    def run(self):
        for turn in range(sys.maxsize):
            if self.going_home.wait(0.2):
                return
            one, other = self.replicas[turn % 2], self.replicas[1 - turn % 2]
            patient, user = PATIENTS[turn % FIRST_WAVE], f"Practitioner/{turn}"
            with suppress(requests.RequestException):
                call = hook_call(patient, user=user, fhirServer=self.fhir_base)
                for card in self.post(one, HOOK, call)["cards"]:
                    if "uuid" in card:
                        self.cards.add(card["uuid"])
                        self.dismiss(other, card["uuid"])

    def dismiss(self, replica, card):
        if self.post(replica, f"{HOOK}/feedback", {"feedback": [dismissal(card)]})["recorded"]:
            self.dismissals.add(card)

    def post(self, replica, path, body):
        answer = requests.post(
            replica + path, json=body, headers=self.ehr.headers(path), timeout=60
        )
        answer.raise_for_status()
        return answer.json()


def test_200_stays_are_each_scored_and_written_once_and_nothing_is_lost(postgres, tmp_path):
    with ExitStack() as stack:
        fhir = stack.enter_context(running_server())
        day_ago = (datetime.now(UTC) - timedelta(hours=25) - START) // timedelta(hours=1)
        records = {patient: admitted(patient, day_ago) for patient in PATIENTS}
        waiting = {patient: records[patient].pop(1) for patient in PATIENTS[FIRST_WAVE:]}
        fhir.load([*UNITS, *(resource for record in records.values() for resource in record)])
        url, ehr = postgres.new_database(), Ehr(tmp_path)
        pace = {"poll_seconds": 0.2, "retry_seconds": 0.2, "lease_seconds": 5, "in_serve": False}
        pace["census_minutes"] = 0.02
        server = {"url": fhir.base, "census": "encounters", "write_back": "RiskAssessment"}
        variables = {
            "ICU_RISK_DATABASE_URL": url,
            "ICU_RISK_PUBLIC_URL": PUBLIC_URL,
            "ICU_RISK_MODE": "live",
            "ICU_RISK_NOTE_MODEL": "none",
            "ICU_RISK_SCHEDULE": json.dumps(pace),
            "ICU_RISK_SITE": json.dumps({"unsupplied": []}),
            "ICU_RISK_FHIR_SERVERS": json.dumps([server]),
            "ICU_RISK_ISSUERS": json.dumps([ehr.as_issuer(fhir.base)], default=str),
        }
        log = stack.enter_context((tmp_path / "log").open("w"))

        def start(*arguments):
            process = icu_risk(arguments, variables, stderr=log, start_new_session=True)
            stack.callback(kill, process)
            return process

        def kill(process):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

        def count(table, *conditions):
            with store.engine.connect() as db:
                return db.scalar(select(func.count()).select_from(table).where(*conditions))

        def scored_and_written():
            with store.read() as tx:
                return sum(bool(each.day(1).written) for each in tx.ward.followed(fhir.base))

        def wait_for_scores(stays):
            wait_until(lambda: scored_and_written() >= stays)

        def wait_for_a_dismissal():
            acknowledged = len(clinicians.dismissals)
            wait_until(lambda: len(clinicians.dismissals) > acknowledged)

        def admit(upto, until_scored):
            """Patients come in waves, so that each failure finds work in hand on any machine."""
            wait_for_a_dismissal()
            fhir.load([waiting.pop(p) for p in PATIENTS[:upto] if p in waiting])
            wait_for_scores(until_scored)

        ports = [free_port() for _ in range(2)]
        addresses = [f"http://127.0.0.1:{port}" for port in ports]
        replicas = [start("serve", "--port", port) for port in ports]
        wait_until(lambda: all(map(is_ready, addresses)))
        store = stack.enter_context(closing(Store(url)))
        schedulers = [start("scheduler"), start("scheduler")]
        (clinicians := Clinicians(ehr, fhir.base, addresses)).start()
        stack.callback(clinicians.going_home.set)

        admit(70, until_scored=25)
        wait_until(lambda: count(tables.jobs, tables.jobs.c.lease.is_not(None)) > 4)  # both busy
        kill(schedulers[0])
        kill(replicas[0])
        schedulers[0], replicas[0] = start("scheduler"), start("serve", "--port", ports[0])

        admit(135, until_scored=85)
        postgres.crash()
        assert not is_ready(addresses[1])
        time.sleep(1)
        postgres.start()

        admit(200, until_scored=150)
        fhir.stop()
        wait_until(lambda: count(tables.jobs, tables.jobs.c.failures > 1))
        assert scored_and_written() < 200, "every failure came mid-run"
        fhir.resume()

        wait_for_scores(200)
        wait_for_a_dismissal()
        clinicians.going_home.set()
        clinicians.join()
        for process in (*schedulers, *replicas):
            process.terminate()
        assert [process.wait(60) for process in (*schedulers, *replicas)] == [0] * 4

        with store.engine.connect() as db:
            ours = tables.assessments.c.tenant == SITE, tables.assessments.c.complete
            scored = db.scalars(select(tables.assessments.c.patient).where(*ours)).all()
            assert clinicians.cards <= set(db.scalars(select(tables.cards.c.uuid)))
            assert clinicians.dismissals <= set(db.scalars(select(tables.feedback.c.card)))
        assert sorted(scored) == PATIENTS
        written = fhir.search("RiskAssessment")
        assert {resource["status"] for resource in written} == {"final"}
        assert sorted(resource["identifier"][0]["value"] for resource in written) == [
            f"{patient}-icu.{score}" for patient in PATIENTS for score in ("grace-icu", "plos")
        ]
