"""A site's own terminology: code maps (CSV or ConceptMap) and value sets (CSV or ValueSet)."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

import msgspec

from fhir_mapping.r4.datatypes import Coding, Element
from fhir_mapping.terminology.answers import ANSWER_KINDS, SCALES
from fhir_mapping.terminology.concepts import (
    IGNORED,
    SYSTEMS,
    URLS,
    WORDING,
    Concept,
    Key,
    codes_in,
    known_concepts,
    wording_key,
)
from fhir_mapping.terminology.units import conversion
from scoring.errors import InputError
from scoring.spreadsheet import CsvRow, column_name, read_rows, read_text
from scoring.variables import Variable

_T = TypeVar("_T")
_SAME_OR_BROADER_TARGET = {"equivalent", "equal", "wider", "subsumes"}


class _Target(Element, frozen=True):
    code: str = ""
    equivalence: str = "equivalent"
    depends_on: tuple[Element, ...] = ()


class _Source(Element, frozen=True):
    code: str = ""
    target: tuple[_Target, ...] = ()


class _Group(Element, frozen=True):
    source: str = ""
    target: str = ""
    element: tuple[_Source, ...] = ()


class _ConceptMap(Element, frozen=True, tag_field="resourceType", tag="ConceptMap"):
    group: tuple[_Group, ...]


class _Include(Element, frozen=True):
    system: str = ""
    concept: tuple[Coding, ...] = ()


class _Compose(Element, frozen=True):
    include: tuple[_Include, ...] = ()
    exclude: tuple[_Include, ...] = ()


class _Expansion(Element, frozen=True):
    system: str = ""
    code: str = ""
    contains: tuple["_Expansion", ...] = ()


class _ValueSet(Element, frozen=True, tag_field="resourceType", tag="ValueSet"):
    compose: _Compose = _Compose()
    expansion: _Expansion | None = None


def read_code_map(path: Path) -> dict[Key, Concept]:
    found: dict[Key, Concept] = {}
    read = _concept_map if _is_json(path) else _csv_map
    for where, (system, code), concept in read(path):
        for key in _spellings(system, code):
            if found.setdefault(key, concept) != concept:
                raise InputError(f"{where}: {code} is mapped twice, in different ways")
    return found


def read_value_set(path: Path) -> set[Key]:
    if _is_json(path):
        listed = _value_set(path)
    else:
        listed = {(row["system"], row["code"]) for row in read_rows(path, ("system", "code"))}
    if not (keys := {key for system, code in listed if code for key in _spellings(system, code)}):
        raise InputError(f"{path}: the value set has no codes")
    return keys


def _csv_map(path: Path) -> Iterator[tuple[str, Key, Concept]]:
    for row in read_rows(path, ("system", "code", "concept")):
        if not row["concept"]:
            continue
        if not row["code"]:
            raise InputError(f"{row.where}: the code is empty")
        concept = _target(row["concept"], row.where)
        if unit := row["unit"]:
            if concept.variable and not conversion(concept.name, unit):
                raise InputError(f"{row.where}: {unit} is not a known unit of {concept}")
            concept = msgspec.structs.replace(concept, unit=unit)
        yield row.where, _key(row, concept), concept


def _key(row: CsvRow, concept: Concept) -> Key:
    """Return the row's system and code, having checked that a wording answers its question."""
    # A cell that begins like a formula is written behind an apostrophe.
    system, code = row["system"], re.sub(r"^'(?=[-=+@])", "", row["code"])
    if not system.lower().startswith(WORDING):
        return system, code
    question = column_name(system[len(WORDING) :])
    if not (allowed := possible_answers(question)):
        raise InputError(f"{row.where}: {question} is not an input whose wordings can be mapped")
    if str(concept) not in allowed:
        raise InputError(f"{row.where}: the concept must be one of {', '.join(allowed)}")
    return wording_key(question, code)


def possible_answers(question: str) -> list[str]:
    """Return the concepts that a site may map an answer to this question to."""
    if question not in ANSWER_KINDS or question == "order":
        return [IGNORED.name] if question in list(Variable) else []
    kind = ANSWER_KINDS[question]
    if question in SCALES:
        scale = Variable(question)
        answers = [f"{kind}:{number}" for number in range(int(scale.low), int(scale.high) + 1)]
    else:
        answers = sorted(name for name in known_concepts() if name.startswith(f"{kind}:"))
    return [*answers, IGNORED.name]


def _target(written: str, where: str) -> Concept:
    """A concept's name, or a LOINC or SNOMED CT code that stands for one."""
    names = {column_name(name): name for name in known_concepts()}
    if name := names.get(column_name(written.replace(": ", ":"))):
        return Concept.parse(name)
    if concept := codes_in("loinc").get(written.upper()) or codes_in("snomed").get(written):
        return concept
    close = get_close_matches(written.lower(), known_concepts(), n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    raise InputError(f"{where}: {written} is not a concept or a code that is read{hint}")


def _concept_map(path: Path) -> Iterator[tuple[str, Key, Concept]]:
    """A hospital's map covers far more than is read here, so other targets are passed over."""
    for group in _load(path, _ConceptMap).group:
        standard = codes_in(SYSTEMS.get(group.target, ""))
        for element in group.element:
            for target in element.target:
                if target.equivalence not in _SAME_OR_BROADER_TARGET or target.depends_on:
                    continue
                named = Concept.parse(target.code) if target.code in known_concepts() else None
                if concept := standard.get(target.code) or named:
                    yield str(path), (group.source, element.code), concept


def _value_set(path: Path) -> set[Key]:
    value_set = _load(path, _ValueSet)
    if value_set.expansion:
        return set(_expanded(value_set.expansion))
    compose = value_set.compose
    if not all(part.concept for part in (*compose.include, *compose.exclude)):
        raise InputError(f"{path}: the ValueSet is defined by rules; export it with its expansion")
    return _listed(compose.include) - _listed(compose.exclude)


def _expanded(node: _Expansion) -> Iterator[Key]:
    yield node.system, node.code
    for child in node.contains:
        yield from _expanded(child)


def _listed(parts: Iterable[_Include]) -> set[Key]:
    return {(part.system, coding.code) for part in parts for coding in part.concept}


def _spellings(system: str, code: str) -> list[Key]:
    """A standard system may be written by any of its URLs, or by its short name."""
    return [(url, code) for url in URLS.get(SYSTEMS.get(system, system.lower()), [system])]


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _load(path: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(read_text(path), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a FHIR {kind.__name__.lstrip('_')}: {error}") from None
