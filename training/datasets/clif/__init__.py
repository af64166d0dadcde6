"""CLIF 2.1, the Common Longitudinal ICU data Format, as Parquet or CSV files."""

from collections.abc import Iterator

from msgspec.structs import replace

from fhir_mapping.chart.build import build_chart
from fhir_mapping.r4.record import Record
from fhir_mapping.stays.outcomes import outcome_of
from scoring.chart import Diagnosis, Timing
from scoring.diagnoses import Terminology, categories
from training.datasets.case import Case
from training.datasets.clif.resources import resources
from training.datasets.clif.stays import find_stays
from training.datasets.clif.tables import DIAGNOSES, gather_events, site, unsupplied
from training.datasets.database import Database, Events


def read_clif(database: Database) -> Iterator[Case]:
    stays = find_stays(database)
    gather_events(database)
    database.load((found.stay.start, found.end) for found in stays)
    mapping = site().model_copy(update={"unsupplied": unsupplied(database)})
    for number, day, events in database.events():
        found = stays[number]
        stay, admission = found.stay, found.admission
        record = Record(stay.patient)
        record.add(*resources(events, stay.patient))
        chart = build_chart(record, stay, mapping, day=day)
        yield Case(
            dataset="CLIF",
            stay=stay.encounter,
            patient=stay.patient,
            admission=admission.id,
            hospital=found.hospital,
            unit=found.unit,
            admitted=stay.start,
            year=stay.start.year,
            ethnicity=found.ethnicity,
            in_hospital=admission.end is None,
            **outcome_of(stay.start, found.end, admission.died, admission.end)._asdict(),
            chart=replace(chart, diagnoses=_diagnoses(events)),
        )


def _diagnoses(events: Events) -> tuple[Diagnosis, ...]:
    found = {
        Diagnosis(categories(Terminology(terminology), code), Timing(timing), DIAGNOSES)
        for _, label, _, code in events[DIAGNOSES]
        for terminology, timing in [label.split("|")]
    }
    return tuple(sorted(found, key=lambda diagnosis: (diagnosis.timing, diagnosis.categories)))
