"""The paper's candidate variables, and its three ways of filling their gaps."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from scoring.variables import Variable
from training.tables.stays import with_features

MOSTLY_MEASURED = 0.3
"""A variable missing less often than this takes the median; any other, zero and a flag."""
ROOM_AIR = 21.0
FIO2 = "FiO2, highest"

_WORDS = {"mean": "mean", "min": "lowest", "max": "highest"}
_SUMMARIES = {
    "mean": "heart_rate map systolic",
    "min": "spo2 albumin base_excess bicarbonate chloride hemoglobin lymphocytes neutrophils pao2 "
    "platelets",
    "max": "fio2 alp alt anion_gap ast bicarbonate bilirubin bun creatinine glucose hematocrit "
    "lymphocytes magnesium paco2 potassium pt ptt sodium wbc",
}

_column = pl.col
_female, _height, _weight = _column("female"), _column("height_first"), _column("weight_first")
_creatinine = _column("creatinine_max")
_ideal_weight = _height - 100 - (_height - 150) / (4 - 1.5 * _female)

CANDIDATES = {
    "Age": _column("age"),
    "Female": _female,
    "BMI": _weight / (_height / 100) ** 2,
    "Days in hospital before ICU": _column("hours_before_icu") / 24,
    "Charlson index": _column("grace_charlson"),
    "Braden score, lowest": _column("braden_min"),
    "Bedbound": _column("grace_bedbound"),
    "GNRI": 14.89 * _column("albumin_min") + 41.7 * _weight / _ideal_weight,
    "Shock index": _column("grace_shock_index"),
    "Respiratory rate, mean": _column("grace_respiratory_rate"),
    "Temperature, mean": _column("grace_temperature"),
    "GCS, lowest": _column("grace_gcs"),
    "Lactate, highest": _column("lactate_max"),
    **{
        f"{Variable(name).label}, {_WORDS[summary]}": _column(f"{name}_{summary}")
        for summary, names in _SUMMARIES.items()
        for name in names.split()
    },
    "PaO2/FiO2, lowest": _column("pf_ratio_min"),
    "Urea nitrogen / creatinine": _column("bun_max") / _creatinine,
    # MDRD. The authors' code has a race factor, for Black women alone; it is left out.
    "eGFR": 186 * _creatinine**-1.154 * _column("age") ** -0.203 * (1 - 0.258 * _female),
    "NLR": _column("neutrophils_min") / _column("lymphocytes_min"),
    "Vasopressor": _column("vasopressor"),
    "Mechanical ventilation": _column("grace_ventilation"),
    "Limited code status": _column("grace_code_status"),
    "CRRT": _column("crrt"),
    "Urine output, L": _column("urine_ml") / 1000,
}


def candidates(table: pl.DataFrame) -> pl.DataFrame:
    """A column for each candidate, null where it cannot be worked out."""
    needed = {name for formula in CANDIDATES.values() for name in formula.meta.root_names()}
    values = with_features(table, needed).select(**CANDIDATES)
    return values.select(
        pl.when(_column(name).is_finite()).then(_column(name)) for name in values.columns
    )


@dataclass(frozen=True)
class Imputer:
    fills: dict[str, float]
    flagged: tuple[str, ...]

    @classmethod
    def fit(cls, values: pl.DataFrame) -> Self:
        missing = values.select(pl.all().is_null().mean()).row(0, named=True)
        flagged = tuple(n for n in values.columns if missing[n] >= MOSTLY_MEASURED or n == FIO2)
        medians = values.median().row(0, named=True)
        return cls(medians | dict.fromkeys(flagged, 0.0) | {FIO2: ROOM_AIR}, flagged)

    def fill(self, values: pl.DataFrame) -> pl.DataFrame:
        return values.select(
            *(_column(name).fill_null(fill) for name, fill in self.fills.items()),
            *(_column(n).is_null().cast(pl.Float64).alias(f"{n}: missing") for n in self.flagged),
        )
