"""Outcomes from a registry's CSV file, in place of those that the source gives."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

import polars as pl

from scoring.errors import InputError
from scoring.plos.model import PROLONGED_DAYS
from scoring.spreadsheet import CsvRow, read_rows
from training.reports.report import Caution
from training.tables import cells
from training.tables.columns import DIED
from training.tables.stays import PROLONGED

KEYS = {"stay": "stay", "mrn": "record_number", "patient": "patient"}
"""The file's columns that can name a stay, in order of preference, and the table's."""
DAY = "icu_admitted"
_TIME = re.compile(r",?[T ]\s*\d\d?:\d\d.*")
_UNAMBIGUOUS = ("%Y-%m-%d", "%d-%b-%Y", "%d-%b-%y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
_DAY_FIRST, _MONTH_FIRST = ("%d-%m-%Y", "%d-%m-%y"), ("%m-%d-%Y", "%m-%d-%y")
_OUTCOMES = (DIED, "died_in_icu", "icu_days")


@dataclass(frozen=True)
class Registry:
    path: Path
    key: str
    rows: Sequence[CsvRow]
    days: Sequence[date | None]
    outcomes: pl.DataFrame

    @classmethod
    def read(cls, path: Path) -> Self:
        # A row of one cell is a title, or else gives no stay an outcome.
        rows = [row for row in read_rows(path, [DIED]) if len(row.filled) > 1 and not row.is_total]
        key = next((key for key in KEYS if any(row[key] for row in rows)), None)
        if key is None:
            raise InputError(f"{path}: no column names the stays; give one of {', '.join(KEYS)}")
        outcomes = pl.DataFrame(
            [
                *(cells.answers(rows, name) for name in _OUTCOMES[:2]),
                cells.numbers(rows, "icu_days"),
            ]
        )
        for row, (died, died_in_icu, _) in zip(rows, outcomes.iter_rows(), strict=True):
            if died_in_icu and died is False:
                raise InputError(f"{row.where}: died in ICU, but not in hospital")
        return cls(path, key, rows, _days(path, rows), outcomes)

    def applied_to(self, table: pl.DataFrame) -> tuple[pl.DataFrame, list[Caution]]:
        """Return the table with the registry's outcomes, and what did not match or agree."""
        matches = self._matches(table)
        if not matches:
            raise InputError(f"{self.path}: no row's {self.key} is that of a stay in the data")
        listed = self.outcomes.select(pl.all().gather([matches.get(n) for n in range(len(table))]))
        differs = (listed[DIED] != table[DIED]).fill_null(False)
        died = listed[DIED].fill_null(listed["died_in_icu"].replace(False, None))
        died = died.fill_null(table[DIED])
        own_icu_death = pl.when(~differs).then(pl.col("died_in_icu"))
        was_prolonged = table[PROLONGED]
        table = table.with_columns(
            died,
            died_in_icu=pl.coalesce(
                listed["died_in_icu"], pl.when(~died).then(False), own_icu_death
            ),
            icu_days=pl.coalesce(listed["icu_days"], "icu_days"),
        ).with_columns((pl.col("icu_days") > PROLONGED_DAYS).alias(PROLONGED))
        counts = {
            "rows match no stay": len(self.rows) - len(matches),
            "stays have no row, and keep the source's outcome": len(table) - len(matches),
            "stays ended otherwise in the source, and take the registry's outcome": differs.sum(),
            f"stays cross {PROLONGED_DAYS} days by the registry's icu_days, which must not be "
            "rounded": (table[PROLONGED] != was_prolonged).sum(),
        }
        remarks = "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        return table, [Caution(f"In {self.path.name}: {remarks}.")] if remarks else []

    def _matches(self, table: pl.DataFrame) -> dict[int, int]:
        """Return the file's row for each of the table's rows that has one."""
        stays = defaultdict[str, list[tuple[int, Any]]](list)
        for index, (name, admitted) in enumerate(table[KEYS[self.key], "admitted"].iter_rows()):
            if name:
                stays[self._comparable(name)].append((index, admitted))
        matches: dict[int, int] = {}
        for number, (row, day) in enumerate(zip(self.rows, self.days, strict=True)):
            days_off = {
                index: abs((admitted - day).days) if day and admitted else 0
                for index, admitted in stays[self._comparable(row[self.key])]
            }
            nearest = min(1, min(days_off.values(), default=1))
            found = [index for index, off in days_off.items() if off == nearest]
            if len(found) > 1:
                wanted = "stay" if day else f"{DAY} or stay"
                raise InputError(f"{row.where}: fits {len(found)} stays; give its {wanted}")
            if found and matches.setdefault(found[0], number) != number:
                raise InputError(f"{row.where}: an earlier row is about the same stay")
        return matches

    def _comparable(self, name: str) -> str:
        """A spreadsheet drops a record number's leading zeros."""
        return name.lstrip("0").upper() if self.key == "mrn" else name


def _days(path: Path, rows: Sequence[CsvRow]) -> Sequence[date | None]:
    """Read the column in the one order that fits all of it. A time of day is ignored."""
    texts = [re.sub(r"[\s./,-]+", "-", _TIME.sub("", row[DAY])) for row in rows]
    texts = [re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text) for text in texts]
    has_dots = any(re.match(r"\d+\.", row[DAY]) for row in rows)
    orders = [_DAY_FIRST] if has_dots else [_DAY_FIRST, _MONTH_FIRST]
    readings = {tuple(_day(text, forms) for text in texts) for forms in orders}
    days = min(readings, key=lambda days: days.count(None))
    for row, day in zip(rows, days, strict=True):
        if row[DAY] and not day:
            raise InputError(f"{row.where}: {DAY} is {row[DAY]!r}, not a day such as 2027-01-31")
    if sum(other.count(None) == days.count(None) for other in readings) > 1:
        raise InputError(f"{path}: {DAY} could be day first or month first; write it as 2027-01-31")
    return days


def _day(text: str, forms: Sequence[str]) -> date | None:
    for form in (*_UNAMBIGUOUS, *forms):
        with suppress(ValueError):
            return datetime.strptime(text, form).date()  # noqa: DTZ007
    return None
