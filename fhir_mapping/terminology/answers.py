"""What a short clinical phrase answers, such as "DNR/DNI per POLST" or "E1VTM1".

A phrase is read only if every word of it is in the vocabulary and it can mean only one thing.
"""

from collections import defaultdict
from functools import cache, lru_cache

from fhir_mapping.terminology.denial import has_denial, interpretations, is_finding
from fhir_mapping.terminology.vocabulary import alternatives, mentions, questions, vocabulary
from scoring.chart import Airway, CodeStatus
from scoring.variables import VERBAL_UNTESTABLE, Variable

SILENT = "silent"
"""Understood, and says nothing about the patient now: denied, refused, past or not assessed."""
NO_AIRWAY = "none"
"""The answer of a row that shows the patient breathing without a ventilator."""
USUALLY_MASK = "usually-mask"
"""A mode, such as BiPAP or CPAP, that means a mask unless an airway is on record."""

SCALES = frozenset(str(v) for v in Variable if v.startswith(("gcs", "braden")))
ANSWER_KINDS = {
    **{name: name for name in ("activity", "admission_type", "answer", "code_status")},
    **{name: name for name in ("disposition", "specimen")},
    **dict.fromkeys(SCALES, "score"),
    **dict.fromkeys(("oxygen_device", "ventilator_mode"), "airway"),
    "order": "code_status",
}
"""For each question, the concept of the codes that answer it, as in `airway:invasive`."""

# Where a code and its words differ only in detail, the first of these gives way to the second.
_BROADER = {
    *((Airway.UNSPECIFIED, route) for route in (Airway.INVASIVE, Airway.NON_INVASIVE)),
    *((USUALLY_MASK, found) for found in (Airway.INVASIVE, Airway.NON_INVASIVE)),
    (Airway.TRACHEOSTOMY, Airway.INVASIVE),
    (CodeStatus.LIMITED, CodeStatus.COMFORT),
    ("blood", "arterial"),
    ("blood", "venous"),
}
_ROUTELESS = {Airway.INVASIVE.value: Airway.UNSPECIFIED.value, "non-invasive": USUALLY_MASK}
_GCS_PARTS = (Variable.GCS_EYE, Variable.GCS_VERBAL, Variable.GCS_MOTOR)
_NO_ANSWER = "no_answer"
_LONGEST_ANSWER = 300


def answer(question: str, text: str) -> str:
    """Return the answer, or "" if the words cannot be read with certainty.

    The questions are those of `data/phrases/`, and `order`: the name of an order, which may be
    about code status or about anything else.
    """
    if question == "order":
        is_about = mentions("code_status", text) or mentions("code_status_topic", text)
        return answer("code_status", text) if is_about else SILENT
    return _answer(question, text) if len(text) <= _LONGEST_ANSWER else ""


def may_contradict(question: str, text: str, stated: str) -> bool:
    """Return whether words that cannot be read hold a denial, or an answer other than `stated`."""
    if answer(question, text):
        return False
    question = "code_status" if question == "order" else question
    meanings = _meanings(question, text[:_LONGEST_ANSWER])
    others = {_decide(question, {term}) for term in meanings if is_finding(term)} - {"", SILENT}
    return has_denial(meanings) or agreed(question, {stated, *others}) != stated


def holds_a_finding(question: str, text: str) -> bool:
    """Return whether some of these words would answer the question, if they stood alone."""
    terms = filter(is_finding, _meanings(question, text[:_LONGEST_ANSWER]))
    return any(_decide(question, {term}) not in ("", SILENT) for term in terms)


def readings(question: str, found: str) -> dict[Variable, float]:
    """Return the numbers in an answer to a scale. One such as "E1VTM1" holds several."""
    pairs = (part.rpartition("=") for part in found.split() if found != SILENT)
    return {Variable(name or question): float(value) for name, _, value in pairs}


def of_a_code(question: str, coded: str) -> str:
    """Return what a standard code's answer means for this question. A mode names no route."""
    return _ROUTELESS.get(coded, coded) if question == "ventilator_mode" else coded


def agreed(question: str, stated: set[str]) -> str:
    """Return the one answer that a value's codes and wordings give; "" if they disagree."""
    if question == "order" and stated != {SILENT}:  # any of its names may be a general one
        stated = stated - {SILENT}
    stated = stated - {""} - {broad for broad, narrow in _BROADER if narrow in stated}
    if question in SCALES and stated and SILENT not in stated:
        return _scale_answer(question, stated)
    return stated.pop() if len(stated) == 1 else ""


def _scale_answer(question: str, findings: set[str]) -> str:
    """Return the numbers of a scale as an answer; "" if they are impossible or disagree."""
    stated = defaultdict(set)
    for finding in findings:
        for variable, value in readings(question, finding).items():
            stated[variable].add(value)
    if VERBAL_UNTESTABLE in stated.get(Variable.GCS_VERBAL, ()):
        stated[Variable.GCS_VERBAL].discard(1)  # "1T", "No response (ETT)"
    values = {variable: min(numbers) for variable, numbers in sorted(stated.items())}
    possible = all(v.low <= n <= v.high and n.is_integer() for v, n in values.items())
    if not possible or any(len(numbers) > 1 for numbers in stated.values()):
        return ""
    if question == Variable.GCS and not _is_a_whole_gcs(values):
        return ""
    return " ".join(f"{n:g}" if v == question else f"{v}={n:g}" for v, n in values.items())


@lru_cache(maxsize=4096)
def _answer(question: str, text: str) -> str:
    meanings = _meanings(question, text)
    possible = {_decide(question, findings) for findings in interpretations(meanings)}
    return possible.pop() if len(possible) == 1 else ""


def _meanings(question: str, text: str) -> list[str]:
    return list(vocabulary(*questions()[question].terms).meanings(text))


def _decide(question: str, findings: set[str]) -> str:
    present = {f for f in findings if not (f.startswith("past:") or f.endswith(SILENT))}
    earlier = {finding for finding in present if finding.startswith("earlier:")}
    present -= earlier
    if present <= {_NO_ANSWER}:  # "Intubated yesterday" does not say what holds now
        return SILENT if findings and not earlier else ""
    if _NO_ANSWER in present:
        return ""
    if question in SCALES:
        return _scale_answer(question, {finding for finding in present if ":" not in finding})
    return next((found for needed, found in _rules(question) if needed <= present), "")


def _is_a_whole_gcs(values: dict[Variable, float]) -> bool:
    """Return whether there is a total, or all three parts, or both and they add up."""
    total = values.get(Variable.GCS)
    if not all(part in values for part in _GCS_PARTS):
        return total is not None
    added = sum(values[part] for part in _GCS_PARTS)
    # Hospitals count an untestable verbal part as 0 or as 1.
    return total in (None, added, added + (values[Variable.GCS_VERBAL] == VERBAL_UNTESTABLE))


@cache
def _rules(question: str) -> list[tuple[set[str], str]]:
    rules = questions()[question].rules
    return [(set(needed), found) for rule, found in rules.items() for needed in alternatives(rule)]
