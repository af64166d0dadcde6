"""Fills a record with the answers to queries, and remembers which of them failed."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial

from fhir_mapping.client import FhirClient
from fhir_mapping.client.profile import Vendor
from fhir_mapping.errors import FhirError, IncompleteError, NotOfferedError
from fhir_mapping.live import queries
from fhir_mapping.live.offered import lacking, needs_category, ruled_out, sources_in
from fhir_mapping.live.prefetch import Prefetch
from fhir_mapping.live.queries import Need, Query
from fhir_mapping.live.search import SearchPeriod, search
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Bundle, Clinical, Resource, Unreadable
from fhir_mapping.site import Site
from scoring.chart import Source

_Since = tuple[datetime, datetime | None]
"""The arrival, and the last time for notes, by which a long history was narrowed."""


class SearchResults:
    def __init__(
        self, record: Record, site: Site, client: FhirClient | None, prefetch: Prefetch
    ) -> None:
        self.failures: dict[Query, FhirError] = {}
        """Only a `NotOfferedError` among them says that the site lacks that search."""
        self._record, self._site, self._client, self._prefetch = record, site, client, prefetch
        self._answered: dict[tuple[Query, str], SearchPeriod | _Since | None] = {}
        """For each query and patient id, the hours read, or since when, or None for all."""
        self._kept: dict[int, Bundle] = {}
        self._lacking = frozenset[str]()
        if client:
            self._lacking = client.profile.not_offered | client.profile.accepted_warnings

    def ask(
        self,
        asked: Iterable[Query],
        period: SearchPeriod | None = None,
        beside: Sequence[Callable[[], Resource | None]] = (),
    ) -> None:
        """Whatever must be fetched is fetched at once, with the reads `beside`, which may raise."""
        unanswered = self._take_from_prefetch(asked, period)
        if self._client is None:
            return
        searches = self._as_offered(self._client, unanswered, period)
        fetch = partial(search, self._client, period)
        jobs: list[Callable[[], list[Bundle] | Resource | None]]
        jobs = [
            *beside,
            *(partial(fetch, *each, first_page) for each, first_page in searches.items()),
        ]
        results = self._client.gather(jobs)
        for result in results[: len(beside)]:
            if isinstance(result, FhirError):
                raise result
            if isinstance(result, Resource):
                self._record.add(result)
        for (query, patient), result in zip(searches, results[len(beside) :], strict=True):
            self._take_from_server(query, patient, period, result)
        if needs_category(self.failures.get(queries.DAY_OBSERVATIONS)):
            del self.failures[queries.DAY_OBSERVATIONS]
            self.failures.pop(queries.UNDATED, None)
            self.ask(queries.by_category_and_code(self._site.codes, is_epic=False), period)

    def unknown_sources(self) -> set[Source]:
        """Return the sources that the site does not offer, or offers only in part."""
        failed = {source for query in self.failures for source in query.supplies}
        return failed | sources_in(self._lacking)

    def raise_failure(self, *needs: Need) -> None:
        for query, failure in self.failures.items():
            excused = isinstance(failure, NotOfferedError) and query.need is not Need.REQUIRED
            if query.need in needs and not excused:
                raise failure

    def _is_answered(self, query: Query, patient: str, period: SearchPeriod | None) -> bool:
        if (query, patient) not in self._answered:
            return False
        read = self._answered[query, patient]
        if period and isinstance(read, SearchPeriod):
            return read.of_query(query).covers(period.of_query(query))
        return read in (None, period and (period.arrival, period.notes_until))

    def _take_from_prefetch(
        self, asked: Iterable[Query], period: SearchPeriod | None
    ) -> dict[tuple[Query, str], Bundle | None]:
        """Return the searches that are left, each with its first page if that was sent."""
        left: dict[tuple[Query, str], Bundle | None] = {}
        for query in asked:
            self.failures.pop(query, None)
            for patient in (self._record.patient_id, *sorted(self._record.former_ids)):
                if self._is_answered(query, patient, period):
                    continue
                try:
                    page = self._prefetched(query, patient, period)
                    if page.next_url:
                        left[query, patient] = page
                    else:
                        self._keep(query, [page])
                        self._answered[query, patient] = period if query.dated_by else None
                except FhirError as error:
                    left[query, patient] = None
                    if self._client is None:
                        cause = f"{error}, and there is no FHIR server to ask"
                        self.failures[query] = type(error)(cause)
        return left

    def _prefetched(self, query: Query, patient: str, period: SearchPeriod | None) -> Bundle:
        if patient != self._record.patient_id:
            raise IncompleteError("the patient has a former record, which is not prefetched")
        if self._client and query.name in self._client.profile.not_offered:
            raise NotOfferedError  # a caller may send `null` for it, which would mean "none"
        page = self._prefetch.page(query, period)
        if page.next_url:
            if self._client is None or query.key == queries.OBSERVATIONS:
                # Its pages would run through every year, so day 1 is searched by date instead.
                raise IncompleteError(f"the prefetch holds only the first page of {query.what}")
            self._check_subjects(query, page)
        return page

    def _as_offered(
        self,
        client: FhirClient,
        searches: dict[tuple[Query, str], Bundle | None],
        period: SearchPeriod | None,
    ) -> dict[tuple[Query, str], Bundle | None]:
        """Return the searches as this server takes them, noting those that it does not offer."""
        offered = {}
        if searches:  # a complete prefetch needs no request, even for the CapabilityStatement
            self._lacking = lacking(client)
        for (asked, patient), first_page in searches.items():
            forms: Sequence[Query] = [asked]
            if asked is queries.DAY_OBSERVATIONS and client.vendor is Vendor.EPIC:
                forms = queries.by_category_and_code(self._site.codes, is_epic=True)
            for query in forms:
                self.failures.pop(query, None)
                if reason := ruled_out(client, query):
                    self.failures[query] = reason
                elif not self._is_answered(query, patient, period):
                    offered[query, patient] = first_page
        return offered

    def _take_from_server(
        self,
        query: Query,
        patient: str,
        period: SearchPeriod | None,
        result: list[Bundle] | Resource | FhirError | None,
    ) -> None:
        try:
            if isinstance(result, FhirError):
                raise result
            assert isinstance(result, list)
            self._keep(query, result)
        except FhirError as error:
            self.failures[query] = error
            return
        since = (period.arrival, period.notes_until) if period and query.narrowings else None
        self._answered[query, patient] = period if query.dated_by else since

    def _keep(self, query: Query, pages: list[Bundle]) -> None:
        """Several queries share the prefetched Observations, which are checked and added once."""
        new = [page for page in pages if id(page) not in self._kept]
        for page in new:
            self._check_subjects(query, page)
        self._record.add(*new)
        self._kept |= {id(page): page for page in new}

    def _check_subjects(self, query: Query, page: Bundle) -> None:
        """To drop what is not this patient's would hide that the right answer never came."""
        found = [entry.resource for entry in page.entry if isinstance(entry.resource, Clinical)]
        urls = {
            r.subject.reference for r in found if r.subject.reference or type(r) is not Unreadable
        }
        if not all(self._record.is_patient(Reference(url)) for url in urls):
            raise FhirError(f"{query.what} found resources of another patient, or another base URL")
        if found and not any(type(resource) in (query.kind, Unreadable) for resource in found):
            raise FhirError(f"{query.what} was answered with another type of resource")
