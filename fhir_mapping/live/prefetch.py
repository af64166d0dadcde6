"""Whether what a hook's caller prefetched is the whole answer to a query."""

from collections.abc import Mapping
from datetime import UTC, timedelta
from urllib.parse import parse_qsl

from msgspec import Raw

from fhir_mapping.client.paging import checked_page, match_ids
from fhir_mapping.client.profile import Profile
from fhir_mapping.errors import FhirError, IncompleteError
from fhir_mapping.live.queries import LINKED_PATIENTS, OBSERVATIONS, Query
from fhir_mapping.live.search import SearchPeriod
from fhir_mapping.r4.decoding import decode_part
from fhir_mapping.r4.resources import Bundle, Patient, Resource
from fhir_mapping.r4.times import Clock, TimeError
from scoring.chart import DAY

_DATES = {"date", "effective-time"}
_NARROWING = {*_DATES, "_lastUpdated", "encounter", "context", "_maxresults"}


class Prefetch:
    def __init__(self, sent: Mapping[str, Raw], profile: Profile) -> None:
        self._sent, self._profile = sent, profile
        self._checked: dict[str, Bundle | FhirError] = {}
        """Several queries share the Observations, which are decoded once."""

    def resource(self, key: str) -> Resource | None:
        return decode_part(self._sent[key]) if key in self._sent else None

    def rules_out_a_merge(self, patient_id: str) -> bool:
        """Return whether the caller looked for Patients that link to this one, and found none."""
        page = self.resource(LINKED_PATIENTS)
        if not isinstance(page, Bundle) or page.next_url:
            return False
        return all(isinstance(each, Patient) and each.id == patient_id for each in page.resources)

    def page(self, query: Query, period: SearchPeriod | None) -> Bundle:
        """Return the answer, which may have a next link, or raise `FhirError`."""
        key, days = query.key, period.of_query(query) if period and query.dated_by else None
        # A caller that searched Observations by category or code has left the others out.
        narrowing = _NARROWING | {"category", "code"} if key == OBSERVATIONS else _NARROWING
        if key not in self._checked:
            try:
                self._checked[key] = self._first_page(key, query)
            except FhirError as error:
                self._checked[key] = error
        page = self._checked[key]
        if isinstance(page, FhirError):
            raise page
        if _is_narrowed(page, days, narrowing):
            raise IncompleteError(f"the prefetch holds only a part of {query.what}")
        return page

    def _first_page(self, key: str, query: Query) -> Bundle:
        what = f"the {query.kind.__name__} search"
        if key not in self._sent:  # as a client leaves out a search that failed
            raise IncompleteError(f"{what} was not prefetched under `{key}`")
        if self._sent[key] == Raw(b"null"):
            return Bundle()
        page = checked_page(self.resource(key), what, self._profile)
        # CDS Hooks 1.0 has no paging, and some clients strip the link.
        size = len(match_ids(page))
        cut_off = page.total > size if page.total else size == query.page_size
        if cut_off and not page.next_url:
            raise IncompleteError(f"the prefetch holds only a part of {what}")
        return page


def _is_narrowed(page: Bundle, days: SearchPeriod | None, narrowing: set[str]) -> bool:
    """Return whether the search that the caller ran, by its `self` link, could miss anything."""
    asked = next((link.url.partition("?")[2] for link in page.link if link.relation == "self"), "")
    return any(
        name in narrowing and not (days and name in _DATES and _covers(value, days))
        for name, value in parse_qsl(asked)
    )


def _covers(bound: str, period: SearchPeriod) -> bool:
    """A bare date is in a time zone that we do not know, so it must cover the period in any."""
    prefix, time = bound[:2], bound[2:]
    margin, clock = DAY if "T" not in time else timedelta(), Clock(UTC)
    try:
        if prefix in ("ge", "gt"):
            return clock.latest(time) + margin <= period.start
        return prefix in ("le", "lt") and clock.earliest(time) - margin >= period.end
    except TimeError:
        return False
