"""What codes mean. `data/concepts.csv` holds the standard ones; a site's map adds its own."""

import re
from collections import defaultdict
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from typing import TypeAlias

from msgspec import Struct

from fhir_mapping.r4.datatypes import CodeableConcept, Coding
from fhir_mapping.terminology import answers, table
from fhir_mapping.terminology.answers import ANSWER_KINDS, SILENT
from fhir_mapping.terminology.vocabulary import mentions
from scoring.variables import Variable

Key: TypeAlias = tuple[str, str]
"""A code system's URL and a code. Text with no code at all has the key `("", text)`."""
WORDING = "wording:"
"""In a site's map, the system `wording:gcs_motor` holds answers to that question, as charted."""

URLS = {row["system"]: row["urls"].split() for row in table("systems.csv")}
SYSTEMS = {url: system for system, urls in URLS.items() for url in urls}

# Concepts that feed a variable under another name: on a condition, or through other unit factors.
VARIABLES = {variable.value: variable for variable in Variable} | {
    "oxygen_saturation": Variable.SPO2,
    "po2": Variable.PAO2,
    "pco2": Variable.PACO2,
    "urea": Variable.BUN,
}
CODE_STATUS_QUESTIONS = frozenset(
    {"code_status", "code_status_order", "cpr_wanted", "dnr_ordered", "intubation_wanted"}
)

_TWO_LETTERS = re.compile(r"[^\W\d_]{2}")
_NAMED_OTHERWISE = {"temperature": "not_temperature"} | dict.fromkeys(
    ("blood_pressure", "systolic", "diastolic", "map"), "not_pressure"
)
# When one Observation is coded as both, the second is the broader and gives way.
_REFINEMENTS = {
    ("spo2", "oxygen_saturation"),
    ("pao2", "po2"),
    ("paco2", "pco2"),
    ("urea", "bun"),
    ("urine_24h", "urine"),
    ("dosing_weight", "weight"),
    ("ventilator_mode", "ventilator_setting"),
    ("fio2", "ventilator_setting"),
    ("icu_admission", "icu"),
    *((part, "blood_pressure") for part in ("systolic", "diastolic", "map")),
    *((part, "gcs") for part in ("gcs_eye", "gcs_verbal", "gcs_motor")),
    *(
        (question, "code_status_order")
        for question in CODE_STATUS_QUESTIONS - {"code_status_order"}
    ),
}


class KnownBy(Enum):
    CODE = auto()
    NAME = auto()
    """The row's name is certain, and its value fits. It is read."""
    SCALE = auto()
    """Its name is that of a scale's part only if it was charted with the rest of that scale."""
    LIKENESS = auto()
    """It may be the concept. It is not read, and puts the input in doubt."""


class Concept(Struct, frozen=True):
    """Written `name`, or `name:answer` for a code that is itself an answer (`airway:invasive`)."""

    name: str
    answer: str = ""
    unit: str = ""
    """The unit of a value that states none; for a mode sent as a number, those numbers' system."""
    known_by: KnownBy = KnownBy.CODE

    @classmethod
    def parse(cls, written: str, unit: str = "") -> "Concept":
        name, _, answer = written.partition(":")
        return cls(name, answer, unit)

    @property
    def variable(self) -> Variable | None:
        return VARIABLES.get(self.name)

    def __str__(self) -> str:
        return f"{self.name}:{self.answer}" if self.answer else self.name


IGNORED = Concept("ignore")
"""Known, and of no use to any score."""
CONFLICTING = Concept("conflicting")
"""Codings that name different things."""


