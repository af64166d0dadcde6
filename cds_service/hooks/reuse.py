"""An earlier day's result of the last minutes, for a caller who has just read the patient."""

from datetime import datetime, timedelta

from cds_service.service import Service
from cds_service.store import SITE, AssessmentRevision, Scope
from scoring.assessment import Status
from scoring.chart import Stay


def recent_result(
    service: Service, scope: Scope, stay: Stay, day: int, now: datetime
) -> AssessmentRevision | None:
    """Return the caller's own recent result, or a copy of the scheduler's if that is newer."""
    oldest = now - timedelta(seconds=service.settings.limits.reuse_seconds)
    with service.store.read() as tx:
        scopes = (scope, Scope(SITE, scope.server))
        versions = service.assessor.versions
        found = (tx.assessments.latest(each, stay, versions, day) for each in scopes)
        # A time in the future was written while the clock was wrong, so its age is unknown.
        recent = [saved for saved in found if saved and oldest < saved.confirmed_at <= tx.now]
        newest = max(recent, key=lambda saved: saved.confirmed_at, default=None)
        if newest is None or newest.assessment.reasons(Status.TOO_EARLY):
            return None
        if newest.scope == scope:
            return newest
        chart = tx.assessments.chart(newest.id)
    if chart is None:
        return None
    # The caller's copy is dated as the scheduler's read was, so copying makes it no fresher.
    with service.store.write(newest.confirmed_at) as tx:
        return tx.assessments.save(scope, newest.as_last_read(chart, stay), newest.assessment)
