"""Whole hooks over HTTP, against a real server process with its default models and store."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median, quantiles

import requests

from benchmarks import inputs
from benchmarks.figures import Figure, seconds
from tests.ehr import HOOK, hook_call
from tests.fhir_server import running_server
from tests.serving import serving

OBSERVATIONS = 2000
SPECIFICATION_SECONDS = 0.5
SERVER_DELAY_MS = 50


def figures(folder, peer):
    no_reuse = {"ICU_RISK_LIMITS__REUSE_SECONDS": "0"}
    with (
        running_server(page_size=1000) as fhir,
        serving(folder, "--no-auth", "--fhir-server", fhir.base, **no_reuse) as server,
        requests.Session() as session,
    ):

        def hook(body):
            cards = session.post(server.url + HOOK, data=body).json()["cards"]
            assert ["%" in card["summary"] for card in cards] == [True, True], cards

        yield from _prefetched(hook, folder, peer)
        yield _fetched(hook, fhir, session)


def _prefetched(hook, folder, peer):
    def timed(numbers, observations, note_seed):
        records = (inputs.record(n, observations, inputs.note_text(note_seed(n))) for n in numbers)
        bodies = list(map(inputs.prefetched_call, records))  # back to back, as the peers run
        return [seconds(hook, body) for body in bodies]

    (first,) = timed([0], OBSERVATIONS, lambda n: 0)
    yield Figure("The first hook after /readyz", first, "CDS Hooks", SPECIFICATION_SECONDS, 1)

    usual = median(timed(range(1000, 1200), OBSERVATIONS, lambda n: 0))
    body = inputs.prefetched_call(inputs.record(1, OBSERVATIONS, inputs.note_text(0)))
    work = f"A hook with {OBSERVATIONS} Observations ({len(body) / 1e6:.1f} MB), its note known"
    for library, python, target in (
        ("HealthChain", peer, 20),
        ("fhir.resources", sys.executable, 10),
    ):
        if python:
            parsing = _peer_seconds(python, library, folder, body)
            yield Figure(work, usual, f"{library} parsing it", parsing, target)

    slow = quantiles(timed(range(100, 160), OBSERVATIONS, lambda n: n), n=20)[-1]
    yield Figure(
        "The same with a new 500-word note, p95", slow, "CDS Hooks", SPECIFICATION_SECONDS, 3
    )

    large = median(timed(range(200, 207), 10 * OBSERVATIONS, lambda n: 0))
    yield Figure("A chart ten times that size", large, "ten usual hooks", 10 * usual, 0.9)


def _fetched(hook, fhir, session):
    record = inputs.record(300, 500, inputs.note_text(0))
    fhir.load(record)
    fhir.delay(SERVER_DELAY_MS)
    body = json.dumps(hook_call(record[0]["id"], fhirServer=fhir.base))
    ours = median(seconds(hook, body) for _ in range(9))
    fhir.requests_seen()
    hook(body)
    origin = fhir.base.removesuffix("/fhir")
    urls = [origin + line.removeprefix("GET ") for line in fhir.requests_seen()]
    in_turn = median(seconds(lambda: [session.get(url) for url in urls]) for _ in range(3))
    work = f"A hook with nothing prefetched, the server taking {SERVER_DELAY_MS} ms a request"
    return Figure(work, ours, f"its {len(urls)} requests in turn", in_turn, 3)


def _peer_seconds(python, library, folder, body):
    (path := folder / "request.json").write_bytes(body)
    command = [python, Path(__file__).with_name("peer.py"), library, path]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert result["values"] == OBSERVATIONS
    return median(result["seconds"])
