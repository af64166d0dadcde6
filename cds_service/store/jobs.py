"""The schedulers' shared work. A job is leased, so one that dies with its scheduler comes free."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, delete, func, select, update

from cds_service.store.database import Repository
from cds_service.store.tables import jobs

EVERY_SERVER = ""
CLOCK_SKEW = timedelta(minutes=1)
"""A stored time that lies further than this in the future came from a clock that was wrong."""


class JobKind(StrEnum):
    CENSUS = "census"
    CATCH_UP = "catch-up"
    CHANGES = "changes"
    FEEDS = "feeds"
    PATIENT = "patient"
    RETENTION = "retention"


class Job(Struct, frozen=True):
    kind: str
    server: str
    patient: str
    due_at: datetime
    since: datetime
    """Stays that ended before this are not the job's concern, nor are older changes."""
    listing: str | None
    """A digest of what the census says of the patient, or None if it no longer names them."""
    failures: int
    problem: str | None
    lease: str | None
    started_at: datetime | None
    """When it was last claimed, or made due."""
    succeeded_at: datetime | None
    """When it last worked. A change in a patient's census entry clears it."""
    warnings: tuple[str, ...] | None
    requested_days: tuple[int, ...] | None
    """Set if the patient's record is known to have changed, with the days to read again."""


class LeaseLostError(Exception):
    """The job has passed to another scheduler, or its patient was erased."""


_JOBS = select(*jobs.c[Job.__struct_fields__])


class Jobs(Repository):
    def add(
        self,
        kind: JobKind,
        server: str,
        since: datetime,
        patient: str = "",
        listing: str | None = None,
    ) -> None:
        """Due at once, unless it is there already."""
        key = {"kind": kind, "server": server, "patient": patient}
        self.insert_new(
            jobs, **key, **self._due_now(), urgent=True, since=since, listing=listing, failures=0
        )

    def sync_census(self, server: str, listings: Mapping[str, str], since: datetime) -> None:
        """Take in a census. Whoever has joined it, changed in it or left it is due at once."""
        patients = (jobs.c.kind == JobKind.PATIENT) & (jobs.c.server == server)
        known = {job.patient: job.listing for job in self.of_patients(server)}
        for patient in sorted(known.keys() | listings.keys()):
            listing = listings.get(patient)
            if patient not in known:
                self.add(JobKind.PATIENT, server, since, patient, listing)
            elif known[patient] != listing:
                changed = update(jobs).where(patients, jobs.c.patient == patient)
                self.db.execute(
                    changed.values(listing=listing, succeeded_at=None, **self._due_now())
                )

    def request_read(self, server: str, patient: str, days: Collection[int]) -> None:
        """Have a watched patient's stay, code status and these days read at once."""
        theirs = {"kind": JobKind.PATIENT, "server": server, "patient": patient}
        row = self.db.execute(_JOBS.filter_by(**theirs).with_for_update()).first()
        if row:
            requested = tuple(sorted({*days, *(row.requested_days or ())}))
            due = update(jobs).filter_by(**theirs).values(self._due_now())
            self.db.execute(due.values(requested_days=requested))

    def make_all_due(self, servers: Collection[str]) -> None:
        """All but the search for changes, which a read of every patient makes needless."""
        waiting = [jobs.c.server.in_(servers), jobs.c.due_at > self.now]
        waiting.append(jobs.c.kind != JobKind.CHANGES)
        self.db.execute(update(jobs).where(*waiting).values(self._due_now()))

    def claim(
        self, servers: Collection[str], due_by: datetime, term: timedelta, patients: bool = True
    ) -> Job | None:
        """Lease the most pressing job: first tries go ahead of retries, first scores of updates."""
        expires = jobs.c.leased_until
        free = expires.is_(None) | (expires <= self.now) | (expires > self.now + term + CLOCK_SKEW)
        kinds = [kind for kind in JobKind if patients or kind is not JobKind.PATIENT]
        row = self.db.execute(
            _JOBS.where(*self._due(servers, due_by), free, jobs.c.kind.in_(kinds))
            .order_by(jobs.c.failures > 0, jobs.c.urgent.desc(), jobs.c.due_at)
            .limit(1)
            .with_for_update(skip_locked=True)
        ).first()
        if row is None:
            return None
        job = Job(*row)
        taken = {
            "lease": str(uuid4()),
            "started_at": self.now,
            "due_at": min(job.due_at, self.now),
            "since": min(job.since, self.now),
        }
        claimed = update(jobs).where(*_key(job))
        self.db.execute(claimed.values(**taken, leased_until=self.now + term, requested_days=None))
        return replace(job, **taken)

    def renew(self, job: Job, term: timedelta) -> None:
        self._update(job, leased_until=self.now + term)

    def hold(self, job: Job) -> Job:
        """Make the rest of this transaction depend on the lease. Return the job as it now is."""
        row = self.db.execute(_JOBS.where(*_held(job)).with_for_update()).first()
        if row is None:
            raise LeaseLostError
        return Job(*row)

    def finish(
        self,
        job: Job,
        again: datetime | None,
        since: datetime,
        urgent: bool,
        warnings: tuple[str, ...] = (),
    ) -> None:
        """With no time to run `again`, the job is dropped."""
        done = {"since": since, "urgent": urgent, "failures": 0, "problem": None}
        present = self.hold(job)
        # The census, or a request to read, may have come while the job ran.
        if present.listing != job.listing or present.requested_days is not None:
            self._release(job, **done, due_at=self.now)
        elif again:
            self._release(job, **done, due_at=again, succeeded_at=self.now, warnings=warnings)
        else:
            self.db.execute(delete(jobs).where(*_held(job)))

    def fail(self, job: Job, problem: str, again: datetime) -> None:
        self._release(job, due_at=again, failures=job.failures + 1, problem=problem)

    def census(self, server: str) -> Job | None:
        row = self.db.execute(_JOBS.filter_by(kind=JobKind.CENSUS, server=server)).first()
        return Job(*row) if row else None

    def of_patients(self, server: str) -> list[Job]:
        rows = self.db.execute(_JOBS.filter_by(kind=JobKind.PATIENT, server=server))
        return [Job(*row) for row in rows]

    def failing(self) -> list[Job]:
        return [Job(*row) for row in self.db.execute(_JOBS.where(jobs.c.failures > 0))]

    def longest_due(self, servers: Collection[str]) -> datetime | None:
        """When the oldest job that is waiting or running fell due."""
        query = select(func.min(jobs.c.due_at)).where(*self._due(servers, self.now))
        oldest: datetime | None = self.db.scalar(query)
        return oldest and min(oldest, self.now)

    def _due(self, servers: Collection[str], by: datetime) -> list[ColumnElement[bool]]:
        """A job that was planned while the clock ran ahead is due at once."""
        planned_in_future = jobs.c.started_at > self.now + CLOCK_SKEW
        return [
            (jobs.c.due_at <= by) | planned_in_future,
            jobs.c.server.in_([*servers, EVERY_SERVER]),
        ]

    def _due_now(self) -> dict[str, datetime]:
        return {"due_at": self.now, "started_at": self.now}

    def _release(self, job: Job, **values: object) -> None:
        self._update(job, lease=None, leased_until=None, **values)

    def _update(self, job: Job, **values: object) -> None:
        self.db.execute(update(jobs).where(*_held(job)).values(values))


def _key(job: Job) -> list[ColumnElement[bool]]:
    return [column == getattr(job, column.name) for column in jobs.primary_key]


def _held(job: Job) -> list[ColumnElement[bool]]:
    return [*_key(job), jobs.c.lease == job.lease]
