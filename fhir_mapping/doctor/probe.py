"""Tries each search on a server, and says what to ask its vendor for and what to set."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

from fhir_mapping.client import FhirClient, checked_id
from fhir_mapping.client.outcomes import WarningError
from fhir_mapping.client.profile import Vendor
from fhir_mapping.doctor.text import Listing
from fhir_mapping.errors import (
    FhirError,
    NotOfferedError,
    RefusedError,
    RejectedError,
    TooCostlyError,
)
from fhir_mapping.live import queries
from fhir_mapping.live.offered import needs_category, ruled_out, sources_in
from fhir_mapping.live.queries import Query
from fhir_mapping.live.search import SearchPeriod, may_go_without_dates, search
from fhir_mapping.site import Site
from scoring.chart import DAY

# As Epic's catalogue names them, each followed there by "(R4)".
EPIC_APIS = {
    "Patient.Read (Demographics)": "Age and sex",
    "Patient.Search (Demographics)": "The ward list, and a census by MRN",
    "Encounter.Search (Patient Chart)": "The ICU stay",
    "Encounter.Read (Patient Chart)": "A census that lists Encounters",
    "List.Read (Patient List)": "A census that is a patient list",
    "Location.Read (Organizational Directory)": "Which units are ICUs",
    "Location.Search (Organizational Directory)": "Confirming that a Location is gone",
    "Observation.Search (Vital Signs)": "Vital signs",
    "Observation.Search (Labs)": "Lactate, and the results in SAPS II and SOFA",
    "Observation.Search (Assessments)": "GCS, Braden and other flowsheet rows",
    "Observation.Search (Lines, Drains, Airways)": "Airways and urine",
    "Observation.Read (Labs)": "The members of a panel",
    "Observation.Read (Assessments)": "The members of an assessment",
    "Specimen.Read (Patient Chart)": "Whether a sample is arterial, venous or not blood",
    "Condition.Search (Problems)": "Charlson",
    "Condition.Search (Encounter Diagnosis)": "Charlson, and the presenting diagnosis",
    "Condition.Search (Medical History)": "Charlson",
    "Procedure.Search (Orders)": "Intubation and ventilation",
    "Procedure.Search (Surgeries)": "Tracheostomy",
    "ServiceRequest.Search (Orders)": "Code status",
    "Consent.Search (Code Status)": "Code status",
    "Consent.Search (Document)": "Advance directives",
    "Flag.Search (Patient FYI)": "Code status",
    "DeviceUseStatement.Search (Lines, Drains, Airways)": "Airway devices",
    "DeviceUseStatement.Search (External Devices)": "Ventilators",
    "Device.Read (Lines, Drains, Airways)": "Airway devices",
    "Device.Read (External Devices)": "Ventilators",
    "MedicationAdministration.Search (LDAs)": "Any infusion that is filed under a line",
    "MedicationRequest.Search (Signed Medication Order)": "Home medications",
    "Medication.Read (Organization Med List)": "The names of drugs",
    "DocumentReference.Search (Clinical Notes)": "The admission note",
    "Binary.Read (Clinical Notes)": "The admission note's text",
    "Observation.Create (Vital Signs)": "Write-back only",
}
EPIC_EXPORT_APIS = ("Kick-off", "Status Request", "File Request", "Delete Request")
_EPIC_INFUSIONS = "answers, but Epic files no doses there, so vasopressors count as unknown"
_GRANTED = {True: "yes", False: "no", None: "no credentials are set"}


def probe(
    client: FhirClient,
    patient_id: str,
    site: Site,
    now: datetime,
    write_back: str | None = None,
    scopes: Mapping[str, bool | None] | None = None,
) -> Iterator[str | Listing]:
    """Yield the listings. Each search is for one resource of one patient, and nothing is written.

    `scopes` are those that the service asks for, each with whether it was granted.
    """
    results = _try_searches(
        client, checked_id(patient_id), site, SearchPeriod(now - DAY, now, now - DAY)
    )
    verdicts = {name: _verdict(failure) for name, failure in results.items()}
    if client.vendor is Vendor.EPIC and results.get(queries.INFUSIONS.name, True) is None:
        verdicts[queries.INFUSIONS.name] = _EPIC_INFUSIONS
    rows = list(verdicts.items())
    if write_back:
        rows.append((f"{write_back} write", _write_access(client, write_back, scopes or {})))
    yield Listing("Searches", ("Search", "Result"), rows, None)
    if client.vendor is Vendor.EPIC:  # which grants APIs, whatever scopes are asked for
        apis = [(f"{name} (R4)", use) for name, use in EPIC_APIS.items()]
        apis += [(f"Bulk Data {name}", "batch --export only") for name in EPIC_EXPORT_APIS]
        yield Listing("Epic APIs to ask for", ("API", "Needed for"), apis, None)
    elif scopes:
        granted = [(scope, _GRANTED[given]) for scope, given in scopes.items()]
        yield Listing("Scopes to ask for", ("Scope", "Granted"), granted, None)
    if advice := list(_advice(client, results)):
        yield from ("", "Settings for this server", *(f"  {line}" for line in advice))


def _try_searches(
    client: FhirClient, patient: str, site: Site, period: SearchPeriod
) -> dict[str, FhirError | None]:
    def attempt(asked: Sequence[Query]) -> dict[str, FhirError | None]:
        answers = client.gather([partial(_try, client, patient, period, q) for q in asked])
        found: dict[str, FhirError | None] = {}
        for query, answer in zip(asked, answers, strict=True):  # the lists of codes share a name
            found[query.name] = found.get(query.name) or answer
        return found

    results = attempt([queries.ENCOUNTERS, *queries.for_chart(site)])
    failure = results[queries.DAY_OBSERVATIONS.name]
    if needs_category(failure) or (failure and failure.status in (400, 403)):
        if not needs_category(failure):  # so the settings must say it
            results[queries.BY_DATE_ALONE] = failure
        del results[queries.DAY_OBSERVATIONS.name], results[queries.UNDATED.name]
        results |= attempt(queries.by_category_and_code(site.codes, client.vendor is Vendor.EPIC))
    for kind in queries.REFERRED_TO:
        if not client.offers(kind, "read"):
            results[kind] = NotOfferedError("the settings or the CapabilityStatement say so")
    return results


def _try(client: FhirClient, patient: str, period: SearchPeriod, query: Query) -> FhirError | None:
    if reason := ruled_out(client, query):
        return reason
    parameters = query.parameters(patient) | {"_count": "1"}
    dates = {query.dated_by: period.bounds()} if query.dated_by else {}
    try:
        client.first_page(query.kind, {**parameters, **dates})
    except TooCostlyError:
        search(client, period, query, patient, None)  # which narrows it, or raises
    except (RejectedError, RefusedError):
        if not (query.undated or (dates and may_go_without_dates(client, query))):
            raise
        parameters.pop(queries.MISSING_DATE, None)  # as the reader then does
        client.first_page(query.kind, parameters)
    return None


def _verdict(failure: FhirError | None) -> str:
    if failure is None:
        return "works"
    if isinstance(failure, WarningError):
        return f"WITHHOLDS SCORES: Epic warns of {'; '.join(failure.names)}"
    return f"{'not offered' if isinstance(failure, NotOfferedError) else 'FAILS'}: {failure}"


def _write_access(client: FhirClient, kind: str, scopes: Mapping[str, bool | None]) -> str:
    if not client.offers(kind, "create"):
        other = ' Set write_back = "Observation".' if kind != "Observation" else ""
        return f"FAILS: the server's CapabilityStatement has no {kind} create.{other}"
    if client.vendor is Vendor.EPIC:
        return "offered, if the app has Observation.Create and write_back_codes name flowsheet rows"
    writes = [
        given
        for scope, given in scopes.items()
        if scope.endswith((".write", ".*")) and given is not None
    ]
    if writes and not any(writes):
        return f"FAILS: system/{kind}.write is not granted"
    return "offered and granted; nothing was written" if writes else "offered; no scope shows it"


def _advice(client: FhirClient, results: Mapping[str, FhirError | None]) -> Iterator[str]:
    profile = client.profile
    warned = {n for f in results.values() if isinstance(f, WarningError) for n in f.names}
    failing = {
        name
        for name, failure in results.items()
        if isinstance(failure, RejectedError | RefusedError) and name in queries.MAY_BE_LACKING
        if not isinstance(failure, NotOfferedError | WarningError)
    }
    if "4119" in warned:
        yield "Epic's 4119 says that an answer holds only what this app or user may see. Accept it"
        yield "only when your Epic team has confirmed that nothing about ICU patients is filtered."
    if warned - {"4119"}:
        yield "Ask for the APIs that Epic warns of. To be scored without them instead, accept them."
    if warned:
        yield f"  accepted_warnings = {json.dumps(sorted(warned | profile.accepted_warnings))}"
    if failing:
        yield "Ask for access to the searches that fail. Only if your site has no such data, set:"
        yield f"  not_offered = {json.dumps(sorted(failing | profile.not_offered))}"
    if unknown := sorted(sources_in(warned | failing)):
        yield f"Then {' and '.join(unknown)} will count as unknown wherever nothing shows them."
    if failing & {"ServiceRequest", "Consent", "Flag", queries.BY_CODE}:
        yield "A code status or comfort care that is recorded only there will then be missed."
