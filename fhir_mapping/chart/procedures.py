"""What Procedures, devices and orders say of ventilation and continuous renal replacement."""

from datetime import datetime
from typing import NamedTuple

from fhir_mapping.chart import values
from fhir_mapping.chart.code_status import meaning
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.chart.times import AIRWAY_STATES
from fhir_mapping.chart.worded import airway_in
from fhir_mapping.r4.datatypes import CodeableConcept, Period
from fhir_mapping.r4.resources import (
    Clinical,
    Device,
    DeviceUseStatement,
    Procedure,
    ServiceRequest,
)
from fhir_mapping.terminology.answers import NO_AIRWAY, SILENT, answer
from fhir_mapping.terminology.concepts import CodeTable, Concept
from fhir_mapping.terminology.names import Strength, best_match, name_of
from fhir_mapping.terminology.vocabulary import mentions
from scoring.chart import Airway, Episode
from scoring.ventilation import ChartedAs, VentilationFact, is_recent

_PROCEDURES = {
    "intubation": (ChartedAs.INTUBATION, Airway.INVASIVE),
    "extubation": (ChartedAs.EXTUBATION, None),
}
_UNREAD = Concept("unread")
"""A name that is about ventilation, and is not understood."""
_CONCEPTS = {"airway", "crrt", _UNREAD.name, *_PROCEDURES}

VENTILATION = {*AIRWAY_STATES, *_PROCEDURES, "ventilator_setting"}
_DID_NOT_HAPPEN = {"preparation", "not-done", "entered-in-error", "intended"}
_RUNNING = {"in-progress", "active"}


class _Event(NamedTuple):
    concept: Concept
    start: datetime
    end: datetime | None
    source: str
    text: str


def add_procedures(mapper: Mapper) -> None:
    record = mapper.record
    for event in (
        *mapper.read_each(record.all(Procedure), lambda p: _procedure(mapper, p)),
        *mapper.read_each(record.all(DeviceUseStatement), lambda use: _device(mapper, use)),
    ):
        _add_event(mapper, event)


def add_ventilation_orders(mapper: Mapper) -> None:
    """An order is no treatment, but with nothing charted it leaves "not ventilated" in doubt."""
    mapper.read_each(mapper.record.all(ServiceRequest), lambda order: _add_order(mapper, order))


def _add_event(mapper: Mapper, event: _Event) -> None:
    (concept, start, end, source, text), window, builder = event, mapper.window, mapper.builder
    if concept.name == "crrt":
        builder.crrt.append(Episode(start=start, end=end, source=source))
    elif concept.name in _PROCEDURES:
        kind, airway = _PROCEDURES[concept.name]
        builder.ventilation.append(VentilationFact(kind, start, airway, source))
    elif concept == _UNREAD:
        last = min(end or window.end, window.end)
        if start <= window.end and is_recent(last, mapper.stay):
            ends_before = window.day > 1 and last < window.read_since
            for time in () if ends_before else {max(start, window.start), max(last, window.start)}:
                builder.add_unread("oxygen_device", time, text, source)
    elif airway := airway_in(concept.answer):
        builder.ventilation.append(VentilationFact(ChartedAs.PERIOD, start, airway, source, end))


def _add_order(mapper: Mapper, request: ServiceRequest) -> None:
    placed = request.status in ("active", "completed") and "order" in request.intent
    concept = treatment(request.code, mapper.codes) if placed else None
    if not concept or concept.name not in (*VENTILATION, _UNREAD.name):
        return
    if concept.answer == NO_AIRWAY or request.do_not_perform or meaning(request.code, mapper.codes):
        return
    period = request.occurrence_period
    time = mapper.time(period.start or request.occurrence_date_time or request.authored_on)
    if time and is_recent(time, mapper.stay):
        time, text = max(time, mapper.stay.start), values.label(request.code)
        mapper.builder.add_unread("airway", time, text, request.source, DropReason.ONLY_ORDERED)


def treatment(
    code: CodeableConcept, codes: CodeTable, category: CodeableConcept | None = None
) -> Concept | None:
    """Return what a Procedure or a Device is, by its code, its name or else its category."""
    if concept := codes.find(code):
        denied = concept.name == "airway" and answer("oxygen_device", code.text) == SILENT
        return _UNREAD if denied else concept
    if (match := best_match(name_of(code), "Procedure")) and match.concept.name == "crrt":
        return match.concept if match.strength >= Strength.SHORT else None
    is_about = any(mentions("ventilation_topic", name) for name in code.wordings)
    named = codes.answer("oxygen_device", code)
    if named == SILENT:
        return None
    # Billing codes are assigned after discharge, so they give no time of intubation and no doubt.
    charted = not is_icd(code)
    acts = {answer("airway_procedure", name) for name in code.wordings} & _PROCEDURES.keys()
    if acts and charted:
        return Concept(acts.pop()) if len(acts) == 1 else _UNREAD
    if named == NO_AIRWAY or (named and is_about):
        return Concept("airway", named)
    by_category = codes.find(category) if category else None
    return by_category or (_UNREAD if is_about and charted else None)


def is_icd(code: CodeableConcept) -> bool:
    return any("icd" in coding.system.lower() for coding in code.coding)


def _procedure(mapper: Mapper, procedure: Procedure) -> _Event | None:
    concept = treatment(procedure.code, mapper.codes, procedure.category)
    time, period = procedure.performed_date_time, procedure.performed_period
    return _event(mapper, procedure, procedure.code, concept, time, period)


def _device(mapper: Mapper, use: DeviceUseStatement) -> _Event | None:
    kind = (mapper.record.resolve(Device, use.device, use) or Device()).type
    concept = treatment(kind, mapper.codes)
    return _event(mapper, use, kind, concept, use.timing_date_time, use.timing_period)


def _event(
    mapper: Mapper,
    resource: Clinical,
    code: CodeableConcept,
    concept: Concept | None,
    time: str,
    period: Period,
) -> _Event | None:
    if concept is None or concept.name not in _CONCEPTS or resource.status in _DID_NOT_HAPPEN:
        return None
    start, end = mapper.time(time or period.start), mapper.time(period.end)
    if start is None:
        about = "crrt" if concept.name == "crrt" else "airway"
        mapper.drop(about, DropReason.NO_TIME, resource.source)
        current = resource.status in _RUNNING or mapper.is_this_admission(resource.encounter)
        if current and concept.answer != NO_AIRWAY and not (end and end < mapper.window.start):
            mapper.builder.add_unread(
                about, None, values.label(code), resource.source, DropReason.NO_TIME
            )
        return None
    if end is None:
        if resource.status in _RUNNING:
            # One that an earlier visit left open was never closed, unless it is a lasting airway.
            lasting = concept.answer == Airway.TRACHEOSTOMY
            running = lasting or not mapper.is_earlier_visit(resource.encounter)
        else:
            running = not time and is_recent(start, mapper.stay)
        end = None if running else start
    return _Event(concept, start, end and max(start, end), resource.source, values.label(code))
