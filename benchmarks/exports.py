"""`score` and `batch` over a bulk export, as whole processes."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks import inputs
from benchmarks.figures import Figure

STAYS, OBSERVATIONS = 300, 1000
PARSE_ONLY = """
import gzip, json, pathlib, sys
from fhir.resources.R4B import get_fhir_model_class
for path in pathlib.Path(sys.argv[1]).iterdir():
    model = None
    for line in gzip.open(path) if path.suffix == ".gz" else path.open("rb"):
        model = model or get_fhir_model_class(json.loads(line)["resourceType"])
        model.model_validate_json(line)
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
    small, large = (write_export(folder / str(stays), stays) for stays in (STAYS // 10, STAYS))
    parsing, _ = _run(folder, "-c", PARSE_ONLY, large)
    for command in ("score", "batch"):
        _, little_memory = _command(folder, command, small, STAYS // 10)
        took, memory = _command(folder, command, large, STAYS)
        work = f"{command}: {STAYS} stays of {OBSERVATIONS} Observations in NDJSON"
        yield Figure(work, took, "fhir.resources parsing them", parsing, 10)
        yield Figure("Its peak memory", memory, "a tenth of the stays", little_memory, 0.8, "MB")
    if (real := Path(os.environ.get("ICU_RISK_DATA", ""), "mimic-iv-fhir-demo/fhir")).is_dir():
        parsing, _ = _run(folder, "-c", PARSE_ONLY, real)
        took, _ = _run(folder, "-m", "cds_service", "score", real, "--format", "json")
        yield Figure("score: the MIMIC-IV demo on FHIR", took, "fhir.resources", parsing, 10)


def write_export(folder, stays):
    folder.mkdir()
    with ExitStack() as stack:
        files = {}
        for number in range(stays):
            for resource in inputs.record(number, OBSERVATIONS):
                if (kind := resource["resourceType"]) not in files:
                    files[kind] = stack.enter_context((folder / f"{kind}.ndjson").open("w"))
                print(json.dumps(resource, separators=(",", ":")), file=files[kind])
    return folder


def _command(folder, command, export, stays):
    """The median of three runs."""
    results = folder / ("printed" if command == "score" else f"{stays}.ndjson")
    options = ["--format", "json"] if command == "score" else ["--out", results]
    runs = sorted(_run(folder, "-m", "cds_service", command, export, *options) for _ in range(3))
    statuses = [
        json.loads(line)["grace_icu"]["status"] for line in results.read_text().splitlines()
    ]
    assert statuses == ["scored"] * stays
    return runs[1]


def _run(folder, *arguments):
    """Seconds from start to exit, and the megabytes of the largest process."""
    with (folder / "printed").open("w") as printed:
        command = [sys.executable, "-c", MEASURE, sys.executable, *arguments]
        ran = subprocess.run(command, stdout=printed, stderr=subprocess.PIPE, check=True)
    return tuple(map(float, ran.stderr.split()[-2:]))
