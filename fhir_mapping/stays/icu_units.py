"""Which Locations and Encounters are an adult ICU's."""

from collections.abc import Iterable, Iterator

from fhir_mapping.r4.datatypes import CodeableConcept, Period, Reference
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Encounter, EncounterLocation, Location
from fhir_mapping.r4.times import has_time_of_day, in_order
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import SYSTEMS

_DEEPEST_NESTING = 8
_ICU_CONCEPTS = {"icu", "icu_admission"}
_LOCATION_TYPE_SYSTEMS = {"role-code", "hsloc", "snomed", "kontaktart"}
_BED_OR_ROOM = {"bd", "ro"}
# Types that a whole hospital, or any unit in it, may have.
_SILENT_ON_ICU = {"HOSP", "HU", "22232009", "225746001"}


def is_icu_encounter(encounter: Encounter, site: Site) -> bool:
    """Whether the Encounter itself says that it is an ICU stay."""
    stated = (*encounter.type, encounter.service_type, CodeableConcept((encounter.class_,)))
    return _names_icu(stated, site) or has_mimic_identifier(encounter, "icu")


def may_be_in_icu(encounter: Encounter, record: Record, site: Site) -> bool:
    """Whether it names an ICU at all. The record need only hold the Locations."""
    return is_icu_encounter(encounter, site) or any(
        icu_name(entry.location, encounter, record, site) is not None
        for entry in visited(encounter)
    )


def visited(encounter: Encounter) -> list[EncounterLocation]:
    return [
        entry
        for entry in encounter.location
        if entry.status not in ("planned", "reserved") and not has_no_length(entry.period)
    ]


def has_no_length(period: Period) -> bool:
    """A transfer that is cancelled leaves such a period behind."""
    timed = has_time_of_day(period.start) and has_time_of_day(period.end)
    return timed and in_order(period.start) == in_order(period.end)


def is_elsewhere(
    entry: EncounterLocation, encounter: Encounter, record: Record, site: Site
) -> bool:
    """For a place that is no recognised ICU: whether being there means having left the ICU."""
    if not physical_types(entry, encounter, record):
        return True
    bed = record.resolve(Location, entry.location, encounter)
    in_another_unit = bool(site.icu_units and bed and unit_name(entry.location, encounter, record))
    return in_another_unit or is_known_to_be_no_icu(entry.location, encounter, record)


def enclosing_places(place: Reference, encounter: Encounter, record: Record) -> set[str]:
    """Return the names of a place and of those that it is part of."""
    return {_label(*each) for each in _lineage(place, encounter, record)}


def icu_name(place: Reference, encounter: Encounter, record: Record, site: Site) -> str | None:
    """The name of the ICU that a bed, room or unit belongs to; None if it belongs to none."""
    listed = set(map(plain_name, site.icu_units))
    for reference, location in _lineage(place, encounter, record):
        typed = location and _names_icu(location.type, site)
        if typed or (listed and not listed.isdisjoint(_names(reference, location))):
            return unit_name(reference, encounter, record) or _label(reference, location)
    return None


def unit_name(place: Reference, encounter: Encounter, record: Record) -> str:
    """Return the name of a place or, for a bed or a room, of the unit that it is part of."""
    units = (
        _label(reference, location)
        for reference, location in _lineage(place, encounter, record)
        if not (location and location.physical_type.codes & _BED_OR_ROOM)
    )
    return next(units, "")


def physical_types(entry: EncounterLocation, encounter: Encounter, record: Record) -> set[str]:
    """Return `bd` if the entry names a bed, and `ro` if a room."""
    location = record.resolve(Location, entry.location, encounter) or Location()
    return (entry.physical_type.codes | location.physical_type.codes) & _BED_OR_ROOM


def place_names(encounters: Iterable[Encounter], record: Record) -> set[str]:
    """Return everything by which `site.icu_units` could name the places in a record."""
    places = [(Reference(), location) for location in record.all(Location)]
    visits = ((entry.location, e) for e in encounters for entry in e.location)
    return {
        name
        for reference, location in (*places, *(p for v in visits for p in _lineage(*v, record)))
        for name in _names(reference, location)
    }


def unmatched_units(encounters: Iterable[Encounter], record: Record, site: Site) -> list[str]:
    """Return the entries of `site.icu_units` that name no place here, as misspelt ones do."""
    names = place_names(encounters, record) if site.icu_units else set()
    return [unit for unit in site.icu_units if plain_name(unit) not in names]


def is_known_to_be_no_icu(place: Reference, encounter: Encounter, record: Record) -> bool:
    """For a place that is no recognised ICU: whether a standard type says what it is instead."""
    return any(
        SYSTEMS.get(coding.system) in _LOCATION_TYPE_SYSTEMS and coding.code not in _SILENT_ON_ICU
        for _, location in _lineage(place, encounter, record)
        for kind in (location.type if location else ())
        for coding in kind.coding
    )


def place_name(place: Reference, encounter: Encounter, record: Record) -> str:
    return _label(place, record.resolve(Location, place, encounter))


def _label(reference: Reference, location: Location | None) -> str:
    return (location and location.name) or reference.display or reference.id


def _lineage(
    place: Reference, encounter: Encounter, record: Record
) -> Iterator[tuple[Reference, Location | None]]:
    """A place and those that it is part of, from the bed outwards."""
    location = record.resolve(Location, place, encounter)
    for _ in range(_DEEPEST_NESTING):
        yield place, location
        if location is None or location.part_of == Reference():
            return
        place = location.part_of
        location = record.resolve(Location, place, location if location.contained else encounter)


def has_mimic_identifier(encounter: Encounter, kind: str) -> bool:
    return any(
        "mimic.mit.edu" in identifier.system and identifier.system.endswith(f"/encounter-{kind}")
        for identifier in encounter.identifier
    )


def _names_icu(types: Iterable[CodeableConcept], site: Site) -> bool:
    return any(site.codes.name(kind) in _ICU_CONCEPTS for kind in types)


def _names(reference: Reference, location: Location | None) -> set[str]:
    names = [reference.display, reference.id, f"Location/{reference.id}"]
    if reference.identifier:
        names.append(reference.identifier.value)
    if location:
        names += [location.id, location.name, *location.alias]
        names += [identifier.value for identifier in location.identifier]
    return {plain_name(name) for name in names if name}


def plain_name(name: str) -> str:
    """Return a name as the settings are compared: without regard to case or spacing."""
    return " ".join(name.casefold().split())
