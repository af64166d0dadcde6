"""The comorbidities in a diagnosis's name. `data/diagnosis_names.toml` has the patterns.

SNOMED CT has thousands of codes for each comorbidity, but it names them by a few rules.
"""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from msgspec import Struct, convert, field

_LONGEST_NAME = 300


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
    disease: list[_Disease]


@lru_cache(maxsize=4096)
def categories_in(name: str) -> Categories:
    name, names = " ".join(name[:_LONGEST_NAME].lower().split()), _names()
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


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\n\s*", "", pattern))


@cache
def _names() -> _Names:
    text = (files(__package__) / "data" / "diagnosis_names.toml").read_text("utf-8")
    return convert(tomllib.loads(text), _Names)
