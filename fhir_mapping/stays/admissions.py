"""A patient's Encounters, grouped into hospital admissions, with their periods in ICU."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fhir_mapping.r4.elements import not_understood
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Clinical, Encounter, Procedure
from fhir_mapping.r4.times import TimeError, has_time_of_day, in_order
from fhir_mapping.site import Site
from fhir_mapping.stays.icu_periods import (
    IcuPeriod,
    clock_beside,
    is_brief,
    without_cancelled_transfers,
)
from fhir_mapping.stays.icu_units import has_no_length, is_icu_encounter, may_be_in_icu
from fhir_mapping.stays.moves import period_of, periods_of
from scoring.chart import DAY, SAME_STAY_GAP

NEVER_HAPPENED = {"planned", "cancelled", "entered-in-error"}
LONGEST_WAIT_FOR_ICU = timedelta(days=60)
"""An admission left open for longer is not the one that a later ICU Encounter belongs to."""

_IN_HOSPITAL = {"IMP", "ACUTE", "NONAC", "EMER", "OBSENC", "SS"}


@dataclass
class Admission:
    """A root Encounter is part of no other. Some servers link none of them."""

    root_encounters: list[Encounter]
    encounters: list[Encounter]
    start: datetime | None = None
    end: datetime | None = None
    periods: list[IcuPeriod] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why time that was spent in ICU cannot be placed."""

    @property
    def is_finished(self) -> bool:
        return all(root.status == "finished" for root in self.root_encounters)

    @property
    def end_is_a_date(self) -> bool:
        ends = (root.period.end for root in self.root_encounters)
        return not has_time_of_day(max(ends, key=in_order))

    @property
    def is_only_an_arrival(self) -> bool:
        return all(map(is_emergency_visit, self.root_encounters)) and not self.periods

    @property
    def is_still_in_icu(self) -> bool:
        return self.end is None and any(period.end is None for period in self.periods)

    @contextmanager
    def noting_bad_times(self, source: str) -> Iterator[None]:
        try:
            yield
        except TimeError as error:
            self.obstacles.append(f"{source} {error}")


def find_admissions(record: Record, site: Site) -> list[Admission]:
    """In order of time."""
    admitting = [
        procedure
        for procedure in record.all(Procedure)
        if procedure.status in ("completed", "in-progress")
        and site.codes.name(procedure.code) == "icu_admission"
    ]
    admitted_in = {record.id_of(procedure.encounter) for procedure in admitting}
    found = [
        _admission(top_id, family, record, site)
        for top_id, family in _families(record).items()
        if any(
            _is_in_hospital(e) or e.id in admitted_in or may_be_in_icu(e, record, site)
            for e in family
        )
    ]
    admissions = [a for a in found if a.start is None] + _joined(found, site)
    in_doubt = not_understood(record, Encounter)
    in_doubt |= not_understood(record, Procedure) if admitting else {}
    for admission in admissions:
        if not (admission.periods or admission.obstacles):
            _add_admitting_procedures(admission, admitting, record, site)
        admission.periods = without_cancelled_transfers(
            admission.periods, lambda p: (p.start, p.end)
        )
        _note_what_is_untimed(admission, record, site)
        admission.obstacles += [
            f"{each.source} cannot be relied on, because of its {in_doubt[each.source]}"
            for each in (*admission.encounters, *admitting)
            if admission.periods and each.source in in_doubt and _bears_on(each, admission, record)
        ]
    return admissions


def _bears_on(resource: Clinical, admission: Admission, record: Record) -> bool:
    holders = [*admission.root_encounters, *(period.encounter for period in admission.periods)]
    if isinstance(resource, Encounter):
        return resource in holders
    return record.id_of(resource.encounter) in ("", *(holder.id for holder in holders))


def is_emergency_visit(encounter: Encounter) -> bool:
    return encounter.class_.code == "EMER" or "emergency" in encounter.class_.display.lower()


def _is_in_hospital(encounter: Encounter) -> bool:
    """Epic's classes are its own, so their names are read too."""
    named = encounter.class_.display.lower()
    return (
        encounter.class_.code in _IN_HOSPITAL
        or any(word in named for word in ("inpatient", "emergency", "hospital", "admission"))
        or encounter.hospitalization is not None
    )


def _families(record: Record) -> dict[str, list[Encounter]]:
    """By the id at the top of `partOf`. Siblings belong together even if that one was not sent."""
    families = defaultdict(list)
    for encounter in sorted(record.all(Encounter), key=lambda encounter: encounter.id):
        line, ancestor = [encounter.id], encounter
        while (parent := record.id_of(ancestor.part_of)) and parent not in line:
            line.append(parent)
            ancestor = record.get(Encounter, parent) or Encounter()
        cancelled = encounter.status == "finished" and has_no_length(encounter.period)
        if not (cancelled or encounter.status in NEVER_HAPPENED):
            circular = bool(parent)
            families[min(line[line.index(parent) :]) if circular else line[-1]].append(encounter)
    return families


