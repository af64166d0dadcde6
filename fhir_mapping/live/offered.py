"""What a site does not offer, and which sources of a score are therefore unknown."""

from collections.abc import Iterable

from fhir_mapping.client import FhirClient
from fhir_mapping.client.profile import Vendor
from fhir_mapping.errors import (
    FhirError,
    NotFoundError,
    NotOfferedError,
    RejectedError,
    TooCostlyError,
)
from fhir_mapping.live import queries
from fhir_mapping.live.queries import Need, Query
from scoring.chart import Source

_FLOWSHEETS = (Source.VENTILATION, Source.URINE)
_HELD_IN = {
    queries.PROCEDURES.name: queries.PROCEDURES.supplies,
    queries.INFUSIONS.name: queries.INFUSIONS.supplies,
    queries.BY_CODE: _FLOWSHEETS,
    "Procedure - Orders": queries.PROCEDURES.supplies,
    "Observation - Assessments": _FLOWSHEETS,
    "Observation - Lines, Drains, Airways": _FLOWSHEETS,
}


def ruled_out(client: FhirClient, query: Query) -> NotOfferedError | None:
    """Return why a search need not be sent, if the settings or the server's statement say so."""
    kind = query.kind.__name__
    if query.need is Need.REQUIRED:
        return None
    if query.name in client.profile.not_offered:
        return NotOfferedError(f"the settings say that {query.what} is not offered")
    if query.undated and (client.vendor or queries.UNDATED.name in client.profile.not_offered):
        return NotOfferedError("the vendor or the settings rule out a search for undated rows")
    # Statements often leave out parameters that work, so only a missing type is believed.
    if not client.offers(kind):
        return NotOfferedError(f"the server's CapabilityStatement has no {kind} search")
    return None


def lacking(client: FhirClient) -> frozenset[str]:
    """Return the searches and Epic sub-APIs in which a missing row shows nothing."""
    declared = client.profile.not_offered | client.profile.accepted_warnings
    # Epic's MedicationAdministration covers lines, drains and airways, not the doses given.
    return declared | {queries.INFUSIONS.name} if client.vendor is Vendor.EPIC else declared


def may_need_category(failure: FhirError | None) -> bool:
    """Return whether day 1's search may have failed for being too wide. Some forbid it outright."""
    if failure is None or isinstance(failure, NotFoundError):
        return False
    return isinstance(failure, RejectedError | TooCostlyError) or failure.status in (400, 403)


def sources_in(names: Iterable[str]) -> set[Source]:
    """Return the sources that may be recorded in these searches, or in these Epic sub-APIs."""
    return {source for name in names for source in _HELD_IN.get(name, ())}
