"""Entries that were withdrawn by a copy under a new id, as append-only feeds do it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Raw

from fhir_mapping.r4.datatypes import CodeableConcept, Identifier, Period, Quantity
from fhir_mapping.r4.resources import Clinical, Condition, DocumentReference, Observation
from fhir_mapping.r4.times import in_order

ENTERED_IN_ERROR = "entered-in-error"
RETRACTED = {ENTERED_IN_ERROR, "cancelled"}

# The beginnings of the names of the fields that say what an entry states, and for when.
_WHAT = (
    "code",
    "type",
    "medication",
    "device",
    "value",
    "component",
    "dosage",
    "order_detail",
    "provision",
    "content",
)
_WHEN = ("effective", "performed", "occurrence", "onset", "timing", "period", "authored", "date")


class Twins(NamedTuple):
    """The ids of the entries that share an identifier with a retraction, and agree with it."""

    withdrawn: set[str]
    uncertain: set[str]
    """The retraction has no value, so these may be the error or its correction."""


def is_retraction(entry: Clinical) -> bool:
    match entry:
        case Observation():
            return entry.status in RETRACTED
        case Condition():
            return ENTERED_IN_ERROR in entry.verification_status.codes
        case DocumentReference():
            return ENTERED_IN_ERROR in (entry.status, entry.doc_status)
    return entry.status == ENTERED_IN_ERROR


def twins(entries: Sequence[Clinical]) -> Twins:
    """An identifier alone proves nothing: a panel's results share one, and so does a correction."""
    by_identifier = defaultdict(list)
    for retraction in filter(is_retraction, entries):
        for key in _identifiers(retraction):
            by_identifier[key].append(retraction)
    found = Twins(set(), set())
    for entry in entries if by_identifier else ():
        for retraction in (r for key in _identifiers(entry) for r in by_identifier.get(key, ())):
            if is_retraction(entry) or _was_entered_again(entry, retraction):
                continue
            ours, theirs = _stated(entry), _stated(retraction)
            if all(_agree(ours[name], theirs[name]) for name in ours.keys() & theirs.keys()):
                whole = all(name in theirs for name in ours if name.startswith(_WHAT))
                (found.withdrawn if whole else found.uncertain).add(entry.id)
    return found


def _identifiers(entry: Clinical) -> set[tuple[str, str]]:
    written = getattr(entry, "identifier", ())
    if isinstance(written, Raw):
        try:
            written = msgspec.json.decode(written, type=list[Identifier])
        except (msgspec.ValidationError, UnicodeDecodeError):
            return set()
    return {(each.system, each.value) for each in written if each.value}


def _was_entered_again(entry: Clinical, retraction: Clinical) -> bool:
    entered, retracted = _written_at(entry), _written_at(retraction)
    return bool(entered and retracted and entered > retracted)


def _written_at(entry: Clinical) -> datetime | None:
    return in_order(entry.meta.last_updated) if entry.meta and entry.meta.last_updated else None


def _stated(entry: Clinical) -> dict[str, object]:
    blank = type(entry)()
    return {
        name: in_order(value) if isinstance(value, str) and name.startswith(_WHEN) else value
        for name in entry.__struct_fields__
        if name.startswith(_WHAT + _WHEN)
        and (value := getattr(entry, name)) != getattr(blank, name)
    }


def _agree(one: object, other: object) -> bool:
    match one, other:
        case CodeableConcept() as a, CodeableConcept() as b:
            return bool(a.codes & b.codes - {""}) if a.coding and b.coding else a.label == b.label
        case Quantity() as a, Quantity() as b:
            return a.value == b.value
        case Period() as a, Period() as b:
            return in_order(a.start) == in_order(b.start)
    return one == other
