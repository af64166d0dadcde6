"""Drift: recent changes in accuracy, risks or inputs that are too large to be chance."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from scoring.assessment import Status
from scoring.feeds.check import InputSummary, compare
from scoring.feeds.inputs import INPUTS
from scoring.risks import MORTALITY, RISKS, Risk
from training.reports.validation import Validation
from training.site.sample import Sample
from training.site.targets import TARGETS
from training.stats.metrics import Z_95, means_differ
from training.stats.regression import expit, fit_intercept, logit
from training.tables.columns import DIED
from training.tables.stays import with_features

PERIODS = {"week": "%G week %V", "month": "%Y-%m", "quarter": "%Y Q%q", "year": "%Y"}
FEWEST_STAYS, FEWEST_EVENTS, ENOUGH_STAYS, MOST_PERIODS = 20, 15, 100, 3
STANDARD_ERRORS = 3.0
"""Some twenty things are tested on each run, so the usual two would often raise a false alarm."""
AUROC_FALL, LOWEST_COVERAGE_RATIO, RISK_RATIO, OUTCOME_RATIO = 0.1, 0.75, 1.5, 1.25

# From the earlier stays and the recent ones to what has changed, if anything has.
Check: TypeAlias = Callable[[pl.DataFrame, pl.DataFrame], str | None]


def by_period(table: pl.DataFrame, period: str) -> pl.DataFrame:
    """Return the stays that have a date or a year, in order, each with its `period`."""
    when = pl.coalesce(pl.col("admitted").dt.strftime(PERIODS[period]), pl.col("year").cast(str))
    return table.with_columns(period=when).drop_nulls("period").sort("period", "admitted")


def input_values(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Return each input's value, or null, for every adult's stay whose day 1 was read."""
    columns = {INPUTS[key].label: f"input_{key}" for key in keys}
    table = with_features(table, ["inputs_read", *columns.values()])
    return table.drop_nulls("inputs_read").select("period", **columns)


def completeness(table: pl.DataFrame) -> pl.DataFrame:
    """Return whether each stay has its risks and its outcome, or null where one was not due."""
    due = [Status.SCORED.value, Status.INSUFFICIENT_DATA.value, Status.UNAVAILABLE.value]
    enough = {
        f"Enough for {risk.model}": pl.when(pl.col(f"{risk.key}_status").is_in(due)).then(
            pl.col(risk.key).is_not_null()
        )
        for risk in RISKS
    }
    outcome = pl.when(~TARGETS[MORTALITY].awaited).then(pl.col(DIED).is_not_null())
    return table.select("period", **enough, **{"Hospital outcome": outcome})


def input_drift(table: pl.DataFrame, keys: Sequence[str]) -> Iterator[str]:
    """Yield each recent change in the data that arrives. The table is from `by_period`."""
    inputs, complete = input_values(table, keys), completeness(table)
    for each in (INPUTS[key] for key in keys):
        yield from _recently(inputs, partial(_input_changed, each.label, each.unit))
    for name in complete.columns[1:]:
        due = complete.drop_nulls(name).with_columns(pl.when(name).then(1.0).alias(name))
        yield from _recently(due, partial(_input_changed, name, ""))


def model_drift(sample: Sample) -> Iterator[str]:
    """Yield each recent change in the risks. The sample's table is from `by_period`."""
    for risk in RISKS:
        measured = sample.cohort(risk).table
        yield from calibration_drift(risk, measured)
        yield from _recently(measured, partial(_ranks_worse, risk))
        yield from _recently(sample.table.drop_nulls(risk.key), partial(_risks_moved, risk))


def calibration_drift(risk: Risk, stays: pl.DataFrame) -> Iterator[str]:
    return _recently(stays, partial(_miscalibrated, risk))


def _recently(stays: pl.DataFrame, check: Check) -> Iterator[str]:
    """Test the last period against those before it, taking in more while it has few stays."""
    periods = stays["period"].unique(maintain_order=True).to_list()
    for first in periods[::-1][:MOST_PERIODS]:
        is_recent = pl.col("period") >= first
        earlier, recent = stays.filter(~is_recent), stays.filter(is_recent)
        if min(len(earlier), len(recent)) >= FEWEST_STAYS and (change := check(earlier, recent)):
            yield f"In {first}{'' if first == periods[-1] else f' to {periods[-1]}'}, {change}."
            return
        if len(recent) >= ENOUGH_STAYS:
            return


def _miscalibrated(risk: Risk, earlier: pl.DataFrame, recent: pl.DataFrame) -> str | None:
    """A model has not drifted if it was always miscalibrated, or if it has become calibrated."""
    (old_risk, old_events), (risks, events) = (
        stays.select(risk.key, TARGETS[risk].outcome).cast(pl.Float64).to_numpy().T
        for stays in (earlier, recent)
    )
    shift = fit_intercept(old_events, logit(old_risk))
    for expected, spread in (
        (risks, 1),
        (expit(logit(risks) + shift), 1 + len(recent) / len(earlier)),
    ):
        error = np.sqrt(spread * (expected * (1 - expected)).sum())
        by_chance = abs(events.sum() - expected.sum()) < STANDARD_ERRORS * error
        if by_chance or _within(events.mean(), expected.mean(), OUTCOME_RATIO):
            return None
    return (
        f"{risk.model} predicted {risks.mean():.0%}, and {events.mean():.0%} of {len(recent):,} "
        f"stays had the outcome; before, it predicted {old_risk.mean():.0%} and "
        f"{old_events.mean():.0%} had it"
    )


def _ranks_worse(risk: Risk, earlier: pl.DataFrame, recent: pl.DataFrame) -> str | None:
    sets = [Validation(s, TARGETS[risk].outcome, {risk.key: ""}, 100) for s in (earlier, recent)]
    if any(each.shortfall(FEWEST_EVENTS) for each in sets):
        return None
    was, now = (each.estimates[risk.key]["auroc"] for each in sets)
    error = np.hypot(was.high - was.low, now.high - now.low) / (2 * Z_95)
    if was.value - now.value < np.fmax(AUROC_FALL, STANDARD_ERRORS * error):
        return None
    return f"the AUROC of {risk.model} was {now.value:.2f}, down from {was.value:.2f}"


def _risks_moved(risk: Risk, earlier: pl.DataFrame, recent: pl.DataFrame) -> str | None:
    """This needs no outcome, so it shows weeks sooner. A new model is meant to move the risks."""
    version = f"{risk.key}_version"
    was, now = (
        stays.filter(pl.col(version) == recent[version][-1])[risk.key].to_numpy()
        for stays in (earlier, recent)
    )
    if min(len(was), len(now)) < FEWEST_STAYS or _within(was.mean(), now.mean(), RISK_RATIO):
        return None
    moved = f"the mean risk from {risk.model} was {now.mean():.0%}, against {was.mean():.0%} before"
    return moved if means_differ(was, now, STANDARD_ERRORS) else None


def _input_changed(name: str, unit: str, earlier: pl.DataFrame, recent: pl.DataFrame) -> str | None:
    found = compare(recent[name], InputSummary.of(earlier[name]), LOWEST_COVERAGE_RATIO)
    return found.in_words(f"“{name}”", unit, "before") if found.is_abnormal else None


def _within(one: float, other: float, ratio: float) -> bool:
    """Whether two shares' odds are within this ratio of each other."""
    return bool(np.ptp(logit(np.array([one, other]))) < np.log(ratio))
