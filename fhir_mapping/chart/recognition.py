"""What an Observation is about: by its code, else by its name and value, else by its value alone.

Scoring and `doctor` both ask here, so what `doctor` reports is what a score does.
"""

from enum import IntEnum, auto
from functools import lru_cache

from msgspec.structs import replace

from fhir_mapping.chart import values
from fhir_mapping.chart.values import Valued
from fhir_mapping.r4.resources import Observation
from fhir_mapping.terminology import answers, names, units
from fhir_mapping.terminology.answers import ANSWER_KINDS, SCALES, SILENT
from fhir_mapping.terminology.concepts import CodeTable, Concept, KnownBy
from fhir_mapping.terminology.names import Strength
from fhir_mapping.terminology.vocabulary import mentions
from scoring.chart import VENTILATOR, CodeStatus
from scoring.features.bedside import BRADEN_PARTS
from scoring.variables import BLOOD_TESTS, Variable

_QUESTIONS = {
    "code_status": Concept("code_status_order"),
    "activity": Concept("activity"),
    "airway": Concept("oxygen_device"),
}
_LIMITS = (CodeStatus.LIMITED, CodeStatus.COMFORT)
_HOSPICE_CARE = "385763009"
_HIGHEST_MOBILITY_LEVEL = 8
_URINE = {Variable.URINE, Variable.URINE_24H}
_NEED_A_UNIT = BLOOD_TESTS - {Variable.INR} | _URINE
# Below these, a number with no unit may be a mean airway pressure, or a pulse's strength.
_LOWEST_USUAL = {Variable.MAP: 35, Variable.HEART_RATE: 10, Variable.RESPIRATORY_RATE: 4}


class _Fit(IntEnum):
    """How well a value suits a concept."""

    NO = auto()
    POSSIBLE = auto()
    """Such as a small number for a scale, or a result with no unit."""
    YES = auto()


# Any other pair is no row of that concept. A certain name's bad value is unread, as a code's is.
_KNOWN_BY = {
    (Strength.CERTAIN, _Fit.YES): KnownBy.NAME,
    (Strength.SHORT, _Fit.YES): KnownBy.NAME,
    (Strength.CERTAIN, _Fit.POSSIBLE): KnownBy.NAME,
    (Strength.CERTAIN, _Fit.NO): KnownBy.NAME,
    (Strength.SHORT, _Fit.POSSIBLE): KnownBy.LIKENESS,
    (Strength.LIKELY, _Fit.YES): KnownBy.LIKENESS,
    (Strength.FAINT, _Fit.YES): KnownBy.LIKENESS,
    (Strength.LIKELY, _Fit.POSSIBLE): KnownBy.LIKENESS,
    (Strength.FAINT, _Fit.POSSIBLE): KnownBy.LIKENESS,
}
_NEVER_A_SURE_FIT = {Variable.GCS, Variable.BRADEN, *BRADEN_PARTS, "activity", "code_status"}
"""Only for these does the last pair count: a score or free text seldom fits any better."""
_BEST_FIRST = list(_KNOWN_BY)


def concept_of(part: Valued, codes: CodeTable, whole: Observation | None = None) -> Concept | None:
    """Return what an Observation, or a component of the `whole`, is about."""
    return codes.find(part.code) or _question_answered(part, codes) or _named(part, codes, whole)


def _question_answered(part: Valued, codes: CodeTable) -> Concept | None:
    """An answer such as "not for resuscitation" speaks for itself, whatever the question's code."""
    value = part.value_codeable_concept
    if value is None or _HOSPICE_CARE in value.codes:  # which may be just a discharge plan
        return None
    answer = codes.find(value)
    return _QUESTIONS.get(answer.name) if answer and answer.answer else None


def _named(part: Valued, codes: CodeTable, whole: Observation | None) -> Concept | None:
    if not (name := names.name_of(part.code)):
        return None
    if whole and whole is not part:  # the "Systolic" of a "PA pressure" is no systemic pressure
        name = f"{whole.code.label}, {name}"
    found = names.matches(name)
    if found and (values.plain_number(part) is not None or values.as_concept(part)):
        judged = {(each.strength, _fit(each.concept, part, codes)): each for each in found[::-1]}
        for pair in filter(judged.get, _BEST_FIRST):
            concept = judged[pair].concept
            if pair != _BEST_FIRST[-1] or concept.name in _NEVER_A_SURE_FIT:
                return replace(concept, known_by=_known_by(concept, *pair))
    is_worded = part.value_string or part.value_codeable_concept or part.value_boolean is not None
    return _suggested_by(name, values.text(part)) if is_worded else None


