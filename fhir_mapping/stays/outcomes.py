"""How a stay ended, from a patient's FHIR record. What is not yet known is None."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from fhir_mapping.r4.datatypes import CodeableConcept
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Encounter, Patient
from fhir_mapping.r4.times import Clock, TimeError, in_order
from fhir_mapping.site import Site
from fhir_mapping.stays.admissions import Admission, find_admissions, is_emergency_visit
from fhir_mapping.stays.find import joined_periods
from fhir_mapping.stays.icu_units import is_icu_encounter
from fhir_mapping.terminology.answers import SILENT
from fhir_mapping.terminology.concepts import SYSTEMS
from scoring.chart import DAY, Stay
from scoring.plos.model import PROLONGED_DAYS
from scoring.risk import Outcome

CLERICAL_SLACK = timedelta(hours=1)
"""A death and the discharge that follows from it are timed by different people."""
LONG_AFTER = timedelta(days=7)
"""Longer than a date of death is registered late, or an organ donor's admission follows it."""
NO_DISPOSITION = CodeableConcept(text="(none)")
"""Stands for a missing disposition, so that a site can map that too."""


def outcome_of(
    start: datetime, end: datetime | None, died: bool | None, died_at: datetime | None
) -> Outcome:
    """`died` is whether the admission ended in death, and `died_at` when that would have been."""
    in_icu = died
    if died is not False and end:
        if died_at is None:
            in_icu = None
        elif died_at > end + CLERICAL_SLACK:
            in_icu = False
    return Outcome(died, in_icu, (end - start) / DAY if end else None)


def outcome(record: Record, stay: Stay, site: Site) -> Outcome:
    """The `stay` must have been found in this `record`, so that it has its end.

    If its end is only a date, an outcome must hold whichever hour of that day it was.
    """
    found = _outcome(record, stay, site)
    [period] = (
        period
        for admission in find_admissions(record, site)
        for period in joined_periods(admission.periods)
        if period.start == stay.start and period.encounter.id == stay.encounter
    )
    if not period.end_is_a_date:
        return found
    latest = _outcome(record, replace(stay, end=period.end), site)
    is_prolonged = {(each.icu_days or 0) > PROLONGED_DAYS for each in (found, latest)}
    return Outcome(
        latest.died_in_hospital,
        found.died_in_icu if found.died_in_icu == latest.died_in_icu else None,
        found.icu_days if len(is_prolonged) == 1 else None,
    )


def _outcome(record: Record, stay: Stay, site: Site) -> Outcome:
    clock, patient = Clock(site.time_zone, stay.start.tzinfo), record.patient or Patient()
    admission, death = hospital_encounter(record, stay, site), patient.deceased_date_time
    try:
        if death and clock.latest(death) < stay.arrival:  # one of the two is a mistake
            return outcome_of(stay.start, stay.end, None, None)
        left = clock.latest(admission.period.end) if admission and admission.period.end else None
        left = left and max(left, stay.end or left)  # whoever is in ICU is in hospital
        died = _died(patient, _said(admission, site), left or stay.end, clock)
        if died is not None and _is_contradicted(died, left, record, stay, site):
            return outcome_of(stay.start, stay.end, None, None)
        died_at = left
        if death:  # a date alone is narrowed by the discharge, where there is one
            died_at = min(clock.latest(death), left) if left else clock.earliest(death)
    except TimeError:
        return outcome_of(stay.start, stay.end, None, None)
    if not (died or left):
        # Out of ICU alive, if the admission goes on; how that ends is not yet known.
        goes_on = admission and admission.status != "finished" and stay.end
        alive = died is False or (goes_on and not (death or patient.deceased_boolean))
        in_icu = outcome_of(stay.start, stay.end, False if alive else None, died_at)
        return in_icu._replace(died_in_hospital=None)
    return outcome_of(stay.start, stay.end, died, died_at)


def _is_contradicted(
    died: bool, left: datetime | None, record: Record, stay: Stay, site: Site
) -> bool:
    """Return whether another Encounter, or the Patient or a former record of theirs, disagrees."""
    clock, patients = Clock(site.time_zone, stay.start.tzinfo), record.all(Patient)
    admissions = find_admissions(record, site)
    if not died:
        ours, _ = _admission_of(record, stay, site)
        copies = (each for each in admissions if each.end == ours.end)  # as a merge can leave
        said = {_said(encounter, site) for each in copies for encounter in each.encounters}
        return "died" in said or any(_died(each, "alive", left, clock) for each in patients)
    deaths = (clock.earliest(p.deceased_date_time) for p in patients if p.deceased_date_time)
    starts = (each.start for each in admissions if each.start)
    return bool(left and any(time > left + LONG_AFTER for time in (*deaths, *starts)))


def _admission_of(record: Record, stay: Stay, site: Site) -> tuple[Admission, Encounter]:
    return next(
        (admission, period.encounter)
        for admission in find_admissions(record, site)
        for period in admission.periods
        if period.start == stay.start
    )


def hospital_encounter(record: Record, stay: Stay, site: Site) -> Encounter | None:
    """The Encounter whose end is the discharge. An ICU's own Encounter does not tell of that."""
    admission, icu = _admission_of(record, stay, site)
    holders = (icu.id, record.id_of(icu.part_of))
    root_encounters = [
        root
        for root in admission.root_encounters
        if (root.id in holders or not is_emergency_visit(root))
        and (root.hospitalization or not (is_icu_encounter(root, site) or root.part_of.reference))
    ]
    return max(
        root_encounters, key=lambda r: (not r.period.end, in_order(r.period.end)), default=None
    )


def disposition(admission: Encounter | None) -> CodeableConcept:
    """Return where the patient went. German records put the reason in an extension."""
    if admission is None or admission.hospitalization is None:
        return NO_DISPOSITION
    stated = admission.hospitalization.discharge_disposition
    extended = (
        part.value_coding
        for extension in stated.extension
        for part in (extension, *extension.extension)
        if part.value_coding and SYSTEMS.get(part.value_coding.system) == "entlassungsgrund"
    )
    found = CodeableConcept((*stated.coding, *extended), stated.text)
    return found if found.wordings or any(found.codes) else NO_DISPOSITION


def _said(admission: Encounter | None, site: Site) -> str:
    """Return `died`, `alive`, `SILENT`, or "" for a disposition that is not understood."""
    stated = disposition(admission)
    return site.codes.answer("disposition", stated) or (SILENT if stated is NO_DISPOSITION else "")


def _died(patient: Patient, said: str, left: datetime | None, clock: Clock) -> bool | None:
    """Return False only where the record says that the patient left alive."""
    death = patient.deceased_date_time
    if said == "died" or (death and left and clock.latest(death) <= left + CLERICAL_SLACK):
        return True
    if left is None:
        return None
    if said == "alive":
        return False
    if not death:
        return False if said == SILENT and patient.deceased_boolean is False else None
    if clock.earliest(death) > left:
        return False
    # A death on the day of discharge counts. A month or a year alone does not tell.
    return True if clock.latest(death) - clock.earliest(death) < 2 * DAY else None
