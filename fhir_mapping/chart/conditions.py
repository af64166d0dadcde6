"""Conditions as diagnoses: their categories, and whether they were known by hour 24."""

import re

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason, Unmapped
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.r4.datatypes import codes_of
from fhir_mapping.r4.resources import Condition
from fhir_mapping.site import Site
from fhir_mapping.terminology.answers import SILENT
from fhir_mapping.terminology.concepts import SYSTEMS
from fhir_mapping.terminology.diagnosis_names import Categories, categories_in, not_understood
from scoring.builder import excerpt
from scoring.chart import Diagnosis, Timing
from scoring.diagnoses import Terminology, categories
from scoring.features.charlson import WEIGHTS

_NOT_ESTABLISHED = {"refuted", "entered-in-error", "differential", "ruled out"}
_NOT_NOW = _NOT_ESTABLISHED | {"inactive", "resolved"}
_SUSPECTED = {"provisional", "unconfirmed", "suspected"}
_ESTABLISHED = re.compile(r"^(confirmed|verified|active|final|gesichert|410605003)")
_COUNTED = (Timing.HISTORY, Timing.DAY_ONE)
_OF_A_VISIT = {"encounter-diagnosis", "billing", "discharge"}
_ASSERTED_DATE = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
_GERMAN_CERTAINTY = "http://fhir.de/StructureDefinition/icd-10-gm-diagnosesicherheit"
_CERTAINTIES = {"A": "refuted", "V": "suspected"}
# ICD's lists are the validated ones, so a Condition that has an ICD code is judged by it.
_BY_PREFERENCE = (Terminology.ICD10, Terminology.ICD9, Terminology.SNOMED)


def add_diagnoses(mapper: Mapper) -> None:
    conditions = mapper.record.all(Condition)
    mapper.builder.diagnoses += mapper.read_each(conditions, lambda c: _diagnosis(mapper, c))
    counted = {each.source for each in mapper.builder.diagnoses if each.timing in _COUNTED}
    _doubt_other_languages(mapper, [each for each in conditions if each.source in counted])


def _doubt_other_languages(mapper: Mapper, conditions: list[Condition]) -> None:
    """A SNOMED CT code outside the tables is known by its name, which only counts in English."""
    by_name = [each for each in conditions if _is_known_only_by_name(each, mapper.site)]
    if not by_name:
        return
    unknown = not_understood({name for each in conditions for name in each.code.wordings})
    for condition in by_name:
        if unknown.issuperset(condition.code.wordings):
            mapper.report.unmapped.append(Unmapped("Condition", condition.code))
            mapper.builder.doubt_diagnosis(values.label(condition.code), condition.source)


def _is_known_only_by_name(condition: Condition, site: Site) -> bool:
    return not any(
        (coding.system, coding.code) in site.diagnosis_categories
        or SYSTEMS.get(coding.system) in (Terminology.ICD10, Terminology.ICD9)
        or categories(Terminology.SNOMED, coding.code)
        for coding in condition.code.coding
    )


def _diagnosis(mapper: Mapper, condition: Condition) -> Diagnosis | None:
    verdicts = _verdicts(condition)
    if verdicts & _NOT_ESTABLISHED:
        return None
    timing, text = _timing(mapper, condition), excerpt(values.label(condition.code))
    if verdicts & _SUSPECTED:
        timing = Timing.PROVISIONAL if timing is Timing.DAY_ONE else None
    counts = timing in _COUNTED
    if (found := _categories(condition, mapper.site)) is None:
        if mapper.codes.answer("order", condition.code) != SILENT:  # a code status
            return None
        mapper.report.unmapped.append(Unmapped("Condition", condition.code))
        if text and counts:
            mapper.builder.doubt_diagnosis(text, condition.source)
        return None
    if verdicts and not any(map(_ESTABLISHED.search, verdicts)) and not verdicts & _SUSPECTED:
        found = Categories(frozenset(), found.certain | found.possible)
    if found.possible and counts:
        mapper.builder.doubt_diagnosis(text, condition.source, found.possible)
    if timing is Timing.DISCHARGE and WEIGHTS.keys() & found.certain:
        mapper.drop("diagnosis", DropReason.DISCHARGE_CODE, condition.source)
    certain, known = tuple(sorted(found.certain)), mapper.time(recorded_at(mapper, condition))
    return Diagnosis(certain, timing, condition.source, text, known) if timing else None


