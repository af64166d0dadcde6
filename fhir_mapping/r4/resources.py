"""The FHIR R4 resources that are read, cut down to the elements that are used."""

import re
from typing import TypeAlias

from msgspec import Raw, field

from fhir_mapping.r4.datatypes import (
    Attachment,
    CodeableConcept,
    Coding,
    Element,
    Extension,
    HumanName,
    Identifier,
    Meta,
    Period,
    Quantity,
    Range,
    Ratio,
    Reference,
    SampledData,
)

MAX_PROVISION_DEPTH = 8

_NO_CODE, _NOBODY, _NO_PERIOD = CodeableConcept(), Reference(), Period()


class Resource(Element, frozen=True, tag_field="resourceType", tag=True):
    id: str = ""
    meta: Meta | None = None
    status: str = ""
    contained: tuple[Raw, ...] = ()

    @property
    def source(self) -> str:
        """As evidence is cited: `Observation/7`."""
        return f"{type(self).__name__}/{self.id}"


class Clinical(Resource, frozen=True):
    """A resource about one patient."""

    subject: Reference = _NOBODY
    encounter: Reference = _NOBODY


class PatientLink(Element, frozen=True):
    other: Reference = _NOBODY
    type: str = ""


class Patient(Resource, frozen=True):
    identifier: tuple[Identifier, ...] = ()
    name: tuple[HumanName, ...] = ()
    gender: str = ""
    birth_date: str = ""
    deceased_boolean: bool | None = None
    deceased_date_time: str = ""
    link: tuple[PatientLink, ...] = ()
    extension: tuple[Extension, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(\d{4}(-\d\d(-\d\d(T.*)?)?)?)?", self.birth_date):
            raise ValueError("birthDate is not written as YYYY-MM-DD")


class EncounterLocation(Element, frozen=True):
    location: Reference = _NOBODY
    status: str = ""
    physical_type: CodeableConcept = _NO_CODE
    period: Period = _NO_PERIOD


class Disposition(CodeableConcept, frozen=True):
    extension: tuple[Extension, ...] = ()


class Hospitalization(Element, frozen=True):
    discharge_disposition: Disposition = Disposition()


class PastClass(Element, frozen=True):
    class_: Coding = field(name="class", default=Coding())
    period: Period = _NO_PERIOD


class Encounter(Clinical, frozen=True):
    identifier: tuple[Identifier, ...] = ()
    class_: Coding = field(name="class", default=Coding())
    class_history: tuple[PastClass, ...] = ()
    type: tuple[CodeableConcept, ...] = ()
    service_type: CodeableConcept = _NO_CODE
    priority: CodeableConcept = _NO_CODE
    period: Period = _NO_PERIOD
    location: tuple[EncounterLocation, ...] = ()
    hospitalization: Hospitalization | None = None
    service_provider: Reference = _NOBODY
    part_of: Reference = _NOBODY


class Location(Resource, frozen=True):
    identifier: tuple[Identifier, ...] = ()
    name: str = ""
    alias: tuple[str, ...] = ()
    type: tuple[CodeableConcept, ...] = ()
    physical_type: CodeableConcept = _NO_CODE
    part_of: Reference = _NOBODY


class Component(Element, frozen=True):
    code: CodeableConcept = _NO_CODE
    value_quantity: Quantity | None = None
    value_integer: int | None = None
    value_string: str = ""
    value_boolean: bool | None = None
    value_codeable_concept: CodeableConcept | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_sampled_data: SampledData | None = None
    data_absent_reason: CodeableConcept | None = None


class Observation(Clinical, frozen=True):
    category: Raw = Raw(b"[]")
    """Left as JSON: one rule reads it, and it is a fifth of the cost of decoding."""
    code: CodeableConcept = _NO_CODE
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period | None = None
    issued: str = ""
    value_quantity: Quantity | None = None
    value_integer: int | None = None
    value_string: str = ""
    value_boolean: bool | None = None
    value_codeable_concept: CodeableConcept | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_sampled_data: SampledData | None = None
    data_absent_reason: CodeableConcept | None = None
    specimen: Reference | None = None
    has_member: tuple[Reference, ...] = ()
    component: tuple[Component, ...] = ()


class Specimen(Resource, frozen=True):
    type: CodeableConcept = _NO_CODE


class Condition(Clinical, frozen=True):
    verification_status: CodeableConcept = _NO_CODE
    category: tuple[CodeableConcept, ...] = ()
    code: CodeableConcept = _NO_CODE
    onset_date_time: str = ""
    onset_period: Period = _NO_PERIOD
    recorded_date: str = ""
    extension: tuple[Extension, ...] = ()


class Procedure(Clinical, frozen=True):
    category: CodeableConcept = _NO_CODE
    code: CodeableConcept = _NO_CODE
    performed_date_time: str = ""
    performed_period: Period = _NO_PERIOD


class Device(Resource, frozen=True):
    type: CodeableConcept = _NO_CODE


class DeviceUseStatement(Clinical, frozen=True):
    device: Reference = _NOBODY
    timing_date_time: str = ""
    timing_period: Period = _NO_PERIOD


class Ingredient(Element, frozen=True):
    item_codeable_concept: CodeableConcept = _NO_CODE


class Medication(Resource, frozen=True):
    code: CodeableConcept = _NO_CODE
    ingredient: tuple[Ingredient, ...] = ()


class MedicationUse(Clinical, frozen=True):
    medication_codeable_concept: CodeableConcept = _NO_CODE
    medication_reference: Reference | None = None


class Dosage(Element, frozen=True):
    route: CodeableConcept = _NO_CODE
    dose: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class MedicationAdministration(MedicationUse, frozen=True):
    effective_date_time: str = ""
    effective_period: Period = _NO_PERIOD
    dosage: Dosage = Dosage()


class MedicationStatement(MedicationUse, frozen=True):
    encounter: Reference = field(name="context", default=_NOBODY)
    category: CodeableConcept = _NO_CODE
    effective_date_time: str = ""
    effective_period: Period = _NO_PERIOD
    date_asserted: str = ""


class DispenseRequest(Element, frozen=True):
    validity_period: Period = _NO_PERIOD


class MedicationRequest(MedicationUse, frozen=True):
    intent: str = ""
    category: tuple[CodeableConcept, ...] = ()
    do_not_perform: bool = False
    reported_boolean: bool = False
    authored_on: str = ""
    dispense_request: DispenseRequest = DispenseRequest()


class ServiceRequest(Clinical, frozen=True):
    intent: str = ""
    do_not_perform: bool = False
    code: CodeableConcept = _NO_CODE
    order_detail: tuple[CodeableConcept, ...] = ()
    occurrence_date_time: str = ""
    occurrence_period: Period = _NO_PERIOD
    authored_on: str = ""


class Provision(Element, frozen=True):
    type: str = ""
    period: Period = _NO_PERIOD
    code: tuple[CodeableConcept, ...] = ()
    provision: tuple["Provision", ...] = ()

    def __post_init__(self) -> None:
        level = self.provision
        for _ in range(MAX_PROVISION_DEPTH):
            level = tuple(inner for outer in level for inner in outer.provision)
        if level:
            raise ValueError("provisions are nested too deeply")


class Consent(Clinical, frozen=True):
    subject: Reference = field(name="patient", default=_NOBODY)
    category: tuple[CodeableConcept, ...] = ()
    date_time: str = ""
    policy_rule: CodeableConcept = _NO_CODE
    provision: Provision = Provision()


class Flag(Clinical, frozen=True):
    code: CodeableConcept = _NO_CODE
    period: Period = _NO_PERIOD


class DocumentContent(Element, frozen=True):
    attachment: Attachment = Attachment()


class DocumentContext(Element, frozen=True):
    encounter: tuple[Reference, ...] = ()
    period: Period = _NO_PERIOD


class DocumentRelation(Element, frozen=True):
    code: str = ""
    target: Reference = _NOBODY


class DocumentReference(Clinical, frozen=True):
    doc_status: str = ""
    type: CodeableConcept = _NO_CODE
    category: tuple[CodeableConcept, ...] = ()
    date: str = ""
    relates_to: tuple[DocumentRelation, ...] = ()
    content: tuple[DocumentContent, ...] = ()
    context: DocumentContext = DocumentContext()


class Binary(Resource, frozen=True):
    content_type: str = ""
    data: str = ""


class Issue(Element, frozen=True):
    severity: str = ""
    code: str = ""
    details: CodeableConcept = _NO_CODE
    diagnostics: str = ""


class OperationOutcome(Resource, frozen=True):
    issue: tuple[Issue, ...] = ()


class ListEntry(Element, frozen=True):
    item: Reference = _NOBODY
    deleted: bool = False
    date: str = ""


class List(Resource, frozen=True):
    entry: tuple[ListEntry, ...] = ()


class Member(Element, frozen=True):
    entity: Reference = _NOBODY
    period: Period = _NO_PERIOD
    inactive: bool = False


class Group(Resource, frozen=True):
    member: tuple[Member, ...] = ()


class Unreadable(Clinical, frozen=True):
    """Stands for a malformed resource, with what could be saved to tell whether it mattered."""

    type: str = ""
    cause: str = ""
    is_json: bool = True
    """Names the element, never its value."""
    codes: tuple[CodeableConcept, ...] | None = None
    """Its own code and its components', if they could all be read."""
    time: str = ""

    @property
    def source(self) -> str:
        return f"{self.type or 'Resource'}/{self.id}"

    @property
    def problem(self) -> str:
        return f"{self.source.rstrip('/')} cannot be read: {self.cause}"


class Link(Element, frozen=True):
    relation: str = ""
    url: str = ""


class Entry(Element, frozen=True):
    full_url: str = ""
    resource: "AnyResource | None" = None


class Bundle(Resource, frozen=True):
    type: str = ""
    timestamp: str = ""
    total: int | None = None
    link: tuple[Link, ...] = ()
    entry: tuple[Entry, ...] = ()

    @property
    def resources(self) -> "list[AnyResource]":
        return [entry.resource for entry in self.entry if entry.resource]

    @property
    def next_url(self) -> str | None:
        return next((link.url for link in self.link if link.relation == "next"), None)


AnyResource: TypeAlias = (
    Binary
    | Bundle
    | Condition
    | Consent
    | Device
    | DeviceUseStatement
    | DocumentReference
    | Encounter
    | Flag
    | Group
    | List
    | Location
    | Medication
    | MedicationAdministration
    | MedicationRequest
    | MedicationStatement
    | Observation
    | OperationOutcome
    | Patient
    | Procedure
    | ServiceRequest
    | Specimen
    | Unreadable
)
