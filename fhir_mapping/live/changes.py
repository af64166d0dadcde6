"""Whether day 1 may have changed since it was last read, asked by `_lastUpdated`."""

from datetime import UTC, datetime, timedelta
from functools import partial

from fhir_mapping.chart.observations import is_of_use
from fhir_mapping.client import FhirClient, Parameters, checked_id
from fhir_mapping.client.profile import Vendor
from fhir_mapping.errors import FhirError
from fhir_mapping.live import queries
from fhir_mapping.live.offered import ruled_out
from fhir_mapping.live.queries import Query
from fhir_mapping.live.search import SMALL_PAGE, SearchPeriod, fhir_time
from fhir_mapping.r4.resources import Clinical, Observation, Resource
from fhir_mapping.r4.times import Clock, TimeError
from fhir_mapping.site import Site

MARGIN = timedelta(minutes=5)
"""For the time that a read takes, and for writes that show late."""
_FIRST_KNOWN = ("recorded_date", "authored_on", "performed_date_time", "date")


def may_have_changed(
    client: FhirClient, patient_id: str, site: Site, period: SearchPeriod, elapsed: timedelta
) -> bool:
    """Return True when in any doubt. A deleted resource leaves no trace that this could find."""
    since = _server_time_ago(client, elapsed)
    if since is None:
        return True
    check = partial(_has_changes, client, checked_id(patient_id), site, period, since)
    others = [q for q in queries.for_chart(site) if q is not queries.DAY_OBSERVATIONS]
    # Late results are the usual change, and one that is found makes the other searches needless.
    for some in (
        [queries.DAY_OBSERVATIONS],
        [query for query in others if not ruled_out(client, query)],
    ):
        if any(client.gather([partial(check, query) for query in some])):  # or any failure
            return True
    return False


def has_late_observations(
    client: FhirClient, patient_id: str, site: Site, period: SearchPeriod, elapsed: timedelta
) -> bool:
    """Return True only if one small search shows it. This is asked often, so doubt counts as no."""
    since = _server_time_ago(client, elapsed)
    if since is None:
        return False
    parameters = _parameters(
        client, checked_id(patient_id), period, since, queries.DAY_OBSERVATIONS
    )
    try:
        found = client.first_page(Observation, parameters).resources
    except FhirError:
        return False
    stamped = (r for r in found if r.meta and r.meta.last_updated)
    return any(_is_change(resource, site, period, since) for resource in stamped)


def _server_time_ago(client: FhirClient, elapsed: timedelta) -> datetime | None:
    """Return the bound for `_lastUpdated`, by the server's own clock, or None if it has neither."""
    if client.vendor is Vendor.EPIC or not _takes_last_updated(client, queries.DAY_OBSERVATIONS):
        return None
    return client.server_time - elapsed - MARGIN if client.server_time else None


def _has_changes(
    client: FhirClient,
    patient_id: str,
    site: Site,
    period: SearchPeriod,
    since: datetime,
    query: Query,
) -> bool:
    pages = client.pages(query.kind, _parameters(client, patient_id, period, since, query))
    return any(_is_change(r, site, period, since) for page in pages for r in page.resources)


def _parameters(
    client: FhirClient, patient_id: str, period: SearchPeriod, since: datetime, query: Query
) -> Parameters:
    parameters: dict[str, str | list[str]] = {**query.parameters(patient_id)}
    if by_update := _takes_last_updated(client, query):
        parameters["_lastUpdated"] = f"ge{fhir_time(since)}"
    # Oracle Health takes `date` or `_lastUpdated`, never both.
    if query.dated_by and not (by_update and client.vendor is Vendor.ORACLE):
        parameters |= {query.dated_by: period.bounds(), "_count": str(SMALL_PAGE)}
    return parameters


def _is_change(resource: Resource, site: Site, period: SearchPeriod, since: datetime) -> bool:
    if not isinstance(resource, Clinical):
        return False
    if isinstance(resource, Observation) and not is_of_use(resource, site.codes):
        return False  # such as a score that was written back
    clock, updated = Clock(UTC), resource.meta.last_updated if resource.meta else ""
    known = next(filter(None, (getattr(resource, name, "") for name in _FIRST_KNOWN)), "")
    try:
        if (updated and clock.latest(updated) < since) or (
            known and clock.earliest(known) > period.end
        ):
            return False
    except TimeError:
        return True
    # A code status or a weight from before ICU counts too.
    return period._replace(start=datetime.min.replace(tzinfo=UTC)).holds(resource)


def _takes_last_updated(client: FhirClient, query: Query) -> bool:
    return client.capabilities.has_parameter(query.kind.__name__, "_lastUpdated")
