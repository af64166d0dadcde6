"""Each metric against an independent implementation or a worked example, on synthetic risks."""

import numpy as np
import pytest
import statsmodels.api as sm
from patsy import dmatrix
from pytest import approx
from sklearn import metrics as reference
from statsmodels.stats.proportion import proportion_confint

from scoring.errors import InputError
from training.stats import metrics, resampling
from training.stats.calibration_curve import KNOTS, Calibration
from training.stats.regression import expit, fit, logit, with_intercept


def point(*arguments):
    found = metrics.bootstrap(*arguments, resamples=1)
    return {name: estimate.value for name, estimate in found.items()}


def sample(stays=400, seed=3):
    random = np.random.default_rng(seed)
    log_odds = random.normal(-1.5, 1.3, stays)
    return (random.random(stays) < expit(log_odds)).astype(float), expit(0.8 * log_odds + 0.2)


@pytest.mark.parametrize("decimals", [1, 2, 12], ids=["many ties", "some ties", "no ties"])
def test_ranking_and_classification_agree_with_scikit_learn(decimals):
    outcome, risk = sample()
    risk = risk.round(decimals)
    called = risk >= 0.3
    expected = {
        "auroc": reference.roc_auc_score(outcome, risk),
        "auprc": reference.average_precision_score(outcome, risk),
        "brier": reference.brier_score_loss(outcome, risk),
        "sensitivity": reference.recall_score(outcome, called),
        "specificity": reference.recall_score(outcome, called, pos_label=0),
        "precision": reference.precision_score(outcome, called),
        "npv": reference.precision_score(outcome, called, pos_label=0),
        "f1": reference.f1_score(outcome, called),
        "accuracy": reference.accuracy_score(outcome, called),
        "oe_ratio": outcome.sum() / risk.sum(),
    }
    found = point(outcome, risk, 0.3)
    assert {name: found[name] for name in expected} == approx(expected, abs=1e-12)


def test_calibration_agrees_with_statsmodels():
    outcome, risk = sample()
    log_odds, binomial = logit(risk), sm.families.Binomial()
    low, *inner, high = np.quantile(log_odds, KNOTS)
    spline = dmatrix(
        "cr(x, knots=inner, lower_bound=low, upper_bound=high) - 1",
        {"x": log_odds, "inner": inner, "low": low, "high": high},
    )
    observed = sm.GLM(outcome, spline, binomial).fit().fittedvalues
    expected = {
        "slope": sm.GLM(outcome, sm.add_constant(log_odds), binomial).fit().params[1],
        "intercept": sm.GLM(outcome, np.ones(400), binomial, offset=log_odds).fit().params[0],
        "eci": 100 * np.mean((observed - risk) ** 2),
    }
    found = point(outcome, risk)
    assert {name: found[name] for name in expected} == approx(expected, abs=3e-4)


def test_logistic_fit_agrees_with_statsmodels_from_a_distant_offset():
    outcome, risk = sample()
    design, offset = with_intercept(risk, np.arange(400) % 2), np.full(400, 12.0)
    expected = sm.Logit(outcome, design).fit(disp=False).params - [12, 0, 0]
    assert fit(design, outcome, offset) == approx(expected)


def test_net_benefit_agrees_with_dcurves():
    from_dcurves_1_1_7 = [0.25197368, 0.2175, 0.150625, 0.10365385, 0.04]
    thresholds = np.array([0.05, 0.1, 0.2, 0.35, 0.5])
    assert metrics.net_benefit(*sample(), thresholds) == approx(from_dcurves_1_1_7)