def _admission(top_id: str, family: list[Encounter], record: Record, site: Site) -> Admission:
    root_encounters = [encounter for encounter in family if encounter.id == top_id] or family
    admission = Admission(root_encounters, family)
    for encounter in family:
        with admission.noting_bad_times(encounter.source):
            admission.periods += periods_of(encounter, record, site)
    admission.start = min((period.start for period in admission.periods), default=None)
    with suppress(TimeError):
        clock = clock_beside(root_encounters[0].period.start, site)
        starts = [
            clock.earliest(root.period.start) for root in root_encounters if root.period.start
        ]
        admission.start = min(starts, default=admission.start)
        if all(root.period.end for root in root_encounters):
            admission.end = max(clock.latest(root.period.end) for root in root_encounters)
    if all(map(is_emergency_visit, root_encounters)) and any(
        not (period.end or period.over) and is_brief(period.start, admission.end)
        for period in admission.periods
    ):
        # The ICU's Encounter is part of the emergency visit, which ended as the stay began.
        admission.root_encounters, admission.end = family, None
    return admission


def _joined(admissions: list[Admission], site: Site) -> list[Admission]:
    """One that was never closed ends, at the latest, when the next begins."""
    joined: list[Admission] = []
    for start, later in sorted(((a.start, a) for a in admissions if a.start), key=lambda p: p[0]):
        elsewhere = not (later.periods or later.obstacles or later.is_only_an_arrival)
        if elsewhere and is_brief(start, later.end) and any(a.is_still_in_icu for a in joined):
            continue  # an operation or a consultation with an Encounter of its own
        if earlier := next((a for a in joined[::-1] if _continues(a, later, start, site)), None):
            if earlier.end or earlier.is_only_an_arrival or _is_only_icu(earlier, site):
                earlier.end = later.end and max(earlier.end or later.end, later.end)
            earlier.root_encounters = earlier.root_encounters + later.root_encounters
            earlier.encounters = earlier.encounters + later.encounters
            earlier.periods += later.periods
            earlier.obstacles += later.obstacles
            continue
        if later.periods or any(root.class_.code == "IMP" for root in later.root_encounters):
            for stale in joined:
                if not any(period.start >= start for period in stale.periods):
                    stale.end = stale.end or start
        joined.append(later)
    return joined


def _continues(earlier: Admission, later: Admission, start: datetime, site: Site) -> bool:
    """Unlinked Encounters join where one is an emergency visit or the ICU's own, and they meet."""
    if earlier.end and start - earlier.end >= SAME_STAY_GAP:
        return False
    had_icu = any(is_icu_encounter(root, site) for root in earlier.root_encounters)
    if not (earlier.is_only_an_arrival or had_icu or _is_only_icu(later, site)):
        return False
    if earlier.end:
        return True
    on_a_ward = not (earlier.is_only_an_arrival or _is_only_icu(earlier, site))
    patience = LONGEST_WAIT_FOR_ICU if on_a_ward and _is_only_icu(later, site) else DAY
    return start - (earlier.start or start) < patience


def _is_only_icu(admission: Admission, site: Site) -> bool:
    root_encounters = [
        t
        for t in admission.root_encounters
        if is_icu_encounter(t, site) or not is_emergency_visit(t)
    ]
    return bool(root_encounters) and all(is_icu_encounter(root, site) for root in root_encounters)


def _add_admitting_procedures(
    admission: Admission, procedures: list[Procedure], record: Record, site: Site
) -> None:
    encounters = {encounter.id: encounter for encounter in admission.encounters}
    for procedure in procedures:
        if named := record.id_of(procedure.encounter):
            if named in encounters:
                with admission.noting_bad_times(procedure.source):
                    admission.periods.append(period_of(procedure, encounters[named], record, site))
        elif admission.start:
            end = admission.end or admission.start + LONGEST_WAIT_FOR_ICU
            with suppress(TimeError):
                period = period_of(procedure, admission.root_encounters[-1], record, site)
                if admission.start - SAME_STAY_GAP < period.start < end:
                    admission.periods.append(period)


def _note_what_is_untimed(admission: Admission, record: Record, site: Site) -> None:
    if not (admission.periods or admission.obstacles):
        admission.obstacles += [
            f"{encounter.source} names an ICU but not when the patient came to it, "
            "and hospital admission time cannot stand in: give its location a period or, if it is "
            "the ICU stay itself, the type SNOMED CT 305351004"
            for encounter in admission.encounters
            if may_be_in_icu(encounter, record, site)
        ]
    admission.obstacles += [
        f"{period.encounter.source} has an ICU stay that is over but has no end"
        for period in admission.periods
        if not (period.end or admission.end) and (period.over or admission.is_finished)
    ]
