"""Every metric, as a function of how many times each stay counts.

A point estimate counts each stay once; a bootstrap resample is just other counts. Risks are
therefore sorted once, and a block of resamples is a few sums over one array.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from scoring.errors import InputError
from training.stats.calibration_curve import Calibration
from training.stats.regression import Floats
from training.stats.resampling import Statistics, interval, once, p_value, resampled

RESAMPLES = 500
Z_95 = 1.959963984540054
LABELS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "brier": "Brier score",
    "eci": "ECI",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
    "observed": "Observed",
    "expected": "Mean risk",
    "oe_ratio": "Observed / expected",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "f1": "F1",
    "accuracy": "Accuracy",
    "auroc_gain": "AUROC gain",
    "auprc_gain": "AUPRC gain",
    "brier_gain": "Brier score gain",
    "nri": "Continuous NRI",
    "categorical_nri": "NRI at the cut-off",
    "idi": "IDI",
}


class Estimate(Struct, frozen=True):
    """A value with its 95 % interval. What the data cannot give is NaN (null in JSON)."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


class Difference(Estimate, frozen=True):
    p: float
    """Two-sided, against no difference, from the bootstrap's standard error."""


def auroc(outcome: ArrayLike, risk: ArrayLike) -> float:
    events, risks = _checked(outcome, risk)
    return once(_ranking(events, risks), len(events))["auroc"]


def bootstrap(
    outcome: ArrayLike,
    risk: ArrayLike,
    threshold: float | None = None,
    *,
    patients: ArrayLike | None = None,
    resamples: int = RESAMPLES,
    fit_calibration: bool = True,
) -> dict[str, Estimate]:
    """One model's metrics, by the keys of `LABELS`, with percentile intervals.

    A risk at or above `threshold` is a positive call. With none, the event rate is used: a search
    for the best one would flatter the model. Stays of one patient are resampled together.
    """
    events, risks = _checked(outcome, risk, probabilities=True)
    statistics = _performance(events, risks, threshold, fit_calibration)
    values = once(statistics, len(events))
    draws = resampled(statistics, len(events), patients, resamples)
    return {name: Estimate(values[name], *interval(values[name], draws[name])) for name in values}


def compare(
    outcome: ArrayLike,
    risk: ArrayLike,
    other: ArrayLike,
    threshold: float | None = None,
    *,
    patients: ArrayLike | None = None,
    resamples: int = RESAMPLES,
) -> dict[str, Difference]:
    """What `risk` gains over `other` on the same stays, and in the same resamples."""
    (events, risks), (_, others) = (_checked(outcome, r, probabilities=True) for r in (risk, other))
    statistics = _gains(events, risks, others, threshold)
    draws = resampled(statistics, len(events), patients, resamples)
    return {
        name: Difference(value, *interval(value, draws[name]), p_value(value, draws[name]))
        for name, value in once(statistics, len(events)).items()
    }


def net_benefit(outcome: ArrayLike, risk: ArrayLike, thresholds: Floats) -> Floats:
    """The decision curve of Vickers and Elkin, Med Decis Making 2006;26:565."""
    events, risks = _checked(outcome, risk)
    true, false = (
        len(group) - np.searchsorted(np.sort(group), thresholds)
        for group in (risks[events == 1], risks[events == 0])
    )
    return np.asarray((true - false * thresholds / (1 - thresholds)) / len(events))


def proportion(events: float, total: float) -> Estimate:
    """Return a share with Wilson's interval."""
    if not total:
        return Estimate(np.nan, np.nan, np.nan)
    spread = Z_95 * np.sqrt(events * (total - events) / total + Z_95**2 / 4)
    bounds = (events + Z_95**2 / 2 + np.array([-spread, spread])) / (total + Z_95**2)
    return Estimate(float(events / total), *bounds.round(12).tolist())


def means_differ(one: Floats, other: Floats, standard_errors: float) -> bool:
    error = np.r_[one, other].std() * np.sqrt(1 / len(one) + 1 / len(other))
    return bool(abs(one.mean() - other.mean()) > standard_errors * error)


def in_the_large(outcome: Floats, risk: Floats) -> dict[str, Estimate]:
    """What holds even with no events at all, where a bootstrap would see no uncertainty."""
    if not len(outcome):
        return {}
    rate, expected = proportion(outcome.sum(), len(outcome)), float(risk.mean())
    return {
        "observed": rate,
        "expected": Estimate(expected, np.nan, np.nan),
        "oe_ratio": rate.times(1 / expected if expected else np.nan),
    }


