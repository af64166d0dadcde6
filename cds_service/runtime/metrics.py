"""Prometheus metrics. Labels come from fixed sets, never from a request or a chart."""

import os

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

from scoring.assessment import Assessment

REQUEST_SECONDS = Histogram(
    "icu_risk_request_seconds", "Time to answer an HTTP request.", ["endpoint", "status"]
)
NOTE_SECONDS = Histogram("icu_risk_note_seconds", "Time that the note model spends on a note.")
NOTE_MODEL_UP = Gauge(
    "icu_risk_note_model_up",
    "1 while the note model's process is taking notes.",
    ["model"],
    multiprocess_mode="mostrecent",
)
RESULTS = Counter("icu_risk_results", "Results given or stored.", ["trigger", "score", "status"])
FEEDBACK = Counter("icu_risk_feedback", "Feedback on cards.", ["outcome"])
RUNNING = Gauge(
    "icu_risk_running_info",
    "1, with the mode and the models' versions that this process runs with.",
    ["mode", "models"],
    multiprocess_mode="max",
)


def count_results(assessment: Assessment, trigger: str) -> None:
    for key, score in assessment.risks.items():
        RESULTS.labels(trigger, key, score.status).inc()


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    every_worker = CollectorRegistry()
    multiprocess.MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
    return generate_latest(every_worker)
