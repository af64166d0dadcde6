"""eICU's ICU stays and outcomes, from its `patient` table."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scoring.chart import DAY
from training.datasets.case import OVER_89
from training.datasets.database import Database
from training.datasets.periods import join_periods

MINUTE = timedelta(minutes=1)
ADMITTED = datetime(2014, 1, 1, tzinfo=UTC)
"""eICU has no dates, only minutes, so every hospital admission is set at this time."""
STEP_DOWN = "stepdown/other"


class Unit(NamedTuple):
    """A row of `patient`: a time spent in one ICU or step-down unit."""

    id: int
    admission: int
    patient: str
    hospital: int
    visit: int
    kind: str
    admitted_offset: int
    minutes: int | None
    year: int | None
    age_text: str | None
    sex: str | None
    ethnicity: str | None
    height: float | None
    weight: float | None
    came_from: str | None
    unit_status: str | None
    hospital_status: str | None
    specialty: str | None = None

    @property
    def age(self) -> int | None:
        if self.age_text and self.age_text.startswith(">"):
            return OVER_89
        return int(self.age_text) if self.age_text and self.age_text.isdecimal() else None

    @property
    def start(self) -> datetime:
        return ADMITTED - self.admitted_offset * MINUTE

    @property
    def end(self) -> datetime | None:
        return None if self.minutes is None else self.start + self.minutes * MINUTE


_COLUMNS = """patientunitstayid BIGINT, patienthealthsystemstayid BIGINT, uniquepid TEXT,
    hospitalid INT, unitvisitnumber INT, unitstaytype TEXT, hospitaladmitoffset INT,
    unitdischargeoffset INT, hospitaldischargeyear INT, age TEXT, gender TEXT, ethnicity TEXT,
    admissionheight DOUBLE, admissionweight DOUBLE, unitadmitsource TEXT,
    unitdischargestatus TEXT, hospitaldischargestatus TEXT"""


class EicuStay(NamedTuple):
    units: list[Unit]
    first_in_admission: bool
    on_record: list[Unit]
    """The admission's units, whose rows a bedside record holds once each has been entered."""


def find_stays(database: Database) -> list[EicuStay]:
    """Also stores `units`, by which each table's rows find their stay and its clock."""
    columns = _COLUMNS + (", unittype TEXT" if "unittype" in database.columns("patient") else "")
    units = [Unit(*row) for row in database.records("patient", columns, required=7)]
    stays = list(_stays(units))
    rows = [
        (number, stay.units[0].hospital, unit.id, (unit.start - stay.units[0].start) // MINUTE)
        for number, stay in enumerate(stays)
        for unit in stay.on_record
    ]
    database.store("units", "stay INT, hospital INT, patientunitstayid BIGINT, shift BIGINT", rows)
    return stays


def _stays(units: list[Unit]) -> Iterator[EicuStay]:
    by_admission = defaultdict(list)
    for unit in units:
        by_admission[unit.admission].append(unit)
    for stays in join_periods(unit for unit in units if unit.kind.lower() != STEP_DOWN):
        for periods in stays:
            first = periods[0]
            entered = [u for u in by_admission[first.admission] if u.start <= first.start + DAY]
            # A visit number that is not accounted for means an earlier unit that the data lacks.
            unseen = first.visit > 1 + sum(unit.visit < first.visit for unit in entered)
            readmitted = periods is not stays[0] or (unseen and first.kind.lower() != "admit")
            yield EicuStay(periods, not readmitted, by_admission[first.admission])
