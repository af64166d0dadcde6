"""The entries of a site's settings and code map that match nothing, as misspelt ones do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import chain
from typing import get_args

from msgspec import Struct
from msgspec.structs import astuple

from fhir_mapping import PatientCharts
from fhir_mapping.chart import values
from fhir_mapping.doctor.report import Unmatched
from fhir_mapping.r4.datatypes import CodeableConcept, Coding
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import AnyResource, Encounter, Observation, Resource
from fhir_mapping.site import Site
from fhir_mapping.stays.admission_types import admission_kinds, names_of
from fhir_mapping.stays.icu_units import place_names, plain_name
from fhir_mapping.terminology.concepts import IGNORED, SYSTEMS, WORDING, Key

ICU_UNITS, PILOT_UNITS, CODE_MAP = "icu_units", "pilot.units", "code_map"
_KINDS = [kind for kind in get_args(AnyResource) if issubclass(kind, Resource)]


class UnmatchedSettings:
    def __init__(self, site: Site, pilot_units: Sequence[str]) -> None:
        self._entries = {
            ICU_UNITS: site.icu_units,
            PILOT_UNITS: pilot_units,
            "elective_codes": site.elective_codes,
        }
        self._map = {key: c for key, c in site.codes.site_map.items() if c != IGNORED}
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._codes: set[Key] = set()

    def add(self, patient: PatientCharts) -> None:
        record, encounters = patient.record, patient.record.all(Encounter)
        self._seen[ICU_UNITS] |= place_names(encounters, record)
        self._seen[PILOT_UNITS] |= {plain_name(stay.unit) for stay in patient.stays()}
        for encounter in encounters:
            self._seen["elective_codes"] |= names_of(admission_kinds(encounter))
        for code in set(_codes_in(record)) if self._map else ():
            self._codes.update(_comparable(c.system, c.code) for c in code.coding)
            self._codes.update(_comparable("", text) for text in (*code.wordings, *code.codes))

    def rows(self) -> Iterator[Unmatched]:
        for setting, entries in self._entries.items():
            for entry in entries:
                if plain_name(entry) not in self._seen[setting]:
                    close = get_close_matches(plain_name(entry), self._seen[setting], n=1)
                    hint = f'; did you mean "{close[0]}"?' if close else ""
                    yield Unmatched(setting, entry, f"matches nothing in this sample{hint}")
        rows = {_comparable(*key): (key[1], concept) for key, concept in self._map.items()}
        for key, (code, concept) in rows.items():
            if key not in self._codes:
                yield Unmatched(CODE_MAP, code, f"is mapped to {concept}, and not in this sample")


def _comparable(system: str, code: str) -> Key:
    is_text = not system or system.startswith(WORDING)
    return ("", plain_name(code)) if is_text else (SYSTEMS.get(system, system), code)


def _codes_in(record: Record) -> Iterator[CodeableConcept]:
    """Yield every code and charted wording."""
    for resource in chain.from_iterable(map(record.all, _KINDS)):
        if isinstance(resource, Observation):  # too many to walk through whole
            parts: list[values.Valued] = [resource, *resource.component]
            for part in parts:
                yield part.code
                if part.value_quantity is None and (value := values.as_concept(part)):
                    yield value
        else:
            yield from _codes_within([resource])


def _codes_within(elements: Iterable[object]) -> Iterator[CodeableConcept]:
    for element in elements:
        if isinstance(element, CodeableConcept | Coding):
            yield CodeableConcept((element,)) if isinstance(element, Coding) else element
        elif isinstance(element, Struct | tuple):
            yield from _codes_within(astuple(element) if isinstance(element, Struct) else element)
