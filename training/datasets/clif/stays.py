"""CLIF's ICU stays, from its tables of transfers, hospitalizations and patients."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from fhir_mapping.stays.outcomes import CLERICAL_SLACK
from scoring.chart import AdmissionType, Sex, Stay
from scoring.errors import InputError
from training.datasets.case import ethnic_group
from training.datasets.database import Database
from training.datasets.periods import end_of, join_periods, known_at_hour_24

ADT, HOSPITALIZATION, PATIENT = "clif_adt", "clif_hospitalization", "clif_patient"
SEXES = {"female": Sex.FEMALE, "male": Sex.MALE}
ADMISSION_TYPES = {
    "elective": AdmissionType.ELECTIVE,
    "ed": AdmissionType.UNPLANNED,
    "osh": AdmissionType.UNPLANNED,
}
"""An admission from a clinic or a care facility may be planned or not."""
SURGICAL_UNITS = {"surgical_icu", "cardiothoracic_surgical_icu", "neurosurgical_icu", "cvicu_icu"}
"""CLIF names no clinical service, so the kind of ICU stands in for it."""
DISCHARGED_ALIVE = {
    *("home", "skilled nursing facility (snf)", "acute inpatient rehab facility", "hospice"),
    *("long term care hospital (ltach)", "acute care hospital", "group home", "assisted living"),
    *("chemical dependency", "against medical advice (ama)", "psychiatric hospital"),
    *("shelter", "jail"),
    # CLIF 3.0's names, where they differ.
    *("snf", "acute_irf", "ltach", "ach", "group_home", "assisted_living", "chemical_dependency"),
    *("ama", "psychiatric"),
}


class _Patient(NamedTuple):
    id: str
    sex: str | None
    race: str | None
    ethnicity: str | None
    birth: datetime | None
    death: datetime | None


class _Hospitalization(NamedTuple):
    id: str
    patient: str
    start: datetime
    end: datetime | None
    age: float | None
    discharge: str | None
    kind: str | None
    joined_id: str | None


class _IcuPeriod(NamedTuple):
    admission: int
    hospitalization: str
    start: datetime
    end: datetime | None
    hospital: str | None
    unit: str | None
    kind: str | None


class Admission(NamedTuple):
    """One unbroken time in hospital. It can span several hospitals of one system."""

    parts: Sequence[_Hospitalization]
    patient: _Patient

    @property
    def id(self) -> str:
        return self.parts[0].id

    @property
    def end(self) -> datetime | None:
        return self.parts[-1].end

    @property
    def died(self) -> bool | None:
        """Where the discharge category says nothing, a date of death can still settle it."""
        discharge, death = _lower(self.parts[-1].discharge), self.patient.death
        if discharge == "expired":
            return True
        if self.end is None or discharge in ("still admitted", "still_admitted"):
            return None
        if discharge in DISCHARGED_ALIVE:
            return False
        return death <= self.end + CLERICAL_SLACK if death else None

    def age(self, at: datetime) -> int | None:
        if born := self.patient.birth:
            return at.year - born.year - ((at.month, at.day) < (born.month, born.day))
        stated = self.parts[0].age
        return None if stated is None else int(stated)


class ClifStay(NamedTuple):
    stay: Stay
    end: datetime | None
    admission: Admission
    hospital: str
    unit: str
    ethnicity: str


def find_stays(database: Database) -> list[ClifStay]:
    """Also stores `visits`, by which each table's rows find their stay."""
    admissions = _admissions(database)
    found = [
        _stay(periods, admissions[periods[0].admission], first=periods is stays[0])
        for stays in join_periods(_icu_periods(database, admissions))
        for periods in stays
    ]
    _store_visits(database, found, admissions)
    return found


def _stay(periods: list[_IcuPeriod], admission: Admission, first: bool) -> ClifStay:
    period, end, patient = periods[0], end_of(periods), admission.patient
    stay = Stay(
        patient=patient.id,
        encounter=period.hospitalization + ("" if first else f"@{period.start:%Y-%m-%dT%H:%M}"),
        start=period.start,
        end=known_at_hour_24(period.start, end),
        age=admission.age(period.start),
        sex=SEXES.get(_lower(patient.sex), Sex.UNKNOWN),
        admission=ADMISSION_TYPES.get(_lower(admission.parts[0].kind), AdmissionType.UNKNOWN),
        surgical=_lower(period.kind) in SURGICAL_UNITS,
        first_in_admission=first,
        hospital_start=admission.parts[0].start,
    )
    unit, ethnicity = period.unit or period.kind, ethnic_group(patient.race, patient.ethnicity)
    return ClifStay(stay, end, admission, period.hospital or "", unit or "", ethnicity)


