"""Finds the inputs that have stopped arriving, against the site's own last four weeks.

The last hours are set against the same hours of earlier days, since blood is drawn by the clock.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from heapq import nlargest
from itertools import chain
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from scoring.chart import DAY, Source, Window
from scoring.feeds.check import CHANCE, Comparison, Finding, InputSummary, compare
from scoring.feeds.inputs import INPUTS, Input, Seen
from scoring.wording.figures import listing

REFERENCE = 28 * DAY
SHORTEST_SILENCE = timedelta(hours=6)
"""Rows are often filed some hours late."""
STRAY_STAYS = 2
"""A break may spare a few rows, such as those from theatre. They must not hide it."""
SPANS = (DAY, 3 * DAY)
"""Besides the time since an input was last seen, to find a partial fall or a change of unit."""
HISTORY = REFERENCE + max(SPANS)
BROKEN_BELOW, MENDED_FROM = 1 / 2, 2 / 3
"""Parts of the usual share of stays. They differ, so that an alert does not come and go."""
FEWEST_TO_MEND = 2
TREATMENTS = (Source.VENTILATION, Source.VASOPRESSORS)
HOURLY_CHANCE = CHANCE / 10
"""Stricter, as every input is tested every hour. Ventilation weighs too much to wait for that."""
USUALLY_KEPT = InputSummary(1000, 950)
"""Assumed: of the days that are corrected, few lose every row of an input."""

_end = attrgetter("end")


class ReadDay(NamedTuple):
    """One ICU day as it was last read."""

    stay: object
    """Equal for the days of one stay."""
    end: datetime
    changed_at: datetime
    """When it was first read as it now is."""
    inputs: Mapping[str, Seen]
    before: Mapping[str, Seen] = {}
    """If it was corrected in the last 24 hours, the inputs that it had until then."""
    is_followed: bool = True
    """It is still read again when the record or the code map changes."""


class FeedBreak(Struct, frozen=True):
    """It is stored as JSON, and holds nothing about any patient."""

    key: str
    since: datetime
    found_at: datetime
    evidence: str
    is_shifted: bool
    usual: InputSummary
    """In 24 hours, before the break. It is kept, so that a long break never becomes the norm."""
    until: datetime | None = None
    """When the feed came back. The days in between stay affected unless their rows return too."""

    @property
    def input(self) -> Input:
        return INPUTS[self.key]

    def affects(self, day: Window) -> bool:
        return self.since < day.end and (self.until is None or day.start < self.until)


def problem_of(breaks: Sequence[FeedBreak]) -> str:
    """Return what is wrong, as a clause for a clinician."""
    stopped = {each.input.label: each for each in breaks if not each.is_shifted}
    shifted = {each.input.label: each for each in breaks if each.is_shifted}
    clauses = {"stopped sending": stopped, "changed its values for": shifted}
    said = (f"{verb} {listing(list(labels))}" for verb, labels in clauses.items() if labels)
    return f"The EHR {' and '.join(said)}"


def find_breaks(
    days: Iterable[ReadDay], keys: Sequence[str], known: Iterable[FeedBreak], now: datetime
) -> list[FeedBreak]:
    """Return the breaks in these inputs: the `known` ones that still matter, and any new ones."""
    ordered = sorted((day for day in days if day.end <= now), key=_end)
    updated = (_updated(each, ordered, now) for each in known if each.key in keys)
    breaks = list(filter(None, updated))
    broken = {each.key for each in breaks if each.until is None}
    for key in (key for key in keys if key not in broken):
        # Rows from before the last break ended would show that break again.
        ends = (each.until for each in breaks if each.key == key and each.until)
        if new := _new_break(key, ordered, max(ends, default=now - REFERENCE), now):
            breaks.append(new)
    return breaks


def _new_break(
    key: str, days: list[ReadDay], earliest: datetime, now: datetime
) -> FeedBreak | None:
    for since, found in _comparisons(key, days, earliest, now):
        if found.is_abnormal:
            evidence = found.in_words(INPUTS[key].label, INPUTS[key].unit, "before")
            usual = _usual(key, days, since, DAY)
            return FeedBreak(key, since, now, evidence, found.finding is Finding.SHIFTED, usual)
    return None


def _comparisons(
    key: str, days: list[ReadDay], earliest: datetime, now: datetime
) -> Iterator[tuple[datetime, Comparison]]:
    """Yield each comparison, with the time from which the input would then be in doubt."""
    corrected = [day for day in days if key in day.before] if now - earliest >= DAY else []
    if lost := [day for day in corrected if key not in day.inputs]:
        kept = {day.stay: 1.0 if key in day.inputs else None for day in corrected}
        yield lost[0].end - DAY, compare(kept.values(), USUALLY_KEPT, BROKEN_BELOW)
    last_by_stay = {day.stay: day.inputs[key].last for day in days if key in day.inputs}
    lasts = [max(last, earliest) for last in nlargest(1 + STRAY_STAYS, last_by_stay.values())]
    silence = [last for last in lasts if now - last >= SHORTEST_SILENCE]
    chance = CHANCE if key == Source.VENTILATION else HOURLY_CHANCE
    for since in (*silence, *(now - span for span in SPANS if now - span >= earliest)):
        usual = _usual(key, days, since, now - since)
        yield since, compare(_values(key, days, since, now), usual, BROKEN_BELOW, chance)
    # Few patients have a treatment, but it seldom stops for all of them at the same time.
    for since in silence if key in TREATMENTS else ():
        usual = _usual(key, days, since, now - since, only_treated=True)
        treated = _values(key, days, since, now, only_treated=True)
        yield since, compare(treated, usual, BROKEN_BELOW, chance)


def _updated(known: FeedBreak, days: list[ReadDay], now: datetime) -> FeedBreak | None:
    """Return the break as it now stands, or None once no day that is followed lacks its rows."""
    followed = [day for day in days if day.is_followed]
    if _is_restored(known, followed):
        return None
    lately = _values(known.key, days, max(now - DAY, known.found_at), now)
    if not (known.until or _is_mended(known, lately)):
        return known
    until = known.until or now
    is_shown = any(known.since < day.end < until + DAY for day in followed)
    return replace(known, until=until) if is_shown else None


def _is_restored(known: FeedBreak, days: list[ReadDay]) -> bool:
    """Return whether the rows that were missed have come back, as they do with a new code map."""

    def never_lost_it(day: ReadDay) -> bool:
        seen, is_corrected = day.inputs.get(known.key), day.changed_at > known.found_at
        return bool(seen and seen.last > known.since and not is_corrected)

    lost = [day for day in days if not never_lost_it(day)]
    return _is_mended(known, _values(known.key, lost, known.since, known.found_at))


def _is_mended(known: FeedBreak, values: list[float | None]) -> bool:
    found = compare(values, known.usual, MENDED_FROM)
    if found.sample.found < FEWEST_TO_MEND or found.sample.share < MENDED_FROM * known.usual.share:
        return False
    now, usual = found.sample.values, known.usual.values
    return not (known.is_shifted and now and usual) or usual[0] <= now[1] <= usual[2]


def _usual(
    key: str, days: list[ReadDay], before: datetime, span: timedelta, only_treated: bool = False
) -> InputSummary:
    """Summarise the same hours of earlier days, in periods that do not overlap."""
    step = ceil(span / DAY) * DAY
    starts = (before - step * back for back in range(1, REFERENCE // step + 1))
    periods = (_values(key, days, start, start + span, only_treated) for start in starts)
    return InputSummary.of(chain.from_iterable(periods))


def _values(
    key: str, days: list[ReadDay], since: datetime, until: datetime, only_treated: bool = False
) -> list[float | None]:
    """Return, for each stay that finished a day between these times, what it had after the first.

    `only_treated` leaves out the stays that had none in the hours before that either.
    """
    found: dict[object, float | None] = {}
    for day in days[bisect_right(days, since, key=_end) : bisect_right(days, until, key=_end)]:
        seen = day.inputs.get(key)
        if seen and seen.last > since:
            found[day.stay] = seen.value
        elif not only_treated or (seen and seen.last > since - SHORTEST_SILENCE):
            found.setdefault(day.stay, None)
    return list(found.values())
