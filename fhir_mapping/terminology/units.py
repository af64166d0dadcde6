"""Values into their variable's unit. `data/units.csv` holds the spellings and factors."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from fhir_mapping.terminology import table
from fhir_mapping.terminology.concepts import VARIABLES, Concept
from scoring.chart import Drug

# Above these, a rate is one in µg/min that was labelled per kilogram.
_HIGHEST_RATE = {Drug.NOREPINEPHRINE: 5, Drug.EPINEPHRINE: 5}
_HIGHEST_OTHER_RATE = 50
_MICROGRAMS = {"ng": 0.001, "ug": 1, "mg": 1000}
_MINUTES = {"min": 1, "minute": 1, "h": 60, "hr": 60, "hour": 60}
_NO_UNIT = "none"


class Conversion(NamedTuple):
    factor: float
    offset: float


def convert(concept: Concept, value: float, unit: str = "", label: str = "") -> float | None:
    """None if the unit is unknown, or is missing where more than one is in common use.

    A Quantity has a coded `unit` and a `label` for people. Either will do, if they do not disagree.
    """
    if found := conversion(concept.name, concept.unit, unit, label):
        return (value + found.offset) * found.factor
    if concept.name == "temperature" and not (unit or label):
        # No living patient's Celsius reading is a possible Fahrenheit one.
        return convert(concept, value, "[degF]" if value > 60 else "Cel")
    return None


@lru_cache(maxsize=1024)
def conversion(name: str, implied: str, unit: str = "", label: str = "") -> Conversion | None:
    table = _table()
    known = table.get(name) or table.get(VARIABLES.get(name, ""), {})
    spellings = {_spelling(unit), _spelling(label)} - {""} or {_spelling(implied) or _NO_UNIT}
    found = {known[spelling] for spelling in spellings if spelling in known}
    return found.pop() if len(found) == 1 else None


@lru_cache(maxsize=1024)
def is_known(unit: str) -> bool:
    """Return whether this is a unit of anything in the table."""
    return any(_spelling(unit) in spellings for spellings in _table().values())


def infusion_rate(
    value: float, unit: str, weight_kg: float | None, drug: Drug = Drug.OTHER_VASOACTIVE
) -> float | None:
    """In µg/kg/min. None for a volume rate, units of activity, or a rate that cannot be true."""
    mass, *per = re.split(r"[/.]", re.sub(r"[()]", "", _spelling(unit)))
    per_kg = "kg" in per
    times = [part for part in per if part != "kg"]
    if mass not in _MICROGRAMS or len(times) != 1 or times[0] not in _MINUTES:
        return None
    kilograms = 1 if per_kg else weight_kg
    if not kilograms:
        return None
    rate = round(value * _MICROGRAMS[mass] / _MINUTES[times[0]] / kilograms, 4)
    return rate if 0 < rate <= _HIGHEST_RATE.get(drug, _HIGHEST_OTHER_RATE) else None


def _spelling(unit: str) -> str:
    unit = unit.replace("10³", "10*3").replace("10⁹", "10*9").replace("º", "°")
    unit = unicodedata.normalize("NFKC", unit).lower()
    unit = re.sub(r"\{[^{}]*\}|\s", "", unit)
    unit = re.sub(r"^[x×*]?10(?:[\^e*]|\*\*)?\(?([369])\)?(?=/)", r"10*\1", unit)
    return unit.replace("μ", "u").replace("mcg", "ug").replace("mcl", "ul")


@cache
def _table() -> dict[str, dict[str, Conversion]]:
    conversions: dict[str, dict[str, Conversion]] = {}
    for row in table("units.csv"):
        numerator, _, denominator = row["factor"].partition("/")
        found = Conversion(float(numerator) / float(denominator or 1), float(row["offset"]))
        for name in row["concepts"].split():
            conversions.setdefault(name, {}).update(dict.fromkeys(row["spellings"].split(), found))
    return conversions
