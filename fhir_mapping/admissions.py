"""A patient's Encounters, grouped into hospital admissions, with their periods in ICU."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from fhir_mapping.datatypes import Period
from fhir_mapping.icu_units import icu_name, is_icu_encounter, lineage, place_name
from fhir_mapping.record import Record
from fhir_mapping.resources import Encounter, EncounterLocation, Location, Procedure
from fhir_mapping.site import Site
from fhir_mapping.times import Clock, TimeError, has_time_of_day, instant
from scoring.chart import DAY, SAME_STAY_GAP

NEVER_HAPPENED = {"planned", "cancelled", "entered-in-error"}
LONGEST_WAIT_FOR_ICU = timedelta(days=60)
"""An admission left open for longer is not the one that a later ICU Encounter belongs to."""

_IN_HOSPITAL = {"IMP", "ACUTE", "NONAC", "EMER", "OBSENC", "SS"}
_WITHIN_A_UNIT = {"bd", "ro"}


class IcuPeriod(NamedTuple):
    start: datetime
    end: datetime | None
    encounter: Encounter
    unit: str


@dataclass
class Admission:
    """`tops` are its Encounters that are part of no other. Some servers link none of them."""

    tops: list[Encounter]
    encounters: list[Encounter]
    start: datetime | None
    end: datetime | None
    periods: list[IcuPeriod] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why time that was spent in ICU cannot be placed."""


def find_admissions(record: Record, site: Site) -> list[Admission]:
    """In order of time. One that was never closed ends, at the latest, when the next begins."""
    reader = _Reader(record, site)
    families: dict[str, list[Encounter]] = {}
    for encounter in sorted(record.all(Encounter), key=lambda encounter: encounter.id):
        if encounter.status not in NEVER_HAPPENED:
            families.setdefault(reader.top_id(encounter), []).append(encounter)
    found = [a for family in families.values() if (a := reader.admission(family))]
    admissions = [admission for admission in found if admission.start is None]
    timed = sorted(((a.start, a) for a in found if a.start), key=lambda pair: pair[0])
    joined: list[Admission] = []
    for start, admission in timed:
        if earlier := next(
            (a for a in joined[::-1] if _continues(a, admission, start, site)), None
        ):
            _absorb(earlier, admission)
        else:
            for stale in joined:
                _close(stale, admission, start)
            joined.append(admission)
    return admissions + joined


def is_emergency_visit(encounter: Encounter) -> bool:
    return encounter.class_.code == "EMER" or "emergency" in encounter.class_.display.lower()


def _continues(earlier: Admission, later: Admission, start: datetime, site: Site) -> bool:
    def only_icu(admission: Admission) -> bool:
        tops = [top for top in admission.tops if not is_emergency_visit(top)]
        return bool(tops) and all(is_icu_encounter(top, site) for top in tops)

    arrival = all(map(is_emergency_visit, earlier.tops)) and not earlier.periods
    linked = any(is_icu_encounter(top, site) for top in earlier.tops)
    if not (arrival or linked or only_icu(later)):
        return False
    if earlier.end:
        return start - earlier.end < SAME_STAY_GAP
    on_a_ward = only_icu(later) and not arrival and not only_icu(earlier)
    return start - (earlier.start or start) < (LONGEST_WAIT_FOR_ICU if on_a_ward else DAY)


def _absorb(earlier: Admission, later: Admission) -> None:
    arrival = all(map(is_emergency_visit, earlier.tops)) and not earlier.periods
    if earlier.end or arrival:
        earlier.end = later.end and max(earlier.end or later.end, later.end)
    earlier.tops += later.tops
    earlier.encounters += later.encounters
    earlier.periods += later.periods
    earlier.obstacles += later.obstacles


def _close(stale: Admission, later: Admission, start: datetime) -> None:
    """A patient is in one admission at a time, unless the later one is just a procedure's."""
    if stale.end is None and (later.periods or any(t.class_.code == "IMP" for t in later.tops)):
        stale.end = start


