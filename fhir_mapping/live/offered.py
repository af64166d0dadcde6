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
    kind, declared = query.kind.__name__, client.profile.not_offered
    if query in (queries.DAY_OBSERVATIONS, queries.UNDATED) and queries.BY_DATE_ALONE in declared:
        return NotOfferedError("the settings say that Observations need a category or a code")
    if query.need is Need.REQUIRED:
        return None
    if query.name in declared:
        return NotOfferedError(f"the settings say that {query.what} is not offered")
    if query.undated and (client.vendor or queries.UNDATED.name in declared):
        return NotOfferedError("the vendor or the settings rule out a search for undated rows")
    if query is queries.RUNNING_INFUSIONS and client.vendor is Vendor.EPIC:
        return NotOfferedError("Epic's covers lines, drains and airways, not the doses given")
    # Statements often leave out parameters that work, so only a missing type is believed.
    if not client.offers(kind):
        return NotOfferedError(f"the server's CapabilityStatement has no {kind} search")
    return None


def lacking(client: FhirClient) -> frozenset[str]:
    """Return the searches and Epic sub-APIs in which a missing row shows nothing."""
    declared = client.profile.not_offered | client.profile.accepted_warnings
    # Epic's MedicationAdministration covers lines, drains and airways, not the doses given.
    return declared | {queries.INFUSIONS.name} if client.vendor is Vendor.EPIC else declared


def needs_category(failure: FhirError | None) -> bool:
    """Return whether the server itself, or the settings, refused a day's search as too wide.

    A gateway's bare error does not count, since the narrower searches can miss a row.
    """
    if isinstance(failure, NotOfferedError | TooCostlyError):
        return True
    if failure is None or not failure.has_outcome or isinstance(failure, NotFoundError):
        return False
    return isinstance(failure, RejectedError) or failure.status in (400, 403)


def sources_in(names: Iterable[str]) -> set[Source]:
    """Return the sources that may be recorded in these searches, or in these Epic sub-APIs."""
    return {source for name in names for source in _HELD_IN.get(name, ())}