def _known_by(concept: Concept, strength: Strength, fit: _Fit) -> KnownBy:
    if fit is _Fit.POSSIBLE and concept.variable in BLOOD_TESTS:
        return KnownBy.LIKENESS  # only its unit tells a white count in blood from one in urine
    if fit is _Fit.POSSIBLE and strength is Strength.SHORT and concept.name in SCALES:
        return KnownBy.SCALE
    return _KNOWN_BY[strength, fit]


@lru_cache(maxsize=16384)
def _suggested_by(name: str, text: str) -> Concept | None:
    """Return the input that words such as "DNR" or "SIMV" may be a value of, under any name."""
    if answers.answer("order", text) in _LIMITS or _may_set_a_limit(name, text):
        return Concept("code_status", known_by=KnownBy.LIKENESS)
    if mentions("ventilation_topic", text) and answers.answer("oxygen_device", text) in VENTILATOR:
        return Concept("oxygen_device", known_by=KnownBy.LIKENESS)
    return None


def _may_set_a_limit(name: str, text: str) -> bool:
    """Return whether a yes or no answers a question such as "For CPR?" or "End of life care"."""
    if (asked := answers.answer("order", name)) == SILENT:
        return False
    said = answers.answer("answer", text)
    if mentions("code_status", name):
        return said == ("no" if asked == CodeStatus.FULL else "yes")
    return said in ("yes", "no")


def _fit(concept: Concept, part: Valued, codes: CodeTable) -> _Fit:
    name, quantity = concept.name, values.as_quantity(part)
    if name == "blood_pressure":
        return _Fit.YES if values.pressures(part) else _Fit.NO
    if concept.variable and name not in SCALES:
        return _fit_of_a_measurement(concept, concept.variable, part)
    if quantity and isinstance(quantity.value, float):
        if name == "ventilator_setting":
            return _Fit.YES
        if values.plain_number(part) is not None or not quantity.unit:
            return _fit_of_a_number(concept, quantity.value, quantity.code or quantity.unit)
    return _fit_of_words(concept, part, codes)


def _fit_of_a_measurement(concept: Concept, variable: Variable, part: Valued) -> _Fit:
    if (quantity := values.as_quantity(part)) is None:
        return _Fit.NO
    unit = quantity.code or quantity.unit
    value = values.number(concept, part)
    if not isinstance(value, float):
        is_of_something_else = units.is_known(unit) and not quantity.comparator
        return _Fit.NO if is_of_something_else else _Fit.POSSIBLE
    if variable.plausible(value) is None or (variable in _URINE and _is_of_a_laboratory(part)):
        return _Fit.NO
    needs_a_unit = variable in _NEED_A_UNIT or value < _LOWEST_USUAL.get(variable, 0)
    return _Fit.POSSIBLE if needs_a_unit and not (unit or concept.unit) else _Fit.YES


def _is_of_a_laboratory(part: Valued) -> bool:
    """A laboratory's volume of urine is that of a specimen."""
    return isinstance(part, Observation) and b'"laboratory"' in bytes(part.category)


def _fit_of_a_number(concept: Concept, number: float, unit: str) -> _Fit:
    """Many things are charted as a small whole number, so one is never more than possible."""
    if not (number.is_integer() and units.conversion(Variable.GCS, unit)):
        return _Fit.NO
    if scale := concept.variable:
        lowest = 1 if scale is Variable.GCS else scale.low  # it may be a part, by an unknown name
        return _Fit.POSSIBLE if lowest <= number <= scale.high else _Fit.NO
    # Up to 4, a row named "Activity" is Braden's subscale.
    is_a_level = Variable.BRADEN_ACTIVITY.high < number <= _HIGHEST_MOBILITY_LEVEL
    return _Fit.POSSIBLE if concept.name == "activity" and is_a_level else _Fit.NO


def _fit_of_words(concept: Concept, part: Valued, codes: CodeTable) -> _Fit:
    name, text = concept.name, values.text(part)
    if name == "crrt" and any(match.concept.name == name for match in names.matches(text)):
        return _Fit.YES
    if name == "activity" and mentions("braden_activity_only", text):
        return _Fit.NO
    question = "ventilator_mode" if name == "ventilator_setting" else name
    if concept.answer or question not in ANSWER_KINDS:
        return _Fit.NO if values.answer("answer", part, codes) in ("", SILENT) else _Fit.YES
    found = values.answer(question, part, codes)
    if found == SILENT or mentions("fits_any_question", text):
        return _Fit.NO
    if found:
        return _Fit.YES
    return _Fit.POSSIBLE if answers.holds_a_finding(question, text) else _Fit.NO
