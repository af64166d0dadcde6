"""Vasoactive infusions, with their rates in µg/kg/min where the record allows."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from fhir_mapping.chart import values
from fhir_mapping.chart.dosage import (
    PER_TIME,
    Amount,
    by_mass,
    is_called_a_bolus,
    is_called_continuous,
    stated_rate,
)
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.chart.medications import product_names, product_of
from fhir_mapping.r4.datatypes import CodeableConcept
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import MedicationAdministration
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
_BETWEEN_AMOUNTS = timedelta(minutes=25)
_OFTEN_PUSHED = {Drug.EPINEPHRINE, Drug.PHENYLEPHRINE}
_NOT_GIVEN = {"not-done", "entered-in-error"}


class _Entry(NamedTuple):
    infusion: Infusion
    stated: Amount | None
    stopped: bool
    """It only says that the infusion is off."""
    running: bool
    only_a_dose: bool
    """It has no rate and no duration."""


def add_infusions(mapper: Mapper, rows: dict[str, list[FlowsheetRow]]) -> None:
    """An entry with no end lasts until the drug's next one, as on a chart of rate changes."""
    weight = _weight_kg(mapper, rows)
    given = mapper.record.all(MedicationAdministration)
    entries = mapper.read_each(given, lambda administration: _entry(mapper, administration, weight))
    entries = _without_boluses(entries)
    starts = {d: sorted(e.infusion.start for e in entries if e.infusion.drug is d) for d in Drug}
    for entry in entries:
        infusion = entry.infusion
        if infusion.drug in SCORED_BY_RATE and not (infusion.rate_ug_kg_min or entry.stopped):
            _doubt_rate(mapper, entry)
        if infusion.end is None:
            following = next_after(infusion.start, starts[infusion.drug])
            lapses = None if entry.running else infusion.start + STILL_RUNNING
            infusion = replace(infusion, end=min(filter(None, (following, lapses)), default=None))
        if not entry.stopped:
            mapper.builder.infusions.append(infusion)


def drug_in(names: list[CodeableConcept], codes: CodeTable) -> Drug | None:
    """Product codes are too many to list, so names are read too, and can rule a mixture out."""
    wording = " ".join(text for name in names for text in name.wordings)
    coded = next((_DRUGS[found] for name in names if (found := codes.name(name)) in _DRUGS), None)
    return coded if coded and drugs.is_for_the_circulation(wording) else drugs.drug(wording)


def vasoactive(record: Record, codes: CodeTable) -> list[MedicationAdministration]:
    given = record.all(MedicationAdministration)
    return [each for each in given if drug_in(product_names(each, record), codes)]


def is_unidentified(names: list[CodeableConcept], codes: CodeTable) -> bool:
    """Return whether a product has no known code, and no name or only initials."""
    named = (name.label and not drugs.may_be_shorthand(name.label) for name in names)
    is_given = any(name.coding or name.label for name in names)
    return is_given and not (any(named) or any(map(codes.find, names)))


def _entry(mapper: Mapper, given: MedicationAdministration, weight: float | None) -> _Entry | None:
    names = product_names(given, mapper.record)
    drug = drug_in(names, mapper.codes)
    if given.status in _NOT_GIVEN:
        return None
    if not drug:
        _doubt_unidentified(mapper, given, names)
        return None
    product, dosage = product_of(given, mapper.record), given.dosage
    routes = (*dosage.route.wordings, *dosage.method.wordings, *product.form.wordings)
    if not all(map(drugs.is_for_the_circulation, routes)):
        return None
    start = mapper.time(given.effective_date_time or given.effective_period.start)
    end = mapper.time(given.effective_period.end)
    if start is None:
        _doubt_untimed(mapper, given, drug, end)
        return None
    if start > mapper.window.end or (end or start) < mapper.arrival:
        return None
    lasted = end - start if end and end - start >= _SHORTEST_INFUSION else None
    stated, running = stated_rate(dosage, lasted), given.status == "in-progress"
    stopped = stated.value == 0 if stated else False
    stopped |= given.status in ("stopped", "on-hold") and end is None
    only_a_dose = not (stated or stopped or running or lasted or is_called_continuous(dosage))
    if only_a_dose and is_called_a_bolus(dosage):
        return None
    rate = None
    if stated:
        stated = by_mass(stated, product, lambda item: drug_in([item], mapper.codes) is drug)
        rate = infusion_rate(stated.value, stated.unit, weight, drug)
    end = None if only_a_dose else end
    infusion = Infusion(drug=drug, start=start, end=end, rate_ug_kg_min=rate, source=given.source)
    return _Entry(infusion, stated, stopped, running, only_a_dose)


