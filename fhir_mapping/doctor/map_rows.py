"""The rows of the code map that a site is given to edit, added up over a sample."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median_low

from msgspec import Struct

from fhir_mapping.doctor.sightings import Sighting
from fhir_mapping.terminology.code_maps import possible_answers
from fhir_mapping.terminology.concepts import CodeTable, Concept, Key, KnownBy

SIGHTINGS_KEPT, EXAMPLES, LONGEST_EXAMPLE = 500, 4, 40
READ_BY_NAME = "read by name"
NEEDS_A_UNIT = ". Its values state no unit, so fill that in too"


class MapRow(Struct, frozen=True, kw_only=True):
    """A row of a code map. Its reader takes the first four columns; the rest are for the editor."""

    system: str
    code: str
    concept: str = ""
    unit: str = ""
    display: str = ""
    remark: str = ""
    would_gain: int | None = None
    """The stays whose risk it withholds or leaves in doubt; None if it resembles no input."""
    seen_in: str = ""
    count: int = 0
    seen_unit: str = ""
    median: float | None = None
    examples: str = ""

    @property
    def is_answer(self) -> bool:
        """It is a charted value, and not the name of a row."""
        return ":" in self.seen_in


@dataclass
class _Tally:
    kept: list[Sighting] = field(default_factory=list)
    taken_for: Counter[Concept | None] = field(default_factory=Counter)
    effects: list[float] = field(default_factory=list)


class MapRows:
    def __init__(self) -> None:
        self._tallies: defaultdict[Key, _Tally] = defaultdict(_Tally)

    def add(self, sightings: Iterable[Sighting], effects: Mapping[Key, float]) -> None:
        """`effects` are those of the rows on one stay's risks."""
        for sighting in sightings:
            tally = self._tallies[sighting.key]
            tally.taken_for[sighting.concept] += 1
            if len(tally.kept) < SIGHTINGS_KEPT:
                tally.kept.append(sighting)
        for key, effect in effects.items():
            self._tallies[key].effects += [effect] if effect else []

    def rows(self, first: Collection[Key]) -> list[MapRow]:
        """Return `first`, then those to decide, by their effect, and then those to check."""

        def order(row: MapRow) -> tuple[object, ...]:
            key = row.system, row.code
            effect = sum(self._tallies[key].effects)
            is_read = row.remark.startswith(READ_BY_NAME)
            return key not in first, -effect, not row.remark, is_read, -row.count, key

        return sorted((_row(key, each) for key, each in self._tallies.items() if key[1]), key=order)


def _row(key: Key, tally: _Tally) -> MapRow:
    seen, kept = tally.kept[0], tally.kept
    units = Counter(each.unit for each in kept if each.number is not None)
    unit = max(units, key=units.__getitem__, default="")
    numbers = [each.number for each in kept if each.number is not None and each.unit == unit]
    values = Counter(each.value[:LONGEST_EXAMPLE] for each in kept if each.value)
    concept, remark = _taken_for(tally.taken_for)
    variable = next((each.variable for each in tally.taken_for if each), None)
    if variable and variable.unit and numbers and not (unit or concept):
        remark += NEEDS_A_UNIT
    if seen.question:
        allowed = ", ".join(possible_answers(seen.question))
        remark = f"map to {allowed}" if seen.is_undecided else "cannot be mapped"
    return MapRow(
        system=key[0],
        code=key[1],
        concept=str(concept or ""),
        unit=concept.unit if concept else "",
        display=seen.display,
        remark=remark,
        would_gain=len(tally.effects) if remark else None,
        seen_in=f"{seen.seen_in}: {seen.question}" if seen.question else seen.seen_in,
        count=tally.taken_for.total(),
        seen_unit=unit,
        median=median_low(numbers) if numbers else None,
        examples=" | ".join(value for value, _ in values.most_common(EXAMPLES)),
    )


def _taken_for(found: Counter[Concept | None]) -> tuple[Concept | None, str]:
    """Return a code's concept and remark.

    The concept is filled in only if every row was read as it, so accepting it changes no reading.
    """
    concepts = [concept for concept, _ in found.most_common() if concept]
    if not concepts:
        return None, ""
    if unsure := [each for each in concepts if each.known_by not in (KnownBy.NAME, KnownBy.CODE)]:
        return None, f"may be {unsure[0]}: write that if it is, and otherwise ignore"
    if len(found) > 1:
        return None, f"{READ_BY_NAME} as {concepts[0]}, where the value fits"
    return concepts[0], READ_BY_NAME if concepts[0].known_by is KnownBy.NAME else "check this"


def mapped_already(codes: CodeTable) -> Iterator[MapRow]:
    """Yield the site's present rows, so that a new map can take the old one's place."""
    for (system, code), concept in codes.site_map.items():
        yield MapRow(system=system, code=code, concept=str(concept), unit=concept.unit)
