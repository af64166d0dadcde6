"""A validation, summed up as a model file records it."""

from collections.abc import Mapping
from math import isnan

import polars as pl

from scoring.accuracy import Accuracy, GroupAccuracy, Interval, Warnings
from training.reports.validation import Validation, WarningLevel
from training.reports.warning_levels import count_warnings
from training.stats.metrics import Estimate
from training.tables.columns import admitted

LEVELS = [percent / 100 for percent in range(5, 100, 5)]
FEWEST_EVENTS = 10
"""For a group to be named in a file, which may leave the hospital."""
WEAKEST = 3


def accuracy(
    validation: Validation,
    method: str,
    note_model: str | None = None,
    extensions: Mapping[str, Validation] | None = None,
) -> Accuracy:
    levels = sorted({*LEVELS, validation.warning.level} if validation.warning else LEVELS)
    counts = {level: count_warnings(validation, WarningLevel(level)) for level in levels}
    subgroups = _measurable(validation.by_subgroup())
    subgroups.sort(
        key=lambda group: (group.oe_ratio.low <= 1 <= group.oe_ratio.high, group.auroc.value)
    )
    return Accuracy(
        cohort=_group(_cohort(validation.table), validation),
        method=method,
        note_model=note_model,
        warnings=tuple(Warnings(level, each.warned, each.found) for level, each in counts.items()),
        weakest=tuple(subgroups[:WEAKEST]),
        extensions=tuple(_measurable(extensions or {})),
    )


def _cohort(stays: pl.DataFrame) -> str:
    """Return the stays in words, as in "eICU stays, 2014 to 2015"."""
    sources = " and ".join(sorted(set(stays["dataset"])))
    return ", ".join(filter(None, (f"{sources} stays", " to ".join(admitted(stays)))))


def _measurable(groups: Mapping[str, Validation]) -> list[GroupAccuracy]:
    return [
        _group(name, each) for name, each in groups.items() if not each.shortfall(FEWEST_EVENTS)
    ]


def _group(name: str, validation: Validation) -> GroupAccuracy:
    estimates = validation.estimates[validation.subject]
    return GroupAccuracy(
        name=name,
        stays=len(validation.table),
        events=int(validation.events.sum()),
        auroc=_interval(estimates["auroc"]),
        oe_ratio=_interval(estimates["oe_ratio"]),
    )


def _interval(estimate: Estimate) -> Interval:
    """Where no resample differed, the interval is the value itself."""
    figures = (estimate.value, estimate.low, estimate.high)
    return Interval(*(round(estimate.value if isnan(each) else each, 3) for each in figures))
