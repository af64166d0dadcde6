"""What a note that the default model has not seen adds to a hook, and to `icu-risk score`."""

import json
import subprocess
import sys
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from statistics import median

import requests

from benchmarks import inputs
from benchmarks.ehr import connected, for_a_new_patient
from benchmarks.figures import Figure

CLIENTS, HOOKS_EACH = 4, 10
USUAL_CHART, SMALL_CHART = 2000, 500
"""Observations. A note costs the same in either, so it weighs more in the small one."""
ASSESSMENT = (
    "\n\nAssessment and plan:\nFrail, with acute confusion and hypoxia. "
    "Septic shock, most likely from pneumonia, on noradrenaline. Acute kidney injury."
)
ROUNDS = 5
"""The two sides take turns, so that a slow spell of the machine falls on both."""


def figures(folder, peer=None):
    with connected(folder) as (client, _), ThreadPoolExecutor(CLIENTS) as pool:
        for observations in (USUAL_CHART, SMALL_CHART):
            yield _hooks(client, pool, observations)
    yield _score(folder)


def _hooks(client, pool, observations):
    note, seeds = inputs.note_text(0), count(observations * 1000)
    plain = client.prefetched(inputs.record(observations, observations))
    noted = client.prefetched(inputs.record(observations + 1, observations, note))
    written = b64encode(note.encode())
    assert written in noted

    def with_new_note():
        text = inputs.note_text(next(seeds)) + ASSESSMENT
        return noted.replace(written, b64encode(text.encode()))

    def call_in_turn(calls):
        with requests.Session() as session:
            for body, headers in calls:
                cards = client.cards(session, body, headers)
                assert ["%" in card["summary"] for card in cards] == [True, True], cards

    def seconds_a_hook(body):
        calls = [
            [(for_a_new_patient(body()), client.signed()) for _ in range(HOOKS_EACH)]
            for _ in range(CLIENTS)
        ]
        began = time.perf_counter()
        list(pool.map(call_in_turn, calls))
        return (time.perf_counter() - began) / HOOKS_EACH

    new, none = _in_turns(seconds_a_hook, with_new_note, lambda: plain)
    work = f"A hook with {observations} Observations and a new note, from {CLIENTS} clients at once"
    return Figure(work, new, "three times one with no note", 3 * none, 1)


def _score(folder):
    def seconds_to_score(note):
        entries = [{"resource": each} for each in inputs.record(0, SMALL_CHART, note)]
        bundle = {"resourceType": "Bundle", "type": "collection", "entry": entries}
        bundle["timestamp"] = datetime.now(UTC).isoformat()
        (path := folder / "patient.json").write_text(json.dumps(bundle))
        command = [sys.executable, "-m", "cds_service", "score", path, "--format", "json"]
        began = time.perf_counter()
        printed = subprocess.run(command, check=True, capture_output=True).stdout
        took = time.perf_counter() - began
        assert json.loads(printed)["grace_icu"]["note_model"] == ("starter" if note else "none")
        return took

    noted, none = _in_turns(seconds_to_score, inputs.note_text(0) + ASSESSMENT, None)
    return Figure("score: one patient with a note", noted, "four times one without", 4 * none, 1)


def _in_turns(seconds, *sides):
    rounds = [[seconds(side) for side in sides] for _ in range(ROUNDS)]
    return map(median, zip(*rounds, strict=True))
