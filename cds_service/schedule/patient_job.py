"""One patient's job: whether they are on the ward, what must be read, and when to run again."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from cds_service.schedule import intervals
from cds_service.schedule.census_jobs import horizon
from cds_service.schedule.stay_updates import StayUpdates
from cds_service.schedule.write_backs import WriteBacks
from cds_service.service import Service
from cds_service.store import TrackedStay, stay_key
from cds_service.store.jobs import Job, JobKind
from cds_service.store.ward import CHECK_EVERY, READ_EVERY
from fhir_mapping.errors import FhirError, MergedError, UnavailableError
from fhir_mapping.live import census
from fhir_mapping.stays.find import current_stay
from scoring.chart import DAY, Stay
from scoring.eligibility import is_too_early
from scoring.errors import InputError

LAST_TRY = 20
"""About an hour of back-off."""
AWAIT_TRANSFER = timedelta(minutes=15)
"""How often a patient is read whom the census names, and whose record is not yet in ICU."""


class PatientJob:
    """An hourly check reads the Patient and the code status. `intervals` says when more is due."""

    def __init__(self, service: Service, job: Job, now: datetime, write_backs: WriteBacks) -> None:
        self._service, self._store, self._job, self._now = service, service.store, job, now
        self._site = service.settings.site
        self._updates = StayUpdates(service, job, now, write_backs)
        self._stays: list[Stay] = []
        self._unit_warnings = job.warnings or ()

    def run(self) -> None:
        for tracked in self._followed() if self._job.requested_days else ():
            days = tracked.days.keys() & set(self._job.requested_days or ())
            self._updates.put(tracked.with_unread(days))
        known = self._tracked()
        present = next((tracked for tracked in known.values() if tracked.on_ward), None)
        if present is None or self._must_read_stays(present):
            try:
                self._stays = self._updates.patient.stays()
            except MergedError as error:
                self._hand_over(error)
                return
            except FhirError as error:
                if self._job.listing or not self._release_unreadable(known.values(), error):
                    raise
                self._plan([])
                return
            self._unit_warnings = census.unit_warnings(self._updates.patient.record, self._site)
            self._update_stays(self._stays, known)
        elif self._next_check(present) <= self._now:
            if is_too_early(present.stay, self._now):  # no number yet for a code status to hide
                self._updates.put(replace(present, stay_read_at=self._now))
            else:
                self._updates.update(present, present)
        self._plan(self._followed())

    def _tracked(self) -> dict[str, TrackedStay]:
        with self._store.read() as tx:
            return tx.ward.tracked(self._job.server, self._job.patient)

    def _followed(self) -> list[TrackedStay]:
        return [tracked for tracked in self._tracked().values() if tracked.is_followed]

    def _next_check(self, present: TrackedStay) -> datetime:
        last = intervals.trusted(present.stay_read_at, self._now)
        return last + CHECK_EVERY if last else self._now

    def _must_read_stays(self, present: TrackedStay) -> bool:
        job, stay, now = self._job, present.stay, self._now
        last = intervals.trusted(job.succeeded_at, now)
        if last is None or job.failures or job.requested_days is not None:
            return True
        return (
            (stay.end is not None and stay.end <= now)
            or intervals.next_after(stay.start, READ_EVERY, last) <= now
            or any(map(self._updates.due_days, self._followed()))
            or (self._next_check(present) <= now and self._updates.patient.may_be_gone())
        )

    def _update_stays(self, stays: list[Stay], known: dict[str, TrackedStay]) -> None:
        """An earlier stay's trouble must not hold up the present one, so it is raised last."""
        only_present = self._site.model_copy(update={"score_finished_stays": False})
        current = current_stay(stays, only_present, self._now)
        found = {stay_key(stay): stay for stay in stays}
        starts = {key: stay.start for key, stay in found.items()}
        if any(t.stay.start != starts.get(key) for key, t in known.items() if t.is_followed):
            self._updates.patient.raise_if_a_stay_may_be_hidden()  # before a score is taken back
        failures = []
        for key in [*(known.keys() - found.keys()), *found]:
            before = known.get(key) or TrackedStay(stay=found[key], on_ward=False, settled=True)
            try:
                if key in found:
                    self._update_stay(before, found[key], found[key] is current, key not in known)
                elif before.is_followed:  # an old one may just no longer be listed
                    self._updates.withdraw(before)
            except InputError as error:
                failures.append(error)
        if failures:
            raise failures[-1]
        if self._job.listing and current is None:
            for issue in self._updates.patient.stay_issues(current=True):
                raise InputError(issue.message)

    def _update_stay(self, before: TrackedStay, stay: Stay, on_ward: bool, is_new: bool) -> None:
        now = self._now
        left_at = None if on_ward else min(stay.end or before.left_at or now, now)
        missed = stay.end and horizon(self._service, self._job, now) <= stay.end <= now
        unscored = is_new and (missed or self._site.score_finished_stays)
        if on_ward or before.is_followed or unscored:
            tracked = replace(before, stay=stay, on_ward=on_ward, left_at=left_at)
            self._updates.update(before, tracked)

    def _hand_over(self, merged: MergedError) -> None:
        """Watch the record that survives a merge, and take back this one's scores.

        While the census names this one, it counts as failing until the other is on the ward.
        """
        with self._store.write(self._now) as tx:
            tx.jobs.add(JobKind.PATIENT, self._job.server, self._job.since, merged.survivor)
            theirs = tx.ward.tracked(self._job.server, merged.survivor).values()
        for tracked in self._followed():
            self._updates.withdraw(tracked)
        if self._job.listing and not any(tracked.on_ward for tracked in theirs):
            raise merged
        self._plan([])

    def _release_unreadable(self, known: Iterable[TrackedStay], error: FhirError) -> bool:
        """For a patient who has left the census and cannot be read, as after a merge.

        They leave the ward at once. Returns whether it is time to stop asking.
        """
        for tracked in known:
            if tracked.on_ward:
                self._updates.put(replace(tracked, on_ward=False, left_at=self._now))
        return self._job.failures >= LAST_TRY and not isinstance(error, UnavailableError)

    def _plan(self, followed: list[TrackedStay]) -> None:
        now, day_end = self._now, None
        times = [time for each in followed for time in self._updates.next_reads(each).values()]
        if present := next((tracked for tracked in followed if tracked.on_ward), None):
            start = present.stay.start
            day_end = intervals.next_after(start, DAY, now)
            times.append(intervals.next_after(start, READ_EVERY, now))
            times.append(self._next_check(present))
        elif self._job.listing:
            server = self._service.settings.server(self._job.server)
            # An `encounters` census names patients long after ICU, but shows their return too.
            times.append(
                now + (DAY if server and server.census == census.SEARCH else AWAIT_TRANSFER)
            )
            times += (stay.start for stay in self._stays if stay.start > now)
        again = min(times, default=None)
        with self._store.write(now) as tx:
            tx.jobs.finish(self._job, again, self._job.since, again == day_end, self._unit_warnings)
