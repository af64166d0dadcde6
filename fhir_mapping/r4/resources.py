"""The FHIR R4 resources that are read, cut down as `data/elements.toml` decides."""

import re
from typing import TypeAlias

from msgspec import Raw, field
from msgspec.structs import force_setattr, replace

from fhir_mapping.r4.datatypes import (
    Attachment,
    Backbone,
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
    Timing,
)

MAX_PROVISION_DEPTH = 8
NO_ITEMS = Raw(b"[]")
"""For a list that stays JSON until it is needed, as many Observations have it and few need it."""

_NO_CODE, _NOBODY, _NO_PERIOD = CodeableConcept(), Reference(), Period()


class Resource(Element, frozen=True, tag_field="resourceType", tag=True):
    id: str = ""
    meta: Meta | None = None
    status: str = ""
    contained: tuple[Raw, ...] = ()
    implicit_rules: str = ""
    modifier_extension: tuple[Extension, ...] = ()

    @property
    def source(self) -> str:
        """As evidence is cited: `Observation/7`."""
        return f"{type(self).__name__}/{self.id}"


class Clinical(Resource, frozen=True):
    """A resource about one patient."""

    subject: Reference = _NOBODY
    encounter: Reference = _NOBODY


class ChartEntry(Clinical, frozen=True):
    identifier: Raw = NO_ITEMS


class PatientLink(Backbone, frozen=True):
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


class EncounterLocation(Backbone, frozen=True):
    location: Reference = _NOBODY
    status: str = ""
    physical_type: CodeableConcept = _NO_CODE
    period: Period = _NO_PERIOD


class Disposition(CodeableConcept, frozen=True):
    extension: tuple[Extension, ...] = ()


class Hospitalization(Backbone, frozen=True):
    discharge_disposition: Disposition = Disposition()


class PastClass(Backbone, frozen=True):
    class_: Coding = field(name="class", default=Coding())
    period: Period = _NO_PERIOD


class Encounter(Clinical, frozen=True):
    identifier: tuple[Identifier, ...] = ()
    class_: Coding = field(name="class", default=Coding())
    class_history: tuple[PastClass, ...] = ()
    type: tuple[CodeableConcept, ...] = ()
    service_type: CodeableConcept = _NO_CODE
    priority: CodeableConcept = _NO_CODE
    reason_code: tuple[CodeableConcept, ...] = ()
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


class Component(Backbone, frozen=True):
    code: CodeableConcept = _NO_CODE
    value_quantity: Quantity | None = None
    value_integer: int | None = None
    value_string: str = ""
    value_boolean: bool | None = None
    value_codeable_concept: CodeableConcept | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_sampled_data: SampledData | None = None
    value_date_time: str = ""
    value_time: str = ""
    value_period: Period | None = None
    data_absent_reason: CodeableConcept | None = None
    interpretation: Raw = NO_ITEMS


class Observation(ChartEntry, frozen=True):
    category: Raw = NO_ITEMS
    code: CodeableConcept = _NO_CODE
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period | None = None
    effective_timing: Timing | None = None
    issued: str = ""
    value_quantity: Quantity | None = None
    value_integer: int | None = None
    value_string: str = ""
    value_boolean: bool | None = None
    value_codeable_concept: CodeableConcept | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_sampled_data: SampledData | None = None
    value_date_time: str = ""
    value_time: str = ""
    value_period: Period | None = None
    data_absent_reason: CodeableConcept | None = None
    interpretation: Raw = NO_ITEMS
    focus: tuple[Reference, ...] = ()
    body_site: CodeableConcept | None = None
    method: CodeableConcept | None = None
    device: Reference | None = None
    specimen: Reference | None = None
    has_member: tuple[Reference, ...] = ()
    component: tuple[Component, ...] = ()


class Collection(Backbone, frozen=True):
    collected_date_time: str = ""
    collected_period: Period = _NO_PERIOD
    body_site: CodeableConcept | None = None
    method: CodeableConcept | None = None


class Specimen(Resource, frozen=True):
    type: CodeableConcept = _NO_CODE
    collection: Collection = Collection()
    received_time: str = ""


class DiagnosisCoding(Coding, frozen=True):
    extension: tuple[Extension, ...] = ()


class DiagnosisCode(CodeableConcept, frozen=True):
    coding: tuple[DiagnosisCoding, ...] = ()


class Stage(Backbone, frozen=True):
    summary: CodeableConcept = _NO_CODE


class Condition(ChartEntry, frozen=True):
    clinical_status: CodeableConcept = _NO_CODE
    verification_status: CodeableConcept = _NO_CODE
    category: tuple[CodeableConcept, ...] = ()
    code: DiagnosisCode = DiagnosisCode()
    stage: tuple[Stage, ...] = ()
    onset_date_time: str = ""
    onset_period: Period = _NO_PERIOD
    recorded_date: str = ""
    extension: tuple[Extension, ...] = ()


class Procedure(ChartEntry, frozen=True):
    category: CodeableConcept = _NO_CODE
    code: CodeableConcept = _NO_CODE
    performed_date_time: str = ""
    performed_period: Period = _NO_PERIOD
    outcome: CodeableConcept | None = None


class DeviceName(Backbone, frozen=True):
    name: str = ""


