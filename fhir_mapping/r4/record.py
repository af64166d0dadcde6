"""One patient's resources, and the shared ones that they refer to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime
from typing import TypeVar, cast
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from fhir_mapping.r4.datatypes import Meta, Reference
from fhir_mapping.r4.decoding import decode_part
from fhir_mapping.r4.resources import (
    Bundle,
    Clinical,
    Location,
    Observation,
    Patient,
    Resource,
    Unreadable,
)
from fhir_mapping.r4.retractions import RETRACTED, Twins, is_retraction, twins
from fhir_mapping.r4.times import in_order
from scoring.chart import Source

R = TypeVar("R", bound=Resource)

# Between two copies with no version, the one further along its life is the newer.
_STATUS_PRECEDENCE = {
    status: rank
    for rank, statuses in enumerate(
        (
            "final finished completed stopped inactive superseded",
            "amended corrected revoked",
            "cancelled entered-in-error",
        ),
        start=1,
    )
    for status in statuses.split()
}


class Record:
    """Takes resources in any order and with repeats. Those about anyone else are never kept.

    With a `base`, an absolute reference to the same patient id on another server is someone else.
    """

    def __init__(self, patient_id: str, base: str = "") -> None:
        self.patient_id = patient_id
        self.former_ids: set[str] = set()
        """The ids of records that were merged into this one, and may still hold its data."""
        self.unreadable: list[Unreadable] = []
        self.timestamp = ""
        """When the newest Bundle that held this patient was made, if it said."""
        self.not_offered: set[Source] = set()
        """What may be recorded in a resource type that the server or the export lacks."""
        self._base = base.rstrip("/")
        self._resources: defaultdict[type[Resource], dict[str, Resource]] = defaultdict(dict)
        self._ids_by_url: dict[str, str] = {}
        self._has_retractions: set[type[Resource]] = set()
        self._twins: dict[type[Resource], Twins] = {}
        self._listed: Mapping[type[Resource], Sequence[Resource]] = {}

    @property
    def patient(self) -> Patient | None:
        return self.get(Patient, self.patient_id)

    @property
    def problems(self) -> list[str]:
        return [resource.problem for resource in self.unreadable]

    def add(self, *resources: Resource | None) -> None:
        """Keep resources, or the entries of Bundles."""
        own, observations = f"Patient/{self.patient_id}", self._resources[Observation]
        self._twins.clear()
        for resource in resources:
            if type(resource) is Observation and resource.subject.reference == own:
                # Nearly all of a record, so all but a few go the short way.
                is_new = resource.id and resource.id not in observations
                if is_new and resource.status not in RETRACTED:
                    observations[resource.id] = resource
                else:
                    self._keep(resource)
            elif isinstance(resource, Unreadable):
                if not resource.subject.reference or self.is_patient(resource.subject):
                    self.unreadable.append(resource)
            elif isinstance(resource, Clinical):
                if self.is_patient(resource.subject):
                    self._keep(resource)
            elif isinstance(resource, Bundle):
                self._add_entries(resource)
            elif resource and (not isinstance(resource, Patient) or self._is_own_id(resource.id)):
                self._keep(resource)

    def add_aliases(self, ids_by_url: dict[str, str]) -> None:
        """Note the `fullUrl`s that do not end in their resources' ids."""
        self._ids_by_url.update(ids_by_url)

    def all(self, kind: type[R]) -> list[R]:
        """Return those of a type, without any that a copy under another id has withdrawn."""
        if kind in self._listed:
            return cast(list[R], list(self._listed[kind]))
        found = cast(list[R], list(self._resources.get(kind, {}).values()))
        withdrawn = self._twins_of(kind).withdrawn
        return [each for each in found if each.id not in withdrawn] if withdrawn else found

    def listing_only(self, listed: Mapping[type[Resource], Sequence[Resource]]) -> "Record":
        """Return a view in which `all` gives only these of a type. References still find any."""
        view = copy(self)
        view._listed = listed
        return view

    def possibly_retracted(self, kind: type[Resource]) -> list[str]:
        """Return the sources of those that such a copy may have withdrawn."""
        return [f"{kind.__name__}/{each}" for each in self._twins_of(kind).uncertain]

    def get(self, kind: type[R], resource_id: str) -> R | None:
        return cast(R | None, self._resources.get(kind, {}).get(resource_id))

    def id_of(self, reference: Reference) -> str:
        return self._ids_by_url.get(reference.reference) or reference.id

    def resolve(self, kind: type[R], reference: Reference, holder: Resource) -> R | None:
        """What `holder` points to: by URL, version, `urn:uuid`, identifier or containment."""
        if reference.reference.startswith("#"):
            inside = (decode_part(raw) for raw in holder.contained)
            wanted = reference.reference[1:]
            return next((r for r in inside if isinstance(r, kind) and r.id == wanted), None)
        if resource_id := self.id_of(reference):
            return self.get(kind, resource_id)
        if kind is Location and (key := identifier_key(reference)):
            return cast(R | None, next((p for p in self.all(Location) if key in keys(p)), None))
        return None

    def missing(self, kind: type[Resource], references: Iterable[Reference | None]) -> set[str]:
        """The ids that a server could be asked for, among those that are not here yet."""
        ids = {self.id_of(r) for r in references if r and not r.reference.startswith(("#", "urn:"))}
        return {found for found in ids if found and self.get(kind, found) is None}

    def is_patient(self, subject: Reference) -> bool:
        named = patient_id_in(subject, self._ids_by_url)
        if not self._is_own_id(named):
            return False
        absolute = subject.reference.startswith(("http://", "https://"))
        return not (absolute and self._base) or subject.reference.startswith(self._base + "/")

    def _is_own_id(self, patient_id: str) -> bool:
        return patient_id == self.patient_id or patient_id in self.former_ids

    def _add_entries(self, bundle: Bundle) -> None:
        resources, aliases = entries(bundle)
        self.add_aliases(aliases)
        self.add(*resources)

    def _twins_of(self, kind: type[Resource]) -> Twins:
        if kind not in self._twins:
            held = self._resources[kind].values() if kind in self._has_retractions else ()
            self._twins[kind] = twins([each for each in held if isinstance(each, Clinical)])
        return self._twins[kind]

    def _keep(self, resource: Resource) -> None:
        if isinstance(resource, Clinical) and is_retraction(resource):
            self._has_retractions.add(type(resource))
        if isinstance(resource, Patient):
            self.former_ids |= linked_ids(resource, "replaces", self._ids_by_url) - {
                self.patient_id
            }
        kept = self._resources[type(resource)]
        key = resource.id or msgspec.json.encode(resource).decode()
        other = kept.setdefault(key, resource)
        if other is resource or other == resource:
            return
        if _two_people(resource, other):
            cause = "two Patients with different dates of birth have this id"
            self.unreadable.append(Unreadable(id=resource.id, type="Patient", cause=cause))
        kept[key] = max(resource, other, key=lambda r: (_version(r), _tie_break(r)))


