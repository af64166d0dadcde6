"""The rows of the code map that a site is given to edit, added up over a sample."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median_low

from msgspec import Struct

from fhir_mapping.doctor.sightings import Sighting
from fhir_mapping.terminology.code_maps import possible_answers
from fhir_mapping.terminology.concepts import CodeTable, Key, KnownBy

SIGHTINGS_KEPT = 200
SETTING = "setting:"
"""The system of a row that only reports an entry in the settings that matches nothing."""
READ_BY_NAME = "read by name"
MAY_BE = "may be"
"""Begins the remark of a row that keeps an input in doubt until it is mapped or ignored."""


class MapRow(Struct, frozen=True, kw_only=True):
    """A row of a code map. Its reader takes the first four columns; the rest are for the editor."""

    system: str
    code: str
    concept: str = ""
    unit: str = ""
    display: str = ""
    seen_in: str = ""
    count: int = 0
    would_gain: int | None = None
    """The stays that have no score, and would get one with this row; None if it is not known."""
    seen_unit: str = ""
    median: float | None = None
    remark: str = ""


class MapRows:
    def __init__(self) -> None:
        self.would_gain = 0
        self._counts: Counter[Key] = Counter()
        self._kept: defaultdict[Key, list[Sighting]] = defaultdict(list)
        self._gains: Counter[Key] = Counter()

    def add(self, sightings: Iterable[Sighting], stays: int, by_row: Counter[Key]) -> None:
        """Add one patient's, with the stays that would gain a score: in all, and by each row."""
        self.would_gain += stays
        self._gains += by_row
        for sighting in sightings:
            self._counts[sighting.key] += 1
            if self._counts[sighting.key] <= SIGHTINGS_KEPT:
                self._kept[sighting.key].append(sighting)

    def rows(self) -> list[MapRow]:
        """Return them with the most useful first."""
        return sorted(
            (self._row(key) for key in self._kept),
            key=lambda r: (
                -(r.would_gain or 0),
                not r.remark.startswith(MAY_BE),
                not r.concept,
                not r.remark,
                -r.count,
                (r.system, r.code),
            ),
        )

    def _row(self, key: Key) -> MapRow:
        seen, kept = self._kept[key][0], self._kept[key]
        units = Counter(each.unit for each in kept if each.number is not None)
        unit = max(units, key=units.__getitem__, default="")
        numbers = [each.number for each in kept if each.number is not None and each.unit == unit]
        typical = median_low(numbers) if numbers else None
        concept, remark = _taken_for(kept)
        if seen.question:
            allowed = ", ".join(possible_answers(seen.question))
            is_whole = not seen.display.endswith("…")
            remark = f"map to {allowed}" if allowed and is_whole else "cannot be mapped"
        return MapRow(
            system=key[0],
            code=key[1],
            concept=concept,
            unit=seen.concept.unit if concept and seen.concept else "",
            display=seen.display,
            seen_in=f"{seen.seen_in}: {seen.question}" if seen.question else seen.seen_in,
            count=self._counts[key],
            would_gain=self._gains[key] if concept or remark else None,
            seen_unit=unit,
            median=typical,
            remark=remark,
        )


def suggested(seen: Sighting) -> str:
    """Return the concept that a code's name suggests. What a wording means is never guessed."""
    return str(seen.concept or "")


def _taken_for(sightings: list[Sighting]) -> tuple[str, str]:
    """Return a code's concept and remark. The concept is filled in only if no row left a doubt."""
    found = Counter(each.concept for each in sightings if each.concept)
    if not found:
        return "", ""
    [(usual, _)] = found.most_common(1)
    if any(c.known_by not in (KnownBy.CODE, KnownBy.NAME) or str(c) != str(usual) for c in found):
        return "", f"{MAY_BE} {usual}: map it, or write ignore"
    return str(usual), READ_BY_NAME if usual.known_by is KnownBy.NAME else ""


def mapped_already(codes: CodeTable) -> Iterator[MapRow]:
    """Yield the site's present rows, so that a new map can take the old one's place."""
    for (system, code), concept in codes.site_map.items():
        yield MapRow(system=system, code=code, concept=str(concept), unit=concept.unit)
