"""Sorts one piece of a file by patient. No piece depends on another, so any process can do it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import msgspec

from fhir_mapping.chart.dosage import stated_rate
from fhir_mapping.chart.infusions import drug_in
from fhir_mapping.chart.observations import is_of_use
from fhir_mapping.export.files import MAX_DOCUMENT_BYTES, Piece
from fhir_mapping.export.merges import Merges
from fhir_mapping.export.packing import pack
from fhir_mapping.export.saved_pages import SavedPages
from fhir_mapping.export.shared import SHARED_TYPES, Origin, SharedRow
from fhir_mapping.r4 import resources as fhir
from fhir_mapping.r4.record import entries
from fhir_mapping.r4.retractions import RETRACTED, is_retraction
from fhir_mapping.r4.times import in_order
from fhir_mapping.terminology.concepts import CodeTable

_URN = re.compile(r'"(urn:[^"]+)"')
_encode = msgspec.json.Encoder().encode


class FileProblem(NamedTuple):
    """A resource that cannot be used. `line` is 0 in a file that is one document."""

    file: str
    line: int
    cause: str
    is_damage: bool
    """It is not even JSON, as when a download was cut short, so more may have been lost."""

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.cause}"


class Links(msgspec.Struct):
    """The shared resources that a patient's own refer to, and what their Bundles said."""

    wanted: set[tuple[str, int]] = set()
    aliases: dict[str, str] = {}
    timestamp: str = ""


@dataclass
class SortedPiece:
    batches: list[tuple[str, bytes, bytes | None]] = field(default_factory=list)
    """Each patient's id, packed resources and encoded `Links`."""
    shared: list[SharedRow] = field(default_factory=list)
    problems: list[FileProblem] = field(default_factory=list)
    merges: Merges = field(default_factory=Merges)
    pages: SavedPages = field(default_factory=SavedPages)


def sort_piece(codes: CodeTable | None, numbered: tuple[int, Piece]) -> SortedPiece:
    """With `codes`, what no score would read is left out."""
    number, piece = numbered
    # No piece can hold as many Bundles as bytes, so two pieces never share a scope.
    sorter, loose = _Sorter(codes, first_scope=1 + number * MAX_DOCUMENT_BYTES), Origin()
    for line, resource in piece.resources():
        for cause in sorter.add(resource, loose):
            is_damage = isinstance(resource, fhir.Unreadable) and not resource.is_json
            sorter.result.problems.append(FileProblem(piece.file, line, cause, is_damage))
    return sorter.finish()


class _Sorter:
    def __init__(self, codes: CodeTable | None, first_scope: int) -> None:
        self.result = SortedPiece()
        self._codes, self._scopes = codes, count(first_scope)
        self._resources: defaultdict[str, list[fhir.Resource]] = defaultdict(list)
        self._links: defaultdict[str, Links] = defaultdict(Links)

    def add(self, resource: fhir.Resource, origin: Origin) -> Sequence[str]:
        """Return a line for each resource that cannot be used."""
        if type(resource) is fhir.Observation:  # nearly all of an export, so it goes the short way
            if self._codes and not (
                is_of_use(resource, self._codes) or resource.status in RETRACTED
            ):
                return ()
            if resource.specimen is None and (patient := origin.owner(resource.subject)):
                self._resources[patient].append(resource)
                return ()
            return self._add_clinical(resource, origin)
        if isinstance(resource, fhir.Bundle):
            return self._add_bundle(resource)
        if isinstance(resource, fhir.Patient):
            if not resource.id:
                return ["a Patient has no id"]
            self.result.merges.note(resource, origin.aliases)
            self._resources[resource.id].append(resource)
        elif (kind := type(resource).__name__) in SHARED_TYPES:
            self.result.shared += origin.rows(kind, resource)
        return self._add_clinical(resource, origin) if isinstance(resource, fhir.Clinical) else ()

    def finish(self) -> SortedPiece:
        links = {patient: _encode(found) for patient, found in self._links.items()}
        for patient in sorted(self._resources.keys() | links.keys()):
            self.result.batches.append(
                (patient, pack(self._resources[patient]), links.get(patient))
            )
        return self.result

    def _add_clinical(self, resource: fhir.Clinical, origin: Origin) -> Sequence[str]:
        if self._codes and _is_another_drug(resource, self._codes):
            return ()
        patient = origin.owner(resource.subject)
        if patient:
            if wanted := origin.wanted_by(resource):
                self._links[patient].wanted.update(wanted)
            self._resources[patient].append(resource)
        if isinstance(resource, fhir.Unreadable):
            if resource.type in SHARED_TYPES:
                self.result.shared += origin.rows(resource.type, resource)
            return [resource.problem]
        if not resource.subject.reference:
            return [f"{resource.source} does not refer to its patient"]
        return ()

    def _add_bundle(self, bundle: fhir.Bundle) -> list[str]:
        resources, aliases = entries(bundle)
        urls = {
            entry.resource.id: entry.full_url
            for entry in bundle.entry
            if isinstance(entry.resource, fhir.Patient) and entry.full_url.startswith("http")
        }
        origin = Origin(aliases=aliases, patient_urls=urls)
        subjects = {r.subject for r in resources if isinstance(r, fhir.Clinical)}
        patients = {origin.owner(subject) for subject in subjects} - {""}
        if patients:
            origin.scope = next(self._scopes)
        # Each patient gets only the aliases that they use, or the cost would grow as the square.
        units = _aliases_in((r for r in resources if isinstance(r, fhir.Location)), aliases)
        for each in resources if aliases else ():
            if isinstance(each, fhir.Clinical) and (owner := origin.owner(each.subject)):
                self._links[owner].aliases |= _aliases_in([each], aliases)
        for patient in patients:
            links = self._links[patient]
            links.aliases |= units
            links.timestamp = max(_made_at(bundle), links.timestamp, key=in_order)
            if len(patients) == 1:
                self._resources[patient] += filter(_names_nobody, resources)
        self.result.pages.note(bundle, patients)
        return [problem for resource in resources for problem in self.add(resource, origin)]


def _made_at(bundle: fhir.Bundle) -> str:
    searched_at = bundle.meta.last_updated if bundle.meta and bundle.type == "searchset" else ""
    return bundle.timestamp or searched_at


def _aliases_in(resources: Iterable[fhir.Resource], aliases: dict[str, str]) -> dict[str, str]:
    named = _URN.findall(_encode(list(resources)).decode())
    return {url: aliases[url] for url in named if url in aliases}


def _is_another_drug(resource: fhir.Clinical, codes: CodeTable) -> bool:
    """Any infusion is kept: it may be a vasopressor, and shows that one would have been seen."""
    return (
        isinstance(resource, fhir.MedicationAdministration)
        and resource.medication_reference is None
        and not is_retraction(resource)
        and not stated_rate(resource.dosage)
        and not drug_in([resource.medication_codeable_concept], codes)
    )


def _names_nobody(resource: fhir.Resource) -> bool:
    nameless = isinstance(resource, fhir.Unreadable) and not resource.subject.reference
    return nameless and not resource.source.startswith(tuple(SHARED_TYPES))