def entries(bundle: Bundle) -> tuple[list[Resource], dict[str, str]]:
    """The resources, each with an id if its entry implies one, and the `urn:` names for ids."""
    resources: list[Resource] = []
    aliases = {}
    for url, resource in bundle.with_urls():
        if not resource.id:
            resource = replace(resource, id=Reference(url).id)
        if url.startswith("urn:") and url != f"urn:uuid:{resource.id}":
            aliases[url] = resource.id
        resources.append(resource)
    return resources, aliases


def patient_id_in(subject: Reference, aliases: dict[str, str]) -> str:
    """Empty if the subject is no Patient: a Group or a Device may have the same id as one."""
    url = subject.reference
    if url.startswith("urn:"):
        return aliases.get(url) or subject.id
    return subject.id if "/" not in url or "/Patient/" in f"/{url}" else ""


def linked_ids(patient: Patient, kind: str, aliases: dict[str, str]) -> set[str]:
    """Return the other Patients that this one `replaces`, or is `replaced-by`."""
    linked = {patient_id_in(link.other, aliases) for link in patient.link if link.type == kind}
    return linked - {"", patient.id}


def identifier_key(reference: Reference) -> str:
    """`system|value`, from a logical reference or a conditional one (`Location?identifier=`)."""
    if reference.identifier:
        return f"{reference.identifier.system}|{reference.identifier.value}"
    return unquote(reference.reference.partition("?identifier=")[2])


def keys(location: Location) -> list[str]:
    return [f"{identifier.system}|{identifier.value}" for identifier in location.identifier]


def _version(resource: Resource) -> tuple[int, datetime]:
    meta = resource.meta or Meta()
    counted = meta.version_id.isdecimal() and len(meta.version_id) < 19
    return int(meta.version_id) if counted else 0, in_order(meta.last_updated)


def _tie_break(resource: Resource) -> tuple[int, datetime, bytes]:
    """Ends in the content, so that the order of arrival never decides."""
    issued = in_order(getattr(resource, "issued", ""))
    return _STATUS_PRECEDENCE.get(resource.status, 0), issued, msgspec.json.encode(resource)


def _two_people(one: Resource, other: Resource) -> bool:
    return (
        isinstance(one, Patient)
        and isinstance(other, Patient)
        and one.birth_date != other.birth_date
        and _version(one) == _version(other)
    )
