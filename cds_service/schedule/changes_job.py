"""Asks a server what has changed on the whole ward, and has those days and patients read."""

from datetime import datetime, timedelta

from cds_service.days import days_on_show
from cds_service.schedule.census_jobs import connect
from cds_service.service import Service
from cds_service.store import SITE, Scope, TrackedStay
from cds_service.store.jobs import Job
from cds_service.store.ward import CHECK_EVERY, READ_EVERY
from fhir_mapping.live.changes import WardChanges, bears_on, is_a_code_status_by_name
from fhir_mapping.live.reader import needs_home_medications
from fhir_mapping.live.search import SearchPeriod
from fhir_mapping.r4.resources import Observation
from scoring.chart import Chart

SEARCH_EVERY = CHECK_EVERY - timedelta(minutes=3)
"""A little ahead of each patient's own check, which it makes needless if it finds no change."""


def find_changes(service: Service, job: Job, now: datetime) -> None:
    with service.store.read() as tx:
        ward = [tracked for tracked in tx.ward.followed(job.server) if tracked.on_ward]
    since = max(job.since, now - READ_EVERY)  # whatever is older has been read in any case
    patients = [tracked.stay.patient for tracked in ward]
    to_read, unchanged = {}, []
    if patients:
        client, site = connect(service, job)[1], service.settings.site
        with_home_medications = [
            tracked.stay.patient
            for tracked in ward
            if any(map(needs_home_medications, _charts(service, job.server, tracked, 1)))
        ]
        changes = WardChanges(client, patients, site, since, with_home_medications)
        since = changes.newest or since
        for patient, tracked in zip(patients, ward, strict=True):
            days = _changed_days(service, job.server, tracked, changes, now)
            if days or changes.affects_stay_or_code_status(patient):
                to_read[patient] = days
            elif changes.covers(patient) and not tracked.stay.former_ids:
                unchanged.append(patient)
    with service.store.write(now) as tx:
        tx.jobs.finish(job, now + SEARCH_EVERY, since, urgent=True)
        tx.ward.mark_checked(job.server, unchanged)
        for patient, days in to_read.items():
            tx.jobs.request_read(job.server, patient, days)


def _changed_days(
    service: Service, server: str, tracked: TrackedStay, changes: WardChanges, now: datetime
) -> set[int]:
    """An Observation counts for any day that holds it. All else counts for the days on show."""
    stay, site, changed = tracked.stay, service.settings.site, set()
    on_show = days_on_show(service.assessor, stay, now)
    for day, last in tracked.days.items():
        period, found = SearchPeriod.of(stay, day), changes.newer_than(stay.patient, last.newest)
        if found and (day in on_show or day == max(tracked.days)):
            # A row that was moved to another time or code no longer says that it was this day's.
            charts = _charts(service, server, tracked, day)
            used = {row.source for c in charts for rows in c.readings.values() for row in rows}
            was_used = any(each.source in used for each in found)
        else:
            was_used, found = False, [each for each in found if isinstance(each, Observation)]
        if was_used or any(bears_on(each, period, site) for each in found):
            changed.add(day)
        if day == max(tracked.days) and any(is_a_code_status_by_name(each, site) for each in found):
            changed.add(day)
    return changed


def _charts(service: Service, server: str, tracked: TrackedStay, day: int) -> list[Chart]:
    with service.store.read() as tx:
        return tx.assessments.charts(Scope(SITE, server), tracked.stay, [day])
