"""The only two ways in which anything leaves the store: age, and a patient's erasure."""

from datetime import timedelta
from uuid import uuid4

from sqlalchemy import ColumnElement, Table, delete, exists, select, tuple_, update

from cds_service.store.audit import CHANGE
from cds_service.store.database import Repository
from cds_service.store.tables import (
    assessments,
    audit,
    erasures,
    jobs,
    notes,
    outcomes,
    stays,
    tickets,
)

ROWS_AT_A_TIME = 500
"""Few enough that a hook hardly waits for the transaction."""
_NOTE_GRACE = timedelta(hours=1)
"""A note is scored a moment before the assessment that refers to it is saved."""


class Removal(Repository):
    def prune_some(
        self, retention: timedelta | None, audit_retention: timedelta | None
    ) -> dict[str, int]:
        """Rows removed from each table. Charts, cards and feedback go with their assessment."""
        expired: dict[Table, ColumnElement[bool]] = {}
        if retention:
            before = self.now - retention
            same_stay = (assessments.c[key.name] == key for key in outcomes.primary_key)
            expired = {
                stays: stays.c.seen_at < before,
                assessments: assessments.c.confirmed_at < before,
                outcomes: ~exists().where(*same_stay),
            }
        if audit_retention:
            expired[audit] = (audit.c.at < self.now - audit_retention) & (audit.c.action != CHANGE)
        unused = ~exists().where(assessments.c.note_digest == notes.c.digest)
        expired[notes] = (notes.c.made_at < self.now - _NOTE_GRACE) & unused
        expired[tickets] = tickets.c.expires_at < self.now
        return {table.name: self._delete_some(table, old) for table, old in expired.items()}

    def erase(self, server: str, patient: str) -> int:
        """Returns the number of assessments. Audit entries stay, with the patient left blank."""

        def theirs(table: Table) -> ColumnElement[bool]:
            return (table.c.server == server) & (table.c.patient == patient)

        self.db.execute(delete(jobs).where(theirs(jobs)))
        self.lock(patient)
        their_notes = select(assessments.c.note_digest).where(theirs(assessments))
        self.db.execute(delete(notes).where(notes.c.digest.in_(their_notes)))
        self.db.execute(delete(stays).where(theirs(stays)))
        self.db.execute(delete(outcomes).where(theirs(outcomes)))
        self.db.execute(update(audit).where(theirs(audit)).values(patient=None))
        return self.db.execute(delete(assessments).where(theirs(assessments))).rowcount

    def erasures_done(self) -> set[str]:
        return set(self.db.scalars(select(erasures.c.id)))

    def mark_done(self, erasure: str) -> bool:
        """False if another process has carried it out."""
        return self.insert_new(erasures, id=erasure)

    def forget(self, entries: list[str]) -> None:
        self.db.execute(delete(erasures).where(erasures.c.id.in_(entries)))

    def write_and_remove(self, content: str) -> None:
        """Make the database find room for `content`, and keep nothing."""
        self.insert_new(tickets, digest=(key := str(uuid4())), expires_at=self.now, content=content)
        self.db.execute(delete(tickets).where(tickets.c.digest == key))

    def _delete_some(self, table: Table, old: ColumnElement[bool]) -> int:
        some = select(*table.primary_key).where(old).limit(ROWS_AT_A_TIME).correlate(None)
        # `old` is asked again of each row, in case it was confirmed in the meantime.
        return self.db.execute(
            delete(table).where(tuple_(*table.primary_key).in_(some), old)
        ).rowcount
