"""Whether a body site is one where a score's input is measured. `data/body_sites.toml` says."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files

from msgspec import Struct, convert

from fhir_mapping.r4.datatypes import CodeableConcept
from fhir_mapping.terminology.concepts import IGNORED, SYSTEMS, CodeTable, keys_of

_LONGEST_NAME = 200


class _Measurement(Struct, forbid_unknown_fields=True):
    concepts: str
    wrong: str
    wrong_codes: str = ""
    right: str = ""
    right_codes: str = ""


def fits(concept: str, place: CodeableConcept, codes: CodeTable) -> bool | None:
    """Return None for a place that is not known. The site's map may name one, or ignore it."""
    mapped = [codes.local[key] for key in keys_of(place) if key in codes.local]
    return IGNORED not in mapped if mapped else _fits(concept, place)


@lru_cache(maxsize=1024)
def _fits(concept: str, place: CodeableConcept) -> bool | None:
    if (rule := _measurements().get(concept)) is None:
        return True
    snomed = {coding.code for coding in place.coding if SYSTEMS.get(coding.system) == "snomed"}
    names = place.wordings or place.codes

    def is_among(pattern: str, listed: str) -> bool:
        one_line = re.sub(r"\n\s*", "", pattern)
        named = any(re.search(one_line, name[:_LONGEST_NAME].strip().lower()) for name in names)
        return named or not snomed.isdisjoint(listed.split())

    if is_among(rule.wrong, rule.wrong_codes):
        return False
    return True if not (rule.right and names) or is_among(rule.right, rule.right_codes) else None


@cache
def _measurements() -> dict[str, _Measurement]:
    text = (files(__package__) / "data" / "body_sites.toml").read_text("utf-8")
    rules = convert(tomllib.loads(text)["measurement"], list[_Measurement])
    return {concept: rule for rule in rules for concept in rule.concepts.split()}
