"""Models' risks beside an outcome, and what can be estimated from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from training.reports.report import Cell, TableRow
from training.reports.subgroups import subgroups
from training.stats import metrics
from training.stats.metrics import LABELS, Difference, Estimate
from training.stats.regression import Floats, expit, fit, logit, with_intercept

BRIEF = ("auroc", "auprc", "brier", "slope", "expected", "oe_ratio")
FEWEST_EVENTS = 5
FEWEST_FOR_CURVES = 20
ENOUGH_EVENTS = 100
"""For a validation to be more than a hint (Collins et al., Stat Med 2016;35:214)."""


class WarningLevel(NamedTuple):
    level: float
    on_cards: bool = True

    @property
    def lowest(self) -> float:
        """The lowest risk warned of. A card warns when its whole percentage reaches the level."""
        return (ceil(round(100 * self.level, 6)) - 0.505) / 100 if self.on_cards else self.level

    def warns(self, stays: pl.DataFrame, column: str) -> pl.Series:
        """Return whether each stay is warned of. A patient on comfort measures gets no card."""
        reached = stays[column] >= self.lowest
        return reached & stays["comfort_care"].ne_missing("yes") if self.on_cards else reached

    def __str__(self) -> str:
        return f"{100 * self.level:g}%"


@dataclass(frozen=True)
class Validation:
    """A row for each stay. The first model is the subject, and the rest are comparators.

    `patient` and the subgroups' columns are used where the table has them. A null risk means that
    the model gives none.
    """

    table: pl.DataFrame
    outcome: str
    models: Mapping[str, str]
    """Each model's column, and its name in the report."""
    resamples: int = metrics.RESAMPLES
    cut_off: float | None = None
    """The subject's. With none, it is the event rate."""
    warning: WarningLevel | None = None
    fit_calibration: bool = True
    """Whether to estimate the slope, intercept and ECI, which take most of a bootstrap's time."""

    @property
    def subject(self) -> str:
        return next(iter(self.models))

    @cached_property
    def events(self) -> Floats:
        return self.column(self.outcome)

    @property
    def measurable(self) -> bool:
        return self.shortfall() is None

    @property
    def has_curves(self) -> bool:
        return self.shortfall(FEWEST_FOR_CURVES) is None

    @cached_property
    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """The metrics of each model that has a risk for all the stays, as far as events allow."""
        complete = (column for column in self.models if not self.table[column].has_nulls())
        return {column: self._estimates(column) for column in complete}

    def column(self, name: str) -> Floats:
        return self.table[name].cast(pl.Float64).to_numpy()

    def risks(self) -> dict[str, Floats]:
        """Return each complete model's risks, by its name."""
        return {self.models[column]: self.column(column) for column in self.estimates}

    def threshold(self, column: str) -> float:
        """Return the subject's cut-off, or the one at which a comparator flags as many stays."""
        if column == self.subject:
            return float(self.events.mean()) if self.cut_off is None else self.cut_off
        flagged = (self.column(self.subject) >= self.threshold(self.subject)).sum()
        return float(np.sort(self.column(column))[-flagged]) if flagged else np.inf

    def only(self, *columns: str) -> "Validation":
        """Keep these models, and the stays that they all have."""
        models = {column: self.models[column] for column in columns}
        return replace(self, table=self.table.drop_nulls(columns), models=models)

    def where(self, condition: pl.Expr) -> "Validation":
        return replace(self, table=self.table.filter(condition))

    def by_subgroup(self) -> dict[str, "Validation"]:
        """Return the subject in each subgroup, at the cut-off that it has in all the stays."""
        whole = replace(
            self.only(self.subject), cut_off=self.threshold(self.subject), fit_calibration=False
        )
        return {name: whole.where(member) for name, member in subgroups(self.table).items()}

    def recalibrated(self) -> "Validation":
        """Give each complete model the intercept and slope that fit these stays."""
        refitted = {}
        for column in self.models:
            if not self.table[column].has_nulls():
                design = with_intercept(logit(self.column(column)))
                if (line := fit(design, self.events))[1] > 0:
                    refitted[column] = expit(design @ line)
        return replace(self, table=self.table.with_columns(**refitted))

    def gains(self, other: str) -> dict[str, Difference]:
        """Return what the subject gains over another model, on the stays that both have."""
        both = self.only(self.subject, other)
        return metrics.compare(
            both.events,
            both.column(self.subject),
            both.column(other),
            self.threshold(self.subject),
            patients=both.table.get_column("patient", default=None),
            resamples=self.resamples,
        )

    def gain_cells(self, other: str) -> dict[str, Cell]:
        return {LABELS[name]: gain for name, gain in self.gains(other).items()}

    def shortfall(self, fewest: int = FEWEST_EVENTS) -> str | None:
        return metrics.shortfall(self.events, self.outcome, fewest)

    def size(self) -> str:
        stays, events = len(self.table), int(self.events.sum())
        return f"{stays:,} stays, {events:,} with the outcome ({events / max(stays, 1):.1%})."

    def counts(self) -> dict[str, Cell]:
        return {"Stays": len(self.table), "Events": int(self.events.sum())}

    def cells(self, column: str, names: Sequence[str]) -> dict[str, Cell]:
        """Return a model's metrics, as part of a row."""
        return {LABELS[name]: self.estimates[column].get(name) for name in names}

    def summary(self, names: Sequence[str] = BRIEF) -> dict[str, Cell]:
        """Return the counts and the subject's metrics, as part of a row."""
        return self.counts() | self.cells(self.subject, names)

    def rows(self, names: Sequence[str] = BRIEF) -> list[TableRow]:
        return [{"Model": self.models[c], **self.cells(c, names)} for c in self.estimates]

    def _estimates(self, column: str) -> dict[str, Estimate]:
        if not self.measurable:
            return metrics.in_the_large(self.events, self.column(column))
        found = metrics.bootstrap(
            self.events,
            self.column(column),
            self.threshold(column),
            patients=self.table.get_column("patient", default=None),
            resamples=self.resamples,
            fit_calibration=self.fit_calibration,
        )
        if self.fit_calibration and not self.has_curves:
            del found["slope"], found["eci"]
        return found
