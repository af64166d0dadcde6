"""When a patient was in ICU, by the moves in one Encounter or by an admitting Procedure."""

from datetime import datetime

from fhir_mapping.r4.datatypes import CodeableConcept, Period
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Encounter, EncounterLocation, Procedure
from fhir_mapping.r4.times import Clock, TimeError, has_time_of_day, in_order, instant
from fhir_mapping.site import Site
from fhir_mapping.stays.icu_periods import (
    MOMENT,
    NO_START,
    IcuPeriod,
    Span,
    is_brief,
    without_cancelled_transfers,
    written_period,
)
from fhir_mapping.stays.icu_units import (
    enclosing_places,
    has_mimic_identifier,
    icu_name,
    is_elsewhere,
    is_icu_encounter,
    is_known_to_be_no_icu,
    physical_types,
    place_name,
    visited,
)
from scoring.chart import DAY


def periods_of(encounter: Encounter, record: Record, site: Site) -> list[IcuPeriod]:
    """From its timed ICU locations or, if the Encounter is the ICU's own, its whole period."""
    places = _Places(encounter, record, site)
    is_own = is_icu_encounter(encounter, site) or bool(
        encounter.part_of.reference and places.in_icu and not places.elsewhere
    )
    if places.timed and not has_mimic_identifier(encounter, "icu"):
        return places.periods(is_own)
    if not is_own:
        return []
    whole = written_period(_icu_class_since(encounter, site), encounter.period.end, encounter, site)
    return [places.until_a_ward(whole)]


def period_of(procedure: Procedure, encounter: Encounter, record: Record, site: Site) -> IcuPeriod:
    """A short Procedure is only the act of admitting, and says nothing of when the stay ended."""
    performed = procedure.performed_period
    start = procedure.performed_date_time or performed.start
    period = written_period(start, performed.end, encounter, site)._replace(over=False)
    if is_brief(period.start, period.end):
        period = IcuPeriod(period.start, None, encounter)
    return _Places(encounter, record, site).until_a_ward(period)


