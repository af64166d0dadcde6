"""Each ICU day's assessments, as revisions that are added and never overwritten."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Struct
from sqlalchemy import Row, bindparam, exists, func, insert, select, tuple_, update

from cds_service.store.database import Repository
from cds_service.store.notes import note_digest
from cds_service.store.scope import Scope, stay_key
from cds_service.store.tables import assessments, charts
from scoring.assessment import Assessment, RiskScore, SeverityScore, Unscored
from scoring.chart import Chart, Stay, Unread

RELEASE = version("icu-risk")


class AssessmentRevision(Struct, frozen=True, kw_only=True):
    """One revision. `assessment.stay` is as it was when first scored."""

    id: str
    """A random UUID, which stays the same until the chart, a model or the result changes."""
    scope: Scope
    revision: int
    assessment: Assessment
    scored_at: datetime
    confirmed_at: datetime
    """When a read of the chart last gave this result."""
    comfort_care: bool
    """As of `confirmed_at`."""
    unread_code_status: Unread | None = None
    """As of `confirmed_at`. While there is one, no number may be shown."""
    stay: Stay
    """As last read, with the present name, unit and end."""
    release: str | None = RELEASE
    """Of the icu-risk that made it. Release 0.1 did not record it."""
    fingerprint: str = ""
    """Equal for two revisions of the same chart and models, whoever made them."""

    def as_last_read(self, chart: Chart, stay: Stay) -> Chart:
        """Return this revision's stored chart, with the code status that was last seen."""
        return msgspec.structs.replace(
            chart,
            stay=stay,
            comfort_care=self.comfort_care,
            unread_code_status=self.unread_code_status,
        )


def as_revision(row: Row[Any]) -> AssessmentRevision:
    return AssessmentRevision(
        id=row.id,
        scope=Scope(row.tenant, row.server),
        revision=row.revision,
        assessment=row.assessment,
        scored_at=row.scored_at,
        confirmed_at=row.confirmed_at,
        comfort_care=row.comfort_care,
        unread_code_status=row.unread_code_status,
        stay=row.last_stay or row.assessment.stay,
        release=row.release,
        fingerprint=row.fingerprint,
    )


_a = assessments.c
_STAY_KEY = ("patient", "server", "stay_key", "tenant")
_OF_STAY = [_a[name] == bindparam(name) for name in _STAY_KEY]
_OF_DAY = [*_OF_STAY, _a.day == bindparam("day")]
_LATEST = select(assessments).where(*_OF_DAY).order_by(_a.revision.desc()).limit(1)
_LAST_REVISION = select(func.max(_a.revision)).where(*_OF_STAY)
_OF_EACH_DAY = _a.revision.in_(_LAST_REVISION.where(_a.complete).group_by(_a.day).correlate(None))
_COURSE = select(assessments).where(*_OF_STAY, _OF_EACH_DAY).order_by(_a.day)
_LATEST_COMPLETE = _LATEST.where(_a.complete)
_MARKS = (
    _a.id,
    _a.revision,
    _a.fingerprint,
    _a.complete,
    _a.scored_at,
    _a.confirmed_at,
    _a.release,
)
_LATEST_MARKS = _LATEST.with_only_columns(*_MARKS)
_LATEST_COMPLETE_MARKS = _LATEST_COMPLETE.with_only_columns(*_MARKS)
_LAST_STAYS = select(_a.last_stay).where(*_OF_STAY)
_CONFIRM = update(assessments).where(_a.id == bindparam("confirmed"))
_ADD, _ADD_CHART = insert(assessments), insert(charts)


