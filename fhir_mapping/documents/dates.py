"""The dates in a note's text, read against the day of the ICU admission."""

import re
from contextlib import suppress
from datetime import date, timedelta

RECENT = timedelta(days=7)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH, _DAY = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?", r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"(?<![\w/.-])(?:(?P<iso_year>\d{4})-)?"
    rf"(?P<day_and_month>\d\d?[-/.]\d\d?|{_MONTH} {_DAY}|{_DAY}[ -](?:of )?{_MONTH})"
    r"(?(iso_year)|(?:[-/.]|,? (?=\d{4}))(?P<year>\d{4}|\d\d))(?![\d/])"
)
_ANY_DATE = re.compile(_DATE, re.IGNORECASE)
_OCCASION = r"(?:service|admission|admit|encounter|visit|exam\w*|consult\w*|note|dictation)"
_OWN_DATE = re.compile(
    rf"(?:^[ \t*]{{0,8}}date(?:/time)?|\b(?:date of {_OCCASION}|{_OCCASION} date|dos))"
    rf"[ *]{{0,3}}:[\s*]{{0,20}}{_DATE}",
    re.IGNORECASE | re.MULTILINE,
)


def is_dated_before(letterhead: str, day: date) -> bool:
    """Return whether it gives the note a date, and every such date is before the day."""
    dates = [each for match in _OWN_DATE.finditer(letterhead) for each in _readings(match, day)]
    return bool(dates) and max(dates) < day


def without_recent_years(text: str, today: date) -> str:
    """Drop the year from this week's dates, since the starter takes a year to mark the past."""

    def shortened(match: re.Match[str]) -> str:
        is_recent = any(abs(each - today) <= RECENT for each in _readings(match, today))
        return match["day_and_month"] if is_recent else match[0]

    return _ANY_DATE.sub(shortened, text)


def _readings(match: re.Match[str], near: date) -> list[date]:
    """The day or the month may come first. A year of two digits is next year at the latest."""
    year, written = int(match["iso_year"] or match["year"]), match["day_and_month"].lower()
    if year < 100:
        year = near.year + 1 - (near.year + 1 - year) % 100
    named = [number for number, name in enumerate(_MONTHS, 1) if name in written]
    first, second = [*named, *map(int, re.findall(r"\d+", written))]
    orders = [(first, second)] + ([] if named or match["iso_year"] else [(second, first)])
    readings = []
    for month, day in orders:
        with suppress(ValueError):
            readings.append(date(year, month, day))
    return readings
