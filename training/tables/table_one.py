"""Each paper's table of patient characteristics, for all the stays and by outcome."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from training.tables.columns import DIED
from training.tables.stays import PROLONGED, with_features

NOTHING = "–"
TESTS = "P is from Fisher's exact test for counts, and the Mann-Whitney test for measurements."


class Characteristic(NamedTuple):
    """`template` is filled with the `figures`, each of which sums up a set of stays."""

    label: str
    template: str
    figures: tuple[pl.Expr, ...]
    values: pl.Expr | None = None
    """What is compared between the stays with the outcome and those without."""

    def cell(self, stays: pl.DataFrame) -> str:
        stays = with_features(stays, (n for f in self.figures for n in f.meta.root_names()))
        figures = [stays.select(figure).item() for figure in self.figures]
        return NOTHING if None in figures else self.template.format(*figures)

    def p_value(self, stays: pl.DataFrame, outcome: str) -> str:
        """Fisher's exact test for a count, and the Mann-Whitney test for a measurement."""
        if self.values is None:
            return ""
        stays = with_features(stays, self.values.meta.root_names())
        known = stays.select(outcome, value=self.values).drop_nulls().drop_nans()
        if min(known[outcome].n_unique(), known["value"].n_unique()) < 2:
            return NOTHING
        had_outcome, values = known[outcome].to_numpy(), known["value"].to_numpy()
        if values.dtype == np.bool_:
            p = stats.fisher_exact(stats.contingency.crosstab(had_outcome, values).count).pvalue
        else:
            p = stats.mannwhitneyu(values[had_outcome], values[~had_outcome]).pvalue
        return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _median(label: str, values: pl.Expr, decimals: int = 0) -> Characteristic:
    number = f"{{:,.{decimals}f}}"
    quartiles = tuple(values.quantile(q, "linear") for q in (0.5, 0.25, 0.75))
    return Characteristic(
        f"{label}, median (IQR)", f"{number} ({number}–{number})", quartiles, values
    )


def _mean(label: str, values: pl.Expr) -> Characteristic:
    return Characteristic(
        f"{label}, mean ± SD", "{:.1f} ± {:.1f}", (values.mean(), values.std()), values
    )


def _count(label: str, true: pl.Expr) -> Characteristic:
    """The share is of the stays for which it is known."""
    return Characteristic(
        f"{label}, n (%)", "{:,.0f} ({:.1%})", (true.sum(), true.mean()), true.cast(pl.Boolean)
    )


_col = pl.col
_STAYS = Characteristic("Stays", "{:,}", (pl.len(),))
_PATIENTS = Characteristic("Patients", "{:,}", (pl.struct("dataset", "patient").n_unique(),))

GRACE_ICU_ROWS = (
    _STAYS,
    _PATIENTS,
    _median("Age, years", _col("age")),
    _count("Female", _col("female")),
    *(_count(name, _col("ethnicity") == name) for name in ("Asian", "Black", "Hispanic", "White")),
    _median("BMI, kg/m²", _col("weight_first") / (_col("height_first") / 100) ** 2, 1),
    _median("Charlson index", _col("grace_charlson")),
    _median("Lowest Braden score, where charted", _col("braden_min")),
    _count("Bedbound, where charted", _col("bedbound")),
    _count("Limited code status", _col("grace_code_status")),
    _count("Mechanical ventilation", _col("ventilation")),
    _count("Vasopressor", _col("vasopressor")),
    _count("CRRT", _col("crrt")),
    _median("Shock index", _col("grace_shock_index"), 2),
    _median("Mean respiratory rate, /min", _col("grace_respiratory_rate"), 1),
    _median("Mean temperature, °C", _col("grace_temperature"), 1),
    _median("Lowest GCS", _col("grace_gcs")),
    _count("Lactate measured", _col("lactate_max").is_not_null()),
    _median("Highest lactate, mmol/L", _col("lactate_max"), 1),
    _median("SAPS II", _col("saps_ii")),
    _median("SOFA", _col("sofa")),
    _median("Days in hospital before ICU", _col("hours_before_icu") / 24, 1),
    _median("Days in ICU", _col("icu_days"), 1),
)
PLOS_ROWS = (
    _STAYS,
    _PATIENTS,
    _mean("Age, years", _col("age")),
    _count("Male", 1 - _col("female")),
    _count("Female", _col("female")),
    _mean("SAPS II", _col("saps_ii")),
    _median("Days in ICU", _col("icu_days"), 1)._replace(values=None),  # it is the outcome
)


def grace_icu_table(stays: pl.DataFrame) -> pl.DataFrame:
    """After Table 1 of Liu et al. 2025."""
    return _by_outcome(stays, GRACE_ICU_ROWS, DIED, {"Survived": False, "Died": True})


def plos_table(stays: pl.DataFrame) -> pl.DataFrame:
    """After Table 3 of the prolonged-stay paper."""
    return _by_outcome(stays, PLOS_ROWS, PROLONGED, {"3 days or less": False, "Longer": True})


def _by_outcome(
    stays: pl.DataFrame, rows: Sequence[Characteristic], outcome: str, groups: Mapping[str, bool]
) -> pl.DataFrame:
    columns = {
        "Characteristic": [row.label for row in rows],
        "All": [row.cell(stays) for row in rows],
    }
    for label, had_outcome in groups.items():
        group = stays.filter(_col(outcome) == had_outcome)
        columns[label] = [row.cell(group) for row in rows]
    return pl.DataFrame(columns | {"P": [row.p_value(stays, outcome) for row in rows]})
