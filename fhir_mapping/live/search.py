"""The whole answer to one query, from the server, without history that cannot matter."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import parse_qsl

from fhir_mapping.chart.times import written_time
from fhir_mapping.client import FhirClient, checked_id
from fhir_mapping.client.paging import match_ids, offset_links
from fhir_mapping.errors import (
    FhirError,
    IncompleteError,
    RefusedError,
    RejectedError,
    TooCostlyError,
)
from fhir_mapping.live.queries import DAY_OBSERVATIONS, MISSING_DATE, Need, Query
from fhir_mapping.live.undated import search_undated
from fhir_mapping.r4.resources import (
    Bundle,
    DocumentReference,
    MedicationAdministration,
    Observation,
    Resource,
    ServiceRequest,
)
from fhir_mapping.r4.times import Clock, TimeError
from scoring.chart import DAY, Stay

SLICE = timedelta(hours=3)
SHORTEST_SLICE = timedelta(minutes=15)
PAGES_WORTH_SLICING = 3
SMALL_PAGE = 100
SHORT_HISTORY = {"DocumentReference": 10}
"""The most that is read before a search is narrowed, where not `SMALL_PAGE`. Notes can be large."""
RECENT_HISTORY = timedelta(days=30)
"""How long before arrival an admission note may have been written, as for planned surgery."""


def fhir_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


class SearchPeriod(NamedTuple):
    start: datetime
    end: datetime
    arrival: datetime
    notes_until: datetime | None = None
    """No later note is read, on any day."""

    @classmethod
    def of(cls, stay: Stay, day: int = 1) -> "SearchPeriod":
        """Return all that a day's chart can hold, to the whole second."""
        window = stay.window(day)
        end = window.end + timedelta(seconds=1)
        return cls(window.read_since, end, stay.arrival, stay.due + DAY)  # in any time zone

    def covers(self, other: "SearchPeriod") -> bool:
        return self.start <= other.start and other.end <= self.end

    def of_query(self, query: Query) -> "SearchPeriod":
        return self._replace(start=self.arrival, end=self.start) if query.before_icu else self

    def bounds(self) -> list[str]:
        return [f"ge{fhir_time(self.start)}", f"le{fhir_time(self.end)}"]

    def slices(self) -> list["SearchPeriod"]:
        """What comes before the day is one slice, since little of it is charted or read."""
        edges = [self.end - DAY + step * SLICE for step in range(DAY // SLICE)]
        pairs = pairwise([self.start, *edges, self.end])
        return [self._replace(start=start, end=end) for start, end in pairs]

    def halves(self) -> list["SearchPeriod"]:
        middle = self.start + (self.end - self.start) / 2
        return [self._replace(end=middle), self._replace(start=middle)]

    def holds(self, resource: Resource) -> bool:
        """Anything undated, or still running, may belong to it."""
        if isinstance(resource, Observation):
            time = written_time(resource)
        elif isinstance(resource, MedicationAdministration) and resource.status != "in-progress":
            time = resource.effective_date_time
        else:
            return True
        try:
            clock = Clock(UTC)
            return clock.latest(time) >= self.start and clock.earliest(time) <= self.end
        except TimeError:
            return True


def search(
    client: FhirClient,
    period: SearchPeriod | None,
    query: Query,
    patient_id: str,
    prefetched: Bundle | None,
) -> list[Bundle]:
    """Return every page. `prefetched` is the first, if the caller sent it."""
    parameters = query.parameters(checked_id(patient_id))
    if period and query.dated_by:
        return _by_date(client, query, parameters, period.of_query(query))
    if query.undated:
        return search_undated(client, query, patient_id)
    narrowings = _narrowings(client, query, period) if period else []
    # A short history is read whole, which takes one request and misses nothing.
    size = SHORT_HISTORY.get(query.name, SMALL_PAGE) if narrowings else query.page_size
    parts = [partial(_narrowed, client, query, parameters | each, period) for each in narrowings]
    try:
        first = prefetched or client.first_page(query.kind, parameters | {"_count": str(size)})
    except TooCostlyError:
        if not parts:
            raise
        return _union(client, parts)
    if parts and first.next_url:
        with suppress(RejectedError, RefusedError):  # the whole history holds all that they find
            return _union(client, parts)
    return _with_the_rest(client, query, first)


def _by_date(
    client: FhirClient, query: Query, parameters: dict[str, str], period: SearchPeriod
) -> list[Bundle]:
    try:
        first = client.first_page(query.kind, parameters | {query.dated_by: period.bounds()})
    except TooCostlyError:
        if period.end - period.start < 2 * SHORTEST_SLICE:
            raise
        # One half after the other, so that a server that refuses any length is soon given up on.
        halves = (_by_date(client, query, parameters, half) for half in period.halves())
        return [page for pages in halves for page in pages]
    except RejectedError:
        if not may_go_without_dates(client, query):
            raise
        return client.all_pages(query.kind, parameters)
    whole_day = period.end - period.start >= DAY and not query.before_icu
    if client.background or not (whole_day and _is_worth_slicing(client, first, period)):
        return _with_the_rest(client, query, first)
    slices = [parameters | {query.dated_by: part.bounds()} for part in period.slices()]
    try:
        return _union(client, [partial(client.all_pages, query.kind, each) for each in slices])
    except RejectedError:
        raise IncompleteError(f"a part of {query.what} could not be had") from None


def may_go_without_dates(client: FhirClient, query: Query) -> bool:
    """Return whether a rejection may be of the dates alone. Both vendors date Observations.

    The day's own search is first tried by category, which more servers insist on.
    """
    return query.kind is not Observation or not (query is DAY_OBSERVATIONS or client.vendor)


def _is_worth_slicing(client: FhirClient, first: Bundle, period: SearchPeriod) -> bool:
    """Return whether many small pages are left, which can only be had one after another."""
    size = len(match_ids(first))
    # Epic's total counts only the page, and Oracle Health often gives none.
    few = size < (first.total or 0) <= PAGES_WORTH_SLICING * size
    if not first.next_url or few or size > SMALL_PAGE or offset_links(first, client.limits.pages):
        return False
    # A server that ignores the dates would send everything once for each slice.
    return all(map(period.holds, first.resources))


def _narrowings(client: FhirClient, query: Query, period: SearchPeriod) -> list[dict[str, str]]:
    """Return none unless the server takes them all, since each finds what the others miss."""
    since = fhir_time(period.arrival - RECENT_HISTORY)
    narrowings = [dict(parse_qsl(each.format(since=since))) for each in query.narrowings]
    offers = partial(client.capabilities.has_parameter, query.name)
    if narrowings and client.vendor:  # neither documents `:missing`, and both date their notes
        narrowings = [each for each in narrowings if MISSING_DATE not in each]
    narrowings = [each if all(map(offers, each)) else _by_update(each) for each in narrowings]
    return narrowings if all(offers(name) for each in narrowings for name in each) else []


def _narrowed(
    client: FhirClient, query: Query, parameters: dict[str, str], period: SearchPeriod | None
) -> list[Bundle]:
    if MISSING_DATE in parameters:
        return search_undated(client, query, parameters["patient"])
    if query.need is Need.NOTE and period and period.notes_until:
        dates = [parameters["date"], f"le{fhir_time(period.notes_until)}"]
        with suppress(RejectedError):
            pages = client.all_pages(query.kind, parameters | {"date": dates})
            # Only its later version says whether a superseded note still stood at hour 24.
            if not any(map(_is_superseded, (each for page in pages for each in page.resources))):
                return pages
    if since := parameters.get("occurrence", "").removeprefix("ge"):
        with suppress(RejectedError):
            first = client.first_page(query.kind, parameters)
            if not (first.next_url and any(_ended_before(r, since) for r in first.resources)):
                return _with_the_rest(client, query, first)
    return client.all_pages(query.kind, _by_update(parameters))


def _is_superseded(note: Resource) -> bool:
    return isinstance(note, DocumentReference) and note.status == "superseded"


def _by_update(parameters: dict[str, str]) -> dict[str, str]:
    """US Core has no `occurrence`. But an order that has ended recently was also updated then."""
    return {"_lastUpdated" if name == "occurrence" else name: v for name, v in parameters.items()}


def _ended_before(order: Resource, since: str) -> bool:
    """Return whether a search by `occurrence` should have left it out. The day is near enough."""
    if not isinstance(order, ServiceRequest):
        return False
    period = order.occurrence_period
    return not (period.start and not period.end) and (
        (period.end or order.occurrence_date_time) < since[:10]
    )


def _union(client: FhirClient, searches: Sequence[Callable[[], list[Bundle]]]) -> list[Bundle]:
    pages = []
    for part in client.gather(searches):
        if isinstance(part, FhirError):
            raise part
        pages += part
    return pages


def _with_the_rest(client: FhirClient, query: Query, first: Bundle) -> list[Bundle]:
    return [first, *client.pages_after(first, query.what)]
