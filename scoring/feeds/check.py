"""One input in a sample of stays against a reference: how many have it, and with what values."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from math import exp, lgamma
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

CHANCE = 0.001
"""A difference counts only if chance would give it less often. Many inputs are checked at once."""
FEWEST_VALUES = 5
TAIL = 0.1
"""The usual range of values leaves out this share of stays at each end."""
OPEN_DATA = Path(__file__).parent / "data" / "open_data.json"


class InputSummary(Struct, frozen=True):
    stays: int
    found: int
    values: tuple[float, float, float] | None = None
    """The 10th percentile, the median and the 90th, among the stays that have it."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self:
        """Summarise one value for each stay, or None where the stay lacks the input."""
        every = list(values)
        found = sorted(value for value in every if value is not None)
        if not found:
            return cls(len(every), 0)
        edge = int(TAIL * len(found))
        return cls(len(every), len(found), (found[edge], found[len(found) // 2], found[-1 - edge]))

    @property
    def share(self) -> float:
        return self.found / self.stays if self.stays else 0.0


class Finding(StrEnum):
    USUAL = "as usual"
    TOO_FEW = "too few to tell"
    RARE = "too rare"
    SHIFTED = "unusual values"


class Comparison(Struct, frozen=True):
    finding: Finding
    sample: InputSummary
    reference: InputSummary

    @property
    def is_abnormal(self) -> bool:
        return self.finding in (Finding.RARE, Finding.SHIFTED)

    def in_words(self, label: str, unit: str, elsewhere: str) -> str:
        """Return a clause. `elsewhere` names the reference, as "before" does."""
        sample, usual = self.sample, self.reference
        if self.finding is Finding.SHIFTED and sample.values and usual.values:
            low, _, high = usual.values
            typical = f"{sample.values[1]:.3g} {unit}".strip()
            return f"{label} is typically {typical}, against {low:.4g} to {high:.4g} {elsewhere}"
        found = f"{label} was found for {sample.found:,} of {sample.stays:,} stays"
        return f"{found}, against {usual.share:.0%} {elsewhere}"


def compare(
    values: Iterable[float | None],
    reference: InputSummary,
    lowest_ratio: float,
    chance: float = CHANCE,
) -> Comparison:
    """Judge one value for each stay, or None where the stay lacks the input.

    It is too rare below `lowest_ratio` times the reference's share. Its values are unusual if most
    of them lie to one side of the reference's usual range, as those in a wrong unit do.
    """
    every = list(values)
    sample = InputSummary.of(every)
    if sample.share < lowest_ratio * reference.share:
        is_sure = _chance_of_so_few(sample, reference) < chance
        return Comparison(Finding.RARE if is_sure else Finding.TOO_FEW, sample, reference)
    if _is_shifted([value for value in every if value is not None], reference, chance):
        return Comparison(Finding.SHIFTED, sample, reference)
    is_enough = sample.found >= FEWEST_VALUES
    return Comparison(Finding.USUAL if is_enough else Finding.TOO_FEW, sample, reference)


@cache
def open_data() -> dict[str, InputSummary]:
    """Return day 1 in the open ICU data, by input. `icu-risk train inputs` rebuilds it."""
    return msgspec.json.decode(OPEN_DATA.read_bytes(), type=dict[str, InputSummary])


def _is_shifted(values: list[float], reference: InputSummary, chance: float) -> bool:
    if not reference.values:
        return False
    low, _, high = reference.values
    outside = max(sum(value < low for value in values), sum(value > high for value in values))
    inside = InputSummary(len(values), len(values) - outside)
    usually_inside = InputSummary(reference.found, int((1 - 2 * TAIL) * reference.found))
    return inside.share < 0.25 and _chance_of_so_few(inside, usually_inside) < chance


def _chance_of_so_few(sample: InputSummary, reference: InputSummary) -> float:
    """Fisher's exact test, one-sided, which also allows for a reference that is small."""
    stays, found = sample.stays + reference.stays, sample.found + reference.found
    return sum(
        exp(
            _log_choose(sample.stays, k)
            + _log_choose(reference.stays, found - k)
            - _log_choose(stays, found)
        )
        for k in range(max(found - reference.stays, 0), sample.found + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
