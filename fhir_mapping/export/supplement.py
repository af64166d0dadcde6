"""What a live read sees and `$export` leaves out: whole resource types, and notes' attachments."""

from collections.abc import Iterator, Set
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from fhir_mapping.chart.notes import renditions
from fhir_mapping.client import FhirClient
from fhir_mapping.errors import FhirError, UnavailableError
from fhir_mapping.export.files import read_pieces
from fhir_mapping.live import queries, references
from fhir_mapping.live.offered import ruled_out
from fhir_mapping.live.prefetch import Prefetch
from fhir_mapping.live.queries import Query
from fhir_mapping.live.results import SearchResults
from fhir_mapping.r4 import resources as fhir
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.references import referred_to
from fhir_mapping.site import Site
from fhir_mapping.terminology.note_codes import is_on_arrival, note_kind

ATTACHMENTS_AT_A_TIME = 32
R = TypeVar("R", bound=fhir.Resource)


def save_searches(client: FhirClient, folder: Path, site: Site, requested: Set[str]) -> set[str]:
    """Search each patient for the types that were not exported. Return those not offered at all.

    Oracle Health exports neither infusions nor orders, though it has both. `requested` are the
    types that the server agreed to export.
    """
    searched = folder / "Searched.ndjson"
    searched.unlink(missing_ok=True)
    patients = [patient.id for patient in _saved(folder, fhir.Patient)]
    needed = [query for query in queries.for_chart(site) if query.kind is not fhir.Observation]
    absent = [q for q in needed if not any(folder.glob(f"{q.name}.*ndjson*"))]
    lacking = {query.name for query in absent if ruled_out(client, query)}
    left_out = [query for query in absent if query.name not in lacking | requested]
    with searched.open("wb") as file:
        for patient in patients if left_out else ():
            file.writelines(map(_line, _resources_of(client, site, patient, left_out)))
    return lacking


def save_attachments(client: FhirClient, folder: Path, site: Site) -> None:
    """One that is gone or withheld is left out, and its stay's note is then reported unreadable."""
    attachments = []
    for document in _saved(folder, fhir.DocumentReference):
        found = renditions(document)
        if is_on_arrival(note_kind(document, site.codes)) and found and not found[0].data:
            attachments += [each for each in found if not each.url.startswith("#")]
    with (folder / "Attachments.ndjson").open("wb") as file:
        for start in range(0, len(attachments), ATTACHMENTS_AT_A_TIME):
            some = attachments[start : start + ATTACHMENTS_AT_A_TIME]
            results = client.gather([partial(client.download, each) for each in some])
            for attachment, result in zip(some, results, strict=True):
                if isinstance(result, UnavailableError):
                    raise result
                if isinstance(result, fhir.Binary):
                    # Under its whole URL, since the last part of that may be the same for all.
                    file.write(_line(replace(result, id=attachment.url)))


def _resources_of(
    client: FhirClient, site: Site, patient: str, asked: list[Query]
) -> list[fhir.Resource]:
    record = Record(patient, client.base)
    results = SearchResults(record, site, client, Prefetch({}, client.profile))
    results.ask(asked)
    for error in results.failures.values():
        raise FhirError(f"{error}, which the export leaves out; `icu-risk doctor` says what to do")
    found = [resource for query in asked for resource in record.all(query.kind)]
    references.read(client, record, referred_to(*found))
    subject = Reference(f"Patient/{patient}")
    unreadable = (replace(each, subject=subject) for each in record.unreadable)
    return [*found, *record.all(fhir.Medication), *record.all(fhir.Device), *unreadable]


def _saved(folder: Path, kind: type[R]) -> Iterator[R]:
    prefixes = (kind.__name__, "Resource", "Searched")
    for path in sorted(p for prefix in prefixes for p in folder.glob(f"{prefix}.*ndjson*")):
        for piece in read_pieces(path):
            yield from (each for _, each in piece.resources() if isinstance(each, kind))


def _line(resource: fhir.Resource) -> bytes:
    return msgspec.json.encode(resource) + b"\n"
