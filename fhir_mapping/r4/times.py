"""FHIR's dates and times as instants."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo

DATE_LENGTH = len("2027-01-31")
_FIRST_YEAR, _LAST_YEAR = 1800, 9000
_FAR = timedelta(days=3)


class TimeError(ValueError):
    """The message reads on from the name of a resource, and never quotes the value."""


class NoZoneError(TimeError):
    """FHIR requires an offset with a time of day. Guessing one could move hour 24 by hours."""


def has_time_of_day(text: str) -> bool:
    return len(text) > DATE_LENGTH


def instant(text: str, zone: tzinfo | None = None) -> datetime:
    """A time of day, with a fixed offset: adding 24 h to it is right across a clock change."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise TimeError("has a malformed time") from None
    if not _FIRST_YEAR <= time.year <= _LAST_YEAR:
        # Some systems write "never" as the year 9999, and arithmetic on that overflows.
        return datetime(min(max(time.year, _FIRST_YEAR), _LAST_YEAR), 1, 1, tzinfo=UTC)
    if time.tzinfo:
        return time
    if zone is None:
        raise NoZoneError("has a time with no UTC offset; set site.time_zone")
    return _fixed(time, zone)


def in_order(text: str) -> datetime:
    """A key for sorting written times, which never fails. As text, their offsets would mislead."""
    try:
        return Clock(UTC).latest(text)
    except TimeError:
        return datetime(_FIRST_YEAR, 1, 1, tzinfo=UTC)


class Clock:
    """Reads any FHIR time. Dates are local to the site's `zone`, or else to `fallback`.

    A time with no offset needs the `zone`, unless it is too far from `near` for hours to matter.
    """

    def __init__(
        self, zone: tzinfo | None, fallback: tzinfo | None = None, near: datetime | None = None
    ) -> None:
        self._zone, self._date_zone, self._near = zone, zone or fallback or UTC, near
        self._latest: dict[str, datetime] = {}

    def earliest(self, text: str) -> datetime:
        """The first instant that `text` can mean."""
        if has_time_of_day(text):
            return self.latest(text)
        return instant((text + "-01-01")[:DATE_LENGTH], self._date_zone).astimezone(UTC)

    def latest(self, text: str) -> datetime:
        """The last instant that `text` can mean, so that a date never passes for before hour 24."""
        if (time := self._latest.get(text)) is None:
            try:
                exact = instant(text, self._zone) if len(text) > DATE_LENGTH else self._end_of(text)
            except NoZoneError:
                exact = instant(text, self._date_zone)
                if self._near is None or abs(exact - self._near) <= _FAR:
                    raise
            time = self._latest[text] = exact.astimezone(UTC)
        return time

    def _end_of(self, date: str) -> datetime:
        first = instant((date + "-01-01")[:DATE_LENGTH], UTC)
        if len(date) == DATE_LENGTH:
            following = first + timedelta(days=1)
        else:
            following = (first + timedelta(days=31 if "-" in date else 366)).replace(day=1)
        return _fixed(following, self._date_zone) - timedelta(seconds=1)


def _fixed(local: datetime, zone: tzinfo) -> datetime:
    offset = local.replace(tzinfo=zone).utcoffset()
    return local.replace(tzinfo=timezone(offset or timedelta()))