def test_nri_and_idi_match_a_worked_example():
    outcome = [1, 1, 1, 1, 0, 0, 0, 0, 0]
    old = [0.2, 0.6, 0.4, 0.7, 0.6, 0.3, 0.2, 0.1, 0.4]
    new = [0.6, 0.8, 0.3, 0.7, 0.4, 0.1, 0.3, 0.05, 0.2]
    gains = {name: gain.value for name, gain in metrics.compare(outcome, new, old, 0.5).items()}
    assert gains["nri"] == approx((2 - 1) / 4 + (4 - 1) / 5)
    assert gains["categorical_nri"] == approx(1 / 4 + 1 / 5)
    assert gains["idi"] == approx((2.4 - 1.9) / 4 + (1.6 - 1.05) / 5)
    assert gains["auroc_gain"] == approx(
        reference.roc_auc_score(outcome, new) - reference.roc_auc_score(outcome, old)
    )


def test_equal_risks_reached_by_other_arithmetic_reclassify_nobody():
    outcome, risk = sample()
    nri = metrics.compare(outcome, expit(logit(risk)), risk, resamples=20)["nri"]
    assert nri.value == 0
    assert np.isnan(nri.high)


def test_an_interval_holds_its_estimate():
    outcome, risk = sample()
    for _ in range(3):  # refitted until ECI is near zero, where every resample is further off
        risk = np.interp(risk, *Calibration(outcome, risk).curve())
    eci = metrics.bootstrap(outcome, risk, resamples=50)["eci"]
    assert eci.low == eci.value < eci.high


def test_intervals_are_those_of_a_plain_loop_over_the_same_resamples(monkeypatch):
    monkeypatch.setattr(resampling, "BLOCK", 7 * 400)
    outcome, risk = sample()
    random, draws = np.random.default_rng(0), []
    for _ in range(40):
        drawn = random.integers(400, size=400)
        events, risks = outcome[drawn], risk[drawn]
        line = sm.Logit(events, sm.add_constant(logit(risks))).fit(disp=False)
        ranking = (reference.roc_auc_score, reference.average_precision_score)
        draws.append([*(metric(events, risks) for metric in ranking), line.params[1]])
    found = metrics.bootstrap(outcome, risk, resamples=40)
    bounds = [(found[name].low, found[name].high) for name in ("auroc", "auprc", "slope")]
    assert bounds == approx(np.quantile(draws, (0.025, 0.975), axis=0).T, abs=3e-4)


def test_repeating_each_patients_stay_does_not_narrow_the_interval():
    outcome, risk = sample()
    once = metrics.bootstrap(outcome, risk, resamples=50)["auroc"]
    patients = np.tile(np.arange(400), 4)
    repeated = metrics.bootstrap(outcome[patients], risk[patients], patients=patients, resamples=50)
    assert (repeated["auroc"].low, repeated["auroc"].high) == approx((once.low, once.high))


def test_a_real_gain_is_significant_and_no_gain_is_not():
    outcome, risk = sample()
    noise = np.random.default_rng(1).random((2, 400))
    assert metrics.compare(outcome, risk, noise[0], resamples=100)["auroc_gain"].p < 0.001
    assert metrics.compare(outcome, *noise, resamples=100)["auroc_gain"].p > 0.05


def test_what_cannot_be_estimated_is_not_given_a_number():
    outcome, _ = sample()
    constant = point(outcome, np.full(400, 0.1), 0.5)
    assert constant["auroc"] == 0.5
    assert constant["eci"] == approx(100 * (outcome.mean() - 0.1) ** 2)
    assert np.isnan([constant["slope"], constant["precision"]]).all()
    perfect = metrics.bootstrap(outcome, outcome, resamples=20)
    assert perfect["auroc"].value == 1
    assert np.isnan(perfect["slope"].value)


def test_with_no_events_the_ratio_still_has_an_upper_bound():
    ratio = metrics.in_the_large(np.zeros(20), np.full(20, 0.1))["oe_ratio"]
    assert (ratio.value, ratio.high) == approx(
        (0, 10 * proportion_confint(0, 20, method="wilson")[1])
    )


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        ([], "no eligible stay"),
        ([0, 0], "died has a single class"),
        ([0, 1, 1], "too few events: died"),
    ],
)
def test_an_unusable_outcome_is_named(outcome, cause):
    with pytest.raises(InputError, match=cause):
        metrics.require_both_outcomes(outcome, "died", fewest=2)
