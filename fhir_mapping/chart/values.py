"""An Observation's value as a number or an answer, in whichever form it was sent."""

import re
from typing import TypeAlias

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.r4.datatypes import CodeableConcept, Quantity
from fhir_mapping.r4.resources import Component, Observation
from fhir_mapping.terminology.answers import SILENT
from fhir_mapping.terminology.concepts import CodeTable, Concept
from fhir_mapping.terminology.units import convert

Valued: TypeAlias = Observation | Component

# A comma before three digits may be a decimal sign or a thousands separator, so it is neither.
_QUANTITY = re.compile(r"([<>]=?|[≤≥])?\s*([-+]?(?:\d+(?:\.\d+|,\d\d?)?|\.\d+))(?![\d.,])\s*(.*)")
_FLAG = r"(?<![\w/])(?:crit(?:ical)?|panic|abn(?:ormal)?|high|low|hi|lo|hh?|ll?|aa?|n)(?![\w/])"
_FLAGS = re.compile(rf"(?:{_FLAG}|[\s()\[\]*!↑↓])+", re.IGNORECASE)
_PRESSURES = re.compile(r"(\d{1,3})\s*/\s*(\d{1,3})\s*(?:\(\d+\))?\s*(?:mm\s?Hg)?", re.IGNORECASE)
_NO_UNIT = re.compile(r"\{.*\}|1|score|points?")
_ABNORMAL = re.compile(rb'"([HLA]{1,2}|[HL]U|[<>])"|crit|panic|high|low|abnormal', re.IGNORECASE)
_LONGEST_NUMBER = 60
# NFKC would also turn a unit's 10³ into 103.
_FROM_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# These reasons for an absent value say that there was one.
_WITHHELD = {"masked", "as-text", "error", "unsupported", "not-permitted", "not-a-number"}
_WITHHELD |= {"positive-infinity", "negative-infinity"}


def number(concept: Concept, part: Valued) -> float | DropReason:
    """Return the value in its variable's unit, or why there is none."""
    quantity = part.value_quantity
    if quantity is None or not isinstance(quantity.value, float):
        quantity = as_quantity(part)
        if quantity is None:
            return DropReason.NOT_UNDERSTOOD if as_concept(part) else DropReason.NO_VALUE
        assert isinstance(quantity.value, float)
    value = convert(concept, quantity.value, quantity.code, quantity.unit)
    if value is None and _FLAGS.search(quantity.unit):  # tried second, as "L" may be litres
        value = convert(concept, quantity.value, quantity.code, _FLAGS.sub("", quantity.unit))
    if value is None:
        return DropReason.UNKNOWN_UNIT if quantity.code or quantity.unit else DropReason.NO_UNIT
    if quantity.comparator:
        bounded = concept.variable and concept.variable.bounded(quantity.comparator, value)
        return DropReason.BOUND if bounded is None else float(bounded)
    return value


def answer(question: str, part: Valued, codes: CodeTable) -> str:
    """Return what the value answers: `SILENT` if there is no value, and "" if it is unread."""
    value = as_concept(part)
    return codes.answer(question, value) if value else SILENT


def finding(question: str, stated: str, part: Valued, codes: CodeTable) -> str:
    """Return the answer of a row whose code is itself the finding `stated`, or else "no"."""
    if as_concept(part) is None:
        return SILENT if part.data_absent_reason else stated
    said = answer("answer", part, codes)
    if (amount := plain_number(part)) is not None:
        said = "yes" if amount else "no"
    return stated if said == "yes" else said or answer(question, part, codes)


def as_concept(part: Valued) -> CodeableConcept | None:
    """Return any kind of value as codes and words, or None if there is no value."""
    if (coded := part.value_codeable_concept) and (coded.coding or coded.text.strip()):
        return coded
    words = _in_words(part)
    return CodeableConcept(text=words) if words else None


def text(part: Valued) -> str:
    """Return the value as it is quoted when it cannot be used."""
    return label(as_concept(part) or CodeableConcept())


def label(value: CodeableConcept) -> str:
    return value.label or min(value.codes, default="")


def pressures(part: Valued) -> tuple[float, float] | None:
    """Systolic and diastolic from `120/80`."""
    match = _PRESSURES.fullmatch(text(part).strip())
    return (float(match[1]), float(match[2])) if match else None


def wordings(part: Valued) -> list[str]:
    value = as_concept(part) if plain_number(part) is None else None
    return (value.wordings or [label(value)]) if value else []


def plain_number(part: Valued) -> float | None:
    if part.value_quantity and isinstance(part.value_quantity.value, float):
        return part.value_quantity.value
    return None if part.value_integer is None else float(part.value_integer)


def unit(part: Valued) -> str:
    return (part.value_quantity.code or part.value_quantity.unit) if part.value_quantity else ""


def as_quantity(part: Valued) -> Quantity | None:
    """Return a number, also one that was sent as text, such as "> 15 mmol/L"."""
    given = part.value_quantity or Quantity()
    if isinstance(given.value, float):
        return given
    if (value := plain_number(part)) is not None:
        return Quantity(value, given.comparator, given.unit, given.code)
    written = (given.value if isinstance(given.value, str) else text(part)).strip()
    written = written.translate(_FROM_FULL_WIDTH)
    if len(written) > _LONGEST_NUMBER or not (match := _QUANTITY.fullmatch(written)):
        return None
    comparator, digits, written_unit = match.groups("")
    value = float(digits.replace(",", "."))
    return Quantity(value, comparator or given.comparator, written_unit or given.unit, given.code)


def _in_words(part: Valued) -> str:
    if part.value_quantity and part.value_quantity.value is not None:
        return _written(part.value_quantity)
    if part.value_integer is not None:
        return str(part.value_integer)
    if part.value_boolean is not None:
        return "yes" if part.value_boolean else "no"
    if part.value_range:
        return f"from {_written(part.value_range.low)} to {_written(part.value_range.high)}"
    if ratio := part.value_ratio:
        return f"{_written(ratio.numerator)}/{_written(ratio.denominator)}"
    if part.value_sampled_data:
        return "sampled data"
    period = part.value_period
    if time := part.value_date_time or part.value_time or (period and (period.start or period.end)):
        return f"at {time}"
    withheld = _WITHHELD & part.data_absent_reason.codes if part.data_absent_reason else ()
    words = part.value_string.strip() or "".join(f"value withheld: {why}" for why in withheld)
    is_panel = isinstance(part, Observation) and (part.component or part.has_member)
    if not (words or is_panel) and _ABNORMAL.search(bytes(part.interpretation)):
        return "flagged as abnormal, with no value"
    return words


def _written(quantity: Quantity) -> str:
    value = f"{quantity.value:g}" if isinstance(quantity.value, float) else quantity.value or ""
    unit = quantity.unit or quantity.code
    return f"{quantity.comparator}{value} {'' if _NO_UNIT.fullmatch(unit) else unit}".strip()
