"""What a row may be, to judge by its name alone. The words are in `data/names.toml`.

A name is certain only if every word of it is known. One unknown word may make it something else.
"""

import re
import tomllib
from collections import defaultdict
from enum import IntEnum
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from msgspec import Struct, convert

from fhir_mapping.r4.datatypes import CodeableConcept
from fhir_mapping.terminology.concepts import SYSTEMS, Concept
from fhir_mapping.terminology.units import conversion
from fhir_mapping.terminology.vocabulary import UNKNOWN, Phrases, Vocabulary, phrases, split

_LONGEST_NAME = 300
_LAST_BRACKET = re.compile(r"\(([^()]+)\)\s*$")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{3})(?=[A-Z])")
_MAPPED_IN_FULL = {url for url, system in SYSTEMS.items() if system.startswith("mimic")}
"""Every item of these systems has been looked at, so one that is not listed is of no use."""


class Strength(IntEnum):
    FAINT = 1
    """A short name among unknown words, a word that only goes with it, or a part of a score."""
    LIKELY = 2
    """A full name among unknown words."""
    SHORT = 3
    """Every word is known, but the name is also used for other things."""
    CERTAIN = 4


class Match(NamedTuple):
    concept: Concept
    strength: Strength


class _Terms(Struct, frozen=True, forbid_unknown_fields=True):
    filler: tuple[str, ...] = ()
    other: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    scoring: tuple[str, ...] = ()
    like: tuple[str, ...] = ()
    short: tuple[str, ...] = ()
    name: tuple[str, ...] = ()

    def phrases(self, meanings: tuple[str, ...] = ()) -> Phrases:
        return phrases({each: getattr(self, each) for each in meanings or _Terms.__struct_fields__})


class _Entry(_Terms, frozen=True):
    uses: tuple[str, ...] = ()
    needs_subject: bool = False
    seen_in: tuple[str, ...] = ("Observation",)


class _Names(Struct, forbid_unknown_fields=True):
    shared: dict[str, _Terms]
    concepts: dict[str, _Entry]


def name_of(code: CodeableConcept) -> str:
    """Return all that a row is called. A local code such as `GCS_TOTAL` is a name too."""
    if code.coding and code.coding[0].system in _MAPPED_IN_FULL:
        return ""
    return ", ".join(dict.fromkeys(code.wordings or sorted(code.codes)))


def best_match(name: str, seen_in: str) -> Match | None:
    """Return what a name stands for where there is no value to judge it by, as of a Location."""
    return next(iter(matches(name, seen_in)), None)


@lru_cache(maxsize=16384)
def matches(name: str, seen_in: str = "Observation") -> tuple[Match, ...]:
    """Return the concepts that a name may stand for, the strongest first."""
    name = _CAMEL_CASE.sub(" ", name[:_LONGEST_NAME])
    named = {written for word in split(name) for written in _by_first_word().get(word, ())}
    found = (
        _match(written, name)
        for written, entry in _names().concepts.items()
        if written in named and seen_in in entry.seen_in
    )
    return tuple(sorted(filter(None, found), key=lambda match: -match.strength))


def _match(written: str, name: str) -> Match | None:
    concept, bracket = Concept.parse(written), _LAST_BRACKET.search(name)
    meanings = set(_vocabulary(written).meanings(name))
    if bracket and conversion(concept.name, bracket[1]):  # "Weight (kg)"
        concept = Concept.parse(written, bracket[1])
        if UNKNOWN in meanings or "other" in meanings:
            meanings = set(_vocabulary(written).meanings(name[: bracket.start()]))
    if "other" in meanings or not meanings & {"name", "short", "like"}:
        return None
    if "scoring" in meanings:
        return Match(concept, Strength.FAINT)
    is_known = UNKNOWN not in meanings
    if "name" in meanings or {"short", "subject"} <= meanings:
        return Match(concept, Strength.CERTAIN if is_known else Strength.LIKELY)
    is_short = is_known and "short" in meanings and not _names().concepts[written].needs_subject
    return Match(concept, Strength.SHORT if is_short else Strength.FAINT)


@cache
def _vocabulary(written: str) -> Vocabulary:
    entry = _names().concepts[written]
    return Vocabulary(*map(_shared, ("any", *entry.uses)), entry.phrases())


@cache
def _shared(group: str) -> Phrases:
    return _names().shared[group].phrases()


@cache
def _by_first_word() -> dict[str, set[str]]:
    """Most names share no word with any concept, and this tells so at once."""
    concepts = defaultdict(set)
    for written, entry in _names().concepts.items():
        for first_word, *_ in entry.phrases(("name", "short", "like")):
            concepts[first_word].add(written)
    return dict(concepts)


@cache
def _names() -> _Names:
    text = (files(__package__) / "data" / "names.toml").read_text("utf-8")
    return convert(tomllib.loads(text), _Names)
