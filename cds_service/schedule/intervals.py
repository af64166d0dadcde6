"""When each day of a stay is read. Every read costs the EHR something."""

from datetime import datetime, timedelta

from cds_service.store import TrackedStay
from cds_service.store.ward import READ_EVERY
from scoring.chart import DAY


def next_read(tracked: TrackedStay, day: int, has_a_risk: bool, now: datetime) -> datetime | None:
    """Return when a finished day is next read, or None if no read is planned.

    That is every `READ_EVERY` until the next day ends. A day with a risk, which may be in the
    EHR, is read for the last time 24 hours after the patient has left ICU.
    """
    last = trusted(tracked.day(day).read_at, now)
    if last is None:
        return now
    end = tracked.stay.window(day).end
    times = [end + step * READ_EVERY for step in range(1, DAY // READ_EVERY + 1) if end <= last]
    if tracked.left_at and has_a_risk:
        times.append(tracked.left_at + DAY)
    return min((time for time in times if time > last), default=None)


def next_after(start: datetime, step: timedelta, time: datetime) -> datetime:
    """Return the first time after `time` that is a whole number of steps from `start`."""
    return start + ((time - start) // step + 1) * step


def trusted(time: datetime | None, now: datetime) -> datetime | None:
    """Return None for a time in the future: it came from a clock that has since been set back."""
    return time if time and time <= now else None
