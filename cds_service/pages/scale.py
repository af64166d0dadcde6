"""Positions along a chart, as percentages: it fits any width while its text keeps its size."""

from typing import NamedTuple


class Tick(NamedTuple):
    at: float
    label: str


class Scale(NamedTuple):
    start: float
    end: float

    def at(self, value: float) -> float:
        """A value beyond an end is drawn at that end."""
        along = (value - self.start) / (self.end - self.start)
        return round(100 * min(max(along, 0), 1), 2)
