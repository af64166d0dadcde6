"""Ventilation episodes from flowsheet rows, after mimic-code's rules."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from scoring.chart import Airway, Ventilation

EPISODE_GAP = timedelta(hours=14)
STILL_RUNNING = timedelta(hours=6)
"""An episode last charted this shortly before hour 24 has not ended: its next row is to come."""

# Of rows charted together, the most telling wins: a setting says less than a named airway.
_PRECEDENCE = (Airway.INVASIVE, Airway.NON_INVASIVE, Airway.TRACHEOSTOMY, None, Airway.UNSPECIFIED)


class VentilationMark(NamedTuple):
    time: datetime
    airway: Airway | None
    source: str


def episodes_from_marks(
    marks: Iterable[VentilationMark], due: datetime, fewest_rows: int = 2
) -> Iterator[Ventilation]:
    """Join the rows up to hour 24. To mimic-code, a row that stands alone is a stray."""
    return (episode for episode, rows in _runs(marks, due) if rows >= fewest_rows)


def _runs(marks: Iterable[VentilationMark], due: datetime) -> Iterator[tuple[Ventilation, int]]:
    run: list[VentilationMark] = []
    airway = Airway.UNSPECIFIED
    for mark in _one_at_a_time(marks):
        if run:
            lapsed = mark.time - run[-1].time >= EPISODE_GAP
            if lapsed or not _continues(airway, mark.airway):
                yield _episode(run, airway, end=run[-1].time if lapsed else mark.time)
                run = []
        if mark.airway is not None:
            if not run or mark.airway is not Airway.UNSPECIFIED:
                airway = mark.airway
            run.append(mark)
    if run:
        last = run[-1].time
        yield _episode(run, airway, end=None if due - last <= STILL_RUNNING else last)


def _one_at_a_time(marks: Iterable[VentilationMark]) -> Iterator[VentilationMark]:
    ordered = sorted(marks, key=lambda m: (m.time, _PRECEDENCE.index(m.airway), m.source))
    return (next(together) for _, together in groupby(ordered, key=lambda mark: mark.time))


def _continues(running: Airway, charted: Airway | None) -> bool:
    return charted is not None and (charted is running or Airway.UNSPECIFIED in (running, charted))


def _episode(
    run: list[VentilationMark], airway: Airway, end: datetime | None
) -> tuple[Ventilation, int]:
    return Ventilation(airway=airway, start=run[0].time, end=end, source=run[0].source), len(run)
