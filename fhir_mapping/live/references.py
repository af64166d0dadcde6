"""Reads of what a record refers to, since not every server has `_include`."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from fhir_mapping.chart.issues import MappingReport
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.chart.medications import taken_at_home
from fhir_mapping.chart.notes import admission_notes, binary_of, renditions
from fhir_mapping.chart.recognition import concept_of
from fhir_mapping.chart.times import effective_time
from fhir_mapping.client import FhirClient
from fhir_mapping.errors import (
    FhirError,
    NotFoundError,
    OutsideBaseError,
    TooLargeError,
)
from fhir_mapping.live.search import SearchPeriod
from fhir_mapping.r4.datatypes import Attachment, Reference
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.references import Wanted, referred_to
from fhir_mapping.r4.resources import (
    DeviceUseStatement,
    Encounter,
    Location,
    Medication,
    MedicationAdministration,
    Observation,
    Resource,
)
from fhir_mapping.r4.times import has_time_of_day, in_order
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import IGNORED, KnownBy
from scoring.chart import Source, Stay
from scoring.variables import BLOOD_TESTS

MAX_READS = 500
LOCATION_LEVELS = 4
"""Bed, room, unit and the department that the unit is part of."""
FINISHED_ENCOUNTERS = 10
_NEED_A_SPECIMEN = {"po2", "pco2", "pao2", "paco2", "lactate"}
_NOT_IN_A_BED = {"AMB", "VR", "HH", "FLD", "PRENC"}


def read_locations(client: FhirClient, record: Record, encounters: Iterable[Encounter]) -> None:
    """Read the Encounters' places, and what those places are part of."""
    wanted = list(set(referred_to(*encounters)))
    for _ in range(LOCATION_LEVELS):
        for start in range(0, len(wanted), MAX_READS):
            read(client, record, wanted[start : start + MAX_READS])
        places = (record.get(Location, record.id_of(place)) for _, place in wanted)
        wanted = list(set(referred_to(*filter(None, places))))


def read(client: FhirClient, record: Record, wanted: Iterable[Wanted]) -> int:
    """Return how many were missing. A reference to nothing, or elsewhere, stays unresolved."""
    missing = {
        (kind, resource_id)
        for kind, reference in wanted
        if _is_local(reference, client.base)
        for resource_id in record.missing(kind, [reference])
        if _is_readable(client, kind)
    }
    if len(missing) > MAX_READS:
        raise TooLargeError(f"the record refers to more than {MAX_READS} other resources")
    for result in client.gather([partial(_read_one, client, *each) for each in missing]):
        if not isinstance(result, FhirError):
            record.add(result)
        elif not isinstance(result, OutsideBaseError):
            raise result
    return len(missing)


def for_scores(record: Record, site: Site, period: SearchPeriod) -> Iterator[Wanted]:
    referring = (
        each
        for each in record.all(Observation)
        if each.has_member or (each.specimen and _needs_its_specimen(each, site))
    )
    treatments = (*record.all(MedicationAdministration), *record.all(DeviceUseStatement))
    return referred_to(*filter(period.holds, (*referring, *treatments)))


def _needs_its_specimen(observation: Observation, site: Site) -> bool:
    """Most codes say that a test is of blood. A name such as "Creatinine" does not."""
    concept = concept_of(observation, site.codes) or IGNORED
    is_named_test = concept.known_by is not KnownBy.CODE and concept.variable in BLOOD_TESTS
    needs_a_time = concept is not IGNORED and not has_time_of_day(effective_time(observation))
    return is_named_test or needs_a_time or concept.name in _NEED_A_SPECIMEN


def hidden_sources(client: FhirClient | None, record: Record) -> Iterator[Source]:
    """Yield what cannot be told without a Medication or a Device that there is no way to read."""
    uses = (*record.all(MedicationAdministration), *record.all(DeviceUseStatement))
    for kind, reference in referred_to(*uses):
        is_named = kind is Medication and reference.display
        is_absent = record.missing(kind, [reference]) and not is_named
        if is_absent and not (client and _is_readable(client, kind)):
            yield Source.VASOPRESSORS if kind is Medication else Source.VENTILATION


def for_home_medications(record: Record, stay: Stay, site: Site) -> Iterator[Wanted]:
    return referred_to(*taken_at_home(Mapper(record, stay, site, MappingReport())))


def download_notes(
    client: FhirClient, record: Record, stay: Stay, site: Site, which: slice
) -> list[FhirError]:
    """Fetch `which` of each note's renditions. A failure may turn out not to matter."""
    absent: list[Attachment] = [
        attachment
        for document in admission_notes(record, stay, site)
        for attachment in renditions(document)[which]
        if not binary_of(attachment, document, record)
    ]
    results = client.gather([partial(client.download, attachment) for attachment in absent])
    for attachment, result in zip(absent, results, strict=True):
        if not isinstance(result, FhirError):
            record.add(replace(result, id=attachment.url))
    return [result for result in results if isinstance(result, FhirError)]


def _is_readable(client: FhirClient, kind: type[Resource]) -> bool:
    return client.offers(kind.__name__, "read")


def _read_one(client: FhirClient, kind: type[Resource], resource_id: str) -> Resource | None:
    cache = client.memory.locations()
    if kind is Location and client.background and resource_id in cache:
        return cache[resource_id]
    try:
        resource = client.read(kind, resource_id)
    except NotFoundError:
        # A gateway says 404 too. Only a search that is answered shows that there is no such thing.
        found = client.search(kind, {"_id": resource_id})
        return next((each for each in found if each.id == resource_id), None)
    if resource.id != resource_id:
        raise FhirError(f"the FHIR server answered with another {kind.__name__}")
    if isinstance(resource, Location) and client.background:
        cache[resource_id] = resource
    return resource


def recent_encounters(record: Record) -> list[Encounter]:
    stays = [e for e in record.all(Encounter) if e.class_.code not in _NOT_IN_A_BED]
    ongoing = {e.id for e in stays if e.status != "finished" and not e.period.end}
    placed = sorted(
        (e for e in stays if e.location), key=lambda e: in_order(e.period.end or e.period.start)
    )
    latest = placed[-FINISHED_ENCOUNTERS:]
    admissions = ongoing | {record.id_of(e.part_of) or e.id for e in latest}
    return [e for e in placed if admissions & {e.id, record.id_of(e.part_of)}]


def _is_local(reference: Reference, base: str) -> bool:
    return "://" not in reference.reference or reference.reference.startswith(f"{base}/")
