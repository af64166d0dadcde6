"""What no search by date finds: Observations with only `issued`, and notes with no `date`."""

from collections.abc import Mapping

from fhir_mapping.chart.times import written_time
from fhir_mapping.client import FhirClient, Parameters
from fhir_mapping.client.paging import match_ids
from fhir_mapping.errors import FhirError, RejectedError
from fhir_mapping.live.queries import MISSING_DATE, Query
from fhir_mapping.r4.resources import Bundle, DocumentReference, Observation, Resource

SAMPLE_PAGES = 15
SAMPLE_SIZE: dict[type[Resource], int] = {Observation: 1000, DocumentReference: 10}
_ANY_DATE = {"date": "ge1900-01-01T00:00:00Z"}


def search_undated(client: FhirClient, query: Query, patient_id: str) -> list[Bundle]:
    """Return pages that hold them all. Many servers ignore `:missing`, refuse it or fail on it."""
    history = query.parameters(patient_id) | {"_count": str(SAMPLE_SIZE[query.kind])}
    history.pop(MISSING_DATE, None)
    try:
        first = client.first_page(query.kind, history | {MISSING_DATE: "true"})
    except FhirError as error:
        if error.is_outage:
            raise
    else:
        if not any(map(_is_dated, first.resources)):
            return [first, *client.pages_after(first, query.what)]
        if not (first.next_url or _is_short_of_total(first)):
            return [first]
    return _among_the_dated(client, query, history)


def _among_the_dated(client: FhirClient, query: Query, history: Mapping[str, str]) -> list[Bundle]:
    """Read the whole history only if the totals or, failing those, a sample show a need."""
    dated = total_of(client, query, {**history, **_ANY_DATE})
    if dated is not None and (every := total_of(client, query, history)) is not None:
        return client.all_pages(query.kind, history) if every > dated else []
    pages, sample = client.pages(query.kind, history), list[Bundle]()
    for page in pages:
        sample.append(page)
        found = [r for each in sample for r in each.resources if isinstance(r, query.kind)]
        if not all(map(_is_dated, found)):
            return [*sample, *pages]
        if len(sample) >= SAMPLE_PAGES or len(found) >= SAMPLE_SIZE[query.kind]:
            break
    return sample


def total_of(client: FhirClient, query: Query, parameters: Parameters) -> int | None:
    """Return None if the server gives no total, or one that counts only the page."""
    try:
        page = client.first_page(query.kind, {**parameters, "_count": "1"})
    except RejectedError:
        return None
    return page.total if _is_short_of_total(page) or not page.next_url else None


def _is_short_of_total(page: Bundle) -> bool:
    return len(match_ids(page)) < (page.total or 0)


def _is_dated(resource: Resource) -> bool:
    if isinstance(resource, Observation):
        return written_time(resource) != resource.issued
    return isinstance(resource, DocumentReference) and bool(resource.date)
