"""What each of `RISKS` is measured against. A risk with no paper here needs no entry."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import polars as pl

from scoring.grace.model import PAPER_CUT_OFF
from scoring.risk import Outcome
from scoring.risks import MORTALITY, PROLONGED_STAY, RISKS
from training.reports import papers
from training.reports.report import Table
from training.tables.columns import DIED
from training.tables.stays import PROLONGED, SEVERITY_SCORES


class Target(NamedTuple):
    outcome: str
    """The column of the table of assessed stays that holds the outcome."""
    comparators: Mapping[str, str] = MappingProxyType({})
    paper: Table | None = None
    cut_off: float | None = None
    """The paper's."""
    icu_survivors_only: bool = False

    @property
    def awaited(self) -> pl.Expr:
        """True where the outcome is yet to come."""
        return pl.col("in_hospital") & pl.col(self.outcome).is_null()


TARGETS = {risk: Target(f"{risk.key}_outcome") for risk in RISKS} | {
    MORTALITY: Target(
        outcome=DIED,
        comparators={"structured_risk": "Without the note", **SEVERITY_SCORES},
        paper=papers.GRACE_ICU,
        cut_off=PAPER_CUT_OFF,
    ),
    PROLONGED_STAY: Target(
        outcome=PROLONGED,
        comparators={"customised_saps_ii": "The paper's customised SAPS II"},
        paper=papers.PLOS,
        icu_survivors_only=True,
    ),
}


def with_outcomes(table: pl.DataFrame) -> pl.DataFrame:
    """Work out each risk's outcome from how the stays ended."""
    ended = list(map(Outcome._make, table.select(Outcome._fields).iter_rows()))
    return table.with_columns(
        pl.Series(target.outcome, map(risk.happened, ended), pl.Boolean)
        for risk, target in TARGETS.items()
    )
