"""Many clients calling one server while a batch runs. Fails on an error, a mix-up or a leak."""

import json
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from uuid import uuid4

import click
import psutil
import requests

from benchmarks import inputs
from benchmarks.exports import write_export
from tests.ehr import HOOK, PUBLIC_URL, Ehr
from tests.serving import serving

CHARTS = 48
ALLOWED_GROWTH = 1.05


@click.command()
@click.option("--clients", default=32, show_default=True)
@click.option("--minutes", default=10.0, show_default=True)
def main(clients, minutes):
    with TemporaryDirectory() as name:
        folder = Path(name)
        ehr = Ehr(folder)
        trust = {
            "ICU_RISK_PUBLIC_URL": PUBLIC_URL,
            "ICU_RISK_ISSUERS": json.dumps([ehr.as_issuer()], default=str),
        }
        export = write_export(folder / "export", 100)
        with serving(folder, **trust) as server, ThreadPoolExecutor(clients + 2) as pool:
            ward = Ward(server.url, ehr)
            until = time.monotonic() + 60 * minutes
            batches = pool.submit(_run_batches, export, folder, until)
            memory = pool.submit(_sample_memory, server.pid, until)
            calls = [c for some in pool.map(ward.keep_calling, [until] * clients) for c in some]
        logged = (folder / "serve.log").read_text().count('"level": "error"')
    _report(calls, batches.result(), memory.result(), logged, minutes)


class Ward:
    """Charts that all score differently, each sent again and again as a new patient's."""

    def __init__(self, url, ehr):
        self.url, self.ehr = url + HOOK, ehr
        sizes = [300, 500, 1000, 2000] * (CHARTS // 4)
        records = (inputs.record(n, size, inputs.note_text(n)) for n, size in enumerate(sizes))
        by_answer = {
            self.call(requests, body): body for body in map(inputs.prefetched_call, records)
        }
        self.charts = [(body, cards) for cards, body in by_answer.items() if len(cards) == 2]
        assert len(self.charts) > CHARTS / 2

    def call(self, session, body):
        body = body.replace(b"bench-", f"{uuid4().hex[:8]}-".encode())
        response = session.post(self.url, data=body, headers=self.ehr.headers(), timeout=60)
        cards = response.json().get("cards", [])
        return tuple((*re.findall(r"\d+ ?%", card["summary"]), card["detail"]) for card in cards)

    def keep_calling(self, until):
        calls = []
        with requests.Session() as session:
            while (began := time.monotonic()) < until:
                body, expected = random.choice(self.charts)
                right = self.call(session, body) == expected
                calls.append((time.monotonic() - began, right))
        return calls


def _run_batches(export, folder, until):
    results = []
    while time.monotonic() < until:
        out = folder / f"{len(results)}.csv"
        command = [sys.executable, "-m", "cds_service", "batch", export, "--out", out]
        subprocess.run(command, check=True, capture_output=True)
        results.append(out.read_text())
    return results


def _sample_memory(pid, until):
    (worker,) = psutil.Process(pid).children()
    megabytes = []
    while time.monotonic() < until:
        megabytes.append(worker.memory_info().rss / 2**20)
        time.sleep(1)
    return megabytes


def _report(calls, batches, memory, logged, minutes):
    waits, wrong = [wait for wait, _ in calls], sum(not right for _, right in calls)
    fifth = len(memory) // 5
    early, late = median(memory[fifth : 2 * fifth]), median(memory[-fifth:])
    click.echo(f"{len(calls)} hooks, {len(calls) / minutes / 60:.0f} a second; {wrong} wrong")
    click.echo(f"Waits: median {median(waits):.2f} s, p95 {quantiles(waits, n=20)[-1]:.2f} s")
    click.echo(f"{len(batches)} batches, with {len(set(batches))} distinct result")
    click.echo(f"Worker memory: {early:.0f} MB in the second fifth, {late:.0f} MB in the last")
    click.echo(f"{logged} errors logged")
    sys.exit(bool(wrong or logged or len(set(batches)) != 1 or late > ALLOWED_GROWTH * early))


main()