def _admissions(database: Database) -> list[Admission]:
    rows = _rows(
        database,
        PATIENT,
        "patient_id TEXT",
        "sex_category TEXT, race_category TEXT, ethnicity_category TEXT, birth_date TIMESTAMPTZ,"
        " death_dttm TIMESTAMPTZ",
    )
    patients = {row[0]: _Patient(*row) for row in rows}
    rows = _rows(
        database,
        HOSPITALIZATION,
        "hospitalization_id TEXT, patient_id TEXT, admission_dttm TIMESTAMPTZ,"
        " discharge_dttm TIMESTAMPTZ, age_at_admission DOUBLE, discharge_category TEXT",
        "admission_type_category TEXT, hospitalization_joined_id TEXT",
        filled=3,
    )
    joined = defaultdict(list)
    for part in sorted(map(_Hospitalization._make, rows), key=lambda part: (part.start, part.id)):
        if part.patient not in patients:
            raise InputError(f"{database.tables[PATIENT]} has no row for patient {part.patient}")
        joined[part.patient, part.joined_id, None if part.joined_id else part.id].append(part)
    return [Admission(parts, patients[parts[0].patient]) for parts in joined.values()]


def _icu_periods(database: Database, admissions: Sequence[Admission]) -> list[_IcuPeriod]:
    numbers = {part.id: number for number, each in enumerate(admissions) for part in each.parts}
    rows = _rows(
        database,
        ADT,
        "hospitalization_id TEXT, in_dttm TIMESTAMPTZ, location_category TEXT,"
        " out_dttm TIMESTAMPTZ",
        "hospital_id TEXT, location_name TEXT, location_type TEXT",
        filled=2,
        where="lower(location_category) = 'icu'",
    )
    if not rows:
        raise InputError(f"{database.tables[ADT]} has no row whose location_category is icu")
    if unknown := {row[0] for row in rows} - numbers.keys():
        lacking = database.tables[HOSPITALIZATION]
        raise InputError(f"{lacking} has no row for hospitalization {min(unknown)}")
    return [_IcuPeriod(numbers[visit], visit, start, *rest) for visit, start, _, *rest in rows]


def _rows(
    database: Database,
    table: str,
    required: str,
    optional: str,
    filled: int = 1,
    where: str = "true",
) -> list[list[Any]]:
    """Return a table's distinct rows. The first `filled` columns may not be left empty."""
    present = database.columns(table)
    wanted = [column.split() for column in f"{required},{optional}".split(",")]
    absent = {column.split()[0] for column in optional.split(",")} - present
    cells = [
        "NULL" if name in absent else f"{name}::TIMESTAMP" if kind == "TIMESTAMPTZ" else name
        for name, kind in wanted
    ]
    columns = ", ".join(f"{name} {kind}" for name, kind in wanted if name not in absent)
    query = f"SELECT DISTINCT {', '.join(cells)} FROM source WHERE {where}"
    rows = [row for row in database.read(table, columns, query) if any(row)]
    for place, (name, _) in enumerate(wanted[:filled]):
        if any(row[place] is None for row in rows):
            raise InputError(f"{database.tables[table]} has a row with no {name}")
    return [[c.replace(tzinfo=UTC) if isinstance(c, datetime) else c for c in row] for row in rows]


def _store_visits(database: Database, stays: list[ClifStay], admissions: list[Admission]) -> None:
    """Pair each stay with every hospitalization of its patient."""
    theirs: defaultdict[str, list[_Hospitalization]] = defaultdict(list)
    for admission in admissions:
        theirs[admission.patient.id] += admission.parts
    visits = [
        (
            *(number, stay.patient, stay.start, stay.arrival, part.id),
            part in admission.parts,
            part.end is not None and part.end <= stay.start,
        )
        for number, (stay, _, admission, *_) in enumerate(stays)
        for part in theirs[stay.patient]
    ]
    columns = """stay INT, patient_id TEXT, intime TIMESTAMPTZ, arrival TIMESTAMPTZ,
        hospitalization_id TEXT, is_this_admission BOOL, is_over BOOL"""
    database.store("visits", columns, visits)


def _lower(category: str | None) -> str:
    return (category or "").lower()
