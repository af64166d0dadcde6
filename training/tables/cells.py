"""A CSV file's columns of answers, numbers and risks. A cell that is none of them is refused."""

from collections.abc import Callable, Sequence
from math import inf

import polars as pl

from scoring.errors import InputError
from scoring.spreadsheet import CsvRow

BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "unknown"}
_YES = ("true", "t", "yes", "y", "died", "dead", "deceased", "expired")
_NO = ("false", "f", "no", "n", "alive", "survived")


def answers(rows: Sequence[CsvRow], name: str) -> pl.Series:
    def read(text: str) -> bool:
        return text in _YES if text in _YES + _NO else {0.0: False, 1.0: True}[number(text)]

    return pl.Series(
        name, _read(rows, name, read, "1 or 0, yes or no, or died or alive"), pl.Boolean
    )


def numbers(rows: Sequence[CsvRow], name: str) -> pl.Series:
    return pl.Series(name, _read(rows, name, number, "a number from 0"), pl.Float64)


def risks(rows: Sequence[CsvRow], name: str) -> pl.Series:
    def read(text: str) -> float:
        return number(text[:-1], 100) / 100 if text.endswith("%") else number(text, 1)

    wanted = "a risk from 0 to 1, or a percentage with its % sign"
    return pl.Series(name, _read(rows, name, read, wanted), pl.Float64)


def number(text: str, most: float = inf) -> float:
    """No column here reaches a thousand, so a comma can only be a decimal mark."""
    value = float(text.replace(",", "."))
    if not 0 <= value <= most or value == inf:
        raise ValueError(text)
    return value


def _read(
    rows: Sequence[CsvRow], name: str, read: Callable[[str], float], wanted: str
) -> list[float | None]:
    values = []
    for row in rows:
        text = row[name].lower()
        try:
            values.append(None if text in BLANK else read(text))
        except (KeyError, ValueError):
            raise InputError(f"{row.where}: {name} is {row[name]!r}, not {wanted}") from None
    return values
