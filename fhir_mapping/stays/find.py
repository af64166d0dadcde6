"""A patient's ICU stays; which one is current; and, when there is none, whether to believe it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

from fhir_mapping.r4.datatypes import Period
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Encounter, Observation, Patient
from fhir_mapping.r4.times import Clock, TimeError, has_time_of_day, in_order, instant
from fhir_mapping.site import Site
from fhir_mapping.stays.admission_types import admission_type, is_surgical
from fhir_mapping.stays.admissions import (
    NEVER_HAPPENED,
    Admission,
    find_admissions,
    is_emergency_visit,
)
from fhir_mapping.stays.demographics import age_at, names, record_number
from fhir_mapping.stays.icu_periods import IcuPeriod, is_brief
from fhir_mapping.stays.icu_units import (
    is_icu_encounter,
    is_known_to_be_no_icu,
    place_name,
)
from fhir_mapping.stays.places import unit_and_bed
from scoring.chart import DAY, SAME_STAY_GAP, Sex, Stay

STALE = timedelta(days=180)
"""A stay or an admission that has been open for this long was never closed."""


class StayIssueCause(StrEnum):
    UNTIMED = "untimed"
    """The patient was in an ICU, but the record does not say when."""
    UNRECOGNISED_UNITS = "unrecognised-units"
    """The patient was in hospital, and nothing tells which of this site's units are ICUs."""
    UNREADABLE = "unreadable"


class StayIssue(NamedTuple):
    cause: StayIssueCause
    message: str
    units: tuple[str, ...] = ()


def find_stays(record: Record, site: Site) -> list[Stay]:
    """In order of time."""
    stays = [s for a in find_admissions(record, site) for s in _stays(a, record, site)]
    return sorted(stays, key=lambda stay: (stay.start, stay.encounter))


def current_stay(stays: list[Stay], site: Site, now: datetime) -> Stay | None:
    """The stay that a living patient is in now or, where the site asks for it, the latest."""
    begun = [stay for stay in stays if stay.start <= now]
    if site.score_finished_stays:
        return next(reversed(begun or stays), None)
    if not begun:
        return None
    stay = begun[-1]
    ongoing = stay.end > now if stay.end else now - stay.start < STALE
    return stay if ongoing and not stay.deceased else None


def as_of(record: Record, stay: Stay, now: datetime, day: int = 1) -> datetime:
    """Return the time up to which a file shows a stay.

    An open stay's day is whole only if the file's timestamp, or something in it, reaches its end.
    Research data is shifted to any century, so a clock before the stay's start says nothing.
    """
    clock, times, due = Clock(stay.start.tzinfo), [now], stay.window(day).end
    with suppress(TimeError):
        times.append(clock.earliest(record.timestamp))
    if stay.end is None and not any(time >= stay.start for time in times[1:]):
        times.append(_last_sign(record, stay, due, clock))
    return next((time for time in times if stay.start <= time < due), max(now, due))


def _last_sign(record: Record, stay: Stay, due: datetime, clock: Clock) -> datetime:
    """Return the latest time that the record shows it to have reached, up to `due`."""
    observations, encounters = record.all(Observation), record.all(Encounter)
    written = chain(
        (o.effective_date_time or o.effective_instant for o in reversed(observations)),
        (o.issued or (o.effective_period or Period()).start for o in observations),
        (e.period.start for e in encounters if e.status not in NEVER_HAPPENED),
        (r.meta.last_updated for r in (*encounters, *observations) if r.meta),
    )
    latest = stay.start
    for text in filter(None, written):
        with suppress(TimeError):
            latest = max(latest, clock.earliest(text))
        if latest >= due:
            return due
    return latest


def stay_issues(record: Record, site: Site, now: datetime | None = None) -> list[StayIssue]:
    """Why the record may hold an ICU stay that was not found; with `now`, a current one.

    With no stay and no doubt, the patient is simply not in ICU.
    """
    found = [
        StayIssue(StayIssueCause.UNREADABLE, resource.problem)
        for resource in record.unreadable
        if resource.type in ("Encounter", "Location", "")
    ]
    admissions = find_admissions(record, site)
    icu_seen = site.icu_units or any(a.periods or a.obstacles for a in admissions)
    for admission in admissions:
        if now and not _is_current(admission, now):
            continue
        found += [StayIssue(StayIssueCause.UNTIMED, obstacle) for obstacle in admission.obstacles]
        if not icu_seen and (units := _unclassified_units(admission, record)) is not None:
            message = (
                "no ICU unit can be recognised: give the ICUs' Locations a standard type, "
                "or list their ids or names in site.icu_units"
            )
            found.append(StayIssue(StayIssueCause.UNRECOGNISED_UNITS, message, units))
    return found


def _is_current(admission: Admission, now: datetime) -> bool:
    if admission.end:
        return admission.end > now
    return not admission.is_finished and now - (admission.start or now) < STALE


