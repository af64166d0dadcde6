"""One patient's record, from what a hook prefetched and, for the rest, from their FHIR server."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from fhir_mapping.chart.infusions import vasoactive
from fhir_mapping.chart.patient import PatientCharts
from fhir_mapping.client import FhirClient
from fhir_mapping.client.profile import Profile
from fhir_mapping.errors import (
    FhirError,
    MergedError,
    NotFoundError,
    NotOfferedError,
    RefusedError,
    RejectedError,
    UnavailableError,
    WrongVersionError,
)
from fhir_mapping.live import queries, references
from fhir_mapping.live.changes import newest_update, takes_last_updated
from fhir_mapping.live.prefetch import Prefetch
from fhir_mapping.live.queries import Need, Query
from fhir_mapping.live.results import SearchResults
from fhir_mapping.live.search import SearchPeriod
from fhir_mapping.live.undated import total_of
from fhir_mapping.r4.record import Record, linked_ids
from fhir_mapping.r4.references import Wanted
from fhir_mapping.r4.resources import (
    Bundle,
    Device,
    Location,
    Observation,
    Patient,
    Specimen,
    Unreadable,
)
from fhir_mapping.r4.times import in_order
from fhir_mapping.site import Site
from fhir_mapping.stays.admissions import find_admissions
from fhir_mapping.stays.find import find_stays
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS
from scoring.chart import DAY, Chart, Section, Stay
from scoring.eligibility import exclusion_reason, stay_alone

RECENTLY = timedelta(days=7)


class LivePatient(NamedTuple):
    """With no `client`, the prefetch must do."""

    client: FhirClient | None
    id: str
    prefetch: Mapping[str, Raw] = {}


class LiveCharts(PatientCharts):
    """Nothing is decoded or fetched until it is needed."""

    def __init__(self, patient: LivePatient, site: Site, now: datetime) -> None:
        self._client = client = patient.client
        super().__init__(Record(patient.id, client.base if client else ""), site, now)
        self._prefetch = Prefetch(patient.prefetch, client.profile if client else Profile())
        self.results = SearchResults(self.record, site, client, self._prefetch)
        self._stay_unread: FhirError | None = None
        self._followed: set[str] = set()
        """The ids of the Patients whose links have been followed."""
        self.code_status_codes = frozenset[str]()
        """The local codes of rows that were taken for a code status by their name alone."""

    def stays(self) -> list[Stay]:
        """Raises `FhirError` unless the Patient, and all that could show a stay, was read."""
        try:
            stays = self._find_stays()
        except (UnavailableError, WrongVersionError):
            raise
        except FhirError:
            self._check_version()
            raise
        if not stays:
            self._check_version()
        return stays

    def chart(self, stay: Stay, day: int = 1) -> Chart:
        """A read that failed is named in `unreadable` or `note_unreadable`, and never raised."""
        return self._chart(stay, day, queries.for_chart(self.site))

    def recall(self, charts: Iterable[Chart]) -> None:
        """A code status outlasts its day, and only its code finds it again from a later one."""
        rows = (row for chart in charts for row in chart.read_by_name)
        named = (row for row in rows if row.concept in CODE_STATUS_QUESTIONS)
        self.code_status_codes |= {code for row in named for code in row.codes if code}

    def read_ahead(self, stay: Stay, days: Collection[int]) -> None:
        """Search for days in a row at once. What fails is asked again, for each day alone."""
        dated = [query for query in queries.for_chart(self.site) if query.dated_by]
        days = [day for day in days if not exclusion_reason(stay_alone(stay, self.now, day=day))]
        if len(days) > 1 and max(days) - min(days) < len(days):
            first, last = SearchPeriod.of(stay, min(days)), self._period(stay, max(days))
            self.results.ask(dated, first._replace(end=last.end))

    def _chart(self, stay: Stay, day: int, asked: list[Query]) -> Chart:
        if exclusion_reason(alone := stay_alone(stay, self.now, day=day)):
            return alone
        try:
            if self._stay_unread:  # the stay may have begun earlier, in another unit or record
                raise self._stay_unread
            known = self.code_status_codes
            self._read_day(stay, day, [*asked, *queries.for_codes(known)])
            self.recall([chart := self._with_note(stay, day)])
            if self.code_status_codes != known:
                return self._chart(stay, day, asked)
            if chart.unreadable:
                self._check_version()
        except FhirError as error:
            return replace(alone, unreadable=str(error))
        return chart

    def code_status(self, stay: Stay, day: int = 1) -> Chart:
        """Return a chart of the code status alone, at the least cost. Raises `FhirError`."""
        self.record.former_ids.update(stay.former_ids)
        by_local_code = queries.for_codes(self.code_status_codes)
        self.results.ask(
            queries.for_code_status(self.site) + by_local_code, SearchPeriod.of(stay, day)
        )
        self.results.raise_failure(Need.IF_OFFERED)
        chart = self._build(stay, self.now, day)
        if (chart.comfort_care or chart.unread_code_status) and not self.record.patient:
            self._read_patient_and_encounters()  # it may have lapsed with an earlier visit
            return self.code_status(stay, day)
        if chart.unreadable:
            raise FhirError(chart.unreadable)
        return chart

    def may_be_gone(self) -> bool:
        """Return False if the Patient, read alone, is alive and has not been merged."""
        try:
            patient = self._client and self._client.read(Patient, self.record.patient_id)
        except FhirError:
            return True
        if not patient or patient.id != self.record.patient_id:
            return True
        has_died = patient.deceased_boolean or patient.deceased_date_time
        return bool(has_died or linked_ids(patient, "replaced-by", {}))

    def summary(self, stay: Stay, day: int) -> str | None:
        """Return a digest of a day, for which its Observations are counted and not downloaded.

        The day is unchanged if this is the same and `has_newer_observations` is False.
        Returns None if the server cannot show that.
        """
        client = self._client
        if not client or client.vendor or stay.former_ids:
            return None
        if not takes_last_updated(client, Observation):
            return None
        others = [q for q in queries.for_chart(self.site) if q is not queries.DAY_OBSERVATIONS]
        rest = self._chart(stay, day, others)
        if exclusion_reason(rest) or rest.unreadable or rest.note_unreadable:
            return None
        total = self._count(stay, day, {})
        code_status = rest.comfort_care, bool(rest.unread_code_status)
        return f"{rest.digest()} {code_status} {total}" if total else None

    def has_newer_observations(self, stay: Stay, day: int, than: datetime | None) -> bool:
        """Return False only if the server shows that none of the day's was updated since."""
        return not than or self._count(stay, day, {"_lastUpdated": f"gt{than.isoformat()}"}) != 0

    def newest_update(self) -> datetime | None:
        """Return the latest `lastUpdated` of all that has been searched for."""
        kinds = {query.kind for query in queries.for_chart(self.site)}
        found = (each for kind in kinds for each in self.record.all(kind))
        return newest_update(self._client, found) if self._client else None

    @property
    def needs_whole_days(self) -> bool:
        """Whether Observations led to other resources, of which a `summary` knows nothing."""
        return bool(self.record.all(Specimen) or self.record.all(Device))

    def _count(self, stay: Stay, day: int, more: dict[str, str]) -> int | None:
        assert self._client
        query, dates = queries.DAY_OBSERVATIONS, {"date": SearchPeriod.of(stay, day).bounds()}
        try:
            return total_of(
                self._client, query, {**query.parameters(stay.patient), **dates, **more}
            )
        except FhirError:
            return None

    def raise_if_a_stay_may_be_hidden(self) -> None:
        """Raise the failure, if any, for which `stays` may have missed a stay or a part of one."""
        if self._stay_unread:
            raise self._stay_unread
        self.results.raise_failure(Need.IF_OFFERED)
        for resource in self.record.unreadable:
            if resource.type == "Encounter":
                raise FhirError(f"an Encounter is not valid FHIR R4: {resource.cause}")

    def _period(self, stay: Stay, day: int) -> SearchPeriod:
        """The latest day is read up to now, since no code finds a new row named "Code status"."""
        period, now = SearchPeriod.of(stay, day), stay.end or self.now
        is_latest = period.end < now < period.end + DAY
        return period._replace(end=now) if is_latest and self._client else period

    def _read_day(self, stay: Stay, day: int, asked: list[Query]) -> None:
        period, client = self._period(stay, day), self._client
        if client and client.background:  # with no one waiting, they are asked for if missed
            asked = [query for query in asked if query not in queries.HOME_MEDICATIONS]
        if day > 1 and queries.INFUSIONS in asked:
            asked = [*asked, queries.RUNNING_INFUSIONS]
        self.results.ask(asked, period)
        failure = self.results.failures.pop(queries.RUNNING_INFUSIONS, None)
        self._follow_references(period)
        if queries.RUNNING_INFUSIONS in asked:
            is_unknown = failure and not isinstance(failure, NotOfferedError)
            since = stay.arrival if is_unknown else max(self._running_since(period), stay.arrival)
            if since < period.start:  # the drug's next entry, on whatever day, ends that one
                self.results.ask([queries.INFUSIONS], earlier := period._replace(start=since))
                self._follow_references(earlier)
        if period.arrival < period.start and vasoactive(self.record, self.site.codes):
            self.results.ask(queries.earlier_weights(self.site.codes), period)
            self.results.raise_failure(Need.IF_OFFERED)
        self.record.not_offered = {
            *self.results.unknown_sources(),
            *references.hidden_sources(self._client, self.record),
        }

    def _follow_references(self, period: SearchPeriod) -> None:
        self.results.raise_failure(Need.REQUIRED, Need.IF_OFFERED)
        self._read(references.for_scores(self.record, self.site, period))

    def _running_since(self, period: SearchPeriod) -> datetime:
        """Return a time before each vasoactive infusion that was left open, in any time zone."""
        starts = (
            each.effective_date_time or each.effective_period.start
            for each in vasoactive(self.record, self.site.codes)
            if each.status == "in-progress" and not each.effective_period.end
        )
        first = min(map(in_order, filter(None, starts)), default=None)
        return first - DAY if first and first < period.start else period.start

    def _find_stays(self) -> list[Stay]:
        self._read_patient_and_encounters()
        try:
            if self._client:
                recent = references.recent_encounters(self.record)
                references.read_locations(self._client, self.record, recent)
        except FhirError as error:
            # A site's list of units stands in for Locations that it will not show.
            if not (isinstance(error, RefusedError) and self.site.icu_units):
                self._stay_unread = error
        if self._may_be_admitted_by_procedure():
            self.results.ask([queries.PROCEDURES])
        stays = find_stays(self.record, self.site)
        if self._finds_former_records(bool(stays)):
            return self._find_stays()
        if not stays:
            self.raise_if_a_stay_may_be_hidden()
        return stays

    def _read_patient_and_encounters(self) -> None:
        sent = self._prefetch.resource("patient")
        self.record.add(sent if isinstance(sent, Patient | Bundle) else None)
        if self.record.patient:
            self.results.ask([queries.ENCOUNTERS])
        elif self._client:
            read = partial(self._client.read, Patient, self.record.patient_id)
            self.results.ask([queries.ENCOUNTERS], beside=[self._check_version, read])
            if not self.record.patient:
                raise FhirError("the FHIR server answered with another Patient, as after a merge")
        elif isinstance(sent, Unreadable):
            raise FhirError(f"the Patient is not valid FHIR R4: {sent.cause}")
        else:
            raise FhirError("the Patient was not prefetched, and there is no FHIR server to ask")
        self.results.raise_failure(Need.REQUIRED)
        self._follow_merges(self.record.patient)
        if isinstance(places := self._prefetch.resource("locations"), Bundle):
            self.record.add(*(place for place in places.resources if isinstance(place, Location)))

    def _follow_merges(self, patient: Patient) -> None:
        if survivors := linked_ids(patient, "replaced-by", {}):
            raise MergedError(self._last_successor(min(survivors)))
        if self.record.former_ids:
            self.results.ask([queries.ENCOUNTERS])
            self.results.raise_failure(Need.REQUIRED)

    def _last_successor(self, successor: str) -> str:
        """A circle of links ends in this Patient, or its records would hand over for ever."""
        seen = {self.record.patient_id}
        while self._client and self._client.background and successor not in seen:
            seen.add(successor)
            try:
                later = linked_ids(self._client.read(Patient, successor), "replaced-by", {})
            except FhirError:  # its own job will meet that
                return successor
            if not later:
                return successor
            successor = min(later)
        return self.record.patient_id if successor in seen else successor

    def _finds_former_records(self, has_a_stay: bool) -> bool:
        """Search for them, unless this is a hook that has no stay, or whose caller has searched."""
        client, known = self._client, set(self.record.former_ids)
        may_have_any = has_a_stay and not self._prefetch.rules_out_a_merge(self.record.patient_id)
        if not (client and (client.background or may_have_any or known)):
            return False
        successors: set[str] = set()
        try:
            while unfollowed := {self.record.patient_id, *self.record.former_ids} - self._followed:
                successors |= self._follow_links(client, min(unfollowed))
        except FhirError as error:
            self._stay_unread = error
        if successors := successors - self.record.former_ids - {self.record.patient_id}:
            raise MergedError(min(successors))
        return self.record.former_ids != known

    def _follow_links(self, client: FhirClient, patient: str) -> set[str]:
        """Take in the records that were merged into it, which either side alone may tell of.

        Returns those that say they replace the patient who is being read.
        """
        record = self.record
        if not record.get(Patient, patient):
            with suppress(NotFoundError):  # a merge may delete it
                record.add(client.read(Patient, patient))
        others = _linking_to(client, patient)
        for other in others:
            if other.id != record.patient_id and patient in linked_ids(other, "replaced-by", {}):
                record.former_ids.add(other.id)
                record.add(other)
        self._followed.add(patient)
        return {each.id for each in others if record.patient_id in linked_ids(each, "replaces", {})}

    def _may_be_admitted_by_procedure(self) -> bool:
        """Some sites record nothing of an ICU stay but the Procedure of admitting to it."""
        since, any_age = self.now - RECENTLY, self.site.score_finished_stays
        return any(
            not admission.periods and (any_age or admission.end is None or admission.end > since)
            for admission in find_admissions(self.record, self.site)
        )

    def _with_note(self, stay: Stay, day: int) -> Chart:
        """Other renditions and home medications cost requests, so they wait until missed."""
        build = partial(self._build, stay, self.now, day)
        try:
            self.results.raise_failure(Need.NOTE)
            failures = self._download(stay, slice(1))
            if (chart := build()).note_unreadable and self._client:
                failures += self._download(stay, slice(1, None))
                chart = build()
            if chart.note_unreadable and failures:
                raise failures[0]
            if needs_home_medications(chart):
                if were_left_out := bool(self._client and self._client.background):
                    self.results.ask(queries.HOME_MEDICATIONS, SearchPeriod.of(stay, day))
                self.results.raise_failure(Need.HOME_MEDICATIONS)
                products = references.for_home_medications(self.record, stay, self.site)
                if self._read(products) or were_left_out:
                    chart = build()
        except FhirError as error:
            return replace(build(), note=None, note_unreadable=str(error))
        return chart

    def _read(self, wanted: Iterable[Wanted]) -> bool:
        return bool(self._client and references.read(self._client, self.record, wanted))

    def _download(self, stay: Stay, which: slice) -> list[FhirError]:
        if self._client is None:
            return []
        return references.download_notes(self._client, self.record, stay, self.site, which)

    def _check_version(self) -> None:
        if self._client:
            self._client.check_version()


def _linking_to(client: FhirClient, patient: str) -> list[Patient]:
    if not client.capabilities.has_parameter("Patient", "link"):
        return []
    try:
        page = client.first_page(Patient, {"link": f"Patient/{patient}"})
    except (RejectedError, RefusedError):
        return []
    return [each for each in page.resources if isinstance(each, Patient)]


def needs_home_medications(chart: Chart) -> bool:
    """Return whether it has a note that does not list them itself."""
    if not (note := chart.note):
        return False
    listed_elsewhere = any(source.startswith("Medication") for source in note.sources)
    return listed_elsewhere or Section.MEDICATIONS not in note.sections
