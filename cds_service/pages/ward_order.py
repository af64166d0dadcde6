"""The orders in which the ward can be listed."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from werkzeug.exceptions import BadRequest

from cds_service.reports.ward import WardRow
from scoring.risks import MORTALITY, RISKS, Risk
from scoring.severity import sofa

# Unicode takes the accent off "é", but has these as letters of their own.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


class Sort(NamedTuple):
    key: Callable[[WardRow], Any]
    """A row for which it is None comes last, whichever the direction."""
    downward: bool = False
    is_by_score: bool = False
    """Patients on comfort measures then come last, as no score guides their care."""


def _plain(text: str) -> str:
    """Return the text in lower case and without accents."""
    decomposed = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN_LETTERS)
    return "".join(letter for letter in decomposed if not unicodedata.combining(letter))


def _by_name(row: WardRow) -> tuple[str, str]:
    stay = row.bed.stay
    return _plain(stay.family_name or stay.name.rpartition(" ")[2]), _plain(stay.name)


def _by_bed(row: WardRow) -> tuple[str, bool, str]:
    """Bed 2 comes before bed 10."""
    stay = row.bed.stay
    return (
        _plain(stay.unit),
        not stay.bed,
        re.sub(r"\d+", lambda n: n[0].zfill(9), _plain(stay.bed)),
    )


def _by_risk(risk: Risk, row: WardRow) -> float | None:
    return row.cells[risk].value if risk in row.cells else None


def _by_severity(row: WardRow) -> float | None:
    """Return the higher of the mortality estimate and the mortality that goes with today's SOFA.

    The latter is never shown: it only puts patients with and without an estimate in one order.
    An estimate that is more than a day older than the SOFA does not count.
    """
    risks = [] if row.sofa.value is None else [sofa.mortality(row.sofa.value)]
    estimate = row.shown.estimates.get(MORTALITY)
    if estimate and estimate.day + 1 >= (row.sofa.day or 0):
        risks.append(estimate.score.risk)
    return max(risks, default=None)


DEFAULT = "severity"
SORTS = {
    DEFAULT: Sort(_by_severity, downward=True, is_by_score=True),
    "patient": Sort(_by_name),
    "unit": Sort(_by_bed),
    "due": Sort(lambda row: row.now - row.bed.stay.start),
    "sofa": Sort(lambda row: row.sofa.value, downward=True, is_by_score=True),
    **{risk.key: Sort(partial(_by_risk, risk), downward=True, is_by_score=True) for risk in RISKS},
}


class Order(NamedTuple):
    sort: str
    downward: bool

    @classmethod
    def asked(cls, query: Mapping[str, str]) -> Self:
        sort, order = query.get("sort", DEFAULT), query.get("order")
        if sort not in SORTS:
            raise BadRequest(f"The list can be sorted by {', '.join(SORTS)}.")
        return cls(sort, order == "down" if order else SORTS[sort].downward)

    @property
    def is_default(self) -> bool:
        return self.sort == DEFAULT and self.downward

    def sorted(self, rows: list[WardRow]) -> list[WardRow]:
        key = SORTS[self.sort].key
        valued = [row for row in rows if key(row) is not None]
        ordered = sorted(valued, key=key, reverse=self.downward)
        ordered += [row for row in rows if key(row) is None]
        if SORTS[self.sort].is_by_score:
            ordered.sort(key=lambda row: row.bed.comfort_care)
        return ordered
