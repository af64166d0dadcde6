"""Whole signed hooks over HTTP, against a real server process with its default models and store."""

import sys
import time
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from subprocess import PIPE, Popen

import requests

from benchmarks import inputs
from benchmarks.ehr import connected, for_a_new_patient
from benchmarks.figures import Figure, seconds

OBSERVATIONS = 2000
SPECIFICATION = "the wait that CDS Hooks allows", 0.5
SERVER_DELAY_MS = 50
NOTE = inputs.note_text(0)
ROUNDS, HOOKS_A_ROUND = 15, 14
"""Each side's turn lasts under a second, so that a slow spell of the machine falls on both."""


def figures(folder, peer):
    no_reuse = {"ICU_RISK_LIMITS__REUSE_SECONDS": "0"}
    with connected(folder, **no_reuse) as (client, _), requests.Session() as session:

        def hook(body):
            """Return the seconds from sending a call to reading its cards, and the cards."""
            headers, began = client.signed(), time.perf_counter()
            cards = client.cards(session, body, headers)
            took = time.perf_counter() - began
            assert ["%" in card["summary"] for card in cards] == [True, True], cards
            return took, cards

        yield from _prefetched(hook, client, folder, peer)


def _prefetched(hook, client, folder, peer):
    def timed(body, times):
        return [hook(for_a_new_patient(body))[0] for _ in range(times)]

    body = client.prefetched(inputs.record(0, OBSERVATIONS, NOTE))
    client.fhir.requests_seen()
    yield Figure("The first hook after /readyz", timed(body, 1)[0], *SPECIFICATION, 1)

    peers = {"HealthChain": peer} if peer else {}
    peers["fhir.resources"] = sys.executable
    (request := folder / "request.json").write_bytes(body)
    ours, theirs = [], {library: [] for library in peers}
    with ExitStack() as stack:
        parsers = {name: stack.enter_context(_peer(peers[name], name, request)) for name in peers}
        for _ in range(ROUNDS):
            ours += timed(body, HOOKS_A_ROUND)
            for library, parse in parsers.items():
                theirs[library].append(parse())
    assert not client.fhir.requests_seen(), "the prefetch left something to be fetched"
    usual = median(ours)
    work = f"A hook with {OBSERVATIONS} Observations ({len(body) / 1e6:.1f} MB), its note known"
    for library, times in theirs.items():
        target = 20 if library == "HealthChain" else 10
        yield Figure(work, usual, f"{library} parsing it", median(times), target)

    answers = [hook(_with_note(for_a_new_patient(body), seed)) for seed in range(1, 61)]
    slow = quantiles((took for took, _ in answers), n=20)[-1]
    yield Figure("The same with a new 500-word note, p95", slow, *SPECIFICATION, 3)
    pages = [seconds(_open_explanation, cards) for _, cards in answers]
    yield Figure("Its explanation page with the note, the slowest", max(pages), *SPECIFICATION, 1)
    yield Figure("The same page, the median", median(pages), *SPECIFICATION, 1)

    named = client.prefetched(inputs.with_local_codes(inputs.record(3, OBSERVATIONS, NOTE)))
    turns = [(*timed(named, 1), *timed(body, 1)) for _ in range(15)]
    by_name, by_code = map(median, zip(*turns, strict=True))
    yield Figure("A usual hook, every row known by name", by_name, "twice by code", 2 * by_code, 1)

    yield _fetched(hook, client)  # before the large chart, which slows the FHIR server's searches

    body = client.prefetched(inputs.record(1, 10 * OBSERVATIONS, NOTE))
    client.fhir.requests_seen()
    large = median(timed(body, 15))
    assert not client.fhir.requests_seen(), "the prefetch left something to be fetched"
    yield Figure("A chart ten times that size", large, "ten usual hooks", 10 * usual, 0.9)


def _with_note(body, seed):
    known, new = (b64encode(text.encode()) for text in (NOTE, inputs.note_text(seed)))
    assert known in body
    return body.replace(known, new)


def _open_explanation(cards):
    page = requests.get(cards[0]["links"][0]["url"], timeout=60).text
    assert 'class="written"' in page, "the page lacks the note"
    assert "data-awaiting" not in page, "the page is still waiting for a part of the note"


def _fetched(hook, client):
    fhir, record = client.fhir, inputs.record(2, 500, NOTE)
    fhir.load(record)
    fhir.delay(SERVER_DELAY_MS)
    body = client.body(record[0]["id"])
    ours = median(hook(body)[0] for _ in range(9))
    fhir.requests_seen()
    hook(body)
    origin = fhir.base.removesuffix("/fhir")
    urls = [origin + line.removeprefix("GET ") for line in fhir.requests_seen()]
    with requests.Session() as session:
        in_turn = median(seconds(lambda: [session.get(url) for url in urls]) for _ in range(3))
    fhir.delay(0)
    work = f"A hook with nothing prefetched, the server taking {SERVER_DELAY_MS} ms a request"
    return Figure(work, ours, f"its {len(urls)} requests in turn", in_turn, 3)


@contextmanager
def _peer(python, library, request):
    """Yield a function that has the library parse the request once, and returns its seconds."""
    command = [python, Path(__file__).with_name("peer.py"), library, request]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

        def parse():
            print(file=process.stdin, flush=True)
            found, took = process.stdout.readline().split()
            assert int(found) == OBSERVATIONS
            return float(took)

        parse()  # the first builds its models, and is not counted
        yield parse
