"""A new model beside the served one, on the same stays."""

from collections.abc import Iterator

import polars as pl

from training.reports import figures
from training.reports.performance import overall_table
from training.reports.report import ReportBlock, Table, TableRow, Verdict, with_interval
from training.reports.validation import Validation, WarningLevel
from training.reports.warning_levels import at_level

_CHANGES = {
    "Warned by both": (True, True),
    "Newly warned": (True, False),
    "No longer warned": (False, True),
    "Warned by neither": (False, False),
}


def comparison_verdict(name: str, pair: Validation) -> Verdict:
    """`pair` has the new model first, and then the served one."""
    if not pair.has_curves:
        return Verdict(f"{name} cannot be compared with the served one yet.", pair.size())
    gains = pair.gains(list(pair.models)[1])
    brier = gains["brier_gain"]
    finding = "better" if brier.low > 0 else "worse" if brier.high < 0 else "not shown to be better"
    return Verdict(
        f"{name} is {finding} than the served one.",
        f"On the same {len(pair.table):,} stays, it gains {with_interval(brier, 4)} in Brier score "
        f"and {with_interval(gains['auroc_gain'])} in AUROC.",
    )


def comparison(pair: Validation, warning: WarningLevel) -> Iterator[ReportBlock]:
    _, old = pair.models
    yield overall_table(pair, "On the same stays")
    if not pair.has_curves:
        return
    gains = pair.gain_cells(old)
    yield Table("What the new model gains", [{"Over": pair.models[old], **gains}], digits=4)
    for name, risk in reversed(pair.risks().items()):
        yield figures.calibration_plot(f"Calibration: {name}", pair.events, {name: risk})
    warnings = [{"Model": n, **at_level(pair.only(c), warning)} for c, n in pair.models.items()]
    yield Table(f"Each model's warnings at {warning}", warnings, digits=1)
    by_new, by_old = (pl.lit(warning.warns(pair.table, model)) for model in pair.models)
    changes: list[TableRow] = [
        {"Change": label} | pair.where((by_new == now) & (by_old == was)).counts()
        for label, (now, was) in _CHANGES.items()
    ]
    yield Table("Whose warning would change", changes)
