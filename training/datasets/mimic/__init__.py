"""MIMIC-III (CareVue and MetaVision) and MIMIC-IV, with their notes where those are present."""

from collections.abc import Iterator

from msgspec.structs import replace

from fhir_mapping.chart.build import build_chart
from fhir_mapping.r4.record import Record
from fhir_mapping.stays.outcomes import outcome_of
from training.datasets.case import Case, ethnic_group
from training.datasets.database import Database
from training.datasets.mimic.history import diagnoses, gather_history, note
from training.datasets.mimic.resources import gather_events, resources, site
from training.datasets.mimic.stays import edition_of, find_stays


def read_mimic(database: Database) -> Iterator[Case]:
    edition = edition_of(database)
    stays = find_stays(database, edition)
    gather_history(database, edition)
    gather_events(database, edition)
    database.load((found.stay.start, found.end) for found in stays)
    for number, day, events in database.events():
        stay, end, admission, year, unit = stays[number]
        record = Record(stay.patient)
        record.add(*resources(events, stay.patient))
        chart = build_chart(record, stay, site(), day=day)
        ended = outcome_of(stay.start, end, admission.died, admission.death or admission.end)
        yield Case(
            dataset=edition.value,
            stay=stay.encounter,
            patient=stay.patient,
            admission=str(admission.id),
            hospital="BIDMC",
            unit=unit,
            year=year,
            ethnicity=ethnic_group(admission.ethnicity),
            **ended._asdict(),
            chart=replace(chart, diagnoses=diagnoses(events), note=note(events)),
        )