class _Places:
    """An Encounter's locations. A bed of no known unit is neither in ICU nor elsewhere."""

    def __init__(self, encounter: Encounter, record: Record, site: Site) -> None:
        self._encounter, self._record, self._site = encounter, record, site
        entries = visited(encounter)
        in_icu = [e for e in entries if icu_name(e.location, encounter, record, site) is not None]
        self.in_icu = without_cancelled_transfers(in_icu, _exact_span)
        self.timed = [e for e in self.in_icu if has_time_of_day(e.period.start)]
        others = [e for e in entries if e not in in_icu]
        self.elsewhere = [e for e in others if is_elsewhere(e, encounter, record, site)]
        self._unknown_beds = [e for e in others if e not in self.elsewhere]

    def periods(self, is_own: bool) -> list[IcuPeriod]:
        """Return the timed entries, and the time around them that cannot have been spent elsewhere.

        At a bed move, servers remove the old bed or leave either bed without its times.
        """
        periods = sorted(map(self._at, self.timed), key=lambda period: period.start)
        untimed = [e for e in self.in_icu if e not in self.timed and not self._is_repeat(e)]
        if not (is_own or untimed):
            return periods
        stretched = [self._from_the_start(periods[0], is_own, untimed)]
        for period in periods[1:]:
            left = stretched[-1].end
            if left and left < period.start and not self._may_have_left(left, period.start):
                stretched[-1] = stretched[-1]._replace(end=period.start, end_is_a_date=False)
            stretched.append(period)
        return [*stretched, *self._in_later_beds(stretched, is_own, untimed)]

    def until_a_ward(self, period: IcuPeriod) -> IcuPeriod:
        """An Encounter that began in ICU may go on elsewhere."""
        wards = [
            entry
            for entry in self.elsewhere
            if is_known_to_be_no_icu(entry.location, self._encounter, self._record)
        ]
        return period.ended_by(self._next_move(period.start, wards))

    def _at(self, entry: EncounterLocation) -> IcuPeriod:
        """An entry with no time of leaving ends when the patient arrives in another place."""
        encounter, written = self._encounter, entry.period
        period = written_period(
            written.start, written.end or encounter.period.end, encounter, self._site
        )
        period = period._replace(over=period.over or entry.status == "completed")
        if has_time_of_day(written.end):
            return period
        moves = self.timed + self.elsewhere
        if written.end and period.end:
            that_day = self._arrivals(moves, max(period.start, period.end - DAY), period.end)
            return period.ended_by(min(that_day, default=None))
        if entry.status == "active":  # it is held during an operation, but not beside another bed
            moves = [e for e in self.timed if self._is_bed(e)] if self._is_bed(entry) else []
        return period.ended_by(self._next_move(period.start, moves))

    def _from_the_start(
        self, first: IcuPeriod, is_own: bool, untimed: list[EncounterLocation]
    ) -> IcuPeriod:
        """Return the first timed entry, with any time in ICU that came before it.

        Raises `TimeError` if there may be such time, and nothing says when it began.
        """
        clock, since = self._clock(first.start), _icu_class_since(self._encounter, self._site)
        began = clock.earliest(since) if since else first.start - DAY
        if is_own and since and not self._may_have_left(began - DAY, first.start):
            if has_time_of_day(since):
                return first._replace(start=min(instant(since, self._site.time_zone), first.start))
            if clock.latest(since) < first.start:
                raise TimeError(NO_START)
        if first.start - began < MOMENT:
            return first
        ends = filter(has_time_of_day, (entry.period.end for entry in self.elsewhere))
        came_from_a_ward = any(abs(clock.latest(end) - first.start) < MOMENT for end in ends)
        for entry in untimed:
            dates = filter(None, (entry.period.start, entry.period.end))
            is_later = any(clock.earliest(date) >= first.start + MOMENT for date in dates)
            if not (is_later or entry.status == "active") and (
                entry.period.end or not came_from_a_ward
            ):
                raise TimeError(NO_START)
        return first

    def _in_later_beds(
        self, periods: list[IcuPeriod], is_own: bool, untimed: list[EncounterLocation]
    ) -> list[IcuPeriod]:
        """Return the time after the last timed entry, if the patient went on to another bed."""
        if not all(period.end for period in periods):
            return []
        left, encounter = max(period.end for period in periods if period.end), self._encounter
        if self._may_have_left(left, left + MOMENT):
            return []
        found = []
        for entry in untimed + (self._unknown_beds if is_own else []):
            end = entry.period.end or encounter.period.end
            rest = IcuPeriod(
                left,
                encounter=encounter,
                over=encounter.status == "finished",
                end=self._clock(left).latest(end) if end else None,
                end_is_a_date=bool(end) and not has_time_of_day(end),
            )
            rest = rest.ended_by(self._next_move(left, self.elsewhere))
            if rest.end > left if rest.end else entry.status != "completed":
                found.append(rest._replace(over=rest.over or entry.status == "completed"))
        return found

    def _may_have_left(self, since: datetime, until: datetime) -> bool:
        """Return whether a place outside ICU may have been entered between these times."""
        clock = self._clock(since)
        return any(
            clock.latest(start) > since - MOMENT and clock.earliest(start) < until
            if (start := entry.period.start)
            else not entry.period.end or since - MOMENT < clock.latest(entry.period.end)
            for entry in self.elsewhere
        )

    def _next_move(self, since: datetime, entries: list[EncounterLocation]) -> datetime | None:
        clock = self._clock(since)
        lasting = [
            entry
            for entry in entries
            if entry.period.start
            and not (
                entry in self.elsewhere
                and entry.period.end
                and is_brief(clock.earliest(entry.period.start), clock.latest(entry.period.end))
            )
        ]
        return min(self._arrivals(lasting, since), default=None)

    def _arrivals(
        self, entries: list[EncounterLocation], since: datetime, until: datetime | None = None
    ) -> list[datetime]:
        times = (self._clock(since).earliest(e.period.start) for e in entries if e.period.start)
        return [time for time in times if since < time <= (until or time)]

    def _is_repeat(self, entry: EncounterLocation) -> bool:
        """Epic lists the unit again, with no times, beside the timed entries within it."""
        if entry.period != Period():
            return False
        around = (enclosing_places(e.location, self._encounter, self._record) for e in self.timed)
        name = place_name(entry.location, self._encounter, self._record)
        return any(name in places for places in around)

    def _is_bed(self, entry: EncounterLocation) -> bool:
        return "bd" in physical_types(entry, self._encounter, self._record)

    def _clock(self, beside: datetime) -> Clock:
        return Clock(self._site.time_zone, beside.tzinfo)


def _exact_span(entry: EncounterLocation) -> Span:
    start, end = (
        in_order(text) if has_time_of_day(text) else None
        for text in (entry.period.start, entry.period.end)
    )
    return start, end


def _icu_class_since(encounter: Encounter, site: Site) -> str:
    """Return its start or, where a site marks ICU by the class, when it got that class."""
    before = [past for past in encounter.class_history if past.class_ != encounter.class_]
    if before and site.codes.name(CodeableConcept((encounter.class_,))) == "icu":
        return max((past.period.end for past in before), key=in_order)
    return encounter.period.start
