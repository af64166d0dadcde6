"""What a patient took at home, for a note that does not say."""

from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.r4.datatypes import CodeableConcept, codes_of
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import (
    Medication,
    MedicationRequest,
    MedicationStatement,
    MedicationUse,
)
from scoring.chart import Note, Section

_AT_HOME = {"community", "outpatient", "patientspecified"}


def product_of(use: MedicationUse, record: Record) -> Medication:
    reference = use.medication_reference
    return (reference and record.resolve(Medication, reference, use)) or Medication()


def product_names(use: MedicationUse, record: Record) -> list[CodeableConcept]:
    """The product, then its ingredients."""
    if (reference := use.medication_reference) is None:
        return [use.medication_codeable_concept]
    product = product_of(use, record)
    ingredients = (ingredient.item for ingredient in product.ingredient)
    return [product.code, CodeableConcept(text=reference.display), *ingredients]


def taken_at_home(mapper: Mapper) -> list[MedicationUse]:
    """From MedicationStatements or, as Epic and Oracle Health have none, from prescriptions."""
    record = mapper.record
    taken: list[MedicationUse] = [s for s in record.all(MedicationStatement) if _taken(mapper, s)]
    return taken or [r for r in record.all(MedicationRequest) if _prescribed(mapper, r)]


def home_medications(mapper: Mapper) -> Note | None:
    record = mapper.record
    sources: dict[str, str] = {}
    for use in sorted(taken_at_home(mapper), key=lambda use: use.id):
        if name := next(filter(None, (c.label for c in product_names(use, record))), ""):
            sources.setdefault(" ".join(name.split()), use.source)
    if not sources:
        return None
    names = sorted(sources, key=lambda name: (name.casefold(), name))
    return Note({Section.MEDICATIONS: ", ".join(names)}, tuple(sources[name] for name in names))


def _taken(mapper: Mapper, statement: MedicationStatement) -> bool:
    period = statement.effective_period
    began = statement.effective_date_time or period.start
    if "inpatient" in statement.category.codes or _after_day_one(mapper, statement.date_asserted):
        return False
    if _after_day_one(mapper, began) or _over_by_admission(mapper, period.end):
        return False
    if period.start and mapper.roughly(period.start) > mapper.admitted:
        return False
    if statement.status == "active" or (
        period.end and statement.status in ("completed", "stopped")
    ):
        return True
    # With no status to go by, only a list that was taken for this admission is current.
    listed_now = mapper.is_this_admission(statement.encounter) or (
        mapper.roughly(statement.date_asserted) >= mapper.arrival
    )
    return statement.status in ("unknown", "on-hold", "") and listed_now


def _prescribed(mapper: Mapper, request: MedicationRequest) -> bool:
    categories, ends = codes_of(request.category), request.dispense_request.validity_period.end
    if (
        request.do_not_perform
        or request.intent in ("proposal", "option")
        or "inpatient" in categories
    ):
        return False
    if request.status not in ("active", "on-hold") or _over_by_admission(mapper, ends):
        return False
    if request.reported_boolean or request.reported_reference or "patientspecified" in categories:
        return not _after_day_one(mapper, request.authored_on)
    if not request.authored_on:
        return bool(categories & _AT_HOME) and not mapper.is_this_admission(request.encounter)
    before = mapper.roughly(request.authored_on) < mapper.admitted
    return before and not mapper.is_this_admission(request.encounter)


def _after_day_one(mapper: Mapper, time: str) -> bool:
    return mapper.roughly(time) > mapper.stay.due


def _over_by_admission(mapper: Mapper, end: str) -> bool:
    return bool(end) and mapper.roughly(end) < mapper.arrival
