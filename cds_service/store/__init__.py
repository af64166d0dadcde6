"""The durable record, in SQLite or PostgreSQL.

    with store.write() as tx:
        saved = tx.assessments.save(scope, chart, assessment)
        tx.cards.show(saved, user, cards)
        tx.audit.record(scope, user, "cards", chart.stay.patient, saved.id)

A block commits as a whole when it ends. Call no FHIR server or model inside one, and do not nest
them: SQLite has a single writer.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

from alembic.util import CommandError
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from cds_service.store.assessments import AssessmentRevision, Assessments
from cds_service.store.audit import SERVICE, Audit
from cds_service.store.cards import CardRepository, Feedback
from cds_service.store.database import data_folder, open_engine
from cds_service.store.erasure_log import BEGUN, ErasureLog, patient_digest
from cds_service.store.failures import CircuitBreaker, StoreError
from cds_service.store.feeds import Feeds
from cds_service.store.jobs import Jobs
from cds_service.store.migrations import migrate
from cds_service.store.notes import Notes
from cds_service.store.outcomes import Outcomes, StoredOutcome
from cds_service.store.patients import Patients
from cds_service.store.removal import Removal
from cds_service.store.scope import SITE, Scope, stay_key
from cds_service.store.tickets import Sessions, Tokens
from cds_service.store.ward import Bed, TrackedStay, Ward

__all__ = [
    "SITE",
    "AssessmentRevision",
    "Bed",
    "Feedback",
    "Scope",
    "Store",
    "StoreError",
    "StoredOutcome",
    "TrackedStay",
    "Transaction",
    "stay_key",
]

_HOOK_BYTES = 1 << 18
"""More than a hook writes."""


class Transaction:
    def __init__(self, db: Connection, now: datetime) -> None:
        self.now = now
        self.assessments = Assessments(db, now)
        self.audit = Audit(db, now)
        self.cards = CardRepository(db, now)
        self.feeds = Feeds(db, now)
        self.jobs = Jobs(db, now)
        self.notes = Notes(db, now)
        self.outcomes = Outcomes(db, now)
        self.patients = Patients(db, now)
        self.removal = Removal(db, now)
        self.sessions = Sessions(db, now)
        self.tokens = Tokens(db, now)
        self.ward = Ward(db, now)


class Store:
    def __init__(
        self,
        url: str | None = None,
        create: bool = True,
        password: str | None = None,
        erasure_log: Path | None = None,
    ) -> None:
        """Open and migrate the database: by default, a file in the user's data folder."""
        self.engine = open_engine(url, create, password)
        self.erasure_log = ErasureLog(erasure_log or data_folder(self.engine) / "erasures.jsonl")
        self._sqlite = self.engine.dialect.name == "sqlite"
        self._breaker = CircuitBreaker(one_at_a_time=self._sqlite)
        try:
            migrate(self.engine)
            with self.read() as tx:
                has_its_log = self._has_its_log(tx)
            if not has_its_log:
                self._begin_log()
            self._repeat_lost_erasures()
        except (DBAPIError, CommandError, OSError, StoreError) as error:
            self.close()
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            if isinstance(error, CommandError):
                cause = "a later release, or another program, made it"
            place = self.engine.url.set(query={})
            raise StoreError(f"the store {place} cannot be opened: {cause}") from None

    def read(self, now: datetime | None = None) -> AbstractContextManager[Transaction]:
        """Waits for no writer, and keeps no change."""
        return self._transaction(now, writes=False)

    def write(
        self, now: datetime | None = None, *, synced: bool = True
    ) -> AbstractContextManager[Transaction]:
        """Unless `synced`, SQLite leaves the wait for the disk to the next write that is."""
        return self._transaction(now, writes=True, synced=synced)

    def secret(self) -> str:
        """A random secret, made once and the same for every replica."""
        with self.write() as tx:
            return tx.tokens.secret()

    def prune(
        self, days: int | None, now: datetime | None = None, audit_days: int | None = None
    ) -> Counter[str]:
        """Remove what has expired, what has not been used for `days`, and old audit entries."""
        self._repeat_lost_erasures()
        retentions = [timedelta(each) if each else None for each in (days, audit_days)]
        removed: Counter[str] = Counter()
        while True:
            with self.write(now) as tx:
                some = tx.removal.prune_some(*retentions)
            removed.update(some)
            if not any(some.values()):
                return removed
            time.sleep(0.1)  # as long as another process sleeps between tries for SQLite's lock

    def erase(self, server: str, patient: str, user: str) -> int:
        """Erase a patient, and log that outside the database. Return the number of assessments."""
        with self.write() as tx:
            tx.removal.lock(BEGUN)
            tx.removal.mark_done(self.erasure_log.add(server, patient, tx.now).id)
            erased = tx.removal.erase(server, patient)
            tx.audit.record(Scope(SITE, server), user, "erase")
        self._empty_write_ahead_log()
        return erased

    def check_writable(self) -> None:
        """Try a write: after any failure a large one, since a full disk may take a small one."""
        may_be_full = self._breaker.may_be_full
        with self.write() as tx:
            tx.removal.write_and_remove(os.urandom(_HOOK_BYTES if may_be_full else 1).hex())
        if may_be_full:
            self._breaker.may_be_full = False

    def close(self) -> None:
        self.engine.dispose()

    def _has_its_log(self, tx: Transaction) -> bool:
        first_entries = {each.id for each in self.erasure_log.entries() if not each.patient}
        return not first_entries.isdisjoint(tx.removal.erasures_done())

    def _begin_log(self) -> None:
        """Tie the store to one log. An erasure in any other would be undone by a restore."""
        with self.write() as tx:
            tx.removal.lock(BEGUN)
            if self._has_its_log(tx):  # another process was first
                return
            begun = [each for each in tx.removal.erasures_done() if each.startswith(BEGUN)]
            if begun and not self.erasure_log.is_blank():
                raise StoreError(
                    f"it needs its erasure log, which was {begun[0].rpartition(' (')[0]}. Set "
                    f"erasure_log to that file, or put it at {self.erasure_log.path}"
                )
            tx.removal.forget(begun)
            tx.removal.mark_done(self.erasure_log.begin(tx.now).id)

    def _repeat_lost_erasures(self) -> None:
        """Carry out the logged erasures that this database knows nothing of, as after a restore."""
        logged = self.erasure_log.entries()
        with self.read() as tx:
            done = tx.removal.erasures_done()
            lost = [each for each in logged if each.patient and each.id not in done]
            held = {patient_digest(*each): each for each in tx.patients.all()} if lost else {}
        for erasure in lost:
            with self.write() as tx:
                if tx.removal.mark_done(erasure.id) and erasure.patient in held:
                    server, patient = held[erasure.patient]
                    tx.removal.erase(server, patient)
                    detail = f"repeats the erasure of {erasure.at:%F}, which a restore undid"
                    tx.audit.record(Scope(SITE, server), SERVICE, "erase", detail=detail)
        if lost:
            self._empty_write_ahead_log()

    def _empty_write_ahead_log(self) -> None:
        """It still holds the pages as they were before an erasure."""
        if self._sqlite:
            with self.engine.connect() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _transaction(
        self, now: datetime | None, writes: bool, synced: bool = True
    ) -> Iterator[Transaction]:
        try:
            with self._breaker.attempt() if writes else nullcontext(), self.engine.connect() as db:
                if self._sqlite:
                    db.exec_driver_sql(f"PRAGMA busy_timeout = {self._breaker.lock_wait_ms}")
                    if writes:
                        db.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                    db.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield Transaction(db, now or datetime.now(UTC))
                if writes:
                    db.commit()
        except SQLAlchemyError as error:
            raise StoreError.of(error) from None