class Assessments(Repository):
    def save(self, scope: Scope, chart: Chart, assessment: Assessment) -> AssessmentRevision:
        """Add a revision or, if nothing has changed since the last one, confirm that.

        An incomplete assessment is kept, since its cards were shown, but it supersedes nothing.
        """
        key = _key(scope, chart.stay) | {"day": chart.day}
        fingerprint, complete = _fingerprint(chart, assessment), assessment.is_complete
        seen: dict[str, Any] = {
            "confirmed_at": self.now,
            "comfort_care": chart.comfort_care,
            "unread_code_status": chart.unread_code_status,
        }
        self.lock(chart.stay.patient)
        last = same = self.db.execute(_LATEST_MARKS, key).first()
        if last and complete and not last.complete:
            same = self.db.execute(_LATEST_COMPLETE_MARKS, key).first()
        if last and last.confirmed_at > self.now:  # the clock was wrong, and would rank it last
            ahead = update(assessments).filter_by(**key).where(_a.confirmed_at > self.now)
            self.db.execute(ahead.values(confirmed_at=self.now - timedelta.resolution))
        if same and same.fingerprint == fingerprint:
            self.db.execute(_CONFIRM, {"confirmed": same.id, **seen, **_as_read(chart.stay)})
            made = {
                name: getattr(same, name) for name in ("id", "revision", "scored_at", "release")
            }
        else:
            revision = (self.db.scalar(_LAST_REVISION, key) or 0) + 1
            made = {"id": str(uuid4()), "revision": revision, "scored_at": self.now}
            made["release"] = RELEASE
            content = {
                "fingerprint": fingerprint,
                "complete": complete,
                "note_digest": chart.note and note_digest(chart.note),
                "assessment": assessment,
            }
            self.db.execute(_ADD, key | made | seen | content | _as_read(chart.stay))
            self.db.execute(_ADD_CHART, {"assessment_id": made["id"], "chart": chart})
        return AssessmentRevision(
            scope=scope,
            assessment=assessment,
            stay=chart.stay,
            fingerprint=fingerprint,
            **made,
            **seen,
        )

    def outdated(self, scope: Scope, stays: Iterable[Stay]) -> list[Stay]:
        """Return the stays that have a revision whose `stay` is not as they now are."""
        return [
            stay
            for stay in stays
            if any(kept != stay for kept in self.db.scalars(_LAST_STAYS, _key(scope, stay)))
        ]

    def update_stays(self, scope: Scope, stays: Iterable[Stay]) -> None:
        """Give every revision of these stays their present name, unit and end."""
        for stay in self.outdated(scope, stays):
            of_stay = update(assessments).filter_by(**_key(scope, stay))
            self.db.execute(of_stay.values(_as_read(stay)))

    def latest(
        self, scope: Scope, stay: Stay, models: Mapping[str, str] | None, day: int = 1
    ) -> AssessmentRevision | None:
        """The last complete revision, if made from the stay as it now is by any `models` given."""
        row = self.db.execute(_LATEST_COMPLETE, _key(scope, stay) | {"day": day}).first()
        if row is None or models not in (None, row.assessment.models):
            return None
        return as_revision(row) if is_made_from(row.assessment, stay) else None

    def course(self, scope: Scope, stay: Stay) -> list[AssessmentRevision]:
        """Return each day's last complete revision, if it was made from the stay as it now is."""
        rows = self.db.execute(_COURSE, _key(scope, stay))
        return [as_revision(row) for row in rows if is_made_from(row.assessment, stay)]

    def get(self, assessment_id: str) -> AssessmentRevision | None:
        row = self.db.execute(select(assessments).where(_a.id == assessment_id)).first()
        return as_revision(row) if row else None

    def chart(self, assessment_id: str) -> Chart | None:
        query = select(charts.c.chart).where(charts.c.assessment_id == assessment_id)
        found: Chart | None = self.db.scalar(query)
        return found

    def charts(self, scope: Scope, stay: Stay, days: Iterable[int]) -> list[Chart]:
        """Return the last complete chart of each of these days that has one."""
        saved = filter(None, (self.latest(scope, stay, None, day) for day in days))
        return list(filter(None, (self.chart(each.id) for each in saved)))

    def of_patient(self, patient: str) -> list[AssessmentRevision]:
        """Every revision, in every scope, oldest first."""
        query = select(assessments).where(_a.patient == patient).order_by(_a.scored_at, _a.revision)
        return [as_revision(row) for row in self.db.execute(query)]

    def last_of_each_stay(self, daily: bool = False) -> Iterator[AssessmentRevision]:
        """One revision for day 1, or for each day, of each stay, whoever asked for it.

        It is the last complete one or, if there is none, the last.
        """
        other = assessments.alias()
        rank = ("complete", "confirmed_at", "id")
        superseded = exists().where(
            *(other.c[name] == _a[name] for name in ("patient", "server", "stay_key", "day")),
            tuple_(*other.c[rank]) > tuple_(*_a[rank]),
        )
        query = select(assessments).where(~superseded, _a.day >= 1 if daily else _a.day == 1)
        return map(as_revision, self.db.execute(query.execution_options(yield_per=500)))


def is_made_from(assessment: Assessment, stay: Stay) -> bool:
    """Return False if what a score reads of the stay was corrected, or it ended before that day."""
    if assessment.day > 1 and stay.end and stay.end < stay.window(assessment.day).end:
        return False
    return assessment.stay.without_display() == stay.without_display()


def _key(scope: Scope, stay: Stay) -> dict[str, Any]:
    values = (stay.patient, scope.server, stay_key(stay), scope.tenant)
    return dict(zip(_STAY_KEY, values, strict=True))


def _as_read(stay: Stay) -> dict[str, Any]:
    return {"last_stay": stay, "record_number": stay.record_number or None}


def _fingerprint(chart: Chart, assessment: Assessment) -> str:
    """The chart and the models decide the rest. A release could still change a number."""
    scores = [s if isinstance(s, Unscored) else _figure(s) for s in assessment.scores.values()]
    whole = msgspec.json.encode([chart.digest(), assessment.models, scores], order="deterministic")
    return hashlib.sha256(whole).hexdigest()


def _figure(score: RiskScore | SeverityScore) -> float:
    return float(score.risk if isinstance(score, RiskScore) else score.points)
