"""What a reader reports about airways and ventilators, before it is joined into episodes."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from scoring.chart import Airway, Stay, Window

HOLDS_FOR = timedelta(hours=4)
"""How long the last row that names a device or a mode is taken to hold: one charting round."""
STILL_RUNNING = timedelta(hours=6)
"""An episode last charted this shortly before the day's end is still running."""
UNCONFIRMED = timedelta(days=3)
"""Ends often go unrecorded, so a start this long before ICU proves nothing by itself."""

# Of facts charted together, the first of these wins: a setting says less than a named airway.
_PRECEDENCE = (Airway.INVASIVE, Airway.NON_INVASIVE, Airway.TRACHEOSTOMY, None, Airway.UNSPECIFIED)


class ChartedAs(Enum):
    """Of facts about one airway that are charted together, the earlier kind here is kept."""

    ROW = auto()
    """A flowsheet row that names a device or a mode."""
    MASK_MODE = auto()
    """A mode, such as BiPAP, that means a mask unless an airway is on record."""
    SETTING = auto()
    """A set rate or volume, or another number from a ventilator."""
    PRESSURE = auto()
    """PEEP or pressure support, which a mask has as well as a tube."""
    PLAN = auto()
    """An entry in a care plan. It holds until another contradicts it."""
    PERIOD = auto()
    """A Procedure or a device, with its end if that was recorded."""
    MASK_PERIOD = auto()
    """A `MASK_MODE` that was charted for a period."""
    INTUBATION = auto()
    EXTUBATION = auto()


class VentilationFact(NamedTuple):
    """No `airway` means that the patient was off the ventilator."""

    kind: ChartedAs
    time: datetime
    airway: Airway | None
    source: str
    end: datetime | None = None


NAMED = (ChartedAs.ROW, ChartedAs.MASK_MODE)
FLOWSHEET = (*NAMED, ChartedAs.PRESSURE, ChartedAs.SETTING)


def is_recent(start: datetime, stay: Stay) -> bool:
    """Whether something that began then, and has no recorded end, may still be running."""
    return start >= max(stay.start - UNCONFIRMED, stay.arrival)


def held_until(last: datetime, window: Window, hold: timedelta = HOLDS_FOR) -> datetime | None:
    """Return the end of an episode that was last charted then, and never contradicted."""
    return None if window.end - last <= STILL_RUNNING else last + hold


def one_at_a_time(facts: Iterable[VentilationFact]) -> Iterator[VentilationFact]:
    ordered = sorted(
        facts, key=lambda f: (f.time, _PRECEDENCE.index(f.airway), f.kind.value, f.source)
    )
    return (next(together) for _, together in groupby(ordered, key=lambda fact: fact.time))
