"""Runs the jobs that are due. APScheduler only sets the pace: all state is in the store."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple, Self

from apscheduler.schedulers.background import BackgroundScheduler
from prometheus_client import Counter, Gauge

from cds_service.days import days_on_show
from cds_service.schedule import intervals
from cds_service.schedule.census_jobs import apply_retention, catch_up, take_census
from cds_service.schedule.changes_job import find_changes
from cds_service.schedule.feeds_job import check_feeds
from cds_service.schedule.patient_job import LAST_TRY, PatientJob
from cds_service.schedule.stay_updates import DayError
from cds_service.schedule.write_backs import WriteBacks
from cds_service.service import Service
from cds_service.store import StoreError
from cds_service.store.jobs import CLOCK_SKEW, EVERY_SERVER, Job, JobKind, LeaseLostError
from cds_service.store.ward import CHECK_EVERY
from fhir_mapping.errors import FhirError
from fhir_mapping.write_back import refuse_loop
from scoring.errors import InputError
from scoring.feeds.inputs import INPUTS

log = logging.getLogger(__name__)
# It warns of each tick that it skips while the last is still running, which loses nothing here.
logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)

LONGEST_BACK_OFF = timedelta(minutes=4)
"""So that a stay is scored within five minutes of the end of an outage."""
HUNG_SECONDS = 10
"""A patient's job that takes longer gives up its place among `threads`, and runs on beside them."""
MOST_HUNG = 8
"""Beyond this the whole server is slow, and more requests at once would make it slower."""
JOBS = Counter("icu_risk_jobs", "Scheduled jobs that were run.", ["kind", "outcome"])
DELAY = Gauge(
    "icu_risk_schedule_delay_seconds",
    "How long the oldest unfinished job has been due.",
    multiprocess_mode="mostrecent",
)
LAST_CENSUS = Gauge(
    "icu_risk_census_last_success_timestamp_seconds",
    "When a server's census last worked, as Unix time. It is 0 until one has.",
    ["server"],
    multiprocess_mode="mostrecent",
)
FEED_BROKEN = Gauge(
    "icu_risk_feed_broken",
    "1 while an input that used to arrive has stopped, or has changed its values.",
    ["server", "input"],
    multiprocess_mode="mostrecent",
)
_WORK: dict[str, Callable[[Service, Job, datetime], None]] = {
    JobKind.CENSUS: take_census,
    JobKind.CATCH_UP: catch_up,
    JobKind.CHANGES: find_changes,
    JobKind.FEEDS: check_feeds,
    JobKind.RETENTION: apply_retention,
}


class _Running(NamedTuple):
    job: Job
    since: float
    """By the monotonic clock."""


