"""What a server has added or edited, asked by `_lastUpdated`. A deletion leaves no such trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain

from fhir_mapping.chart.observations import is_of_use
from fhir_mapping.chart.recognition import concept_of
from fhir_mapping.client import FhirClient, checked_id
from fhir_mapping.client.profile import Vendor
from fhir_mapping.errors import FhirError, RejectedError
from fhir_mapping.live import queries
from fhir_mapping.live.search import SearchPeriod, fhir_time
from fhir_mapping.r4 import resources as r
from fhir_mapping.r4.record import patient_id_in
from fhir_mapping.r4.times import Clock, TimeError, in_order
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, IGNORED, KnownBy

PATIENTS_AT_A_TIME = 40
"""As many UUIDs as fit in a query string of 2,048 characters."""
_STAY_AND_CODE_STATUS: tuple[type[r.Resource], ...] = (
    r.Patient,
    r.Encounter,
    r.ServiceRequest,
    r.Consent,
    r.Flag,
)
_FIRST_KNOWN = ("recorded_date", "authored_on", "performed_date_time", "date")
_PERIODS = ("effective_period", "performed_period")


class WardChanges:
    """Searches once for each type of resource, for many patients at a time."""

    def __init__(
        self,
        client: FhirClient,
        patients: Sequence[str],
        site: Site,
        since: datetime,
        with_home_medications: Sequence[str] = (),
    ) -> None:
        """`with_home_medications` are the patients whose scores read a list of those."""
        self._client, self._site, self._since = client, site, since
        self.of_patient: defaultdict[str, list[r.Resource]] = defaultdict(list)
        # The vendors take one patient at a time, so it is no dearer to read these types whole.
        kinds = {query.kind for query in queries.for_chart(site)}.union(_STAY_AND_CODE_STATUS)
        kinds -= set(_STAY_AND_CODE_STATUS if client.vendor else ())
        offered = sorted((k for k in kinds if client.offers(k.__name__)), key=lambda k: k.__name__)
        few = {query.kind: with_home_medications for query in queries.HOME_MEDICATIONS}
        answered = [self._search(kind, few.get(kind, patients)) for kind in offered]
        self._is_whole = all(answered) and not client.vendor

    @property
    def newest(self) -> datetime | None:
        """Where the next search begins. It is by the server's own stamps, whatever its clock."""
        return newest_update(self._client, chain.from_iterable(self.of_patient.values()))

    def affects_stay_or_code_status(self, patient: str) -> bool:
        return any(
            isinstance(each, (*_STAY_AND_CODE_STATUS, r.Unreadable))
            or (
                isinstance(each, r.Observation)
                and (concept_of(each, self._site.codes) or IGNORED).name in CODE_STATUS_QUESTIONS
            )
            for each in self.of_patient[patient]
        )

    def covers(self, patient: str) -> bool:
        """Return whether no change of theirs can have been missed.

        A server may ignore all but the first of a list of patients. So this needs a new
        Observation of their own, which nearly every hour in ICU brings.
        """
        return self._is_whole and any(type(x) is r.Observation for x in self.of_patient[patient])

    def newer_than(self, patient: str, seen: datetime | None) -> list[r.Resource]:
        found = (each for each in self.of_patient[patient] if isinstance(each, r.Clinical))
        return [each for each in found if not (seen and each.meta) or _updated(each) > seen]

    def _search(self, kind: type[r.Resource], patients: Sequence[str]) -> bool:
        """Return False if the server cannot be asked in this way."""
        if not takes_last_updated(self._client, kind):
            return False
        size = 1 if self._client.vendor else PATIENTS_AT_A_TIME
        try:
            for first in range(0, len(patients), size):
                for resource in self._changed(kind, patients[first : first + size]):
                    self.of_patient[_patient_of(resource)].append(resource)
        except FhirError as error:
            if error.is_outage:
                raise
            return False
        return True

    def _changed(self, kind: type[r.Resource], patients: Sequence[str]) -> Iterator[r.Resource]:
        parameters = {
            "_id" if kind is r.Patient else "patient": ",".join(map(checked_id, patients)),
            "_lastUpdated": f"ge{fhir_time(self._since)}",
            "_count": "1000",
        }
        try:
            for page in self._client.pages(kind, parameters):
                found = [each for each in page.resources if type(each) in (kind, r.Unreadable)]
                earliest = self._since - timedelta(seconds=1)
                if any(type(each) is kind and _updated(each) < earliest for each in found):
                    raise FhirError("the FHIR server ignores _lastUpdated")
                yield from (x for x in found if type(x) is not kind or _updated(x) > self._since)
        except RejectedError:
            if kind is not r.Observation or len(patients) == 1:
                raise
            for patient in patients:  # late results are the usual change, and worth the requests
                yield from self._changed(kind, [patient])


def is_a_code_status_by_name(resource: r.Resource, site: Site) -> bool:
    """Return whether it is one that the search for the known codes does not find."""
    if not isinstance(resource, r.Observation):
        return False
    concept = concept_of(resource, site.codes) or IGNORED
    return concept.name in CODE_STATUS_QUESTIONS and concept.known_by is not KnownBy.CODE


def bears_on(resource: r.Resource, period: SearchPeriod, site: Site) -> bool:
    """Return False only if a day's chart has no use for the resource as it now is."""
    if isinstance(resource, r.Observation) and not is_of_use(resource, site.codes):
        return False  # such as a score that was written back
    times = [getattr(resource, name, "") for name in _FIRST_KNOWN]
    periods = filter(None, (getattr(resource, name, None) for name in _PERIODS))
    times += (each.start for each in periods)
    try:
        known = [Clock(UTC).earliest(time) for time in times if time]
    except TimeError:
        return True
    return min(known, default=period.end) <= period.end and period.holds(resource)


def newest_update(client: FhirClient, resources: Iterable[r.Resource]) -> datetime | None:
    """A stamp in the server's own future is left out, since it would hide every later change."""
    stamps = map(in_order, {each.meta.last_updated for each in resources if each.meta} - {""})
    now = (client.server_time or datetime.now(UTC)) + timedelta(minutes=1)
    return max((stamp for stamp in stamps if stamp <= now), default=None)


def takes_last_updated(client: FhirClient, kind: type[r.Resource]) -> bool:
    """Epic's statement lists parameters that it ignores."""
    has_it = client.capabilities.has_parameter(kind.__name__, "_lastUpdated")
    return has_it and client.vendor is not Vendor.EPIC


def _patient_of(resource: r.Resource) -> str:
    return patient_id_in(resource.subject, {}) if isinstance(resource, r.Clinical) else resource.id


def _updated(resource: r.Resource) -> datetime:
    return in_order(resource.meta.last_updated if resource.meta else "")
