"""A measured figure beside its baseline from the same run."""

import time
from typing import NamedTuple


class Figure(NamedTuple):
    work: str
    ours: float
    against: str
    baseline: float
    target: float
    """The least that baseline / ours should be."""
    unit: str = "s"

    def __str__(self):
        ratio = self.baseline / self.ours
        verdict = "met" if ratio >= self.target else "MISSED"
        return (
            f"{self.work}\n    {self._shown(self.ours)} against {self._shown(self.baseline)}"
            f" ({self.against}): {ratio:.2f} times, target {self.target:g}, {verdict}"
        )

    def _shown(self, amount):
        if self.unit == "s" and amount < 1:
            return f"{1000 * amount:.1f} ms"
        return f"{amount:.2f} {self.unit}"


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
