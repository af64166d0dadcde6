"""Finds the resources that are not understood whole. `data/elements.toml` has the decisions."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct, convert
from msgspec.structs import fields

from fhir_mapping.r4.datatypes import CodeableConcept, Element
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.references import FOLLOWED, referred_to
from fhir_mapping.r4.resources import Resource

POSSIBLY_RETRACTED = "identifier, which a retracted entry shares"


class Decisions(Struct, frozen=True, forbid_unknown_fields=True):
    """The elements of one resource type or backbone element, as names between spaces."""

    read: str = ""
    doubt: str = ""
    harmless: dict[str, list[str]] = {}
    irrelevant: dict[str, str] = {}

    def by_element(self) -> dict[str, str]:
        groups = {"read": self.read, "doubt": self.doubt}
        groups["irrelevant"] = " ".join(self.irrelevant.values())
        return {name: decision for decision, names in groups.items() for name in names.split()}


class _Checks(NamedTuple):
    doubt: list[tuple[str, str, Sequence[str]]]
    """Each field, its name in FHIR, and its harmless values."""
    parts: list[tuple[str, str]]
    """Each field that holds backbone elements, and their path."""


@cache
def tables() -> dict[str, Decisions]:
    text = (files(__package__) / "data" / "elements.toml").read_text("utf-8")
    return convert(tomllib.loads(text), dict[str, Decisions])


def decisions(path: str) -> dict[str, str]:
    """Return `read`, `doubt` or `irrelevant` for each element under a path such as `Patient`."""
    common = tables()["BackboneElement" if "." in path else "Resource"]
    return common.by_element() | tables()[path].by_element()


def not_understood(record: Record, kind: type[Resource]) -> dict[str, str]:
    """Return the source of each resource in doubt, with the element that is the cause."""
    found = dict.fromkeys(record.possibly_retracted(kind), POSSIBLY_RETRACTED)
    resources = record.all(kind)
    kinds = {kind, *FOLLOWED.get(kind, {}).values()}
    if not any(_first_doubt(record.all(each), each.__name__) for each in kinds):  # as is usual
        resources = list(filter(attrgetter("contained"), resources))
    for resource in resources:
        if element := _in_resource(resource, record):
            # A panel's doubt is its members' too.
            members = (record.id_of(ref) for each, ref in referred_to(resource) if each is kind)
            found |= {f"{kind.__name__}/{each}": element for each in (resource.id, *members)}
    return found


def _in_resource(resource: Resource, record: Record) -> str:
    """Look in the resource itself, and in the Specimen, Medication or the like that it needs."""
    needed = (
        record.resolve(kind, reference, resource)
        for kind, reference in referred_to(resource)
        if kind is not type(resource) or reference.reference.startswith("#")
    )
    elements = (_first_doubt([each], type(each).__name__) for each in (resource, *needed) if each)
    return next(filter(None, elements), "")


def _first_doubt(parts: Sequence[Element], path: str) -> str:
    """Return an element that leaves one of these in doubt. It is quick for thousands at a time."""
    if not parts:
        return ""
    checks = _checks(type(parts[0]), path)
    for field, name, harmless in checks.doubt:
        if not all(_is_among(value, harmless) for value in _present(field, parts)):
            return f"{path}.{name}"
    for field, inner_path in checks.parts:
        inner = _present(field, parts)
        if inner and type(inner[0]) is tuple:
            inner = list(chain.from_iterable(inner))
        if element := _first_doubt(inner, inner_path):
            return element
    return ""


def _present(field: str, parts: Sequence[Element]) -> list[Any]:
    return list(filter(None, map(attrgetter(field), parts)))


def _is_among(value: object, harmless: Sequence[str]) -> bool:
    said = [*value.codes, *value.wordings] if isinstance(value, CodeableConcept) else [value]
    return any(isinstance(each, str) and each.lower() in harmless for each in said)


@cache
def _checks(kind: type[Element], path: str) -> _Checks:
    decided, checks = decisions(path), _Checks([], [])
    for field in fields(kind):
        name = field.encode_name
        if decided.get(name) == "doubt":
            checks.doubt.append((field.name, name, tables()[path].harmless.get(name, ())))
        elif path.endswith(f".{name}"):  # a provision's provisions
            checks.parts.append((field.name, path))
        elif f"{path}.{name}" in tables():
            checks.parts.append((field.name, f"{path}.{name}"))
    return checks
