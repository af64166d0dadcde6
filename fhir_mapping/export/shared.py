"""The resources of an export that are about no one patient, and who refers to them."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import msgspec

from fhir_mapping.r4 import resources as fhir
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.record import identifier_key, keys, patient_id_in
from fhir_mapping.r4.references import referred_to

SHARED_TYPES = {"Location", "Medication", "Specimen", "Device", "Binary"}
_NOBODYS_OWN = {"Location", "Medication"}
_NAMES_A_BINARY = re.compile(r"(.*/)?Binary/[^/?]+(/_history/[^/?]+)?|urn:.*")
_EVERYWHERE = 0
"""The scope of a shared resource that came in no patient's Bundle."""

SharedRow: TypeAlias = tuple[str, int, bytes, str | None]
_SCHEMA = """
    CREATE TABLE shared (key TEXT, scope INTEGER, resource BLOB, parent TEXT);
    CREATE INDEX shared_key ON shared (key, scope);
"""


@dataclass
class Origin:
    """The Bundle that a resource came in. Two patients' Bundles may each have a `Binary/1`."""

    scope: int = _EVERYWHERE
    aliases: dict[str, str] = field(default_factory=dict)
    patient_urls: dict[str, str] = field(default_factory=dict)

    def key(self, kind: str, reference: Reference) -> str:
        found = self.aliases.get(reference.reference) or reference.id
        return f"{kind}/{found}" if found else f"{kind}?{identifier_key(reference)}"

    def owner(self, subject: Reference) -> str:
        """An absolute reference that is not the Bundle's Patient's URL is someone else's."""
        url = subject.reference
        kind, _, patient = url.partition("/")
        if kind == "Patient" and "/" not in patient:
            return patient
        patient = patient_id_in(subject, self.aliases)
        own_url = self.patient_urls.get(patient, "")
        elsewhere = own_url and kind in ("http:", "https:")
        return "" if elsewhere and url.partition("/_history/")[0] != own_url else patient

    def wanted_by(self, resource: fhir.Clinical) -> list[tuple[str, int]]:
        """Return the key and scope of each shared resource that this one refers to."""
        wanted = [
            self.key(kind.__name__, reference)
            for kind, reference in referred_to(resource)
            if kind.__name__ in SHARED_TYPES
        ]
        if isinstance(resource, fhir.DocumentReference):
            wanted += (self.key("Binary", reference) for reference in _binaries(resource))
            wanted += (f"Binary/{content.attachment.url}" for content in resource.content)
        return [(key, self.scope) for key in wanted]

    def rows(self, kind: str, resource: fhir.Resource) -> Iterator[SharedRow]:
        """Yield a shared resource under each key by which it may be wanted."""
        names, parent = [f"{kind}/{resource.id}"], None
        if isinstance(resource, fhir.Location):
            names += [f"{kind}?{key}" for key in keys(resource)]
            parent = self.key(kind, resource.part_of)
        for name in names:
            yield name, self.scope, msgspec.json.encode(resource), parent


class SharedResources:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, rows: Iterable[SharedRow]) -> None:
        self._database.executemany("INSERT INTO shared VALUES (?, ?, ?, ?)", rows)

    def find(self, wanted: set[tuple[str, int]]) -> set[bytes]:
        found, queue = set(), list(wanted)
        for key, scope in queue:
            for resource, parent in self._look_up(key, scope):
                found.add(resource)
                if parent and (parent, scope) not in wanted:
                    wanted.add((parent, scope))
                    queue.append((parent, scope))
        return found

    def _look_up(self, key: str, scope: int) -> list[tuple[bytes, str | None]]:
        select = "SELECT resource, parent FROM shared WHERE key = ?"
        for place in dict.fromkeys((scope, _EVERYWHERE)):
            if rows := self._database.execute(f"{select} AND scope = ?", (key, place)).fetchall():
                return rows
        if key.startswith(tuple(_NOBODYS_OWN)):
            return self._database.execute(f"{select} LIMIT 1", (key,)).fetchall()
        return []


def _binaries(document: fhir.DocumentReference) -> Iterator[Reference]:
    """Any other URL, such as `documents/7/content`, may end as every patient's does."""
    urls = (content.attachment.url for content in document.content)
    return (Reference(url) for url in urls if _NAMES_A_BINARY.fullmatch(url))
