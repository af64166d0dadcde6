"""What the starter adds to GRACE-ICU on the eICU demo. `pytest -s` prints the figures."""

import polars as pl
import pytest

from scoring.assessment import GraceScore
from scoring.eligibility import FROM_GRACE_ICU, GRACE_ICU_AGE, UNDER_65
from scoring.models import load_assessor
from tests.note_models import starter
from tests.training.demos import demo_cases
from training.stats import metrics

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stays():
    """Each stay as the service scores it, but with the age limit lifted."""
    assessor, rows = load_assessor(None, starter()), []
    with pytest.MonkeyPatch.context() as patch:
        any_age = [exclusion for exclusion in FROM_GRACE_ICU if exclusion is not UNDER_65]
        patch.setattr("scoring.assessor.FROM_GRACE_ICU", any_age)
        for case in demo_cases("eicu-demo"):
            score = assessor.assess(case.chart).grace_icu
            if isinstance(score, GraceScore) and case.died_in_hospital is not None:
                rows.append(
                    {
                        "patient": case.patient,
                        "age": case.chart.stay.age,
                        "died": case.died_in_hospital,
                        "with": score.risk,
                        "without": score.structured_risk,
                        "apache": case.outside.get("apache_iva_mortality"),
                    }
                )
    return pl.DataFrame(rows, infer_schema_length=None)


def measured(name, stays, other="without"):
    died, patients = stays["died"], stays["patient"]
    found = {
        risk: metrics.bootstrap(died, stays[risk], patients=patients) for risk in ("with", other)
    }
    gain = metrics.compare(died, stays["with"], stays[other], patients=patients)["auroc_gain"]
    print(f"\n{name}: {len(stays)} stays, {died.sum()} deaths; gain {gain}")
    for risk, figures in found.items():
        print(
            f"  {risk}", *(f"{key} {figures[key]}" for key in ("auroc", "oe_ratio")), sep="\n    "
        )
    return gain, found["with"]["oe_ratio"].value


def test_it_improves_the_ranking_at_all_ages(stays):
    gain, _ = measured("All ages", stays)
    assert stays["age"].min() < 30
    assert gain.value >= 0.015 and gain.low > 0


def test_at_65_and_over_it_is_calibrated_and_ranks_as_well_as_apache_iva(stays):
    served = stays.filter(pl.col("age") >= GRACE_ICU_AGE)
    _, observed_to_expected = measured("65 and over", served)
    measured("With APACHE IVa", served.drop_nulls("apache"))
    over_apache, _ = measured("Against APACHE IVa", served.drop_nulls("apache"), "apache")
    assert 0.9 <= observed_to_expected <= 1.1
    assert over_apache.value >= 0
