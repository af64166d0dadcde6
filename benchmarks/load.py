"""Many clients calling one server while its scheduler and a batch run.

The note model's process is killed once. The run fails on an error, a mix-up, a leak, a stay that
the scheduler leaves unscored, or a mortality number that is missing without cause.
"""

import json
import random
import re
import subprocess
import sys
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import uuid4

import click
import psutil
import requests

from benchmarks import inputs
from benchmarks.ehr import connected, for_a_new_patient
from benchmarks.exports import cohort, write_export
from cds_service.schedule.scheduler import LONGEST_BACK_OFF
from cds_service.store import Store
from scoring.assessment import GraceScore, NoteModelKind
from tests.serving import wait_until

CHARTS = 16
NEW_NOTES = 0.2
"""The share of hooks that bring a note which has not been scored before."""
ADMISSION_SECONDS = 5
CATCH_UP_SECONDS = LONGEST_BACK_OFF.total_seconds() + 60
"""A stay whose note timed out under the load is tried again only after its back-off."""
ALLOWED_GROWTH = 1.05
WARD = {"resourceType": "List", "id": "icu", "status": "current", "mode": "working"}
EAGER_SCHEDULER = {"ICU_RISK_SCHEDULE": json.dumps({"poll_seconds": 1, "census_minutes": 0.1})}


class Call(NamedTuple):
    began: float
    seconds: float
    new_note: bool
    answer: str
    """`right`, `wrong`, or `withheld` if only the mortality number is missing."""


@click.command()
@click.option("--clients", default=32, show_default=True)
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--longformer", is_flag=True, help="Serve Longformer-base, with random weights.")
def main(clients, minutes, longformer):
    with TemporaryDirectory() as name:
        folder, variables = Path(name), dict(EAGER_SCHEDULER)
        export = write_export(folder / "export", cohort(100))
        if longformer:
            from benchmarks.notes import random_longformer

            variables["ICU_RISK_NOTE_MODEL"] = str(random_longformer(folder / "longformer"))
        with (
            connected(folder, "List/icu", **variables) as (client, server),
            ThreadPoolExecutor(clients + 4) as pool,
        ):
            client.fhir.load([WARD])
            callers = Callers(client)
            (worker,) = psutil.Process(server.pid).children()
            until = time.monotonic() + 60 * minutes
            batches = pool.submit(_run_batches, export, folder, until)
            memory = pool.submit(_sample_memory, worker, until)
            outage = pool.submit(_kill_note_model, worker, server.url, after_seconds=6 * minutes)
            admitted = pool.submit(_admit, client.fhir, until)
            calls = [c for some in pool.map(callers.keep_calling, [until] * clients) for c in some]
            stays = _scheduled(folder, client.fhir, admitted.result()), admitted.result()
            outage.result()
        logged = (folder / "serve.log").read_text().count('"level": "error"')
    bad_calls = _report_calls(calls, outage.result(), minutes, may_be_late=longformer)
    sys.exit(_report_rest(batches.result(), memory.result(), stays, logged) or bad_calls)


