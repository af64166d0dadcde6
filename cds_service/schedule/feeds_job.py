"""The hourly check that every input still arrives. It reads only the store."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from cds_service.service import Service
from cds_service.store import Store, stay_key
from cds_service.store.feeds import ScheduledRevision
from cds_service.store.jobs import Job
from cds_service.store.ward import CHECK_EVERY
from scoring.chart import DAY
from scoring.eligibility import exclusion_reason
from scoring.feeds.inputs import inputs_in
from scoring.feeds.watch import HISTORY, ReadDay, find_breaks

log = logging.getLogger(__name__)

_read: dict[str, dict[str, ReadDay | None]] = {}
"""A cache by server and revision, since a revision's chart never changes."""


def check_feeds(service: Service, job: Job, now: datetime) -> None:
    store, server = service.store, job.server
    with store.read(now) as tx:
        known, stays = tx.feeds.breaks(server), [each.stay for each in tx.ward.followed(server)]
    days = _days(store, server, {(stay.patient, stay_key(stay)) for stay in stays}, now)
    breaks = find_breaks(days, service.settings.site.checked_inputs, known, now)
    with store.write(now) as tx:
        tx.jobs.finish(job, now + CHECK_EVERY, since=now, urgent=False)
        if breaks != known:
            tx.feeds.put(server, breaks)
            for patient in sorted({stay.patient for stay in stays}):  # to update the EHR's copies
                tx.jobs.request_read(server, patient, days=())
    were, are = ({b.key: b for b in each if b.until is None} for each in (known, breaks))
    for key in sorted(are.keys() - were.keys()):
        log.error("a feed is broken", extra={"input": key, "problem": are[key].evidence})
    for key in sorted(were.keys() - are.keys()):
        log.info("a feed is no longer broken", extra={"input": key})


def _days(
    store: Store, server: str, followed: set[tuple[str, str]], now: datetime
) -> Iterator[ReadDay]:
    with store.read(now) as tx:
        revisions = tx.feeds.revisions(server, now - HISTORY)
    cached = _read.get(server, {})
    read = {r.id: cached[r.id] if r.id in cached else _read_day(store, r) for r in revisions}
    _read[server] = read
    by_day = defaultdict(list)
    for each in revisions:
        if day := read[each.id]:
            by_day[each.patient, each.stay_key, each.day].append(day)
    for versions in by_day.values():
        latest = versions[-1]
        replaced = (old for old, new in pairwise(versions) if new.changed_at > now - DAY)
        before = {key: seen for old in replaced for key, seen in old.inputs.items()}
        yield latest._replace(before=before, is_followed=latest.stay in followed)


def _read_day(store: Store, revision: ScheduledRevision) -> ReadDay | None:
    with store.read() as tx:
        chart = tx.assessments.chart(revision.id)
    if chart is None or exclusion_reason(chart):
        return None
    stay = revision.patient, revision.stay_key
    return ReadDay(stay, chart.window.end, revision.scored_at, inputs_in(chart))
