"""The feeds that are broken, and the stored days by which that is judged."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from cds_service.store.database import Repository
from cds_service.store.scope import SITE
from cds_service.store.tables import assessments, feed_breaks
from scoring.feeds.watch import FeedBreak


class ScheduledRevision(NamedTuple):
    id: str
    patient: str
    stay_key: str
    day: int
    scored_at: datetime


class Feeds(Repository):
    def breaks(self, server: str) -> list[FeedBreak]:
        found = select(feed_breaks.c.breaks).where(feed_breaks.c.server == server)
        return list(self.db.scalar(found) or ())

    def put(self, server: str, breaks: Iterable[FeedBreak]) -> None:
        self.upsert(feed_breaks, server=server, breaks=tuple(breaks))

    def revisions(self, server: str, since: datetime) -> list[ScheduledRevision]:
        """Return the scheduler's complete revisions that were read since then, oldest first."""
        query = (
            select(*assessments.c[ScheduledRevision._fields])
            .filter_by(tenant=SITE, server=server, complete=True)
            .where(assessments.c.confirmed_at >= since)
            .order_by(assessments.c.revision)
        )
        return [ScheduledRevision(*row) for row in self.db.execute(query)]
