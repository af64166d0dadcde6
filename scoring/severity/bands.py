"""The banded tables that severity scores are printed as."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise

from scoring.features import Features


class Bands:
    """`Bands(11, {40: 2, 70: 0})` gives 11 points below 40, 2 from 40 and 0 from 70."""

    def __init__(self, lowest: int, from_bound: dict[float, int]) -> None:
        self._bounds = list(from_bound)
        self._points = [lowest, *from_bound.values()]

    def place(self, value: float) -> int:
        return bisect_right(self._bounds, value)

    def points(self, value: float) -> int:
        return self._points[self.place(value)]

    def printed(self) -> list[tuple[str, int]]:
        """Return each band as a table prints it, with its points."""
        between = (f"{low:g} to <{high:g}" for low, high in pairwise(self._bounds))
        bands = [f"<{self._bounds[0]:g}", *between, f"≥{self._bounds[-1]:g}"]
        return list(zip(bands, self._points, strict=True))

    def worst(self, features: Features, *names: str) -> int | None:
        """The most points among the named features, or None if none was found."""
        return highest(self.points(features[name].value) for name in names if name in features)


def highest(points: Iterable[int | None]) -> int | None:
    return max((p for p in points if p is not None), default=None)
