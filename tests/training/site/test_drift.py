"""What `icu-risk monitor` calls a break, on synthetic risks and outcomes."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from scoring.feeds.inputs import INPUTS
from scoring.risks import RISKS
from training.site.drift import input_drift, model_drift
from training.site.sample import Sample
from training.stats.regression import expit


def month(number, seed, stays=120, risk_shift=0.0, outcome_shift=0.0, **columns):
    random = np.random.default_rng([seed, number])
    log_odds = random.normal(-2, 1, stays)
    events = random.random(stays) < expit(log_odds + outcome_shift)

    def sometimes(share, values):
        return [float(value) if random.random() < share else None for value in values]

    usual = {
        "period": f"{number:02}",
        "admitted": date(2024 + number // 12, number % 12 + 1, 1),
        "group": "",
        "in_hospital": False,
        "died_in_hospital": events,
        "died_in_icu": False,
        "prolonged": random.random(stays) < 0.4,
        "grace_icu": expit(log_odds + risk_shift),
        "plos": 0.4,
        "inputs_read": 1.0,
        "input_lactate": pl.Series(sometimes(0.6, random.lognormal(0.5, 0.6, stays))),
        "input_ventilation": pl.Series(sometimes(0.55, np.ones(stays))),
    }
    for risk in RISKS:
        words = {"status": "scored", "reason": "", "version": "1"}
        usual |= {f"{risk.key}_{part}": text for part, text in words.items()}
    return pl.DataFrame(usual | columns)


def found(last, seed=0, before=23, **always):
    months = [*(month(n, seed, **always) for n in range(before)), *last]
    table = pl.concat(months, how="vertical_relaxed")
    return " ".join([*input_drift(table, list(INPUTS)), *model_drift(Sample("", table, {}, 20))])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"risk_shift": 1.4}, "In 23, GRACE-ICU predicted 3"),
        ({"outcome_shift": 1.4}, "In 23, GRACE-ICU predicted 1"),
        ({"risk_shift": 1.4, "grace_icu_version": "2"}, "In 23, GRACE-ICU predicted 3"),
        ({"input_lactate": None}, "In 23, “Lactate” was found for 0 of 120 stays, against 59%"),
        ({"input_lactate": 15.0}, "In 23, “Lactate” is typically 15 mmol/L, against 0."),
    ],
)
def test_one_broken_month_after_23_good_ones_is_named(change, said):
    assert found([month(23, 0, **change)]).startswith(said)


def test_a_quarter_with_no_ventilation_is_named_before_the_calibration_that_it_spoils():
    quarter = [month(n, 0, input_ventilation=None, risk_shift=-1.4) for n in (23, 24, 25)]
    feed, _, rest = found(quarter).partition(". ")
    assert feed.startswith("In 25, “Ventilation” was found for 0 of 120 stays")
    assert "GRACE-ICU" in rest


def test_risks_that_jump_are_named_before_any_outcome_is_known():
    waiting = month(23, 0, risk_shift=1.4, in_hospital=True)
    waiting = waiting.with_columns(died_in_hospital=pl.lit(None, pl.Boolean))
    assert found([waiting]).startswith("In 23, the mean risk from GRACE-ICU was 3")


def test_outcomes_that_can_no_longer_be_read_are_named():
    unread = month(23, 0).with_columns(died_in_hospital=pl.lit(None, pl.Boolean))
    assert found([unread]).startswith("In 23, “Hospital outcome” was found for 0 of 120 stays")


def test_risks_that_no_longer_belong_to_their_patients_are_named():
    mixed_up = month(23, 0, stays=400).with_columns(pl.col("grace_icu").shuffle(0))
    assert found([mixed_up]).startswith("In 23, the AUROC of GRACE-ICU was 0.")


def test_a_few_days_of_a_new_month_do_not_hide_a_break():
    assert found([month(23, 0, risk_shift=1.4), month(24, 0, stays=5)]).startswith("In 23 to 24")


def test_a_break_that_has_been_mended_is_no_longer_recent():
    assert not found([month(23, 0, risk_shift=1.4), month(24, 0)])


def test_neither_a_steady_miscalibration_nor_its_cure_is_a_break():
    assert not found([month(23, 0, risk_shift=1.4)], risk_shift=1.4)
    assert not found([month(23, 0, grace_icu_version="2")], risk_shift=1.4)


def test_chance_seldom_raises_an_alarm():
    assert sum(bool(found([month(23, seed)], seed, before=6)) for seed in range(20)) <= 1