def _without_boluses(entries: list[_Entry]) -> list[_Entry]:
    """Some charts record an infusion as the amount given each hour, so doses in a row are one."""
    kept = [entry for entry in entries if not entry.only_a_dose]
    doses = sorted((e for e in entries if e.only_a_dose), key=lambda e: e.infusion.start)
    for drug in Drug:
        runs: list[list[_Entry]] = []
        for dose in (each for each in doses if each.infusion.drug is drug):
            if not runs or dose.infusion.start - runs[-1][-1].infusion.start > STILL_RUNNING:
                runs.append([])
            runs[-1].append(dose)
        for run in runs:
            gaps = [b.infusion.start - a.infusion.start for a, b in pairwise(run)]
            if sum(gap >= _BETWEEN_AMOUNTS for gap in gaps) >= (2 if drug in _OFTEN_PUSHED else 1):
                kept += run
    return kept


def _doubt_rate(mapper: Mapper, entry: _Entry) -> None:
    infusion, stated, since = entry.infusion, entry.stated, mapper.window.measured_since
    mapper.drop(infusion.drug, DropReason.NO_RATE, infusion.source, stated.unit if stated else "")
    if infusion.end is None or infusion.end >= since:
        at = max(infusion.start, since) if infusion.end or entry.running else infusion.start
        text = str(stated or "no rate")
        mapper.builder.add_unread(infusion.drug, at, text, infusion.source, DropReason.NO_RATE)


def _doubt_untimed(
    mapper: Mapper, given: MedicationAdministration, drug: Drug, end: datetime | None
) -> None:
    mapper.drop(drug, DropReason.NO_TIME, given.source)
    recent = end >= mapper.window.measured_since if end else mapper.may_be_of_this_admission(given)
    if recent and not is_called_a_bolus(given.dosage):
        text = str(stated_rate(given.dosage) or "no rate")
        mapper.builder.add_unread(drug, None, text, given.source, DropReason.NO_TIME)


def _doubt_unidentified(
    mapper: Mapper, given: MedicationAdministration, names: list[CodeableConcept]
) -> None:
    """An infusion that is dosed by mass and time may be a vasopressor."""
    rate = stated_rate(given.dosage)
    if not (
        rate and rate.value and PER_TIME.search(rate.unit) and is_unidentified(names, mapper.codes)
    ):
        return
    start = mapper.time(given.effective_date_time or given.effective_period.start)
    end, window = mapper.time(given.effective_period.end), mapper.window
    if end and end < window.measured_since:
        return
    if start and (end or given.status == "in-progress"):
        start = max(start, window.measured_since)
    text = f"{max(map(values.label, names))} at {rate}"
    mapper.builder.add_unread("vasopressor", start, text, given.source, DropReason.NO_NAME)


def _weight_kg(mapper: Mapper, rows: dict[str, list[FlowsheetRow]]) -> float | None:
    """The dosing weight, or else the weight taken nearest to ICU admission."""
    for name in ("dosing_weight", "weight"):
        weights = [
            (abs(row.time - mapper.stay.start), value)
            for row in rows.get(name, ())
            if isinstance(value := values.number(row.concept, row.part), float)
            and Variable.WEIGHT.plausible(value)
            and row.time >= mapper.arrival
            and row.source not in mapper.doubts
        ]
        if weights:
            return min(weights)[1]
    return None
