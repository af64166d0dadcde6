"""Bringing one stay up to date: its code status, each day's scores, and their copies in the EHR."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace

from cds_service.days import days_on_show, has_a_risk, latest_day
from cds_service.runtime.metrics import count_results
from cds_service.schedule import intervals
from cds_service.schedule.census_jobs import connect
from cds_service.schedule.write_backs import WriteBacks
from cds_service.service import Service
from cds_service.store import SITE, AssessmentRevision, Scope, TrackedStay
from cds_service.store.assessments import RELEASE
from cds_service.store.jobs import Job
from cds_service.store.tables import TrackedDay
from fhir_mapping.errors import FhirError, UnavailableError
from fhir_mapping.live.reader import LiveCharts, LivePatient
from scoring.assessment import Assessment, Status
from scoring.chart import SAME_STAY_GAP, Chart, Stay
from scoring.code_status import unread_reason
from scoring.eligibility import exclusion_reason, is_too_early
from scoring.model_folder import fingerprint


class DayError(UnavailableError):
    """The server answers, but one of a patient's days could not be read, scored or written back."""


class StayUpdates:
    """Every change to the store is made under the job's lease, and is safe to make again."""

    def __init__(self, service: Service, job: Job, now: datetime, write_backs: WriteBacks) -> None:
        self._service, self._store, self._job, self._now = service, service.store, job, now
        self._write_backs = write_backs
        self._server, self._client = connect(service, job)
        self._scope = Scope(SITE, job.server)
        self.patient = self._new_reader()

    def update(self, before: TrackedStay, tracked: TrackedStay) -> None:
        """Read the code status, and the days that are due. `tracked` has the stay as it now is."""
        if abs(tracked.stay.start - before.stay.start) >= SAME_STAY_GAP:
            # A flowsheet's entry is found by its time, so it would be left beside the new one.
            self._withdraw_entries(before, before.scored_days)
        # A discharge counts even if the chart then fails.
        tracked = self.put(replace(tracked, settled=False, stay_read_at=self._now))
        days = self._days(tracked)
        tracked = self._take_back(tracked, tracked.scored_days - set(days))
        if not days or days[0] not in self.due_days(tracked):
            tracked = self._check_code_status(tracked, is_decisive=not days)
        tracked = self._update_days(tracked, days)
        if not (tracked.on_ward or self.next_reads(tracked)):
            self.put(replace(tracked, settled=True))

    def next_reads(self, tracked: TrackedStay) -> dict[int, datetime]:
        """Return when each finished day is next read. Those on show come first."""
        assessor, stay, now = self._service.assessor, tracked.stay, self._now
        setup, stored = self._setup(stay), self._stored(stay)
        on_show = days_on_show(assessor, stay, tracked.left_at or now)
        times = {}
        for day in sorted(self._days(tracked), key=lambda day: day not in on_show):
            if tracked.day(day).read_with != setup or (day in on_show and day not in stored):
                times[day] = now
            elif time := intervals.next_read(tracked, day, has_a_risk(assessor, stay, day), now):
                times[day] = time
        return times

    def due_days(self, tracked: TrackedStay) -> list[int]:
        return [day for day, time in self.next_reads(tracked).items() if time <= self._now]

    def withdraw(self, tracked: TrackedStay) -> None:
        """Take back the scores of a stay that was entered in error, or is now part of another."""
        gone = self.put(replace(tracked, on_ward=False, settled=False, assessment_id=None))
        self._withdraw_entries(gone, {1, *gone.days})
        with self._store.write() as tx:
            tx.jobs.hold(self._job)
            tx.ward.drop(self._job.server, gone.stay)

    def put(self, tracked: TrackedStay) -> TrackedStay:
        with self._store.write(self._now) as tx:
            tx.jobs.hold(self._job)
            tx.ward.put(self._job.server, tracked)
            tx.assessments.update_stays(self._scope, [tracked.stay])
        return tracked

    def _new_reader(self) -> LiveCharts:
        """Return a reader with an empty record, which no earlier read can have spoilt."""
        live = LivePatient(self._client, self._job.patient)
        return LiveCharts(live, self._service.settings.site, self._now)

    def _recalling(self, patient: LiveCharts, tracked: TrackedStay) -> LiveCharts:
        with self._store.read() as tx:
            patient.recall(tx.assessments.charts(self._scope, tracked.stay, tracked.scored_days))
        return patient

    def _days(self, tracked: TrackedStay) -> list[int]:
        """Return the days to keep, latest first. Old days with SOFA alone are not caught up."""
        stay, now = tracked.stay, self._now
        if is_too_early(stay, now) and not stay.ended_on_day_one:
            return []
        latest = latest_day(stay, tracked.left_at or now)
        recent = now - timedelta(days=self._service.settings.schedule.catch_up_days)
        return [
            day
            for day in range(latest, 0, -1)
            if day in (1, latest, *tracked.days)
            or stay.window(day).end >= recent
            or has_a_risk(self._service.assessor, stay, day)
        ]

    def _stored(self, stay: Stay) -> dict[int, AssessmentRevision]:
        with self._store.read() as tx:
            return {each.assessment.day: each for each in tx.assessments.course(self._scope, stay)}

    def _setup(self, stay: Stay) -> str:
        """Return a digest of all but the chart that decides a score, and what is written of it."""
        settings, server = self._service.settings, self._server
        site = settings.site
        mapping = site.codes.local.items(), site.diagnosis_categories.items()
        scoring = RELEASE, self._service.assessor.versions, stay.without_display()
        risks = self._write_backs.risks(server, stay)
        writing = server.write_back, [(risk.key, may_create) for risk, may_create in risks.items()]
        chosen = site.model_dump_json(exclude_unset=True), settings.schedule.write_back_codes
        return fingerprint([*map(sorted, mapping), scoring, writing, chosen])

    def _take_back(self, tracked: TrackedStay, days: set[int]) -> TrackedStay:
        """For days that were scored before the stay's times, or the clock, were corrected."""
        if not days:
            return tracked
        day_one = None if 1 in days else tracked.assessment_id
        tracked = self.put(replace(tracked.with_unread(days), assessment_id=day_one))
        if not self._withdraw_entries(tracked, days):
            return tracked
        kept = {day: each for day, each in tracked.days.items() if day not in days}
        return self.put(replace(tracked, days=kept))

    def _withdraw_entries(self, tracked: TrackedStay, days: Iterable[int]) -> bool:
        written = [self._write_back(tracked, day, None) for day in sorted(days)]
        return all(written)

    def _check_code_status(self, tracked: TrackedStay, is_decisive: bool) -> TrackedStay:
        """This short read can miss an entry that a day's full read finds.

        So unless it `is_decisive`, it can hide the numbers but not bring them back: any difference
        has the latest day read again.
        """
        if not tracked.on_ward:
            return tracked
        day = latest_day(tracked.stay, self._now)
        chart = self._recalling(self._new_reader(), tracked).code_status(tracked.stay, day)
        seen = _with_code_status(tracked, chart)
        if seen == tracked:
            return tracked
        if not is_decisive:
            comfort_care = seen.comfort_care or tracked.comfort_care
            unread = seen.unread_code_status or tracked.unread_code_status
            seen = replace(seen, comfort_care=comfort_care, unread_code_status=unread)
            seen = seen.with_unread([day])
        return self.put(seen)

    def _update_days(self, tracked: TrackedStay, days: list[int]) -> TrackedStay:
        """One day's trouble must not hold up the others, so it is raised last."""
        stored, due = self._stored(tracked.stay), self.due_days(tracked)
        reads = self._read(tracked, due, stored) if due else {}
        problems = []
        for day in dict.fromkeys([*due, *days]):
            saved = stored.get(day)
            if day in due:
                chart, read = reads[day]
                if day == days[0]:
                    tracked = self._follow_code_status(tracked, chart)
                assessment = self._service.assessor.assess(chart)
                problems += assessment.reasons(Status.UNAVAILABLE)
                if saved and not assessment.is_complete:  # the earlier result stands
                    continue
                tracked, saved = self._save(tracked, chart, assessment, read)
            if saved:
                try:
                    tracked = self._keep_written(tracked, saved)
                except DayError as error:
                    problems.append(str(error))
        if problems:
            raise DayError(problems[0])
        return tracked

    def _read(
        self, tracked: TrackedStay, days: list[int], stored: dict[int, AssessmentRevision]
    ) -> dict[int, tuple[Chart, TrackedDay]]:
        """Earlier days come first, since a code status that is found on one holds for the next."""
        stay, patient, reads = tracked.stay, self._recalling(self.patient, tracked), {}
        # Before any day is read in full, since a summary must not depend on other days' rows.
        summaries = {day: patient.summary(stay, day) for day in days}
        if not self._job.failures:  # a slow server may manage only one day at a time
            patient.read_ahead(stay, [day for day in days if not summaries[day]])
        for day in sorted(days):
            chart, last = (
                self._chart(tracked, day, summaries[day], stored.get(day)),
                tracked.day(day),
            )
            summary = None if patient.needs_whole_days else summaries[day]
            newest = max(filter(None, [last.newest, patient.newest_update()]), default=None)
            reads[day] = chart, TrackedDay(self._now, self._setup(stay), summary, newest)
        return reads

    def _chart(
        self, tracked: TrackedStay, day: int, summary: str | None, saved: AssessmentRevision | None
    ) -> Chart:
        """Return the stored chart if the server shows that it is unchanged, or else read it."""
        stay, last = tracked.stay, tracked.day(day)
        is_alike = summary and (last.summary, last.read_with) == (summary, self._setup(stay))
        if saved and is_alike and not self.patient.has_newer_observations(stay, day, last.newest):
            with self._store.read() as tx:
                chart = tx.assessments.chart(saved.id)
            if chart:
                return saved.as_last_read(chart, stay)
        return self.patient.chart(stay, day)

    def _follow_code_status(self, tracked: TrackedStay, chart: Chart) -> TrackedStay:
        if exclusion_reason(chart):  # nothing was read
            return self._check_code_status(tracked, is_decisive=True)
        if not chart.unreadable:
            return self.put(_with_code_status(tracked, chart))
        with suppress(FhirError):  # the chart's own problem is reported instead
            tracked = self._check_code_status(tracked, is_decisive=False)
        return tracked

    def _save(
        self, tracked: TrackedStay, chart: Chart, assessment: Assessment, read: TrackedDay
    ) -> tuple[TrackedStay, AssessmentRevision]:
        read = read if assessment.is_complete else TrackedDay()
        written = tracked.day(chart.day).written
        tracked = tracked.with_day(chart.day, replace(read, written=written))
        with self._store.write(self._now) as tx:
            tx.jobs.hold(self._job)
            saved = tx.assessments.save(self._scope, chart, assessment)
            if chart.day == 1:
                tracked = replace(tracked, assessment_id=saved.id)
            tx.ward.put(self._job.server, tracked)
        if saved.scored_at == self._now:
            count_results(assessment, "schedule")
        return tracked, saved

    def _keep_written(self, tracked: TrackedStay, saved: AssessmentRevision) -> TrackedStay:
        """The EHR is asked only if something that its copy depends on has changed."""
        day, last = saved.assessment.day, tracked.day(saved.assessment.day)
        code_status = tracked.comfort_care, tracked.unread_code_status
        with self._store.read() as tx:
            breaks = tx.feeds.breaks(self._job.server)
        broken = [each.key for each in breaks if each.affects(tracked.stay.window(day))]
        content = fingerprint([saved.id, last.read_with, code_status, *broken])
        if last.written == content or not self._write_back(tracked, day, saved):
            return tracked
        return self.put(tracked.with_day(day, replace(last, written=content)))

    def _write_back(self, tracked: TrackedStay, day: int, saved: AssessmentRevision | None) -> bool:
        server, client = self._server, self._client
        try:
            return self._write_backs.update(server, client, tracked, day, saved, self._now)
        except UnavailableError:
            raise
        except FhirError as error:
            raise DayError(str(error)) from None


def _with_code_status(tracked: TrackedStay, chart: Chart) -> TrackedStay:
    unread = chart.unread_code_status and unread_reason(chart.unread_code_status)
    return replace(tracked, comfort_care=chart.comfort_care, unread_code_status=unread)
