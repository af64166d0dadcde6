"""Vasoactive infusions, with their rates in µg/kg/min where the record allows."""

import re
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.chart.medications import product_names
from fhir_mapping.r4.datatypes import CodeableConcept, Quantity
from fhir_mapping.r4.resources import Dosage, MedicationAdministration
from fhir_mapping.terminology import drugs
from fhir_mapping.terminology.concepts import CodeTable
from fhir_mapping.terminology.units import infusion_rate
from scoring.chart import Drug, Infusion
from scoring.periods import next_after
from scoring.severity.sofa import SCORED_BY_RATE
from scoring.variables import Variable
from scoring.ventilation import STILL_RUNNING

_DRUGS = {drug.value: drug for drug in Drug}
_SHORTEST_INFUSION = timedelta(minutes=10)
_PER_TIME = re.compile(r"g/.*(min|h)", re.IGNORECASE)
_NOT_GIVEN = {"not-done", "entered-in-error"}


class _Entry(NamedTuple):
    infusion: Infusion
    stopped: bool
    """It only says that the infusion is off."""
    running: bool


def add_infusions(mapper: Mapper, rows: dict[str, list[FlowsheetRow]]) -> None:
    """An entry with no end lasts until the drug's next one, as on a chart of rate changes."""
    weight = _weight_kg(mapper, rows)
    given = mapper.record.all(MedicationAdministration)
    entries = mapper.read_each(given, lambda administration: _entry(mapper, administration, weight))
    starts = {d: sorted(e.infusion.start for e in entries if e.infusion.drug is d) for d in Drug}
    for infusion, stopped, running in entries:
        if infusion.end is None:
            following = next_after(infusion.start, starts[infusion.drug])
            lapses = None if running else infusion.start + STILL_RUNNING
            infusion = replace(infusion, end=min(filter(None, (following, lapses)), default=None))
        if not stopped:
            mapper.builder.infusions.append(infusion)


def drug_in(names: list[CodeableConcept], codes: CodeTable) -> Drug | None:
    """Product codes are too many to list, so names are read too, and can rule a mixture out."""
    wording = " ".join(text for name in names for text in name.wordings)
    coded = next((_DRUGS[found] for name in names if (found := codes.name(name)) in _DRUGS), None)
    return coded if coded and drugs.is_for_the_circulation(wording) else drugs.drug(wording)


def is_unidentified(names: list[CodeableConcept], codes: CodeTable) -> bool:
    """Return whether a product has only a code that is not known, and no name."""
    return any(name.coding for name in names) and not any(n.label or codes.find(n) for n in names)


def _entry(mapper: Mapper, given: MedicationAdministration, weight: float | None) -> _Entry | None:
    names = product_names(given, mapper.record)
    drug = drug_in(names, mapper.codes)
    if not drug and given.status not in _NOT_GIVEN and is_unidentified(names, mapper.codes):
        _doubt_unidentified(mapper, given, names)
    routes = given.dosage.route.wordings
    if not drug or given.status in _NOT_GIVEN or not all(map(drugs.is_for_the_circulation, routes)):
        return None
    start = mapper.time(given.effective_date_time or given.effective_period.start)
    end = mapper.time(given.effective_period.end)
    if start is None:
        mapper.drop(drug, DropReason.NO_TIME, given.source)
        return None
    if start > mapper.window.end or (end or start) < mapper.arrival:
        return None
    value, unit = _rate(given.dosage)
    running = given.status == "in-progress"
    stopped = value == 0 or (given.status in ("stopped", "on-hold") and end is None)
    if not (value or stopped or running or (end and end - start >= _SHORTEST_INFUSION)):
        return None  # a bolus
    rate = infusion_rate(value, unit, weight, drug) if value else None
    if rate is None and not stopped and drug in SCORED_BY_RATE:
        mapper.drop(drug, DropReason.NO_RATE, given.source, unit)
        text = f"{value:g} {unit}".strip() if value else "no rate"
        if end is None or end >= mapper.window.measured_since:
            at = max(start, mapper.window.measured_since) if end or running else start
            mapper.builder.add_unread(drug, at, text, given.source, DropReason.NO_RATE)
    infusion = Infusion(drug=drug, start=start, end=end, rate_ug_kg_min=rate, source=given.source)
    return _Entry(infusion, stopped, running)


def _doubt_unidentified(
    mapper: Mapper, given: MedicationAdministration, names: list[CodeableConcept]
) -> None:
    """An infusion that is dosed by mass and time may be a vasopressor."""
    value, unit = _rate(given.dosage)
    start = mapper.time(given.effective_date_time or given.effective_period.start)
    end, window = mapper.time(given.effective_period.end), mapper.window
    if not (value and _PER_TIME.search(unit)) or (end and end < window.measured_since):
        return
    if start and (end or given.status == "in-progress"):
        start = max(start, window.measured_since)
    text = f"{max(map(values.label, names))} at {value:g} {unit}"
    mapper.builder.add_unread("vasopressor", start, text, given.source, DropReason.NO_NAME)


def _rate(dosage: Dosage) -> tuple[float | None, str]:
    """Some charts give the drug's rate as the dose, and the pump's mL/h as the rate."""
    if (dose := dosage.dose) and isinstance(dose.value, float) and _PER_TIME.search(_unit(dose)):
        return dose.value, _unit(dose)
    if ratio := dosage.rate_ratio:
        amount, per = ratio.numerator.value, ratio.denominator.value or 1.0
        if isinstance(amount, float) and isinstance(per, float):
            return amount / per, f"{_unit(ratio.numerator)}/{_unit(ratio.denominator)}"
    if (quantity := dosage.rate_quantity) and isinstance(quantity.value, float):
        return quantity.value, _unit(quantity)
    return None, ""


def _unit(quantity: Quantity) -> str:
    """Vendors put their own numeric ids in `code`."""
    return quantity.unit if quantity.code.isdecimal() else quantity.code or quantity.unit


def _weight_kg(mapper: Mapper, rows: dict[str, list[FlowsheetRow]]) -> float | None:
    """The dosing weight, or else the weight taken nearest to ICU admission."""
    for name in ("dosing_weight", "weight"):
        weights = [
            (abs(row.time - mapper.stay.start), value)
            for row in rows.get(name, ())
            if isinstance(value := values.number(row.concept, row.part), float)
            and Variable.WEIGHT.plausible(value)
            and row.time >= mapper.arrival
        ]
        if weights:
            return min(weights)[1]
    return None
