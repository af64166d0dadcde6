"""The shipped alert rules, run by promtool on synthetic series of one sample a minute."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY

import cds_service.schedule.scheduler  # noqa: F401 (registers its metrics)
from tests.ehr import HOOK
from tests.parts import require

RULES = Path(__file__).parents[2] / "deploy/alerts.yml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}

UP = 'up{job="icu-risk"}'
CENSUS = 'icu_risk_census_last_success_timestamp_seconds{server="a"}'
DELAY = "icu_risk_schedule_delay_seconds"
NOTE_MODEL = 'icu_risk_note_model_up{model="m"}'
FEED = 'icu_risk_feed_broken{server="a", input="lactate"}'
JOBS = 'icu_risk_jobs_total{kind="patient", outcome="%s"}'
REQUESTS = 'icu_risk_request_seconds_count{endpoint="%s", status="%d"}'
RESULTS = 'icu_risk_results_total{score="plos", trigger="%s", status="%s"}'
RUNNING = 'icu_risk_running_info{instance="%d", mode="%s", models="m"}'


def every(step):
    return f"0+{step}x180"


HEALTHY = {
    UP: "1x180",
    CENSUS: " ".join(str(minute // 5 * 300) for minute in range(181)),
    DELAY: "20x180",
    FEED: "0x180",
    NOTE_MODEL: "1x9 0 1x170",
    JOBS % "done": every(10),
    JOBS % "failed": every(1),
    REQUESTS % ("/readyz", 200): every(4),
    REQUESTS % (HOOK, 200): every(50),
    REQUESTS % (HOOK, 412): every(1),
    RESULTS % ("hook", "scored"): every(50),
    RESULTS % ("hook", "unavailable"): every(1),
    RESULTS % ("schedule", "scored"): every(0.2),
    RESULTS % ("schedule", "insufficient-data"): every(0.04),
    RUNNING % (1, "live"): "1x180",
    RUNNING % (2, "live"): "1x180",
}
FAULTS = {  # what differs from a healthy service, and the minute by which that alone must fire
    "IcuRiskDown": ({UP: "1x9 0x170"}, 13),
    "IcuRiskNotReady": ({REQUESTS % ("/readyz", 503): "_x10 1+4x170"}, 14),
    # The service's key is refused from minute 10 to minute 19.
    "IcuRiskCensusStale": ({CENSUS: "0x4 300x4 600x170"}, 19),
    "IcuRiskScheduleBehind": ({DELAY: every(60)}, 12),
    "IcuRiskJobsFailing": ({JOBS % "failed": every(5)}, 20),
    "IcuRiskHooksRefused": ({REQUESTS % (HOOK, 401): every(20)}, 10),
    "IcuRiskScoresUnavailable": ({RESULTS % ("hook", "unavailable"): every(20)}, 10),
    "IcuRiskNoteModelDown": ({NOTE_MODEL: "1x9 0x170"}, 16),
    "IcuRiskDataMissing": ({RESULTS % ("schedule", "insufficient-data"): every(0.2)}, 120),
    "IcuRiskFeedBroken": ({FEED: "0x9 1x170"}, 11),
    "IcuRiskSettingsDiffer": ({RUNNING % (3, "silent"): "1x180"}, 12),
}


def case(series, minute, firing):
    samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}],
    }


@pytest.mark.integration
def test_each_alert_fires_for_its_fault_and_none_for_a_healthy_service(tmp_path):
    require(shutil.which("promtool"), "needs promtool, from Debian's prometheus package")
    assert FAULTS.keys() == ALERTS.keys()
    cases = [case(HEALTHY, minute, []) for minute in (4, 14, 179)]
    cases += [case(HEALTHY | changes, by, [name]) for name, (changes, by) in FAULTS.items()]
    cases.append(case({}, 5, ["IcuRiskDown"]))
    (tests := tmp_path / "tests.yml").write_text(
        json.dumps({"rule_files": [str(RULES)], "tests": cases})
    )
    run = subprocess.run(["promtool", "test", "rules", tests], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_rules_use_metrics_that_exist_and_the_manual_explains_each():
    exported = {metric.name for metric in REGISTRY.collect()}
    used = re.findall(r"icu_risk_\w+", RULES.read_text())
    assert {re.sub("_(total|count)$", "", name) for name in used} <= exported
    manual = (RULES.parents[1] / "docs/operations.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`(IcuRisk\w+)`", manual)) == ALERTS.keys()
