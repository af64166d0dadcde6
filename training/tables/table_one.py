"""Each paper's table of patient characteristics, with a column for each set of stays."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from training.tables.stays import PROLONGED, with_features

NOTHING = "–"


class Characteristic(NamedTuple):
    """`template` is filled with the `figures`, each of which sums up a set of stays."""

    label: str
    template: str
    figures: tuple[pl.Expr, ...]

    def cell(self, stays: pl.DataFrame) -> str:
        stays = with_features(stays, (n for f in self.figures for n in f.meta.root_names()))
        figures = [stays.select(figure).item() for figure in self.figures]
        return NOTHING if None in figures else self.template.format(*figures)


def _median(label: str, values: pl.Expr, decimals: int = 0) -> Characteristic:
    number = f"{{:,.{decimals}f}}"
    quartiles = tuple(values.quantile(q, "linear") for q in (0.5, 0.25, 0.75))
    return Characteristic(f"{label}, median (IQR)", f"{number} ({number}–{number})", quartiles)


def _mean(label: str, values: pl.Expr) -> Characteristic:
    return Characteristic(f"{label}, mean ± SD", "{:.1f} ± {:.1f}", (values.mean(), values.std()))


def _count(label: str, true: pl.Expr) -> Characteristic:
    """The share is of the stays for which it is known."""
    return Characteristic(f"{label}, n (%)", "{:,.0f} ({:.1%})", (true.sum(), true.mean()))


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
    _count("Died in hospital", _col("died_in_hospital")),
)
PLOS_ROWS = (
    _STAYS,
    _PATIENTS,
    _mean("Age, years", _col("age")),
    _count("Male", 1 - _col("female")),
    _count("Female", _col("female")),
    _mean("SAPS II", _col("saps_ii")),
    _median("Days in ICU", _col("icu_days"), 1),
    _count("Over three days in ICU", _col(PROLONGED)),
)


def grace_icu_table(sets: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """After Table 1 of Liu et al. 2025: each set whole, and by outcome."""
    columns = {}
    for name, stays in sets.items():
        columns[name] = stays
        columns[f"{name}: survived"] = stays.filter(~_col("died_in_hospital"))
        columns[f"{name}: died"] = stays.filter(_col("died_in_hospital"))
    return _describe(columns, GRACE_ICU_ROWS)


def plos_table(sets: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """After Table 3 of the prolonged-stay paper."""
    return _describe(sets, PLOS_ROWS)


def _describe(sets: Mapping[str, pl.DataFrame], rows: Sequence[Characteristic]) -> pl.DataFrame:
    cells = {name: [row.cell(stays) for row in rows] for name, stays in sets.items()}
    return pl.DataFrame({"Characteristic": [row.label for row in rows], **cells})