def _unclassified_units(admission: Admission, record: Record) -> tuple[str, ...] | None:
    """None if every place that the patient has been in says what it is."""
    wards = [e for e in admission.encounters if e.location or not is_emergency_visit(e)]
    places = [(entry.location, e) for e in wards for entry in e.location]
    unknown = [(p, e) for p, e in places if not is_known_to_be_no_icu(p, e, record)]
    if not wards or (places and not unknown):
        return None
    return tuple(sorted({place_name(p, e, record) for p, e in unknown} - {""}))


def _stays(admission: Admission, record: Record, site: Site) -> Iterator[Stay]:
    if admission.obstacles:  # a period that cannot be placed might be the first of these
        return
    patient = record.patient or Patient()
    name, family_name = names(patient)
    hospital = [root for root in admission.root_encounters if not is_icu_encounter(root, site)]
    hospital = [root for root in hospital if not is_emergency_visit(root)] or hospital
    for number, period in enumerate(joined_periods(admission.periods)):
        described = [*hospital, period.encounter]
        end = _end(period, admission, record, site)
        unit, bed = unit_and_bed(admission.encounters, period.start, end, record, site)
        yield Stay(
            patient=record.patient_id,
            encounter=period.encounter.id,
            start=period.start,
            end=end,
            age=age_at(patient.birth_date, period.start, site),
            sex=Sex(patient.gender) if patient.gender in ("female", "male") else Sex.UNKNOWN,
            admission=admission_type(described, admission, site),
            surgical=next((is_surgical(e) for e in described if e.service_type.coding), False),
            first_in_admission=number == 0,
            hospital_start=_hospital_start(hospital, period.start, site),
            encounters=tuple(sorted(encounter.id for encounter in admission.encounters)),
            former_ids=tuple(sorted(record.former_ids)),
            deceased=bool(patient.deceased_boolean or patient.deceased_date_time),
            name=name,
            family_name=family_name,
            record_number=record_number(patient),
            unit=unit,
            bed=bed,
        )


def joined_periods(periods: list[IcuPeriod]) -> list[IcuPeriod]:
    """Join bed moves and transfers into stays, each named by its first Encounter."""
    joined: list[IcuPeriod] = []
    for period in sorted(periods, key=lambda p: (p.start, not p.encounter.part_of.reference)):
        last = joined[-1] if joined else None
        if last is None or (last.end and period.start - last.end >= SAME_STAY_GAP):
            joined.append(period)
        elif not _outlasts(last, period):
            joined[-1] = period._replace(start=last.start, encounter=last.encounter)
    return joined


def _outlasts(earlier: IcuPeriod, later: IcuPeriod) -> bool:
    if later.end is None:
        return False
    if earlier.end is None:  # an open entry outlasts a bed's or a room's that has closed within it
        return earlier.encounter is later.encounter or is_brief(later.start, later.end)
    return earlier.end - (DAY if earlier.end_is_a_date else timedelta()) > later.end


def _end(period: IcuPeriod, admission: Admission, record: Record, site: Site) -> datetime | None:
    """Death ends a stay, though a date of death alone does not overrule a stated end."""
    if period.end is None:
        over, is_a_date = admission.is_finished, admission.end_is_a_date
        period = period._replace(end=admission.end, over=over, end_is_a_date=is_a_date)
    elif period.end_is_a_date and admission.end and admission.end > period.end - DAY:
        period = period.ended_by(admission.end)
    death = (record.patient or Patient()).deceased_date_time
    clock = Clock(site.time_zone, period.start.tzinfo)
    if has_time_of_day(death) or not period.end:
        with suppress(TimeError):
            if clock.latest(death) > period.start - DAY:  # else it is a mistake, and ends nothing
                period = period.ended_by(clock.latest(death))
    if period.end and period.end_is_a_date and period.over:
        return _last_seen_in_icu(period, period.end, record, site)
    return period.end and max(period.end, period.start)


def _last_seen_in_icu(
    period: IcuPeriod, midnight: datetime, record: Record, site: Site
) -> datetime:
    """For a stay that ended on a known day, return the last time that it is known to include."""
    times = [period.start, midnight - DAY + timedelta(seconds=1)]
    if is_icu_encounter(period.encounter, site):
        times += (
            in_order(observation.effective_date_time)
            for observation in record.all(Observation)
            if record.id_of(observation.encounter) == period.encounter.id
            and has_time_of_day(observation.effective_date_time)
        )
    return max((time for time in times if time < midnight), default=period.start)


def _hospital_start(hospital: list[Encounter], icu_start: datetime, site: Site) -> datetime | None:
    try:
        times = [root.period.start for root in hospital if has_time_of_day(root.period.start)]
        first = min((instant(time, site.time_zone) for time in times), default=None)
    except TimeError:
        return None
    return first if first and first < icu_start + SAME_STAY_GAP else None
