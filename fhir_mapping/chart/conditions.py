"""Conditions as diagnoses: their categories, and whether they were known by hour 24."""

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason, Unmapped
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.r4.datatypes import CodeableConcept, codes_of
from fhir_mapping.r4.resources import Condition
from fhir_mapping.site import Site
from fhir_mapping.terminology.answers import SILENT
from fhir_mapping.terminology.concepts import SYSTEMS
from scoring.builder import excerpt
from scoring.chart import Diagnosis, Timing
from scoring.diagnoses import Terminology, categories
from scoring.features.charlson import WEIGHTS

_NOT_ESTABLISHED = {"refuted", "entered-in-error", "differential", "ruled out"}
_NOT_NOW = _NOT_ESTABLISHED | {"inactive", "resolved"}
_SUSPECTED = {"provisional", "unconfirmed", "suspected"}
_OF_A_VISIT = {"encounter-diagnosis", "billing", "discharge"}
_ASSERTED_DATE = "http://hl7.org/fhir/StructureDefinition/condition-assertedDate"
# ICD's lists are the validated ones, so a Condition that has an ICD code is judged by it.
_BY_PREFERENCE = (Terminology.ICD10, Terminology.ICD9, Terminology.SNOMED)


def add_diagnoses(mapper: Mapper) -> None:
    conditions = mapper.record.all(Condition)
    mapper.builder.diagnoses += mapper.read_each(conditions, lambda c: _diagnosis(mapper, c))


def _diagnosis(mapper: Mapper, condition: Condition) -> Diagnosis | None:
    verification = condition.verification_status
    verdicts = verification.codes | {text.lower() for text in verification.wordings}
    if verdicts & _NOT_ESTABLISHED:
        return None
    timing, text = _timing(mapper, condition), excerpt(values.label(condition.code))
    if verdicts & _SUSPECTED:
        timing = Timing.PROVISIONAL if timing is Timing.DAY_ONE else None
    if (found := _categories(condition.code, mapper.site)) is None:
        if mapper.codes.answer("order", condition.code) != SILENT:  # a code status
            return None
        mapper.report.unmapped.append(Unmapped("Condition", condition.code))
        if text and timing in (Timing.HISTORY, Timing.DAY_ONE):
            mapper.builder.add_unread("diagnosis", None, text, condition.source)
        return None
    if timing is Timing.DISCHARGE and WEIGHTS.keys() & found:
        mapper.drop("diagnosis", DropReason.DISCHARGE_CODE, condition.source)
    known = recorded_at(mapper, condition)
    return Diagnosis(found, timing, condition.source, text, mapper.time(known)) if timing else None


def _categories(code: CodeableConcept, site: Site) -> tuple[str, ...] | None:
    """None if no coding is in a terminology that is read, or in one of the site's value sets."""
    own = site.diagnosis_categories
    found = {category for c in code.coding for category in own.get((c.system, c.code), ())}
    for terminology in _BY_PREFERENCE:
        if codes := [c.code for c in code.coding if SYSTEMS.get(c.system) == terminology]:
            return tuple(sorted(found.union(*(categories(terminology, c) for c in codes))))
    return tuple(sorted(found)) or None


def _onset(condition: Condition) -> str:
    return condition.onset_date_time or condition.onset_period.start


def is_current(mapper: Mapper, condition: Condition) -> bool:
    """Return whether it is on the problem list or was recorded in this admission, and still holds.

    An undated code of an admission is assigned after discharge.
    """
    states = (condition.verification_status, condition.clinical_status)
    if {word.lower() for state in states for word in (*state.codes, *state.wordings)} & _NOT_NOW:
        return False
    kinds = codes_of(condition.category)
    if "problem-list-item" in kinds or not (kinds & _OF_A_VISIT or condition.encounter.reference):
        return True
    recorded = mapper.time(condition.recorded_date)
    return recorded is not None and recorded >= mapper.arrival


def recorded_at(mapper: Mapper, condition: Condition) -> str:
    """Return when it was first known, as written."""
    asserted = (e.value_date_time for e in condition.extension if e.url == _ASSERTED_DATE)
    recorded = filter(None, (condition.recorded_date, *asserted))
    return min(recorded, key=mapper.clock.latest, default=_onset(condition))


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
    kinds = codes_of(condition.category)
    if "problem-list-item" in kinds or not (kinds & _OF_A_VISIT or condition.encounter.reference):
        return Timing.HISTORY
    return Timing.DISCHARGE if mapper.is_this_admission(condition.encounter) else None
