"""Ventilation and continuous renal replacement, from Procedures, devices and flowsheet rows."""

import re

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.chart.procedures import (
    add_procedures,
    add_ventilation_orders,
)
from fhir_mapping.chart.times import AIRWAY_STATES
from fhir_mapping.chart.worded import add_answer, airway_in
from fhir_mapping.terminology.answers import NO_AIRWAY, SILENT, USUALLY_MASK
from scoring.chart import Airway, Episode
from scoring.ventilation import ChartedAs, VentilationFact

_CRRT_MODE = re.compile(r"c[av]vh?d?f?|scuf|c[rk]rt", re.IGNORECASE)


def add_life_support(mapper: Mapper, rows: dict[str, list[FlowsheetRow]]) -> None:
    add_procedures(mapper)
    for name, add in (
        ("ventilator_mode", _add_device_or_mode),
        ("oxygen_device", _add_device_or_mode),
        ("airway", _add_finding),
        ("intubation", _add_finding),
        ("extubation", _add_extubation),
        ("ventilator_setting", _add_setting),
        ("crrt", _add_crrt),
    ):
        for row in rows.get(name, ()):
            add(mapper, row)
    if not any(
        mapper.arrival <= fact.time <= mapper.window.end for fact in mapper.builder.ventilation
    ):
        add_ventilation_orders(mapper)


def _add_device_or_mode(mapper: Mapper, row: FlowsheetRow) -> None:
    question, number = row.concept.name, values.plain_number(row.part)
    if number is None:
        found = values.answer(question, row.part, mapper.codes)
    else:
        found = mapper.codes.numbered_answer(row.concept, number)
    _add_airway(mapper, row, question, found)


def _add_finding(mapper: Mapper, row: FlowsheetRow) -> None:
    """Add a row whose code is itself the airway. "No tracheostomy" does not mean no ventilator."""
    stated = row.concept.answer or Airway.INVASIVE
    found = values.finding("oxygen_device", stated, row.part, mapper.codes)
    if found == "no":
        found = NO_AIRWAY if stated == Airway.UNSPECIFIED else SILENT
    _add_airway(mapper, row, "oxygen_device", found)


def _add_airway(mapper: Mapper, row: FlowsheetRow, question: str, found: str) -> None:
    period, builder = row.observation.effective_period, mapper.builder
    on = found not in ("", SILENT, NO_AIRWAY)
    if not (on and period and period.start and row.concept.name in AIRWAY_STATES):
        add_answer(builder, question, found, row.time, values.text(row.part), row.source)
        return
    end = max(mapper.roughly(period.end), row.time) if period.end else None
    if end or row.time >= mapper.arrival:
        kind = ChartedAs.MASK_PERIOD if found == USUALLY_MASK else ChartedAs.PERIOD
        fact = VentilationFact(kind, row.time, airway_in(found), row.source, end)
        builder.ventilation.append(fact)


def _add_extubation(mapper: Mapper, row: FlowsheetRow) -> None:
    found = values.finding("oxygen_device", NO_AIRWAY, row.part, mapper.codes)
    if found == NO_AIRWAY:
        fact = VentilationFact(ChartedAs.EXTUBATION, row.time, None, row.source)
        mapper.builder.ventilation.append(fact)
    elif not found:
        mapper.unread("airway", row, DropReason.NOT_UNDERSTOOD)


def _add_setting(mapper: Mapper, row: FlowsheetRow) -> None:
    if quantity := values.as_quantity(row.part):
        is_set = bool(quantity.value)
    elif found := values.answer("ventilator_mode", row.part, mapper.codes):
        is_set = found not in (SILENT, NO_AIRWAY)
    else:
        mapper.unread("ventilator_setting", row, DropReason.NOT_UNDERSTOOD)
        return
    if is_set:
        kind = ChartedAs.PRESSURE if row.concept.answer == "pressure" else ChartedAs.SETTING
        fact = VentilationFact(kind, row.time, Airway.UNSPECIFIED, row.source)
        mapper.builder.ventilation.append(fact)


def _add_crrt(mapper: Mapper, row: FlowsheetRow) -> None:
    found = values.finding("answer", "yes", row.part, mapper.codes)
    if found == "yes" or _CRRT_MODE.fullmatch(values.text(row.part)):
        mapper.builder.crrt.append(Episode(start=row.time, end=row.time, source=row.source))
    elif not found:
        mapper.unread("crrt", row, DropReason.NOT_UNDERSTOOD)