class CodeTable:
    """Codes match whole, and only within their system. A site's own entries come first."""

    def __init__(self, site_map: Mapping[Key, Concept] | None = None) -> None:
        self.site_map = dict(site_map or {})
        self.local = {key: c for key, c in self.site_map.items() if not key[0].startswith(WORDING)}
        """The site's codes, without its wordings."""
        self.concepts = dict.fromkeys(near_misses(), IGNORED) | _standard() | self.local

    def find(self, code: CodeableConcept) -> Concept | None:
        """Return what a code means; None if no coding is known."""
        if len(code.coding) == 1:
            (only,) = code.coding
            concept = self.concepts.get((only.system, only.code))
        else:
            concept = self._find_among(keys_of(code))
        if concept is None or concept.name not in _NAMED_OTHERWISE:
            return concept
        group = _NAMED_OTHERWISE[concept.name]
        if not mentions(group, code.label) or any(key in self.local for key in keys_of(code)):
            return concept
        return IGNORED

    def name(self, code: CodeableConcept) -> str:
        concept = self.find(code)
        return concept.name if concept else ""

    def answer(self, question: str, value: CodeableConcept) -> str:
        """Return what a coded or worded value answers, as `answers.answer` does for words.

        The site's map decides. Otherwise the standard codes and the words must agree.
        """
        # A code such as "DNR" or "HOME" is its own wording. A number is not.
        wordings = value.wordings or [c for c in value.codes if _TWO_LETTERS.search(c)]
        stated = self._mapped_answers(question, value) if self.site_map else set()
        if stated:
            return answers.agreed(question, stated)
        concept = self.find(value) or IGNORED
        if concept is CONFLICTING:
            return ""
        if concept.name == ANSWER_KINDS[question] and concept.answer:
            coded = answers.of_a_code(question, concept.answer)
            # A known code's display only names it. Any other words are what was charted.
            names = {c.display for c in value.coding if (c.system, c.code) in self.concepts}
            charted = set(value.wordings) - names
            if any(answers.may_contradict(question, text, coded) for text in charted):
                return ""
            stated.add(coded)
        elif concept.name in CODE_STATUS_QUESTIONS:
            # A question's display, such as "Do not resuscitate order in place", is not its answer.
            return answers.answer("code_status", value.text)
        stated.update(answers.answer(question, text) for text in wordings or [""])
        return answers.agreed(question, stated)

    def numbered_answer(self, question: Concept, number: float) -> str:
        """Return what a number answers, where it stands for an entry of a list."""
        return self.answer(question.name, CodeableConcept((Coding(question.unit, f"{number:g}"),)))

    def ignores(self, name: str, text: str) -> bool:
        """Return whether the site says that these words, in place of a number, mean no value."""
        return self.site_map.get(wording_key(name, text)) == IGNORED

    def _mapped_answers(self, question: str, value: CodeableConcept) -> set[str]:
        asked = "code_status" if question == "order" else question
        keys = keys_of(value) + [wording_key(asked, text) for text in value.wordings or value.codes]
        mapped = filter(None, map(self.site_map.get, keys))
        return {c.answer or SILENT for c in mapped if c.name in (ANSWER_KINDS[asked], IGNORED.name)}

    def _find_among(self, keys: list[Key]) -> Concept | None:
        known = [key for key in keys if key in self.concepts]
        if not known:
            return None
        if local := [self.local[key] for key in known if key in self.local]:
            return _agreed(local)
        ruled_out = {name for key in known for name in near_misses().get(key, ())}
        return _agreed([c for key in known if (c := self.concepts[key]).name not in ruled_out])


def keys_of(code: CodeableConcept) -> list[Key]:
    return [(c.system, c.code) for c in code.coding] or [("", code.text.strip())]


def wording_key(question: str, text: str) -> Key:
    """Return the key of a wording that a site maps. Case and spacing do not matter."""
    return WORDING + question, " ".join(text.casefold().split())


def _agreed(concepts: list[Concept]) -> Concept:
    names = {concept.name for concept in concepts} - {IGNORED.name}
    names -= {broad for narrow, broad in _REFINEMENTS if narrow in names}
    found = [concept for concept in concepts if concept.name in names]
    stated = {concept.answer for concept in found}
    if len(stated) > 1:
        stated.discard("unspecified")
    if len(names) > 1 or len(stated) > 1:
        return CONFLICTING
    if not found:
        return IGNORED
    units = {concept.unit for concept in found} - {""}
    return Concept(names.pop(), stated.pop(), units.pop() if len(units) == 1 else "")


@cache
def codes_in(system: str) -> dict[str, Concept]:
    """The standard codes of a system in `data/systems.csv`, such as `loinc` or `mimic-chart`."""
    return {
        code: Concept.parse(row["concept"], row["unit"])
        for row in table("concepts.csv")
        if row["system"] == system
        for code in row["codes"].split()
    }


@cache
def known_concepts() -> frozenset[str]:
    """Everything that a site may map a code to."""
    only_mapped = {"activity:stand"}
    only_mapped |= {f"score:{number}" for number in range(int(Variable.BRADEN.high) + 1)}
    only_mapped |= {"note:history-and-physical", "note:emergency", "note:consult"}
    return frozenset(only_mapped | {row["concept"] for row in table("concepts.csv")})


@cache
def near_misses() -> dict[Key, set[str]]:
    """Codes that look like a concept, with the concepts that they rule out."""
    found: defaultdict[Key, set[str]] = defaultdict(set)
    for row in table("near_misses.csv"):
        for url in URLS[row["system"]]:
            for code in row["codes"].split():
                found[url, code].update(row["is_not"].split())
    return dict(found)


@cache
def _standard() -> dict[Key, Concept]:
    return {
        (url, code): concept
        for url, system in SYSTEMS.items()
        for code, concept in codes_in(system).items()
    }
