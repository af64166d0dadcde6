"""`doctor`'s survey, run with the service's own settings, credentials and models."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import asdict

from cds_service.auth.backend_services import own_client, scopes_of
from cds_service.batch.output import write_csv
from cds_service.settings import Settings
from cds_service.settings.servers import FhirServer
from fhir_mapping import read_charts
from fhir_mapping.doctor.map_rows import MapRow, mapped_already
from fhir_mapping.doctor.probe import probe
from fhir_mapping.doctor.report import SiteReport
from fhir_mapping.doctor.sample import Sampled, from_server, recent_patients
from fhir_mapping.doctor.survey import survey
from fhir_mapping.doctor.text import Listing
from fhir_mapping.errors import RefusedError, RejectedError
from fhir_mapping.live import census
from fhir_mapping.site import Site
from scoring.errors import InputError

PATIENTS_TRIED_FOR_A_STAY = 5


def examine(
    sources: Sequence[str],
    patients: Sequence[str],
    size: int,
    settings: Settings,
    show: Callable[[str | Listing], object],
) -> SiteReport:
    """Return the survey. A server's searches are tried, and passed to `show`, before it begins."""
    urls = [source for source in sources if source.lower().startswith(("http://", "https://"))]
    if (urls and len(sources) > 1) or (patients and not urls):
        raise InputError("give either files, or one server's URL and any --patient on it")
    now = datetime.now(UTC)
    if urls:
        sample = _from_server(urls[0], patients, size, settings, now, show)
    else:
        sample = map(Sampled, read_charts(sources, settings.site, now, keep_unmapped=True))
    return survey(sample, settings.site, settings.assessor(), size, settings.pilot.units or ())


def write_map(path: Path, report: SiteReport, site: Site) -> None:
    """Write a new file that only its owner can read, since it quotes patients' records."""
    rows = [*report.unmapped, *mapped_already(site.codes)]
    try:
        path.touch(mode=0o600, exist_ok=False)
        # With a BOM, which is how a spreadsheet tells UTF-8.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(file, MapRow.__struct_fields__, map(asdict, rows))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _from_server(
    url: str,
    patients: Sequence[str],
    size: int,
    settings: Settings,
    now: datetime,
    show: Callable[[str | Listing], object],
) -> Iterator[Sampled]:
    server = settings.server(url) or FhirServer.model_construct(url=url)
    client = own_client(server)
    client.check_version()
    try:
        if not patients:
            source, mrn_system = server.census or census.SEARCH, settings.schedule.mrn_system
            found = census.read(source, client, settings.site, mrn_system)
            for warning in found.warnings:
                show(f"Census: {warning}")
            patients = sorted(found.listings) or recent_patients(client)
            if len(found.listings) in range(1, size):  # one ward is too small a sample
                with suppress(RejectedError, RefusedError):
                    patients = list(dict.fromkeys([*patients, *recent_patients(client)]))
    except RejectedError as error:
        raise InputError(
            f"{error}; name patients with --patient, or set the server's census"
        ) from None
    if patients:
        scopes = scopes_of(server)
        for part in probe(client, patients[0], settings.site, now, server.write_back, scopes):
            show(part)
    tried = patients[: size * PATIENTS_TRIED_FOR_A_STAY]
    for sampled in from_server(client, tried, settings.site, now):
        sampled.patient.record.timestamp = now.isoformat()  # it is read again, as if a file
        yield sampled