class Scheduler:
    """Any number may share one store."""

    def __init__(
        self,
        service: Service,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        write_backs: WriteBacks | None = None,
    ) -> None:
        self._service, self._store, self._clock = service, service.store, clock
        self._settings = service.settings.schedule
        self._write_backs = write_backs or WriteBacks(service)
        refuse_loop(self._settings.write_back_codes.values(), service.settings.site)
        self._servers = [server.url for server in service.settings.fhir_servers if server.census]
        self._term = timedelta(seconds=self._settings.lease_seconds)
        self._running: dict[Future[None], _Running] = {}
        self._stopping, self._stopped = threading.Event(), threading.Event()
        self._dispatching = threading.Lock()
        other_jobs = 4 * len(self._servers) + 1
        most = self._settings.threads + MOST_HUNG + other_jobs
        self._workers = ThreadPoolExecutor(most, "schedule")
        self._timer = BackgroundScheduler(timezone=UTC)
        self._heartbeat = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        with self._store.write(clock()) as tx:
            tx.jobs.add(JobKind.RETENTION, EVERY_SERVER, tx.now)
            for server in self._servers:
                tx.jobs.add(JobKind.CENSUS, server, tx.now)
                tx.jobs.add(JobKind.CHANGES, server, tx.now - CHECK_EVERY)
                tx.jobs.add(JobKind.FEEDS, server, tx.now)

    def start(self) -> Self:
        """Work in the background until `shutdown`."""
        self._timer.add_job(
            partial(_ignoring_store_outage, self._work),
            "interval",
            seconds=self._settings.poll_seconds,
            next_run_time=datetime.now(UTC),
            misfire_grace_time=None,
        )
        self._timer.start()
        self._heartbeat.start()
        return self

    def shutdown(self) -> None:
        """Finish the jobs in hand, and take no more."""
        self._stopping.set()
        with self._dispatching:
            self._workers.shutdown()
        self._stopped.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        if self._timer.running:
            self._timer.shutdown()

    def run_once(self, on_job: Callable[[], object] = lambda: None) -> None:
        """Take the census and read every patient's days on show, whether or not that is due."""
        self._heartbeat.start()
        try:
            with self._store.write(self._clock()) as tx:
                tx.jobs.make_all_due(self._servers)
                for server in self._servers:
                    for tracked in tx.ward.followed(server):
                        days = days_on_show(self._service.assessor, tracked.stay, tx.now)
                        tx.jobs.request_read(server, tracked.stay.patient, days)
            self.run_due(on_job)
        finally:
            self.shutdown()

    def run_due(self, on_job: Callable[[], object] = lambda: None) -> None:
        """Work through what is due now, and the jobs that it gives rise to."""
        for _ in (JobKind.CENSUS, JobKind.CATCH_UP, JobKind.PATIENT):  # each kind can add the next
            self._work(self._clock(), on_job)

    def _work(
        self, due_by: datetime | None = None, on_job: Callable[[], object] = lambda: None
    ) -> None:
        """Start jobs as they fall due and places come free, until none is left running."""
        while True:
            if self._measure():
                with self._dispatching:
                    self._start_jobs(due_by)
            if not self._running:
                return
            pause = min(self._settings.poll_seconds, HUNG_SECONDS)
            for finished in wait(self._running, pause, FIRST_COMPLETED).done:
                del self._running[finished]
                finished.result()
                on_job()

    def _measure(self) -> bool:
        """Set the gauges, and return whether any job is due."""
        with self._store.read(self._clock()) as tx:
            oldest = tx.jobs.longest_due(self._servers)
            for server in self._servers:
                census = tx.jobs.census(server)
                worked = census and intervals.trusted(census.succeeded_at, tx.now + CLOCK_SKEW)
                LAST_CENSUS.labels(server).set(worked.timestamp() if worked else 0)
                broken = {each.key for each in tx.feeds.breaks(server) if each.until is None}
                for key in INPUTS:
                    FEED_BROKEN.labels(server, key).set(key in broken)
        DELAY.set((tx.now - oldest).total_seconds() if oldest else 0)
        return oldest is not None

    def _start_jobs(self, due_by: datetime | None) -> None:
        """Only patients' jobs are limited in number, so that none can hold up a census."""
        while not self._stopping.is_set():
            with self._store.write(self._clock()) as tx:
                job = tx.jobs.claim(self._servers, due_by or tx.now, self._term, self._has_room())
            if job is None:
                return
            self._running[self._workers.submit(self._run, job)] = _Running(job, time.monotonic())

    def _has_room(self) -> bool:
        started = [each.since for each in self._running.values() if each.job.patient]
        hung = sum(time.monotonic() - since >= HUNG_SECONDS for since in started)
        return len(started) - min(hung, MOST_HUNG) < self._settings.threads

    def _beat(self) -> None:
        """Renew leases, and restart the poll if the wall clock that it follows was set back."""
        poll = timedelta(seconds=self._settings.poll_seconds)
        while not self._stopped.wait(min(self._term / 4, poll).total_seconds()):
            _ignoring_store_outage(self._renew_leases)
            for tick in self._timer.get_jobs():
                if tick.next_run_time > datetime.now(UTC) + poll:
                    tick.modify(next_run_time=datetime.now(UTC))

    def _renew_leases(self) -> None:
        for job, _ in self._running.copy().values():
            with self._store.write(self._clock()) as tx:
                tx.jobs.renew(job, self._term)

    def _run(self, job: Job) -> None:
        JOBS.labels(job.kind, self._outcome(job)).inc()

    def _outcome(self, job: Job) -> str:
        work = _WORK.get(job.kind, self._check_patient)
        wait = timedelta(seconds=self._settings.retry_seconds) * 2 ** min(job.failures, 20)
        wait = min(wait, LONGEST_BACK_OFF)
        try:
            work(self._service, job, self._clock())
            return "done"
        except LeaseLostError:
            return "lease lost"
        except InputError as error:
            problem = str(error)
            # A patient's problem can name their resources, so its words stay in the store.
            cause = type(error).__name__ if job.patient else problem
            log.warning("a job failed", extra={"kind": job.kind, "cause": cause})
            is_about_record = isinstance(error, DayError) or not isinstance(error, FhirError)
            if job.patient and is_about_record and job.failures >= LAST_TRY:
                # This is no passing outage, and each try may read a whole day.
                wait = CHECK_EVERY
        except Exception:  # one patient's odd record must not stop the ward
            problem = "an internal error, which is in the log"
            log.exception("a job failed", extra={"kind": job.kind})
        with self._store.write(self._clock()) as tx:
            tx.jobs.fail(job, problem, tx.now + wait)
        return "failed"

    def _check_patient(self, service: Service, job: Job, now: datetime) -> None:
        PatientJob(service, job, now, self._write_backs).run()


def _ignoring_store_outage(task: Callable[[], None]) -> None:
    """Whatever was in hand is taken up again when its lease lapses."""
    try:
        task()
    except StoreError as error:
        log.warning("the schedule is waiting for the store", extra={"problem": str(error)})
