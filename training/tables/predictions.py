"""CSV files of predictions: with their own outcomes, or as further columns for a dataset."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from scoring.errors import InputError
from scoring.grace.model import AXES
from scoring.risks import RISKS
from scoring.spreadsheet import CsvRow, column_name, read_rows
from training.reports.subgroups import BANDS, NAMED
from training.tables import cells

SEXES = {"f": "female", "m": "male"}
NOT_RISKS = {"", "stay", "patient", "hospital", "year", "admitted", "fold", "set", "outcome"}.union(
    BANDS, NAMED, ("died_in_hospital", "died_in_icu", "icu_days", "prolonged")
)
_IN_A_FILE_OF_STAYS = {*AXES, "day", "group", "saps_ii", "authors_gcs", "authors_charlson"}.union(
    f"{risk.key}_{end}" for risk in RISKS for end in ("low", "high")
)
"""Numbers that `evaluate --stays` writes. In anyone else's file, such a name may be a model's."""
_NUMBER = re.compile(r"[+-]?[\d.,]*\d[.,]?(e[+-]?\d+)?\s?%?", re.IGNORECASE)


def read_predictions(
    path: Path, outcome: str, models: Sequence[str] = ()
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return a table with `outcome`, `set` and any subgroups, and its models' columns and names.

    With no `models`, every column of numbers that is not known to be something else is one.
    """
    outcome, named = column_name(outcome), [column_name(model) for model in models]
    rows = _rows(path, [outcome, *named])
    risks, names = _risks(path, rows, named or [c for c in _likely_risks(rows) if c != outcome])
    for row in rows:
        row["sex"] = SEXES.get(row["sex"].lower(), row["sex"].lower())
        row["ethnicity"] = row["ethnicity"].title()
    table = risks.with_columns(
        cells.answers(rows, outcome).alias("outcome"),
        pl.Series("set", [row["set"] or "All stays" for row in rows]),
        pl.Series("patient", [row["patient"] or f"row {n:09}" for n, row in enumerate(rows)]),
        *(cells.numbers(rows, column) for column in BANDS),
        *(pl.Series(column, [row[column] or None for row in rows], pl.String) for column in NAMED),
    )
    return table, names


@dataclass(frozen=True)
class ExternalPredictions:
    """Other models' risks by `stay`. Read before a dataset is, so that a fault shows at once."""

    path: Path | None
    risks: pl.DataFrame
    names: dict[str, str]

    @classmethod
    def read(cls, path: Path | None, prefix: str = "risk") -> Self:
        if path is None:
            return cls(path, pl.DataFrame(), {})
        rows = _rows(path, ["stay"])
        risks, names = _risks(path, rows, _likely_risks(rows), prefix)
        return cls(path, risks.with_columns(stay=pl.Series(row["stay"] for row in rows)), names)

    def joined(self, *tables: pl.DataFrame) -> list[pl.DataFrame]:
        if self.path is None:
            return list(tables)
        stays = pl.concat(table["stay"] for table in tables)
        matched = stays.filter(stays.is_in(self.risks["stay"].implode()))
        if matched.is_empty():
            raise InputError(f"{self.path}: none of its stays is in the data, such as {stays[0]}")
        if twice := matched.filter(matched.is_duplicated()).to_list():
            raise InputError(f"{self.path}: the data has more than one stay {twice[0]}")
        return [table.join(self.risks, "stay", "left", maintain_order="left") for table in tables]


def _rows(path: Path, required: Sequence[str]) -> list[CsvRow]:
    if not (rows := read_rows(path, required)):
        raise InputError(f"{path} has no rows below its header")
    seen = set()
    for row in rows:
        if row["stay"] and row["stay"] in seen:
            raise InputError(f"{row.where}: stay {row['stay']} is listed twice")
        seen.add(row["stay"])
    return rows


def _likely_risks(rows: Sequence[CsvRow]) -> list[str]:
    ignored = NOT_RISKS | _IN_A_FILE_OF_STAYS if "grace_icu_left_out" in rows[0] else NOT_RISKS
    headings = dict.fromkeys(heading for row in rows for heading in row if heading not in ignored)
    return [name for name in headings if any(_NUMBER.fullmatch(row[name]) for row in rows)]


def _risks(
    path: Path, rows: Sequence[CsvRow], models: Sequence[str], prefix: str = "risk"
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The prefix keeps a model's name from clashing with another column's."""
    if not models:
        raise InputError(f"{path} has no column of risks")
    names = {f"{prefix}:{model}": model for model in models}
    return pl.DataFrame({column: cells.risks(rows, name) for column, name in names.items()}), names
