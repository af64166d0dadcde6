"""Who may be in ICU. A census only names patients: their own record says whether and when."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from fhir_mapping.client import FHIR_ID, FhirClient
from fhir_mapping.errors import FhirError, IncompleteError, RefusedError, RejectedError
from fhir_mapping.live import references
from fhir_mapping.live.record_numbers import find_by_record_number
from fhir_mapping.live.search import fhir_time
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.record import Record, patient_id_in
from fhir_mapping.r4.resources import Clinical, Encounter, Group, List, Location, Unreadable
from fhir_mapping.site import Site
from fhir_mapping.stays.icu_units import may_be_in_icu, unmatched_units
from scoring.errors import InputError
from scoring.spreadsheet import CsvRow, read_rows

SEARCH = "encounters"
_LISTED = "listed"
_OVER = {"finished", "cancelled", "entered-in-error"}
_MRN_COLUMNS = ("mrn", "record_number", "medical_record_number")
_PAGE = {"_count": "200"}
_WITH_PLACES = {"_include": "Encounter:location", "_include:iterate": "Location:partof"}


class Census(NamedTuple):
    listings: dict[str, str]
    """Each patient's id, with a digest that changes whenever their entry in the census does."""
    warnings: tuple[str, ...] = ()
    """Clauses in lower case, which name no patient."""


def read(
    source: str,
    client: FhirClient,
    site: Site,
    mrn_system: str | None = None,
    known: Mapping[str, str] = {},
) -> Census:
    """`known` holds earlier listings that are still trusted, whose MRNs and Encounters are not
    looked up again.
    """
    kind, _, resource_id = source.partition("/")
    if source == SEARCH:
        return _search(client, site, {"status": "in-progress"}, _OVER)
    if kind == "List":
        entries = client.read(List, resource_id).entry
        return _named(client, [entry.item for entry in entries if not entry.deleted], known)
    if kind == "Group":
        members = client.read(Group, resource_id).member
        return _named(client, [member.entity for member in members if not member.inactive], known)
    if Path(source).exists():
        return _read_file(Path(source), client, mrn_system, known)
    raise InputError(f"the census {source} is not `{SEARCH}`, List/ID, Group/ID or a file")


def unit_warnings(record: Record, site: Site) -> tuple[str, ...]:
    """Name each entry of `site.icu_units` that is no place in the record's Encounters."""
    return _unit_warnings(record.all(Encounter), record, site)


def in_icu_since(time: datetime, client: FhirClient, site: Site) -> set[str]:
    """Those who have left since then too."""
    return set(_search(client, site, {"date": f"ge{fhir_time(time)}"}).listings)


def _read_file(
    path: Path, client: FhirClient, mrn_system: str | None, known: Mapping[str, str]
) -> Census:
    rows = [row for row in read_rows(path, [("patient_id", *_MRN_COLUMNS)]) if not row.is_total]
    patients, skipped = _patient_ids([row for row in rows if row["patient_id"]])
    numbers = {
        row[column]: row.where
        for row in rows
        for column in _MRN_COLUMNS
        if row[column] and not row["patient_id"]
    }
    if rows and not (patients or numbers):
        raise InputError(skipped[0] if skipped else f"{path}: no row has a patient_id or an mrn")
    found, warnings = find_by_record_number(client, numbers, mrn_system, known)
    return Census(found | dict.fromkeys(patients, _LISTED), (*skipped, *warnings))


def _patient_ids(rows: list[CsvRow]) -> tuple[set[str], list[str]]:
    """Return the ids, and a warning for each row that has other text there, such as a title."""
    ids = [row["patient_id"].removeprefix("Patient/") for row in rows]
    has_numbered_ids = any(FHIR_ID.fullmatch(each) and not each.isalpha() for each in ids)
    patients, warnings = set(), []
    for row, text in zip(rows, ids, strict=True):
        is_title = has_numbered_ids and text.isalpha() and len(row.filled) == 1
        if FHIR_ID.fullmatch(text) and not is_title:
            patients.add(text)
        else:
            warnings.append(f"the patient_id at {row.where} is not a FHIR id")
    return patients, warnings


def _named(client: FhirClient, items: list[Reference], known: Mapping[str, str]) -> Census:
    """A list may name Encounters, each of which is read once. One that is gone names nobody."""
    listings = dict.fromkeys((patient_id_in(item, {}) for item in items), _LISTED)
    visits = {f"Encounter/{i.id}": i.id for i in items if "/Encounter/" in f"/{i.reference}"}
    listings |= {patient: listing for patient, listing in known.items() if listing in visits}
    new = sorted(visits.keys() - listings.values())
    read = client.gather([partial(client.read, Encounter, visits[visit]) for visit in new])
    for visit, found in zip(new, read, strict=True):
        if isinstance(found, Encounter):
            patient = patient_id_in(found.subject, {})
            listings[patient] = max(visit, listings.get(patient, ""))
        elif not isinstance(found, RejectedError):
            raise found
    listings.pop("", None)
    if items and not listings:
        raise FhirError("the census refers to no Patient or Encounter by its id")
    return Census(listings)


def _search(
    client: FhirClient, site: Site, criteria: dict[str, str], left_out: Collection[str] = ()
) -> Census:
    """`left_out` holds the statuses that only a server that ignores the criteria would send."""
    try:
        pages = list(client.pages(Encounter, criteria | _PAGE | _WITH_PLACES))
    # Microsoft's server cuts a long list of included resources short, and warns of it.
    except (RejectedError, RefusedError, IncompleteError):
        pages = list(client.pages(Encounter, criteria | _PAGE))
    found = [resource for page in pages for resource in page.resources]
    encounters = [r for r in found if isinstance(r, Encounter) and r.status not in left_out]
    places = Record("", client.base)
    places.add(*(resource for resource in found if isinstance(resource, Location)))
    try:
        references.read_locations(client, places, encounters)
    except RefusedError:
        if not site.icu_units:  # which stand in for the Locations' types
            raise
    in_icu = [encounter for encounter in encounters if may_be_in_icu(encounter, places, site)]
    warnings = _unit_warnings(encounters, places, site)
    if encounters and not in_icu:
        warnings += ("no Encounter in progress is in a recognised ICU; check site.icu_units",)
    unreadable = (resource for resource in found if isinstance(resource, Unreadable))
    return Census(_digests([*in_icu, *unreadable]), warnings)


def _unit_warnings(encounters: list[Encounter], places: Record, site: Site) -> tuple[str, ...]:
    return tuple(
        f'no patient is in "{unit}", which site.icu_units lists; check its spelling'
        for unit in unmatched_units(encounters, places, site)
    )


def _digests(encounters: Iterable[Clinical]) -> dict[str, str]:
    theirs = defaultdict(set)
    for encounter in encounters:
        theirs[patient_id_in(encounter.subject, {})].add(msgspec.json.encode(encounter))
    return {
        patient: hashlib.sha256(b"".join(sorted(encoded))).hexdigest()
        for patient, encoded in theirs.items()
        if patient
    }
