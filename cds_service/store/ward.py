"""The stays that the scheduler follows. Nothing that a caller sent ever gets here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, delete, func, select, update

from cds_service.days import latest_day
from cds_service.store.assessments import AssessmentRevision, as_revision, is_made_from
from cds_service.store.database import Repository
from cds_service.store.feeds import Feeds
from cds_service.store.jobs import CLOCK_SKEW, Job, JobKind, Jobs
from cds_service.store.scope import SITE, stay_key
from cds_service.store.tables import TrackedDay, assessments, jobs, stays
from scoring.assessment import Assessment
from scoring.assessor import Assessor
from scoring.chart import Stay
from scoring.eligibility import stay_alone
from scoring.feeds.watch import FeedBreak, problem_of

CHECK_EVERY = timedelta(hours=1)
"""How often the scheduler checks each patient on the ward."""
READ_EVERY = timedelta(hours=6)
"""How often it reads the latest day again, which is the longest that a change can go unseen."""
OVERDUE = timedelta(minutes=10)
"""A census that is this late means that no scheduler is running."""
SLOW_CENSUS = timedelta(minutes=1)


class Bed(Struct, frozen=True, kw_only=True):
    """A current ICU stay. `stay` and `comfort_care` are as last read."""

    server: str
    stay: Stay
    comfort_care: bool
    days: tuple[AssessmentRevision, ...]
    """The revision on show for each day, in order. Its `confirmed_at` is when it was last read.

    There is none until hour 24, and a day that has not been read is left out.
    """
    problem: str | None
    """Why the last attempt on this patient failed, if it did."""
    checked_at: datetime | None = None
    """When the scheduler last checked the patient. It reads a whole day less often."""
    unread_code_status: str | None = None
    """Why no number may be shown, if the present code status was not understood."""
    feed_breaks: Sequence[FeedBreak] = ()
    """The server's, for `what_to_show`."""

    @property
    def saved(self) -> AssessmentRevision | None:
        """Day 1's revision."""
        return next((each for each in self.days if each.assessment.day == 1), None)

    @property
    def assessment_id(self) -> str | None:
        """The latest day's."""
        return self.days[-1].id if self.days else None

    def assessments(self, assessor: Assessor, now: datetime) -> list[Assessment]:
        """Return one for each day. Day 1 and the latest day say why, if they are not stored."""
        stored = {each.assessment.day: each.assessment for each in self.days}
        problem = self.problem or "waiting to be scored"
        for day in {1, latest_day(self.stay, now)} - stored.keys():
            stored[day] = assessor.assess(stay_alone(self.stay, now, problem, day))
        return [stored[day] for day in sorted(stored)]


class TrackedStay(Struct, frozen=True, kw_only=True):
    stay: Stay
    on_ward: bool
    comfort_care: bool = False
    assessment_id: str | None = None
    """Day 1's revision."""
    settled: bool = False
    """The patient has left ICU, and no more reads are planned."""
    unread_code_status: str | None = None
    stay_read_at: datetime | None = None
    """When the patient and their code status were last read, or found to be unchanged."""
    left_at: datetime | None = None
    """The stay's end or, if it has none, when the patient was found to have left or died."""
    days: dict[int, TrackedDay] = {}

    @property
    def is_followed(self) -> bool:
        return self.on_ward or not self.settled

    @property
    def scored_days(self) -> set[int]:
        """Those that may have an entry in the EHR."""
        return {*self.days, *([1] if self.assessment_id else [])}

    def day(self, day: int) -> TrackedDay:
        return self.days.get(day, TrackedDay())

    def with_day(self, day: int, read: TrackedDay) -> Self:
        return replace(self, days=self.days | {day: read})

    def with_unread(self, days: Iterable[int]) -> Self:
        """Return it with these days due to be read in full."""
        unread = {day: TrackedDay(written=self.day(day).written) for day in days}
        return replace(self, days=self.days | unread)


class CensusState(Struct, frozen=True, kw_only=True):
    """How far a server's ward list can be trusted. Each text is a clause in lower case."""

    read_at: datetime | None
    """When the census last worked. None if it never has."""
    due_at: datetime
    problem: str | None
    """Why the list may be out of date."""
    listed: int
    """Patients whom the census names."""
    waiting: int
    """Those of them who have no bed because they are yet to be read."""
    unread: int
    """Those of them who have no bed because their record could not be read."""
    warnings: tuple[str, ...]


