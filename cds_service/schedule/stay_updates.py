"""Bringing one stay up to date: its code status, its score, and the score's copy in the EHR."""

from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from cds_service.runtime.metrics import count_results
from cds_service.schedule import intervals
from cds_service.schedule.census_jobs import connect
from cds_service.schedule.write_backs import WriteBacks
from cds_service.service import Service
from cds_service.store import SITE, Scope, TrackedStay
from cds_service.store.assessments import RELEASE
from cds_service.store.jobs import Job
from fhir_mapping.errors import FhirError, UnavailableError
from fhir_mapping.live.reader import LiveCharts, LivePatient
from scoring.assessment import Assessment, Status
from scoring.chart import SAME_STAY_GAP, Chart, Stay
from scoring.code_status import unread_reason
from scoring.eligibility import exclusion_reason, is_too_early
from scoring.model_folder import fingerprint


class DayOneError(UnavailableError):
    """The server answers, but this patient's day 1 could not be read, scored or written back."""


class StayUpdates:
    """Every change to the store is made under the job's lease, and is safe to make again."""

    def __init__(self, service: Service, job: Job, now: datetime, write_backs: WriteBacks) -> None:
        self._service, self._store, self._job, self._now = service, service.store, job, now
        self._settings, self._write_backs = service.settings.schedule, write_backs
        self._server, self._client = connect(service, job)
        self._scope = Scope(SITE, job.server)
        self.patient = self._new_reader()

    def update(self, before: TrackedStay, tracked: TrackedStay) -> None:
        """Read as little as will do. `tracked` has the stay as it now is."""
        if before.assessment_id and abs(tracked.stay.start - before.stay.start) >= SAME_STAY_GAP:
            # A flowsheet's entry is found by its time, so it would be left beside the new one.
            self._write_backs.update(self._server, self._client, before, None, self._now)
        if tracked != before:  # a discharge counts even if the chart then fails
            self.put(tracked)
        if is_too_early(tracked.stay, self._now) and not tracked.stay.ended_on_day_one:
            # There is a score to take back if the stay's start, or the clock, was corrected.
            tracked = self.put(_changed(tracked, assessment_id=None))
            self._write_back(self._follow_code_status(tracked, is_decisive=True), None)
        elif self._must_read_day_one(tracked):
            self._read_day_one(tracked)
        elif self.is_day_one_due(tracked):  # and the server shows no change
            self._follow_code_status(replace(tracked, day_one_read_at=self._now), is_decisive=False)
        else:
            tracked = self._follow_code_status(tracked, is_decisive=False)
            if self._has_late_observations(tracked):
                self.put(replace(tracked, day_one_read_at=None))

    def is_day_one_due(self, tracked: TrackedStay) -> bool:
        next_read = intervals.next_day_one_read(tracked, self._settings, self._now)
        return self._now >= next_read or (self._now >= tracked.stay.due and self._is_void(tracked))

    def withdraw(self, stay: Stay) -> None:
        """Take back the scores of a stay that was entered in error, or is now part of another."""
        gone = self.put(TrackedStay(stay=stay, on_ward=False))
        self._write_backs.update(self._server, self._client, gone, None, self._now)
        with self._store.write() as tx:
            tx.jobs.hold(self._job)
            tx.ward.drop(self._job.server, stay)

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

    def _is_void(self, tracked: TrackedStay) -> bool:
        """Return whether the last read of day 1 is of no use, whatever the record now says."""
        same_setup = tracked.day_one_read_with == self._setup(tracked.stay)
        return not (tracked.settled and tracked.assessment_id and same_setup)

    def _must_read_day_one(self, tracked: TrackedStay) -> bool:
        """`_lastUpdated` shows no deletion, so the closing read and later ones do without it."""
        last = intervals.trusted(tracked.day_one_read_at, self._now)
        if last is None or self._is_void(tracked):
            return True
        return self.is_day_one_due(tracked) and (
            self._now >= intervals.closing_read(tracked.stay, self._settings)
            or self.patient.changed_since(tracked.stay, last)
        )

    def _has_late_observations(self, tracked: TrackedStay) -> bool:
        """Between the reads of day 1, each look within `late_hours` asks about these alone."""
        last_read = tracked.day_one_read_at
        if not (last_read and intervals.may_change(tracked.stay, self._settings, self._now)):
            return False
        last_look = intervals.trusted(self._job.succeeded_at, self._now)
        return self.patient.has_late_observations(tracked.stay, last_look or last_read)

    def _setup(self, stay: Stay) -> str:
        """Return a digest of all but the chart that decides a score, and what is written of it."""
        site, server = self._service.settings.site, self._server
        mapping = site.codes.local.items(), site.diagnosis_categories.items()
        scoring = RELEASE, self._service.assessor.versions, stay.without_display()
        risks = self._write_backs.risks(server, stay)
        writing = server.write_back, [(risk.key, may_create) for risk, may_create in risks.items()]
        settings = site.model_dump_json(exclude_unset=True), self._settings.write_back_codes
        return fingerprint([*map(sorted, mapping), scoring, writing, settings])

    def _follow_code_status(self, tracked: TrackedStay, is_decisive: bool) -> TrackedStay:
        """The short read can miss an entry that day 1's full read finds.

        So unless it `is_decisive`, it can hide the numbers but not bring them back: any difference
        has day 1 read again.
        """
        if not tracked.on_ward:
            return self.put(tracked)
        seen = _with_code_status(tracked, self._new_reader().code_status(tracked.stay))
        if is_decisive:
            return self.put(seen)
        comfort_care = seen.comfort_care or tracked.comfort_care
        unread = seen.unread_code_status or tracked.unread_code_status
        return self.put(replace(seen, comfort_care=comfort_care, unread_code_status=unread))

    def _read_day_one(self, tracked: TrackedStay) -> None:
        setup = self._setup(tracked.stay)
        tracked = self.put(_changed(replace(tracked, settled=False), day_one_read_with=setup))
        chart = self.patient.chart(tracked.stay)
        if exclusion_reason(chart):  # nothing was read
            tracked = self._follow_code_status(tracked, is_decisive=True)
        elif chart.unreadable:
            with suppress(FhirError):  # the chart's own problem is reported instead
                tracked = self._follow_code_status(tracked, is_decisive=False)
        else:
            tracked = _with_code_status(tracked, chart)
        tracked, assessment = self._score(tracked, chart)
        self._write_back(replace(tracked, day_one_read_at=self._now), assessment)
        if not assessment.is_complete:
            raise _incomplete(assessment)

    def _score(self, tracked: TrackedStay, chart: Chart) -> tuple[TrackedStay, Assessment]:
        assessment = self._service.assessor.assess(chart)
        with self._store.write(self._now) as tx:
            tx.jobs.hold(self._job)
            latest = tx.assessments.latest
            stands = not assessment.is_complete and latest(self._scope, chart.stay, None)
            saved = stands or tx.assessments.save(self._scope, chart, assessment)
            shown = _changed(tracked, assessment_id=saved.id)
            tx.ward.put(self._job.server, shown)
        if stands:
            raise _incomplete(assessment)
        if saved.id != tracked.assessment_id:
            count_results(assessment, "schedule")
        return shown, assessment

    def _write_back(self, tracked: TrackedStay, assessment: Assessment | None) -> TrackedStay:
        try:
            written = tracked.written_back or self._write_backs.update(
                self._server, self._client, tracked, assessment, self._now
            )
        except FhirError as error:
            if isinstance(error, UnavailableError):
                raise
            raise DayOneError(str(error)) from None
        complete = assessment is None or assessment.is_complete
        return self.put(replace(tracked, written_back=written, settled=complete))


def _with_code_status(tracked: TrackedStay, chart: Chart) -> TrackedStay:
    unread = chart.unread_code_status and unread_reason(chart.unread_code_status)
    return _changed(tracked, comfort_care=chart.comfort_care, unread_code_status=unread)


def _changed(tracked: TrackedStay, **fields: object) -> TrackedStay:
    """Set fields on which the EHR's copy depends."""
    changed = replace(tracked, **fields)
    return changed if changed == tracked else replace(changed, written_back=False, settled=False)


def _incomplete(assessment: Assessment) -> DayOneError:
    return DayOneError(assessment.reasons(Status.UNAVAILABLE)[0])
