"""The standard account of several models on one set of stays: tables, curves and subgroups."""

from collections.abc import Iterator

from training.reports import figures
from training.reports.report import Caution, ReportBlock, Table, TableRow, Text
from training.reports.subgroups import FEWEST_PATIENTS
from training.reports.validation import (
    ENOUGH_EVENTS,
    FEWEST_EVENTS,
    FEWEST_FOR_CURVES,
    Validation,
)
from training.reports.warning_levels import warning_blocks

OVERALL = ("auroc", "auprc", "brier", "eci", "slope", "intercept", "expected", "oe_ratio")
AT_CUT_OFF = ("sensitivity", "specificity", "precision", "npv", "f1", "accuracy")
IN_SUBGROUPS = ("auroc", "auprc", "f1", "brier", "oe_ratio")


def account(validation: Validation) -> Iterator[ReportBlock]:
    """Yield everything about one set of stays, as the blocks of a section."""
    if reason := validation.shortfall():
        yield Caution(f"Little can be measured here: {reason}.")
        yield Table("Overall calibration", validation.rows(("expected", "oe_ratio")))
        return
    if validation.shortfall(ENOUGH_EVENTS):
        yield Caution(
            f"{validation.size()} With under {ENOUGH_EVENTS} events, read the intervals first."
        )
    else:
        yield Text(validation.size())
    yield overall_table(validation)
    yield from _same_stays(validation)
    if validation.has_curves:
        alike = validation.recalibrated()
        refitted = {alike.models[column]: alike.column(column) for column in validation.estimates}
        yield from figures.curves(validation.events, validation.risks(), refitted)
    yield from warning_blocks(validation)
    yield _subgroup_table(validation)
    yield _cut_off_table(validation)
    yield _gains_table(validation)


def overall_table(validation: Validation, title: str = "Discrimination and calibration") -> Table:
    return Table(
        title,
        validation.rows(OVERALL),
        f"Under each value is its 95 % interval, from {validation.resamples} resamples. A "
        "calibrated model has slope 1, intercept 0, observed / expected 1 and ECI 0. The slope, "
        f"ECI and curves need {FEWEST_FOR_CURVES} stays with each outcome.",
    )


def _cut_off_table(validation: Validation) -> Table:
    rows: list[TableRow] = [
        {"Model": name, "Cut-off": validation.threshold(c), **validation.cells(c, AT_CUT_OFF)}
        for c, name in validation.models.items()
        if c in validation.estimates
    ]
    note = (
        "The first model's cut-off was fixed beforehand, or is the event rate. Each of the others "
        "is cut where it flags as many stays, as nearly as ties allow."
    )
    return Table("At a cut-off", rows, note)


def _gains_table(validation: Validation) -> Table:
    subject, *others = validation.models
    pairs = {other: validation.only(subject, other) for other in others}
    rows: list[TableRow] = [
        {
            "Compared with": validation.models[other],
            "Stays": len(pair.table),
            **pair.recalibrated().gain_cells(other),
        }
        for other, pair in pairs.items()
        if pair.has_curves
    ]
    note = (
        f"Above 0 favours {validation.models[subject]}. Both models of a pair are first "
        "recalibrated to these stays, so that neither gains from its calibration alone."
    )
    return Table("Gain over each comparator", rows, note)


def _subgroup_table(validation: Validation) -> Table:
    rows: list[TableRow] = [
        {"Subgroup": name, **group.summary(IN_SUBGROUPS)}
        for name, group in validation.by_subgroup().items()
    ]
    note = (
        f"For {validation.models[validation.subject]}. A group of fewer than {FEWEST_PATIENTS} "
        f"patients is not shown, and one with fewer than {FEWEST_EVENTS} stays of either outcome "
        "has only its observed / expected."
    )
    return Table("Subgroups", rows, note)


def _same_stays(validation: Validation) -> Iterator[Table]:
    """A comparator that lacks some stays is only comparable on those that it has."""
    for column, name in validation.models.items():
        if column not in validation.estimates and validation.table[column].count():
            shared = validation.only(*validation.estimates, column)
            yield Table(f"On the stays that have {name}", shared.rows(), shared.size())
