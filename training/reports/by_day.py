"""The estimate on each later ICU day, beside day 1's estimate for the same patients."""

from collections.abc import Iterator

import polars as pl

from training.reports.report import ReportBlock, Table, TableRow, Verdict, with_interval
from training.reports.validation import Validation
from training.reports.verdict import miscalibration
from training.reports.warning_levels import at_level

DAY_ONE = "day_one"
"""The column that holds, in a later day's row, the risk that was given on day 1."""


def each_day(days: Validation) -> dict[str, Validation]:
    """Return each day's stays and then, if there are several days, all of them together."""
    numbers = days.table["day"].unique().sort()
    by_day = {f"Day {day}": days.where(pl.col("day") == day) for day in numbers}
    return by_day | {f"Days {numbers[0]} to {numbers[-1]}": days} if len(numbers) > 1 else by_day


def by_day_verdict(days: Validation) -> Verdict:
    paired = days.only(days.subject, DAY_ONE)
    if not paired.has_curves:
        return Verdict("The later days cannot be judged yet.", f"There are {_size(days)}.")
    gain = paired.gains(DAY_ONE)["auroc_gain"]
    finding = "better" if gain.low > 0 else "worse" if gain.high < 0 else "not clearly better"
    ratio = days.estimates[days.subject]["oe_ratio"]
    faults = miscalibration(days)
    caveat = f" It needs recalibration: its risks are {faults}." if faults else ""
    return Verdict(
        f"On later days, the latest estimate ranks patients {finding} than day 1's.{caveat}",
        f"Over {_size(days)}, it gains {with_interval(gain)} in AUROC, and observed / expected is "
        f"{with_interval(ratio, 2)}.",
    )


def by_day_tables(days: Validation) -> Iterator[ReportBlock]:
    parts = each_day(days)
    rows: list[TableRow] = []
    for name, day in parts.items():
        row = {"ICU day": name, **day.only(day.subject).summary(("auroc", "slope", "oe_ratio"))}
        if (paired := day.only(day.subject, DAY_ONE)).measurable:
            row["Day 1's AUROC"] = paired.estimates[DAY_ONE]["auroc"]
            row["Gain"] = paired.gains(DAY_ONE)["auroc_gain"]
        rows.append(row)
    note = (
        "For patients who finished that day in ICU and were scored. Day 1's AUROC and the gain "
        "over it are for those who were also scored on day 1. Where days are pooled, each counts "
        "as a stay, and intervals resample patients with all their days."
    )
    yield Table("By ICU day", rows, note)
    if level := days.warning:
        warnings = [{"ICU day": name, **at_level(day, level)} for name, day in parts.items()]
        yield Table(
            f"Warnings at {level}, by ICU day", warnings[: days.table["day"].n_unique()], digits=1
        )


def _size(days: Validation) -> str:
    return f"{len(days.table):,} scored days of {days.table['patient'].n_unique():,} patients"
