"""The eICU Collaborative Research Database, as a bedside record would have shown it each day.

APACHE's own variables are left unread: they are undated, and worked out after the day is over.
"""

from collections.abc import Iterator

from scoring.builder import ChartBuilder
from scoring.chart import DAY, Chart, Note, Sex, Source, Stay
from scoring.variables import Variable
from training.datasets.case import Case, ethnic_group
from training.datasets.database import Database, Events
from training.datasets.eicu.care import add_care, gather_care
from training.datasets.eicu.history import (
    add_diagnoses,
    admission_note,
    admission_type,
    gather_history,
)
from training.datasets.eicu.measurements import add_measurements, gather_measurements
from training.datasets.eicu.stays import ADMITTED, EicuStay, Unit, find_stays
from training.datasets.eicu.ventilation import add_ventilation, gather_ventilation
from training.datasets.periods import end_of, known_at_hour_24

DIED = {"expired": True, "alive": False}
SEXES = {"female": Sex.FEMALE, "male": Sex.MALE}
CARRIED_BY = {
    Source.VENTILATION: {"careplangeneral", "treatment", "respiratorycharting"},
    Source.URINE: {"intakeoutput"},
    Source.CONDITIONS: {"pasthistory", "diagnosis"},
    Source.VASOPRESSORS: {"infusiondrug", "treatment"},
}
"""A hospital does not supply a source if none of its stays has a day-1 row in these tables."""


def read_eicu(database: Database) -> Iterator[Case]:
    stays = find_stays(database)
    for gather in (gather_history, gather_care, gather_ventilation, gather_measurements):
        gather(database)
    apache = _apache_iva(database)
    database.load((stay.units[0].start, end_of(stay.units)) for stay in stays)
    in_use = dict(
        database.query(
            """SELECT hospital, list(DISTINCT source)
            FROM (SELECT DISTINCT stay, source FROM events WHERE day = 1) JOIN units USING (stay)
            GROUP BY ALL"""
        )
    )
    for number, day, events in database.events():
        stay = stays[number]
        first, end = stay.units[0], end_of(stay.units)
        if day == 1:
            admitted, note = _as_admitted(stay, events), admission_note(events)
        tables = in_use.get(first.hospital, ())
        unsupplied = {source for source, where in CARRIED_BY.items() if where.isdisjoint(tables)}
        yield Case(
            dataset="eICU",
            stay=str(first.id),
            patient=first.patient,
            admission=str(first.admission),
            hospital=str(first.hospital),
            unit=first.specialty or "",
            year=first.year,
            ethnicity=ethnic_group(first.ethnicity),
            died_in_hospital=DIED.get((first.hospital_status or "").lower()),
            died_in_icu=DIED.get((stay.units[-1].unit_status or "").lower()),
            icu_days=(end - first.start) / DAY if end else None,
            outside=apache.get(first.id, {}),
            chart=_chart(ChartBuilder(admitted, day=day), first, events, unsupplied, note),
        )


def _as_admitted(stay: EicuStay, events: Events) -> Stay:
    first = stay.units[0]
    admission, surgical = admission_type(events, first.came_from)
    return Stay(
        patient=first.patient,
        encounter=str(first.id),
        start=first.start,
        end=known_at_hour_24(first.start, end_of(stay.units)),
        age=first.age,
        sex=SEXES.get((first.sex or "").lower(), Sex.UNKNOWN),
        admission=admission,
        surgical=surgical,
        first_in_admission=stay.first_in_admission,
        hospital_start=ADMITTED,
    )


def _chart(
    builder: ChartBuilder, first: Unit, events: Events, unsupplied: set[Source], note: Note | None
) -> Chart:
    builder.note = note
    builder.unsupplied, builder.sources_declared = unsupplied, True
    for variable, value in ((Variable.HEIGHT, first.height), (Variable.WEIGHT, first.weight)):
        if value:
            builder.add_reading(variable, first.start, value, "patient")
    add_measurements(builder, events)
    add_ventilation(builder, events)
    add_care(builder, events, Variable.WEIGHT.plausible(first.weight or 0))
    add_diagnoses(builder, events)
    return builder.build()


def _apache_iva(database: Database) -> dict[int, dict[str, float]]:
    """eICU writes -1 where APACHE makes no prediction."""
    if "apachepatientresult" not in database.tables:
        return {}
    rows = database.read(
        "apachepatientresult",
        """patientunitstayid BIGINT, apacheversion TEXT,
        predictedhospitalmortality DOUBLE, predictediculos DOUBLE""",
        "SELECT * EXCLUDE apacheversion FROM source WHERE apacheversion ILIKE 'IVa'",
    )
    names = ("apache_iva_mortality", "apache_iva_icu_days")
    return {
        unit: {name: value for name, value in zip(names, values, strict=True) if (value or 0) > 0}
        for unit, *values in rows
    }
