"""`score` and `batch` over a bulk export, as whole processes."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median_low

from benchmarks import inputs
from benchmarks.figures import Figure

STAYS, OBSERVATIONS = 300, 1000
DAY_SECONDS = 24 * 3600
ROUNDS = 3
"""The peer parses a third of the lines in each, so that a slow spell falls on both sides."""
# It is timed on its own lines alone, so it is not charged for starting or for reading the files.
PARSE_ONLY = """
import gzip, itertools, json, pathlib, sys, time
from fhir.resources.R4B import get_fhir_model_class
turn, rounds, seconds = int(sys.argv[2]), int(sys.argv[3]), 0
for path in pathlib.Path(sys.argv[1]).glob("*.ndjson*"):
    model = None
    lines = gzip.open(path) if path.suffix == ".gz" else path.open("rb")
    for line in itertools.islice(lines, turn, None, rounds):
        model = model or get_fhir_model_class(json.loads(line)["resourceType"])
        began = time.perf_counter()
        model.model_validate_json(line)
        seconds += time.perf_counter() - began
print(seconds)
"""
# A child's peak memory starts from its parent's, so the parent must be a small one.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(time.perf_counter() - began, peak, file=sys.stderr)
"""


def figures(folder, peer):
    small, large = (write_export(folder / str(n), cohort(n)) for n in (STAYS // 10, STAYS))
    commands = {
        "score": partial(_command, folder, "score", large, STAYS),
        "batch": partial(_command, folder, "batch", large, STAYS),
        "score on one core": partial(_command, folder, "score", large, STAYS, "--jobs", "1"),
    }
    parsing, runs = _in_turns(folder, large, commands.values())
    work = f"{STAYS} stays of {OBSERVATIONS} Observations in NDJSON"
    for name, (took, memory), target in zip(commands, runs, (20, 20, 10), strict=True):
        yield Figure(f"{name}: {work}", took, "fhir.resources parsing them", parsing, target)
        if name in ("score", "batch"):
            _, little = _command(folder, name, small, STAYS // 10)
            yield Figure("Its peak memory", memory, "a tenth of the stays", little, 0.8, "MB")
    yield from _monitored(folder)
    if (real := Path(os.environ.get("ICU_RISK_DATA", ""), "mimic-iv-fhir-demo/fhir")).is_dir():
        score = partial(_run, folder, "-m", "cds_service", "score", real, "--format", "json")
        parsing, [(took, _)] = _in_turns(folder, real, [score])
        yield Figure("score: the MIMIC-IV demo on FHIR", took, "fhir.resources", parsing, 20)


def _in_turns(folder, export, commands):
    """Return the peer's seconds for a whole export, and each command's median run."""
    parsing, rounds = 0, []
    for turn in range(ROUNDS):
        rounds.append([command() for command in commands])
        _run(folder, "-c", PARSE_ONLY, export, str(turn), str(ROUNDS))
        parsing += float((folder / "printed").read_text())
    return parsing, [median_low(runs) for runs in zip(*rounds, strict=True)]


def _monitored(folder):
    tenth, day = (
        write_export(folder / f"monitored-{seconds}", inputs.monitored(seconds))
        for seconds in (DAY_SECONDS // 10, DAY_SECONDS)
    )
    short, _ = _command(folder, "score", tenth, 1, "--jobs", "1")
    took, memory = _command(folder, "score", day, 1, "--jobs", "1")
    work = "score on one core: six readings a second for a day"
    yield Figure(work, took, "ten times a tenth of that", 10 * short, 0.9)
    yield Figure("Its peak memory", memory, "the limit", 500, 1, "MB")


def cohort(stays):
    return chain.from_iterable(inputs.record(number, OBSERVATIONS) for number in range(stays))


def write_export(folder, resources):
    folder.mkdir()
    made = {"transactionTime": datetime.now(UTC).isoformat()}
    (folder / "manifest.json").write_text(json.dumps(made))
    with ExitStack() as stack:
        files = {}
        for resource in resources:
            if (kind := resource["resourceType"]) not in files:
                files[kind] = stack.enter_context((folder / f"{kind}.ndjson").open("w"))
            print(json.dumps(resource, separators=(",", ":")), file=files[kind])
    return folder


def _command(folder, command, export, stays, *options):
    results = folder / ("printed" if command == "score" else f"{stays}.ndjson")
    output = ["--format", "json"] if command == "score" else ["--out", results]
    run = _run(folder, "-m", "cds_service", command, export, *output, *options)
    statuses = [
        json.loads(line)["grace_icu"]["status"] for line in results.read_text().splitlines()
    ]
    assert statuses == ["scored"] * stays
    return run


def _run(folder, *arguments):
    """Seconds from start to exit, and the megabytes of the largest process."""
    as_installed = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with (folder / "printed").open("w") as printed:
        command = [sys.executable, "-c", MEASURE, sys.executable, *arguments]
        ran = subprocess.run(
            command, stdout=printed, stderr=subprocess.PIPE, check=True, env=as_installed
        )
    return tuple(map(float, ran.stderr.split()[-2:]))
