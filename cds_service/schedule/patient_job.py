"""One look at one patient: who is on the ward, what must be read, and when to look again."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from cds_service.schedule import intervals
from cds_service.schedule.census_jobs import horizon
from cds_service.schedule.stay_updates import StayUpdates
from cds_service.schedule.write_backs import WriteBacks
from cds_service.service import Service
from cds_service.store import TrackedStay, stay_key
from cds_service.store.jobs import Job, JobKind
from fhir_mapping.errors import FhirError, MergedError, UnavailableError
from fhir_mapping.live import census
from fhir_mapping.stays.find import current_stay
from scoring.chart import Stay
from scoring.errors import InputError

LAST_TRY = 20
"""About an hour of back-off."""


class PatientJob:
    """Most looks read the code status alone. `intervals` says when more is due."""

    def __init__(self, service: Service, job: Job, now: datetime, write_backs: WriteBacks) -> None:
        self._service, self._store, self._job, self._now = service, service.store, job, now
        self._settings, self._site = service.settings.schedule, service.settings.site
        self._updates = StayUpdates(service, job, now, write_backs)
        self._stays: list[Stay] = []
        self._unit_warnings = job.warnings or ()

    def run(self) -> None:
        known = self._tracked()
        watched = list(filter(self._is_watched, known.values()))
        if self._must_read_stays(watched):
            try:
                self._stays = self._updates.patient.stays()
            except MergedError as error:
                self._hand_over(known.values(), error)
                return
            except FhirError as error:
                if self._job.listing or not self._release_unreadable(known.values(), error):
                    raise
                self._plan([])
                return
            self._unit_warnings = census.unit_warnings(self._updates.patient.record, self._site)
            self._update_stays(self._stays, known)
        else:
            for tracked in watched:
                self._updates.update(tracked, tracked)
        self._plan(list(filter(self._is_watched, self._tracked().values())))

    def _tracked(self) -> dict[str, TrackedStay]:
        with self._store.read() as tx:
            return tx.ward.tracked(self._job.server, self._job.patient)

    def _is_watched(self, tracked: TrackedStay) -> bool:
        return tracked.on_ward or intervals.may_change(tracked.stay, self._settings, self._now)

    def _must_read_stays(self, watched: list[TrackedStay]) -> bool:
        on_ward = [tracked for tracked in watched if tracked.on_ward]
        if self._job.failures or not (self._job.succeeded_at and on_ward):
            return True
        present = on_ward[0]
        return (
            (present.stay.end is not None and present.stay.end <= self._now)
            or intervals.is_stay_due(present, self._settings, self._now)
            or any(map(self._updates.is_day_one_due, watched))
        )

    def _update_stays(self, stays: list[Stay], known: dict[str, TrackedStay]) -> None:
        """An earlier stay's trouble must not hold up the present one, so it is raised last."""
        only_present = self._site.model_copy(update={"score_finished_stays": False})
        current = current_stay(stays, only_present, self._now)
        found = {stay_key(stay): stay for stay in stays}
        starts = {key: stay.start for key, stay in found.items()}
        if any(t.stay.start != starts.get(key) for key, t in known.items() if self._is_watched(t)):
            self._updates.patient.raise_if_a_stay_may_be_hidden()  # before a score is taken back
        failures = []
        for key in [*(known.keys() - found.keys()), *found]:
            before = known.get(key) or TrackedStay(stay=found[key], on_ward=False)
            try:
                if key in found:
                    self._update_stay(before, found[key], on_ward=found[key] is current)
                elif self._is_watched(before) or not before.settled:
                    self._updates.withdraw(before.stay)  # an old one may just no longer be listed
            except InputError as error:
                failures.append(error)
        if failures:
            raise failures[-1]
        if self._job.listing and current is None:
            for issue in self._updates.patient.stay_issues(current=True):
                raise InputError(issue.message)

    def _update_stay(self, before: TrackedStay, stay: Stay, on_ward: bool) -> None:
        tracked = replace(before, stay=stay, on_ward=on_ward, stay_read_at=self._now)
        missed = stay.end and horizon(self._service, self._job, self._now) <= stay.end <= self._now
        unscored = not before.settled and (missed or self._site.score_finished_stays)
        if self._is_watched(before) or self._is_watched(tracked) or unscored:
            self._updates.update(before, tracked)

    def _hand_over(self, known: Collection[TrackedStay], merged: MergedError) -> None:
        """Watch the record that survives a merge, and take back this one's scores.

        While the census names this one, it counts as failing until the other is on the ward.
        """
        with self._store.write(self._now) as tx:
            tx.jobs.add(JobKind.PATIENT, self._job.server, self._job.since, merged.survivor)
            theirs = tx.ward.tracked(self._job.server, merged.survivor).values()
        for tracked in filter(self._is_watched, known):
            self._updates.withdraw(tracked.stay)
        if self._job.listing and not any(tracked.on_ward for tracked in theirs):
            raise merged
        self._plan([])

    def _release_unreadable(self, known: Iterable[TrackedStay], error: FhirError) -> bool:
        """For a patient who has left the census and cannot be read, as after a merge.

        They leave the ward at once. Returns whether it is time to stop asking.
        """
        for tracked in known:
            if tracked.on_ward:
                self._updates.put(replace(tracked, on_ward=False, settled=False))
        return self._job.failures >= LAST_TRY and not isinstance(error, UnavailableError)

    def _plan(self, watched: list[TrackedStay]) -> None:
        settings, now = self._settings, self._now
        times = [intervals.next_day_one_read(tracked, settings, now) for tracked in watched]
        if any(tracked.on_ward for tracked in watched):
            times.append(intervals.next_look(settings, now))
        elif self._job.listing:  # their transfer to ICU may not have been recorded yet
            times.append(now + timedelta(minutes=self._minutes_between_looks_off_the_ward()))
            times += (stay.start for stay in self._stays if stay.start > now)
        # A new code status changes what may be shown and written, so day 1 is then read at once.
        again = now if any(map(self._updates.is_day_one_due, watched)) else min(times, default=None)
        is_hour_24 = any(tracked.stay.due == again for tracked in watched)
        with self._store.write(now) as tx:
            tx.jobs.finish(self._job, again, self._job.since, is_hour_24, self._unit_warnings)

    def _minutes_between_looks_off_the_ward(self) -> float:
        """An `encounters` census names patients long after ICU, but it also brings their news."""
        server = self._service.settings.server(self._job.server)
        has_news = server and server.census == census.SEARCH
        return 24 * 60 if has_news else self._settings.recheck_minutes