class Device(Resource, frozen=True):
    type: CodeableConcept = _NO_CODE
    device_name: tuple[DeviceName, ...] = ()

    def __post_init__(self) -> None:
        if self.device_name and self.type == _NO_CODE:
            force_setattr(self, "type", CodeableConcept(text=self.device_name[0].name))


class DeviceUseStatement(ChartEntry, frozen=True):
    device: Reference = _NOBODY
    timing_date_time: str = ""
    timing_period: Period = _NO_PERIOD
    timing_timing: Timing | None = None

    def __post_init__(self) -> None:
        if self.timing_timing:
            force_setattr(self, "timing_period", self.timing_timing.period)


class Ingredient(Backbone, frozen=True):
    item_codeable_concept: CodeableConcept = _NO_CODE
    item_reference: Reference = _NOBODY
    strength: Ratio | None = None

    @property
    def item(self) -> CodeableConcept:
        named = self.item_reference.display
        return CodeableConcept(text=named) if named else self.item_codeable_concept


class Medication(Resource, frozen=True):
    code: CodeableConcept = _NO_CODE
    form: CodeableConcept = _NO_CODE
    ingredient: tuple[Ingredient, ...] = ()


class MedicationUse(ChartEntry, frozen=True):
    medication_codeable_concept: CodeableConcept = _NO_CODE
    medication_reference: Reference | None = None


class Dosage(Backbone, frozen=True):
    text: str = ""
    route: CodeableConcept = _NO_CODE
    method: CodeableConcept = _NO_CODE
    dose: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None


class MedicationAdministration(MedicationUse, frozen=True):
    encounter: Reference = field(name="context", default=_NOBODY)
    effective_date_time: str = ""
    effective_period: Period = _NO_PERIOD
    dosage: Dosage = Dosage()


class MedicationStatement(MedicationUse, frozen=True):
    encounter: Reference = field(name="context", default=_NOBODY)
    category: CodeableConcept = _NO_CODE
    effective_date_time: str = ""
    effective_period: Period = _NO_PERIOD
    date_asserted: str = ""


class DispenseRequest(Backbone, frozen=True):
    validity_period: Period = _NO_PERIOD


class MedicationRequest(MedicationUse, frozen=True):
    intent: str = ""
    category: tuple[CodeableConcept, ...] = ()
    do_not_perform: bool = False
    reported_boolean: bool = False
    reported_reference: Reference | None = None
    authored_on: str = ""
    dispense_request: DispenseRequest = DispenseRequest()


class ServiceRequest(ChartEntry, frozen=True):
    intent: str = ""
    do_not_perform: bool = False
    code: CodeableConcept = _NO_CODE
    order_detail: tuple[CodeableConcept, ...] = ()
    occurrence_date_time: str = ""
    occurrence_period: Period = _NO_PERIOD
    occurrence_timing: Timing | None = None
    as_needed_boolean: bool = False
    as_needed_codeable_concept: CodeableConcept | None = None
    authored_on: str = ""

    def __post_init__(self) -> None:
        if self.occurrence_timing:
            force_setattr(self, "occurrence_period", self.occurrence_timing.period)


class Provision(Backbone, frozen=True):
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


class Consent(ChartEntry, frozen=True):
    subject: Reference = field(name="patient", default=_NOBODY)
    category: tuple[CodeableConcept, ...] = ()
    date_time: str = ""
    policy_rule: CodeableConcept = _NO_CODE
    provision: Provision = Provision()


class Flag(ChartEntry, frozen=True):
    code: CodeableConcept = _NO_CODE
    period: Period = _NO_PERIOD


class DocumentContent(Backbone, frozen=True):
    attachment: Attachment = Attachment()


class DocumentContext(Backbone, frozen=True):
    encounter: tuple[Reference, ...] = ()
    period: Period = _NO_PERIOD


class DocumentRelation(Backbone, frozen=True):
    code: str = ""
    target: Reference = _NOBODY


class DocumentReference(ChartEntry, frozen=True):
    doc_status: str = ""
    description: str = ""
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


class Request(Element, frozen=True):
    method: str = ""
    url: str = ""


class Entry(Backbone, frozen=True):
    full_url: str = ""
    resource: "AnyResource | None" = None
    request: Request | None = None


class Bundle(Resource, frozen=True):
    type: str = ""
    timestamp: str = ""
    total: int | None = None
    link: tuple[Link, ...] = ()
    entry: tuple[Entry, ...] = ()

    @property
    def resources(self) -> "list[AnyResource]":
        return [resource for _, resource in self.with_urls()]

    def with_urls(self) -> "list[tuple[str, AnyResource]]":
        """Return each resource and its `fullUrl`, except those that a history shows deleted."""
        found, deleted = [], set[str]()
        for entry in self.entry:
            if resource := entry.resource:
                if entry.modifier_extension:
                    resource = replace(resource, modifier_extension=entry.modifier_extension)
                if not (deleted and resource.source in deleted):
                    found.append((entry.full_url, resource))
            elif entry.request and entry.request.method == "DELETE" and self.type == "history":
                # A history has the newest first.
                path = entry.request.url.partition("/_history/")[0]
                deleted.add("/".join(path.split("/")[-2:]))
        return found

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
