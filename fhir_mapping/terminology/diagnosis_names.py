"""The comorbidities in a diagnosis's name. `data/diagnosis_names.toml` has the patterns.

SNOMED CT has thousands of codes for each comorbidity, but it names them by a few rules.
"""

import re
import tomllib
from collections.abc import Collection
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from msgspec import Struct, convert, field

_LONGEST_NAME = 300
_LEAST_ENGLISH_SHARE = 1 / 4


class Categories(NamedTuple):
    certain: frozenset[str]
    possible: frozenset[str]


class _Disease(Struct, forbid_unknown_fields=True):
    categories: str
    is_: str = field(name="is")
    may_be: str
    unless: str = ""


class _Names(Struct, forbid_unknown_fields=True):
    about_someone_else_or_denied: str
    uncertain: str
    english: str
    international: str
    no_name: str
    disease: list[_Disease]


@lru_cache(maxsize=4096)
def categories_in(name: str) -> Categories:
    name, names = _plain(name), _names()
    certain: set[str] = set()
    possible: set[str] = set()

    def says(pattern: str) -> bool:
        return bool(pattern and _compiled(pattern).search(name))

    for disease in () if says(names.about_someone_else_or_denied) else names.disease:
        if says(disease.is_) and not (says(disease.unless) or says(names.uncertain)):
            certain.update(disease.categories.split())
        elif says(disease.is_) or says(disease.may_be):
            possible.update(disease.categories.split())
    return Categories(frozenset(certain), frozenset(possible - certain))


def not_understood(names: Collection[str]) -> set[str]:
    """Return those of one patient's diagnoses that may be named in another language, or not at all.

    Many an English name, such as "Rosacea", shows no language, so the others speak for it.
    """
    rules = _names()
    english = {name for name in names if _compiled(rules.english).search(_plain(name))}
    unnamed, shared = (
        {name for name in names if _compiled(pattern).fullmatch(_plain(name))}
        for pattern in (rules.no_name, rules.international)
    )
    others = set(names) - english - shared - unnamed
    is_in_english = len(english) >= _LEAST_ENGLISH_SHARE * len(english | others)
    return unnamed if is_in_english else unnamed | others


def _plain(name: str) -> str:
    return " ".join(name[:_LONGEST_NAME].lower().split())


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\n\s*", "", pattern))


@cache
def _names() -> _Names:
    text = (files(__package__) / "data" / "diagnosis_names.toml").read_text("utf-8")
    return convert(tomllib.loads(text), _Names)
