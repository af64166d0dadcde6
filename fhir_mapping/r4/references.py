"""Which references are followed. Files, live servers and exports all go by this one table."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from fhir_mapping.r4 import resources as fhir
from fhir_mapping.r4.datatypes import Reference

Wanted: TypeAlias = tuple[type[fhir.Resource], Reference]

FOLLOWED: dict[type[fhir.Resource], dict[str, type[fhir.Resource]]] = {
    fhir.Encounter: {"location.location": fhir.Location},
    fhir.Location: {"part_of": fhir.Location},
    fhir.Observation: {"specimen": fhir.Specimen, "has_member": fhir.Observation},
    fhir.DeviceUseStatement: {"device": fhir.Device},
    fhir.MedicationAdministration: {"medication_reference": fhir.Medication},
    fhir.MedicationRequest: {"medication_reference": fhir.Medication},
    fhir.MedicationStatement: {"medication_reference": fhir.Medication},
}
"""For each type, the path to each reference, and what it refers to."""


def referred_to(*resources: fhir.Resource) -> Iterator[Wanted]:
    """Yield the type of each resource that these need, and the reference to it."""
    for resource in resources:
        for path, kind in FOLLOWED.get(type(resource), {}).items():
            for reference in _at(resource, path):
                if reference.reference or reference.identifier:
                    yield kind, reference


def _at(holder: object, path: str) -> Sequence[Reference]:
    name, _, rest = path.partition(".")
    value = getattr(holder, name) or ()
    values = value if type(value) is tuple else (value,)
    return [reference for each in values for reference in _at(each, rest)] if rest else values
