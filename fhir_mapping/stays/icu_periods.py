"""A period in ICU, and the rules that hold for one wherever it is written."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple, TypeAlias, TypeVar

from fhir_mapping.r4.resources import Encounter
from fhir_mapping.r4.times import Clock, TimeError, has_time_of_day, instant
from fhir_mapping.site import Site
from scoring.chart import SAME_STAY_GAP

MOMENT = timedelta(minutes=15)
"""Entries this close are one move, and a stay this short is a transfer that was cancelled."""
_V = TypeVar("_V")
Span: TypeAlias = tuple[datetime | None, datetime | None]
NO_START = "gives no time of day for the ICU admission, so hour 24 is not known"


class IcuPeriod(NamedTuple):
    start: datetime
    end: datetime | None
    encounter: Encounter
    over: bool = False
    """The record says that it has ended, whether or not it says when."""
    end_is_a_date: bool = False
    """Only the day is known, and `end` is its last second."""

    def ended_by(self, time: datetime | None) -> "IcuPeriod":
        if time is None or (self.end and self.end <= time):
            return self
        return self._replace(end=time, end_is_a_date=False)


def without_cancelled_transfers(visits: list[_V], span: Callable[[_V], Span]) -> list[_V]:
    """A moment in ICU counts only if a longer visit follows at once, or there is none."""
    spans = list(map(span, visits))
    starts = [
        start for start, end in spans if not (start and end and start <= end < start + MOMENT)
    ]
    return [
        visit
        for visit, (start, _) in zip(visits, spans, strict=True)
        if not (starts and start)
        or any(later and start <= later < start + MOMENT for later in starts)
    ]


def is_brief(start: datetime, end: datetime | None) -> bool:
    """Too short to end a stay that is open, as a few hours in theatre or at the scanner are."""
    return end is not None and end - start < SAME_STAY_GAP


def clock_beside(time: str, site: Site) -> Clock:
    """Without a site's zone, a date is taken to be in the zone of a time written beside it."""
    zone = site.time_zone
    return Clock(zone, instant(time, zone).tzinfo if has_time_of_day(time) else None)


def written_period(start: str, end: str, encounter: Encounter, site: Site) -> IcuPeriod:
    if not has_time_of_day(start):
        raise TimeError(NO_START)
    began = instant(start, site.time_zone)
    ended = clock_beside(start, site).latest(end) if end else None
    if ended and ended < began:
        raise TimeError("has an ICU stay that ends before it starts")
    is_a_date = bool(end) and not has_time_of_day(end)
    return IcuPeriod(began, ended, encounter, encounter.status == "finished", is_a_date)