def _verdicts(condition: Condition) -> set[str]:
    """ICD-10-GM has its own letter for certainty, in an extension or after the code."""
    letters = {
        extension.value_coding.code if extension.value_coding else extension.value_code
        for coding in condition.code.coding
        for extension in coding.extension
        if extension.url == _GERMAN_CERTAINTY
    }
    for coding in (each for each in condition.code.coding if "icd-10-gm" in each.system):
        letters.update(coding.code[3:])
    stated = condition.verification_status
    words = {text.lower() for text in (*stated.codes, *stated.wordings) if text}
    return words | {verdict for letter, verdict in _CERTAINTIES.items() if letter in letters}


def _categories(condition: Condition, site: Site) -> Categories | None:
    """None if neither a code nor a SNOMED CT name says what it is."""
    code, own = condition.code, site.diagnosis_categories
    mapped = {category for c in code.coding for category in own.get((c.system, c.code), ())}
    systems = {SYSTEMS.get(coding.system) for coding in code.coding}
    terminology = next((each for each in _BY_PREFERENCE if each in systems), None)
    if terminology is None:
        return Categories(frozenset(mapped), frozenset()) if mapped else None
    codings = [coding for coding in code.coding if SYSTEMS.get(coding.system) == terminology]
    certain, possible = (
        mapped.union(*(categories(terminology, c.code) for c in codings)),
        set[str](),
    )
    if terminology is Terminology.SNOMED and not mapped:
        if not (certain or code.wordings):
            return None
        names = [coding.display for coding in codings if coding.display] or code.wordings
        for name in () if WEIGHTS.keys() & certain else names:
            certain |= categories_in(name).certain
            possible |= categories_in(name).possible
        for remark in set(code.wordings) - set(names):  # a clinician's words may go beyond the code
            possible.update(*categories_in(remark))
    if "malignant_cancer" in certain:
        for stage in filter(None, (each.summary.label for each in condition.stage)):
            possible.update(*categories_in(f"cancer {stage}"))
    return Categories(frozenset(certain), frozenset(possible - certain))


def _onset(condition: Condition) -> str:
    return condition.onset_date_time or condition.onset_period.start


def is_current(mapper: Mapper, condition: Condition) -> bool:
    """Return whether it is on the problem list or was recorded in this admission, and still holds.

    An undated code of an admission is assigned after discharge.
    """
    state = condition.clinical_status
    if _NOT_NOW & _verdicts(condition).union(map(str.lower, (*state.codes, *state.wordings))):
        return False
    if _is_a_listed_problem(condition):
        return True
    recorded = mapper.time(condition.recorded_date)
    return recorded is not None and recorded >= mapper.arrival


def _is_a_listed_problem(condition: Condition) -> bool:
    kinds = codes_of(condition.category)
    return "problem-list-item" in kinds or not (
        kinds & _OF_A_VISIT or condition.encounter.reference
    )


def recorded_at(mapper: Mapper, condition: Condition) -> str:
    """Return when it was first known, as written.

    Coders date a discharge diagnosis back to the admission, so its onset does not show that.
    """
    asserted = (e.value_date_time for e in condition.extension if e.url == _ASSERTED_DATE)
    recorded = filter(None, (condition.recorded_date, *asserted))
    onset = _onset(condition)
    if not _is_a_listed_problem(condition) and onset:
        in_this_stay = mapper.clock.latest(onset) >= mapper.arrival
        onset = "" if in_this_stay and mapper.clock.earliest(onset) <= mapper.window.end else onset
    return min(recorded, key=mapper.clock.latest, default=onset)


def _timing(mapper: Mapper, condition: Condition) -> Timing | None:
    """None for one that was not known by the end of the day."""
    known, onset = recorded_at(mapper, condition), _onset(condition)
    if known and mapper.clock.earliest(known) > mapper.window.end:
        return None
    other_visit = mapper.start_of_other(condition.encounter)
    if other_visit and other_visit < mapper.admitted:
        return Timing.HISTORY
    if known:
        if mapper.clock.latest(known) > mapper.window.end:
            mapper.drop("diagnosis", DropReason.DATE_ONLY, condition.source)
            return None
        old = min(mapper.clock.latest(known), mapper.clock.latest(onset or known)) < mapper.arrival
        return Timing.HISTORY if old else Timing.DAY_ONE
    if other_visit and other_visit > mapper.window.end:
        return None
    if _is_a_listed_problem(condition):
        return Timing.HISTORY
    return Timing.DISCHARGE if onset or mapper.is_this_admission(condition.encounter) else None