class Callers:
    """Charts that all score differently, each sent again and again as a new patient's."""

    def __init__(self, client):
        self.client = client
        by_answer = {}
        for number, size in enumerate([300, 500, 1000, 2000] * (CHARTS // 4)):
            note = inputs.note_text(number)
            body = client.prefetched(inputs.record(number, size, note))
            wait_until(lambda body=body: not _lacks_mortality(self.call(requests, body)))
            by_answer[self.call(requests, body)] = body, note
        self.charts = [(*chart, cards) for cards, chart in by_answer.items() if len(cards) == 2]
        assert len(self.charts) > CHARTS / 2

    def call(self, session, body):
        cards = self.client.cards(session, for_a_new_patient(body), self.client.signed())
        return tuple((*re.findall(r"\d+ ?%", card["summary"]), card["detail"]) for card in cards)

    def keep_calling(self, until):
        calls = []
        with requests.Session() as session:
            while (began := time.monotonic()) < until:
                body, note, expected = random.choice(self.charts)
                if is_new := random.random() < NEW_NOTES:
                    new = f"{note}\n[{uuid4().hex}]"  # no model's score depends on this
                    body = body.replace(b64encode(note.encode()), b64encode(new.encode()))
                cards = self.call(session, body)
                seconds = time.monotonic() - began
                calls.append(Call(began, seconds, is_new, _judge(cards, expected)))
        return calls


def _judge(cards, expected):
    if cards == expected:
        return "right"
    if _lacks_mortality(cards) and cards[1:] == expected[1:]:
        return "withheld"
    click.echo(f"Expected {expected}, and got {cards}", err=True)
    return "wrong"


def _lacks_mortality(cards):
    *percentages, _ = cards[0]
    return not percentages


def _kill_note_model(worker, url, after_seconds):
    """Return when it was killed, and when another process was taking notes."""

    def is_up():
        metrics = requests.get(f"{url}/metrics", timeout=60).text
        return re.search(r"^icu_risk_note_model_up\S* 1", metrics, re.MULTILINE)

    time.sleep(after_seconds)
    (process,) = worker.children()
    killed_at = time.monotonic()
    process.kill()
    wait_until(lambda: worker.children() not in ([], [process]) and is_up())
    return killed_at, time.monotonic()


def _admit(fhir, until):
    """Keep adding patients past hour 24 to the census, and return how many."""
    ward = WARD | {"entry": []}
    while time.monotonic() < until:
        number = CHARTS + len(ward["entry"])
        record = inputs.record(number, 300, inputs.note_text(number))
        ward["entry"].append({"item": {"reference": f"Patient/{record[0]['id']}"}})
        fhir.load([*record, ward])
        time.sleep(ADMISSION_SECONDS)
    return len(ward["entry"])


def _scheduled(folder, fhir, admitted):
    """Return how many stays the scheduler has scored, notes included, once it has caught up."""
    until = time.monotonic() + CATCH_UP_SECONDS
    with closing(Store(f"sqlite:///{folder}/store.db")) as store:
        while True:
            with store.read() as tx:
                beds = tx.ward.beds(fhir.base)
            scores = [bed.saved.assessment.grace_icu for bed in beds if bed.saved]
            done = sum(map(_used_the_note, scores))
            if done == admitted or time.monotonic() > until:
                return done
            time.sleep(1)


def _used_the_note(score):
    return isinstance(score, GraceScore) and score.note.model is not NoteModelKind.NONE


def _run_batches(export, folder, until):
    results = []
    while time.monotonic() < until:
        out = folder / f"{len(results)}.csv"
        command = [sys.executable, "-m", "cds_service", "batch", export, "--out", out]
        subprocess.run(command, check=True, capture_output=True)
        results.append(out.read_text())
    return results


def _sample_memory(worker, until):
    """Return the megabytes of the web worker and the note model's process, each second."""
    megabytes = []
    while time.monotonic() < until:
        with suppress(psutil.NoSuchProcess):
            processes = [worker, *worker.children()]
            megabytes.append([each.memory_info().rss / 2**20 for each in processes])
        time.sleep(1)
    return [pair for pair in megabytes if len(pair) == 2]


def _report_calls(calls, outage, minutes, may_be_late):
    """Return whether any failed. A large model cannot keep up, so its new notes may be late."""
    killed_at, back_at = outage

    def excused(call):
        in_outage = call.began < back_at and call.began + call.seconds > killed_at
        return call.new_note and (in_outage or may_be_late)

    wrong = sum(call.answer == "wrong" for call in calls)
    withheld = [call for call in calls if call.answer == "withheld"]
    unexcused = sum(not excused(call) for call in withheld)
    since = sum(c.new_note and c.began > back_at and c.answer == "right" for c in calls)
    click.echo(f"{len(calls)} hooks, {len(calls) / minutes / 60:.0f} a second; {wrong} wrong")
    click.echo(f"{len(withheld)} had no mortality number, {unexcused} of them without cause")
    click.echo(
        f"The note model was back in {back_at - killed_at:.1f} s, and read {since} new notes"
    )
    for kind, is_new in (("known", False), ("new", True)):
        waits = [call.seconds for call in calls if call.new_note is is_new]
        slow = quantiles(waits, n=20)[-1]
        click.echo(f"Waits with a {kind} note: median {median(waits):.2f} s, p95 {slow:.2f} s")
    return bool(wrong or unexcused or not since)


def _report_rest(batches, memory, stays, logged):
    """Return whether anything failed."""
    fifth, leaks = len(memory) // 5, False
    for name, sizes in zip(("Worker", "Note model"), zip(*memory, strict=True), strict=True):
        early, late = median(sizes[fifth : 2 * fifth]), median(sizes[-fifth:])
        click.echo(f"{name} memory: {early:.0f} MB in the second fifth, {late:.0f} MB in the last")
        leaks |= late > ALLOWED_GROWTH * early
    click.echo(f"{len(batches)} batches, with {len(set(batches))} distinct result")
    click.echo("The scheduler scored {} of {} stays".format(*stays))
    click.echo(f"{logged} errors logged")
    return bool(logged or len(set(batches)) != 1 or leaks or stays[0] != stays[1])


main()
