"""Every element that FHIR defines on what we read has a decision, and the structs obey it."""

import re
from typing import get_args

import pytest
from fhir.resources.R4B import get_fhir_model_class
from fhir.resources.R4B.backboneelement import BackboneElement
from msgspec.structs import fields

from fhir_mapping.r4 import resources
from fhir_mapping.r4.datatypes import Element
from fhir_mapping.r4.elements import decisions, tables

KINDS = [kind for kind in get_args(resources.AnyResource) if kind is not resources.Unreadable]


def defined(model):
    """Return each element's name, with its model if it is a backbone element."""
    found = {}
    for field in model.model_fields.values():
        if (field.json_schema_extra or {}).get("element_property"):
            named = re.search(r"(\w+)Type\b", str(field.annotation))
            part = get_fhir_model_class(named[1]) if named else None
            is_part = part and issubclass(part, BackboneElement)
            # These two are data types, though FHIR derives them from BackboneElement.
            found[field.alias] = part if is_part and named[1] not in ("Timing", "Dosage") else None
    return found


def struct_in(annotation):
    options = (annotation, *get_args(annotation))
    return next(each for each in options if isinstance(each, type) and issubclass(each, Element))


def walk(path, model, struct):
    """Yield each resource type, and each backbone element that is read."""
    yield path, model, struct
    ours = {field.encode_name: field.type for field in fields(struct)}
    for name, part in defined(model).items():
        if part and part is not model and name in ours and decisions(path).get(name) == "read":
            yield from walk(f"{path}.{name}", part, struct_in(ours[name]))


PARTS = [p for k in KINDS for p in walk(k.__name__, get_fhir_model_class(k.__name__), k)]
each_part = pytest.mark.parametrize(("path", "model", "struct"), PARTS, ids=[p[0] for p in PARTS])


@each_part
def test_every_element_has_one_decision(path, model, struct):
    table = tables()[path]
    names = " ".join([table.read, table.doubt, *table.irrelevant.values()]).split()
    assert set(defined(model)) - set(decisions(path)) == set()
    assert set(names) - set(defined(model)) == set()
    assert len(names) == len(set(names))
    assert set(table.harmless) <= set(table.doubt.split())


@each_part
def test_the_struct_has_what_is_read_or_leaves_doubt_and_nothing_else(path, model, struct):
    needed = {name for name in defined(model) if decisions(path).get(name) in ("read", "doubt")}
    ours = {field.encode_name for field in fields(struct)}
    inherited = {field.encode_name for field in fields(resources.Clinical)}
    assert needed - ours == set()
    assert ours - needed - inherited == set()


def test_no_table_is_left_over():
    assert set(tables()) == {"Resource", "BackboneElement", *(path for path, _, _ in PARTS)}