class _Reader:
    def __init__(self, record: Record, site: Site) -> None:
        self.record, self.site = record, site
        self.admitting = [
            procedure
            for procedure in record.all(Procedure)
            if procedure.status in ("completed", "in-progress")
            and site.codes.name(procedure.code) == "icu_admission"
        ]

    def top_id(self, encounter: Encounter) -> str:
        """Siblings belong together even when their parent was not sent."""
        seen = [encounter.id]
        while (parent := self.record.id_of(encounter.part_of)) and parent not in seen:
            seen.append(parent)
            encounter = self.record.get(Encounter, parent) or Encounter()
        return min(seen[seen.index(parent) :]) if parent else seen[-1]

    def admission(self, family: list[Encounter]) -> Admission | None:
        top_id = self.top_id(family[0])
        tops = [encounter for encounter in family if encounter.id == top_id] or family
        admission = Admission(tops, family, *self._span(tops))
        for encounter in family:
            try:
                admission.periods += self._periods(encounter, admission)
            except TimeError as error:
                admission.obstacles.append(f"{encounter.source} {error}")
        if not admission.periods:
            try:
                admission.periods += self._admitting_procedures(admission)
            except TimeError as error:
                admission.obstacles.append(f"the ICU admission Procedure {error}")
        if not admission.periods and not admission.obstacles:
            admission.obstacles += [
                f"{encounter.source} names an ICU but not when the patient came to it, "
                "and hospital admission time cannot stand in"
                for encounter in family
                if any(self._icu(entry, encounter) is not None for entry in _visited(encounter))
            ]
        if admission.start is None and admission.periods:
            admission.start = min(period.start for period in admission.periods)
        in_hospital = any(map(_is_in_hospital, tops))
        return admission if in_hospital or admission.periods or admission.obstacles else None

    def _span(self, tops: list[Encounter]) -> tuple[datetime | None, datetime | None]:
        try:
            clock = self._clock(tops[0].period.start)
            starts = [clock.earliest(top.period.start) for top in tops if top.period.start]
            ends = [clock.latest(top.period.end) for top in tops if top.period.end]
        except TimeError:
            return None, None
        return min(starts, default=None), max(ends) if len(ends) == len(tops) else None

    def _periods(self, encounter: Encounter, admission: Admission) -> list[IcuPeriod]:
        entries = _visited(encounter)
        units = [self._icu(entry, encounter) for entry in entries]
        timed = [
            (entry, unit)
            for entry, unit in zip(entries, units, strict=True)
            if unit is not None and entry.period.start
        ]
        if timed:
            elsewhere = [e for e, unit in zip(entries, units, strict=True) if unit is None]
            return [
                self._period(
                    Period(entry.period.start, self._left(entry, elsewhere, encounter)),
                    entry.status == "completed" and not self._moved_on(entry, timed),
                    encounter,
                    unit,
                    admission,
                )
                for entry, unit in timed
            ]
        child_in_icu = encounter.part_of.reference and units and None not in units
        if child_in_icu or is_icu_encounter(encounter, self.site):
            names = [
                place_name(*next(lineage(e.location, encounter, self.record))) for e in entries
            ]
            unit = next(filter(None, units + names), "")
            return [self._period(encounter.period, False, encounter, unit, admission)]
        return []

    def _period(
        self, period: Period, over: bool, encounter: Encounter, unit: str, admission: Admission
    ) -> IcuPeriod:
        if not has_time_of_day(period.start):
            raise TimeError("gives no time of day for the ICU admission, so hour 24 is not known")
        start = instant(period.start, self.site.time_zone)
        clock = Clock(self.site.time_zone, start.tzinfo)
        stated = period.end or encounter.period.end
        end = clock.latest(stated) if stated else admission.end
        if end is None and (
            over or any(e.status == "finished" for e in (encounter, *admission.tops))
        ):
            raise TimeError("has an ICU stay that is over but has no end")
        if end and end < start:
            raise TimeError("has an ICU stay that ends before it starts")
        return IcuPeriod(start, end, encounter, unit)

    def _left(
        self, entry: EncounterLocation, elsewhere: list[EncounterLocation], encounter: Encounter
    ) -> str:
        """An entry left open ends when the patient arrives in another unit."""
        if entry.period.end or entry.status == "active":
            return entry.period.end
        later = [
            other.period.start
            for other in elsewhere
            if self._is_after(other, entry) and not self._is_within_a_unit(other, encounter)
        ]
        return min(later, key=self._clock(entry.period.start).earliest, default="")

    def _moved_on(
        self, entry: EncounterLocation, icus: list[tuple[EncounterLocation, str]]
    ) -> bool:
        return any(self._is_after(other, entry) for other, _ in icus)

    def _is_after(self, one: EncounterLocation, other: EncounterLocation) -> bool:
        earliest = self._clock(other.period.start).earliest
        return bool(one.period.start) and earliest(one.period.start) > earliest(other.period.start)

    def _is_within_a_unit(self, entry: EncounterLocation, encounter: Encounter) -> bool:
        location = self.record.resolve(Location, entry.location, encounter) or Location()
        return bool((entry.physical_type.codes | location.physical_type.codes) & _WITHIN_A_UNIT)

    def _admitting_procedures(self, admission: Admission) -> Iterator[IcuPeriod]:
        """A short Procedure is the act of admitting; the stay then lasts as its Encounter does."""
        for procedure in self.admitting:
            start = procedure.performed_date_time or procedure.performed_period.start
            if not (encounter := self._holder(procedure, start, admission)):
                continue
            period = self._period(Period(start), False, encounter, "", admission)
            if stated := procedure.performed_period.end:
                end = self._clock(start).latest(stated)
                period = period._replace(end=end) if end - period.start >= SAME_STAY_GAP else period
            yield period

    def _holder(self, procedure: Procedure, start: str, admission: Admission) -> Encounter | None:
        if named := self.record.id_of(procedure.encounter):
            return next((e for e in admission.encounters if e.id == named), None)
        if not (start and admission.start and any(map(_is_in_hospital, admission.tops))):
            return None
        time = self._clock(start).latest(start)
        end = admission.end or admission.start + LONGEST_WAIT_FOR_ICU
        return admission.tops[0] if admission.start <= time < end else None

    def _icu(self, entry: EncounterLocation, encounter: Encounter) -> str | None:
        return icu_name(entry.location, encounter, self.record, self.site)

    def _clock(self, nearby: str) -> Clock:
        """Dates are taken to be in the zone of a time written beside them."""
        zone = self.site.time_zone
        return Clock(zone, instant(nearby, zone).tzinfo if has_time_of_day(nearby) else None)


def _visited(encounter: Encounter) -> list[EncounterLocation]:
    return [entry for entry in encounter.location if entry.status not in ("planned", "reserved")]


def _is_in_hospital(encounter: Encounter) -> bool:
    """Epic's classes are its own, so their names are read too."""
    named = encounter.class_.display.lower()
    return (
        encounter.class_.code in _IN_HOSPITAL
        or any(word in named for word in ("inpatient", "emergency", "hospital", "admission"))
        or encounter.hospitalization is not None
    )
