"""Who saw what, what was written to the EHR, and when the models or the mode changed."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import zip_longest

from msgspec import Struct
from sqlalchemy import insert, literal, select

from cds_service.store.database import Repository
from cds_service.store.scope import SITE, Scope
from cds_service.store.tables import audit
from cds_service.store.ward import Bed

SERVICE = "service"
"""The user of what the service does by itself."""
WRITE_BACK = "write-back"
CHANGE = "change"
"""The action of a change of settings. Its entries name no patient, and are never pruned."""


class AuditEntry(Struct, frozen=True):
    at: datetime
    tenant: str
    server: str
    viewer: str
    action: str
    patient: str | None
    assessment_id: str | None
    detail: str | None


_ADD = insert(audit)
_ENTRIES = select(*audit.c[AuditEntry.__struct_fields__]).order_by(audit.c.id)


class Audit(Repository):
    def record(
        self,
        scope: Scope,
        user: str,
        action: str,
        patient: str | None = None,
        assessment_id: str | None = None,
        detail: str | None = None,
    ) -> None:
        """`action` is a short word for what was opened, such as `cards` or `explanation`."""
        self.db.execute(_ADD, self._row(scope, user, action, patient, assessment_id, detail))

    def record_write_back(
        self, server: str, patient: str, assessment_id: str | None, detail: str
    ) -> None:
        """`detail` outlasts an erasure, so it names no id: "created RiskAssessment for plos"."""
        self.record(Scope(SITE, server), SERVICE, WRITE_BACK, patient, assessment_id, detail)

    def record_ward(self, user: str, action: str, beds: Iterable[Bed]) -> None:
        """An entry for each patient on the list, so that their own trail shows it."""
        rows = [
            self._row(Scope(SITE, bed.server), user, action, bed.stay.patient, bed.assessment_id)
            for bed in beds
        ]
        if rows:
            self.db.execute(_ADD, rows)

    def record_change(self, command: str, settings: str) -> None:
        """Record what a command starts with, unless it last started with the same."""
        self.lock(CHANGE)
        earlier = [entry.detail for entry in self.changes() if entry.viewer == command]
        if earlier[-1:] != [settings]:
            self.record(Scope(SITE, ""), command, CHANGE, detail=settings)

    def changes(self) -> list[AuditEntry]:
        query = _ENTRIES.where(audit.c.patient.is_(None), audit.c.action == CHANGE)
        return [AuditEntry(*row) for row in self.db.execute(query)]

    def trail(
        self, patient: str | None = None, user: str | None = None, since: datetime | None = None
    ) -> Iterator[AuditEntry]:
        """`user` may be the end of a reference: `7` finds `Practitioner/7`."""
        query = _ENTRIES
        if patient:
            query = query.where(audit.c.patient == patient)
        if user:
            reference = "/".join(user.split("/")[-2:])
            viewer = literal("/") + audit.c.viewer
            query = query.where(viewer.endswith(f"/{reference}", autoescape=True))
        if since:
            query = query.where(audit.c.at >= since)
        return (
            AuditEntry(*row) for row in self.db.execute(query.execution_options(yield_per=1000))
        )

    def _row(self, scope: Scope, *rest: str | None) -> dict[str, object]:
        values = (self.now, scope.tenant, scope.server, *rest)
        return dict(zip_longest(AuditEntry.__struct_fields__, values))