class Ward(Repository):
    def beds(self, server: str) -> list[Bed]:
        """Newest stay first."""
        its_job = (jobs.c.kind == JobKind.PATIENT) & (jobs.c.server == stays.c.server)
        query = (
            select(assessments, stays.c.stay, stays.c.seen_at, jobs.c.problem)
            .add_columns(stays.c.unread_code_status.label("unread_code_status_now"))
            .add_columns(stays.c.comfort_care.label("comfort_care_now"))
            .select_from(stays)
            .outerjoin(assessments)
            .outerjoin(jobs, its_job & (jobs.c.patient == stays.c.patient))
            .where(stays.c.on_ward == True, stays.c.server == server)  # noqa: E712 (uses the index)
        )
        later_days, breaks = self._later_days(server), Feeds(self.db, self.now).breaks(server)
        beds = [
            Bed(
                server=server,
                stay=row.stay,
                comfort_care=row.comfort_care_now,
                days=(
                    *([as_revision(row)] if row.id else []),
                    *(
                        each
                        for each in later_days[row.stay.patient, stay_key(row.stay)]
                        if is_made_from(each.assessment, row.stay)
                        and each.assessment.day <= row.stay.finished_days(self.now)
                    ),
                ),
                problem=row.problem,
                checked_at=min(row.seen_at, self.now),
                unread_code_status=row.unread_code_status_now,
                feed_breaks=tuple(breaks),
            )
            for row in self.db.execute(query)
        ]
        return sorted(beds, key=lambda bed: bed.stay.start, reverse=True)

    def census(self, server: str) -> CensusState | None:
        """Return None if no scheduler has ever watched the server."""
        schedule = Jobs(self.db, self.now)
        census = schedule.census(server)
        if census is None:
            return None
        in_bed = set(
            self.db.scalars(select(stays.c.patient).filter_by(server=server, on_ward=True))
        )
        listed = [job for job in schedule.of_patients(server) if job.listing]
        bedless = [job for job in listed if job.patient not in in_bed]
        waiting = sum(not (job.succeeded_at or job.failures) for job in bedless)
        # A unit is in doubt if it is in no listed patient's record.
        theirs = [set(job.warnings) for job in listed if job.warnings is not None]
        shared = set.intersection(*theirs) if theirs and not waiting else set()
        warnings = tuple(dict.fromkeys([*(census.warnings or ()), *sorted(shared)]))
        if not in_bed and any(job.succeeded_at for job in listed) and not waiting:
            warnings += ("none of the patients in the census is in a recognised ICU",)
        if broken := [each for each in Feeds(self.db, self.now).breaks(server) if not each.until]:
            warnings += (f"{problem_of(broken)}, so recent scores may be wrong",)
        return CensusState(
            read_at=census.succeeded_at and min(census.succeeded_at, self.now),
            due_at=census.due_at,
            problem=_why_stale(census, self.now),
            listed=len(listed),
            waiting=waiting,
            unread=sum(job.failures > 0 for job in bedless),
            warnings=warnings,
        )

    def tracked(self, server: str, patient: str) -> dict[str, TrackedStay]:
        """The patient's stays, past ones too, by their `stay_key`."""
        found = self._tracked(stays.c.server == server, stays.c.patient == patient)
        return {stay_key(tracked.stay): tracked for tracked in found}

    def followed(self, server: str) -> list[TrackedStay]:
        return self._tracked(stays.c.server == server, stays.c.on_ward | ~stays.c.settled)

    def put(self, server: str, tracked: TrackedStay) -> None:
        row = msgspec.structs.asdict(tracked) | _key(server, tracked.stay)
        self.upsert(stays, **row, seen_at=self.now)

    def mark_checked(self, server: str, patients: Collection[str]) -> None:
        theirs = update(stays).filter_by(server=server, on_ward=True)
        checked = theirs.values(stay_read_at=self.now, seen_at=self.now)
        self.db.execute(checked.where(stays.c.patient.in_(patients)))

    def drop(self, server: str, stay: Stay) -> None:
        self.db.execute(delete(stays).filter_by(**_key(server, stay)))

    def _tracked(self, *where: ColumnElement[bool]) -> list[TrackedStay]:
        rows = self.db.execute(select(*stays.c[TrackedStay.__struct_fields__]).where(*where))
        found = (TrackedStay(**row._asdict()) for row in rows)
        return [replace(each, days=each.days or {}) for each in found]  # release 0.2 kept no days

    def _later_days(self, server: str) -> defaultdict[tuple[str, str], list[AssessmentRevision]]:
        """Return each day's last complete revision, or else its last, by patient and stay."""
        a = assessments.c
        of_stay = (a[key.name] == key for key in stays.primary_key)
        rank = func.row_number().over(
            partition_by=(a.patient, a.stay_key, a.day),
            order_by=(a.complete.desc(), a.revision.desc()),
        )
        ranked = (
            select(a.id, rank.label("rank"))
            .where(*of_stay, stays.c.server == server, stays.c.on_ward == True)  # noqa: E712
            .where(a.tenant == SITE, a.day > 1)
            .subquery()
        )
        query = select(assessments).join(ranked, ranked.c.id == a.id).where(ranked.c.rank == 1)
        found = defaultdict(list)
        for row in self.db.execute(query.order_by(a.day)):
            found[row.patient, row.stay_key].append(as_revision(row))
        return found


def _why_stale(census: Job, now: datetime) -> str | None:
    started = census.started_at or census.due_at
    if now > max(census.due_at, started) + OVERDUE:
        return "the scheduler is not running"
    if started > now + CLOCK_SKEW:
        return "the clock has been set back since the census was last read"
    if census.problem:
        return census.problem
    if census.lease and now > started + SLOW_CENSUS:
        return "the FHIR server has not yet answered the census"
    return None if census.succeeded_at else "the first census has not finished"


def _key(server: str, stay: Stay) -> dict[str, str]:
    return {"server": server, "patient": stay.patient, "stay_key": stay_key(stay)}
