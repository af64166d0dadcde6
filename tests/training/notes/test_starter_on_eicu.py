"""What the starter adds to GRACE-ICU on the eICU demo. `pytest -s` prints the figures."""

import polars as pl
import pytest

from scoring.assessment import GraceScore
from scoring.models import load_assessor
from tests.note_models import starter
from tests.training.demos import demo_cases
from training.stats import metrics

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stays():
    """Each stay that the service gives a number, and whose outcome is known."""
    assessor = load_assessor(None, starter())
    rows = [
        {
            "patient": case.patient,
            "died": case.died_in_hospital,
            "with": score.risk,
            "without": score.structured_risk,
            "apache": case.outside.get("apache_iva_mortality"),
        }
        for case in demo_cases("eicu-demo")
        for score in [assessor.assess(case.chart).grace_icu]
        if isinstance(score, GraceScore) and case.died_in_hospital is not None
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def gain_over(other, stays):
    died, patients = stays["died"], stays["patient"]
    gain = metrics.compare(died, stays["with"], stays[other], patients=patients)["auroc_gain"]
    print(f"\n{len(stays)} stays, {died.sum()} deaths; {other}: {gain}")
    return gain


def test_it_improves_the_ranking(stays):
    gain = gain_over("without", stays)
    assert gain.value >= 0.025 and gain.low > 0


def test_as_many_die_as_expected_within_chance(stays):
    figures = metrics.bootstrap(stays["died"], stays["with"], patients=stays["patient"])
    print(f"\nAUROC {figures['auroc']}\nobserved / expected {figures['oe_ratio']}")
    assert figures["oe_ratio"].low < 1 < figures["oe_ratio"].high


def test_it_cannot_be_told_apart_from_apache_iva(stays):
    difference = gain_over("apache", stays.drop_nulls("apache"))
    assert difference.low < 0 < difference.high
