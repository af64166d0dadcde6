"""What each of `RISKS` is measured against."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from scoring.grace.model import PAPER_CUT_OFF
from scoring.risks import MORTALITY, PROLONGED_STAY
from training.reports import papers
from training.reports.report import Table
from training.tables.columns import DIED
from training.tables.stays import PROLONGED, SEVERITY_SCORES


class Target(NamedTuple):
    outcome: str
    """The column of the table of assessed stays that holds the outcome."""
    awaited: pl.Expr
    """True where the outcome is yet to come."""
    comparators: Mapping[str, str]
    paper: Table
    cut_off: float | None = None
    """The paper's."""
    icu_survivors_only: bool = False


TARGETS = {
    MORTALITY: Target(
        outcome=DIED,
        awaited=pl.col("in_hospital") & pl.col(DIED).is_null(),
        comparators={"structured_risk": "Without the note", **SEVERITY_SCORES},
        paper=papers.GRACE_ICU,
        cut_off=PAPER_CUT_OFF,
    ),
    PROLONGED_STAY: Target(
        outcome=PROLONGED,
        awaited=pl.col("in_hospital") & pl.col(PROLONGED).is_null(),
        comparators={"customised_saps_ii": "The paper's customised SAPS II"},
        paper=papers.PLOS,
        icu_survivors_only=True,
    ),
}
