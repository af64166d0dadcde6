"""The codes and wordings in one patient's record that are not understood."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.observations import parts_of
from fhir_mapping.chart.procedures import is_icd, treatment
from fhir_mapping.chart.recognition import concept_of
from fhir_mapping.r4.datatypes import CodeableConcept
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import (
    Consent,
    Device,
    DocumentReference,
    Encounter,
    Flag,
    Location,
    Observation,
    Procedure,
    ServiceRequest,
    Specimen,
)
from fhir_mapping.r4.times import has_time_of_day
from fhir_mapping.site import Site
from fhir_mapping.stays.outcomes import disposition, hospital_encounter, outcome
from fhir_mapping.terminology.answers import SILENT
from fhir_mapping.terminology.code_maps import possible_answers
from fhir_mapping.terminology.concepts import (
    CODE_STATUS_QUESTIONS,
    SYSTEMS,
    CodeTable,
    Concept,
    Key,
    KnownBy,
    wording_key,
)
from fhir_mapping.terminology.names import Strength, best_match
from fhir_mapping.terminology.note_codes import note_kind
from scoring.chart import AdmissionType, Chart, NamedRow, Stay


class Sighting(NamedTuple):
    """One occurrence, under the `key` by which a site's map would name it."""

    key: Key
    seen_in: str
    display: str
    question: str = ""
    """What it answers, if it is a value and not the name of something."""
    unit: str = ""
    number: float | None = None
    concept: Concept | None = None
    """What it was taken for, by its name."""
    value: str = ""
    source: str = ""

    @property
    def is_undecided(self) -> bool:
        """It may be about an input, and the map could say."""
        if self.question:
            return bool(possible_answers(self.question)) and not self.display.endswith("…")
        return self.concept is not None and self.concept.known_by is not KnownBy.NAME


def observation_codes(
    observations: Iterable[Observation], codes: CodeTable, read: Collection[NamedRow] = ()
) -> Iterator[Sighting]:
    """`read` holds the names that a chart was read by, which settle the parts of a scale."""
    names = {(row.concept, row.name) for row in read}
    for observation in observations:
        for part in parts_of(observation, codes):
            concept = concept_of(part, codes, observation)
            is_known = concept and concept.known_by is KnownBy.CODE
            if is_known and _is_a_code_status(concept):  # its answer alone may have shown that
                is_known = bool(codes.find(part.code))
            if is_known or not values.as_concept(part):
                continue
            is_a_part = concept and concept.known_by is KnownBy.SCALE
            if concept and is_a_part and (concept.name, values.label(part.code)) in names:
                concept = replace(concept, known_by=KnownBy.NAME)
            yield _code("Observation", part.code)._replace(
                concept=concept,
                unit=values.unit(part),
                number=values.plain_number(part),
                value=values.text(part),
                source=f"Observation/{observation.id}",
            )


def unsearchable_code_status(observation: Observation, codes: CodeTable) -> dict[Key, str]:
    """Return the names of its parts that may be a code status, if no search by code finds it."""
    searched = (codes.concepts.get((c.system, c.code)) for c in observation.code.coding if c.system)
    if any(map(_is_a_code_status, searched)):
        return {}
    rows = (
        _code("Observation", part.code)
        for part in parts_of(observation, codes)
        if values.as_concept(part) and _is_a_code_status(concept_of(part, codes, observation))
    )
    return {row.key: row.display for row in rows}


def other_codes(record: Record, codes: CodeTable) -> Iterator[Sighting]:
    """Yield the unknown treatments and orders, and the local types of places and documents."""
    treatments = [
        *((_kind_of(procedure), procedure.code) for procedure in record.all(Procedure)),
        *(("Device", device.type) for device in record.all(Device)),
    ]
    orders = [
        *(("ServiceRequest", request.code) for request in record.all(ServiceRequest)),
        *(("Flag", flag.code) for flag in record.all(Flag)),
        *(("Consent", kind) for consent in record.all(Consent) for kind in consent.category),
    ]
    documents = (d for d in record.all(DocumentReference) if not note_kind(d, codes))
    types = [
        *(("Location", kind) for place in record.all(Location) for kind in place.type),
        *(("Encounter", kind) for visit in record.all(Encounter) for kind in visit.type),
        *(("DocumentReference", document.type) for document in documents),
    ]
    for seen_in, code in (
        *(each for each in treatments if not _is_a_known_treatment(each[1], codes)),
        *(each for each in orders if codes.answer("order", each[1]) == SILENT),
        *(each for each in types if each[1].coding and not _is_standard(each[1])),
    ):
        if codes.find(code) is None:
            match = best_match(code.label, seen_in)
            concept = match.concept if match else None
            if match and match.strength is not Strength.CERTAIN:
                concept = replace(match.concept, known_by=KnownBy.LIKENESS)
            yield _code(seen_in, code)._replace(concept=concept)


def unread_wordings(chart: Chart, record: Record, codes: CodeTable) -> Iterator[Sighting]:
    """Yield the values of day 1, and the present code status, that were not understood."""
    rows = {*chart.unread, *filter(None, [chart.unread_code_status])}
    for row in rows:
        if row.why == DropReason.NOT_UNDERSTOOD and row.concept != "diagnosis":
            key = wording_key(row.concept, row.text)
            seen_in = row.resource.partition("/")[0]
            yield Sighting(key, seen_in, row.text, row.concept, source=row.resource)
    if any(row.why == DropReason.UNKNOWN_SPECIMEN for row in rows):
        named = (o for o in record.all(Observation) if codes.name(o.code) == "specimen_type")
        for kind in (*(s.type for s in record.all(Specimen)), *map(values.as_concept, named)):
            if kind and not codes.answer("specimen", kind):
                yield _answer("Specimen", "specimen", kind)


def unread_encounters(stay: Stay, record: Record, site: Site) -> Iterator[Sighting]:
    """Yield the priority and the disposition, where they leave the type or outcome unknown."""
    admission = hospital_encounter(record, stay, site)
    if admission is None:
        return
    priority = admission.priority
    if stay.admission is AdmissionType.UNKNOWN and not site.codes.answer(
        "admission_type", priority
    ):
        yield _answer("Encounter", "admission_type", priority)
    if admission.period.end and outcome(record, stay, site).died_in_hospital is None:
        yield _answer("Encounter", "disposition", disposition(admission))


def _is_a_code_status(concept: Concept | None) -> bool:
    return concept is not None and concept.name in CODE_STATUS_QUESTIONS


def _is_a_known_treatment(code: CodeableConcept, codes: CodeTable) -> bool:
    concept = treatment(code, codes)
    return bool(codes.answer("oxygen_device", code) or (concept and concept.name != "unread"))


def _kind_of(procedure: Procedure) -> str:
    """Tell billing codes apart, so that none is suggested: they are assigned after discharge."""
    time = procedure.performed_date_time or procedure.performed_period.start
    billed = is_icd(procedure.code) or (time and not has_time_of_day(time))
    return "Billed procedure" if billed else "Procedure"


def _code(seen_in: str, code: CodeableConcept) -> Sighting:
    key = next(((c.system, c.code) for c in code.coding if c.code), ("", code.text.strip()))
    return Sighting(key, seen_in, code.label)


def _answer(seen_in: str, question: str, value: CodeableConcept) -> Sighting:
    seen = _code(seen_in, value)._replace(question=question)
    return seen if any(value.codes) else seen._replace(key=wording_key(question, value.label))


def _is_standard(code: CodeableConcept) -> bool:
    return any(coding.system in SYSTEMS for coding in code.coding)
