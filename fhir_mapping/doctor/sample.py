"""A sample of a site's patients, from files or from its server."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from fhir_mapping import LivePatient, PatientCharts, read_charts
from fhir_mapping.client import FhirClient
from fhir_mapping.errors import FhirError, NotOfferedError
from fhir_mapping.live import queries
from fhir_mapping.live.reader import LiveCharts
from fhir_mapping.live.search import SearchPeriod
from fhir_mapping.r4.record import patient_id_in
from fhir_mapping.r4.resources import Encounter
from fhir_mapping.site import Site
from fhir_mapping.stays.admissions import find_admissions
from scoring.chart import DAY, Chart

ENCOUNTER_PAGES = 10


class Sampled(NamedTuple):
    """From a server, `chart` is what a hook would get, while `patient` holds unknown codes too."""

    patient: PatientCharts
    chart: Chart | None = None
    failures: tuple[str, ...] = ()


def recent_patients(client: FhirClient) -> list[str]:
    """For a site where the census finds nobody: those in the first pages of its Encounters."""
    pages = zip(range(ENCOUNTER_PAGES), client.pages(Encounter, {"_count": "200"}), strict=False)
    visits = [r for _, page in pages for r in page.resources if isinstance(r, Encounter)]
    visits.sort(key=lambda visit: (visit.status != "in-progress", visit.class_.code == "AMB"))
    return list(dict.fromkeys(filter(None, (patient_id_in(v.subject, {}) for v in visits))))


def from_server(
    client: FhirClient, patients: Iterable[str], site: Site, now: datetime
) -> Iterator[Sampled]:
    for patient in patients:
        [live] = read_charts(LivePatient(client, patient), site, now)
        assert isinstance(live, LiveCharts)
        try:
            stays = live.stays()
        except FhirError as error:
            yield Sampled(PatientCharts(live.record, site, now), failures=(str(error),))
            continue
        chart = live.chart(stays[-1]) if stays else None
        failed = (f for f in live.results.failures.values() if not isinstance(f, NotOfferedError))
        failures = tuple(dict.fromkeys(map(str, failed)))
        starts = [a.start for a in find_admissions(live.record, site) if a.start]
        if stays or starts:
            start = stays[-1].start if stays else starts[-1]
            period = (
                SearchPeriod.of(stays[-1])
                if stays
                else SearchPeriod(start - DAY, start + DAY, start - DAY)
            )
            _look_wider(live, period)
        yield Sampled(PatientCharts(live.record, site, now), chart, failures)


def _look_wider(live: LiveCharts, period: SearchPeriod) -> None:
    """Read day 1 even though nothing was scored."""
    live.results.ask([queries.DAY_OBSERVATIONS, queries.PROCEDURES], period)