def shortfall(outcome: ArrayLike, name: str, fewest: int) -> str | None:
    """Why an outcome cannot be used, if it lacks `fewest` stays of either class."""
    stays, events = np.size(outcome), int(np.asarray(outcome, dtype=float).sum())
    if not stays:
        return f"no eligible stay has a known outcome ({name})"
    if events in (0, stays):
        return f"{name} has a single class: it is {events // stays} for all {stays:,} stays"
    if min(events, stays - events) < fewest:
        return (
            f"too few events: {name} is 1 for {events:,} of {stays:,} stays, "
            f"and each class needs at least {fewest}"
        )
    return None


def require_both_outcomes(outcome: ArrayLike, name: str = "outcome", fewest: int = 1) -> None:
    if reason := shortfall(outcome, name, fewest):
        raise InputError(reason)


def _checked(
    outcome: ArrayLike, risk: ArrayLike, probabilities: bool = False
) -> tuple[Floats, Floats]:
    events, risks = np.asarray(outcome, dtype=float), np.asarray(risk, dtype=float)
    are_risks = ((risks >= 0) & (risks <= 1)).all() if probabilities else not np.isnan(risks).any()
    if events.shape != risks.shape or not np.isin(events, (0, 1)).all() or not are_risks:
        raise ValueError("each stay needs an outcome of 0 or 1, and a risk from 0 to 1")
    return events, risks


def _ranking(outcome: Floats, risk: Floats) -> Statistics:
    order = np.argsort(-risk, kind="stable")
    events, others = order[outcome[order] == 1], order[outcome[order] == 0]
    # For each event, how many stays have a higher risk, or one at least as high.
    others_above = np.searchsorted(-risk[others], -risk[events], side="left")
    others_level = np.searchsorted(-risk[others], -risk[events], side="right")
    events_level = np.searchsorted(-risk[events], -risk[events], side="right")

    def statistics(weights: Floats) -> dict[str, Floats]:
        counted = weights[events]
        true, false = _running_total(counted), _running_total(weights[others])
        hits, false_alarms = true[events_level], false[others_level]
        outranked = (counted * (false[others_above] + false_alarms)).sum(axis=0) / 2
        precision = hits / np.maximum(hits + false_alarms, 1)
        return {
            "auroc": 1 - outranked / (true[-1] * false[-1]),
            "auprc": (counted * precision).sum(axis=0) / true[-1],
        }

    return statistics


def _running_total(weights: Floats) -> Floats:
    total = np.zeros((len(weights) + 1, weights.shape[1]))
    np.cumsum(weights, axis=0, out=total[1:])
    return total


def _performance(
    outcome: Floats, risk: Floats, threshold: float | None, fit_calibration: bool
) -> Statistics:
    ranking = _ranking(outcome, risk)
    calibration = Calibration(outcome, risk) if fit_calibration else None
    called = _called(outcome, risk, threshold)
    summed = np.stack(
        [np.ones_like(risk), outcome, risk, (risk - outcome) ** 2, called, called * outcome]
    )

    def statistics(weights: Floats) -> dict[str, Floats]:
        stays, events, expected, squared_error, positives, hits = summed @ weights
        cleared = stays - events - (positives - hits)
        return {
            **ranking(weights),
            "brier": squared_error / stays,
            **(calibration.metrics(weights) if calibration else {}),
            "observed": events / stays,
            "expected": expected / stays,
            "oe_ratio": events / expected,
            "sensitivity": hits / events,
            "specificity": cleared / (stays - events),
            "precision": hits / positives,
            "npv": cleared / (stays - positives),
            "f1": 2 * hits / (events + positives),
            "accuracy": (hits + cleared) / stays,
        }

    return statistics


def _gains(outcome: Floats, risk: Floats, other: Floats, threshold: float | None) -> Statistics:
    """NRI and IDI (Pencina et al. 2008, 2011) are each a mean in events less a mean in the rest."""
    new, old = _ranking(outcome, risk), _ranking(outcome, other)
    change = (risk - other).round(12)  # floating-point noise is no reclassification
    moves = {
        "nri": np.sign(change),
        "categorical_nri": _called(outcome, risk, threshold) - _called(outcome, other, threshold),
        "idi": change,
    }
    groups = np.stack([outcome, 1 - outcome])
    closer = ((other - outcome) ** 2 - (risk - outcome) ** 2).round(12)

    def statistics(weights: Floats) -> dict[str, Floats]:
        after, before, sizes = new(weights), old(weights), groups @ weights
        return {
            **{f"{name}_gain": after[name] - before[name] for name in after},
            "brier_gain": closer @ weights / sizes.sum(axis=0),
            **{n: np.subtract(*((groups * move) @ weights / sizes)) for n, move in moves.items()},
        }

    return statistics


def _called(outcome: Floats, risk: Floats, threshold: float | None) -> Floats:
    return np.asarray(risk >= (outcome.mean() if threshold is None else threshold), dtype=float)
