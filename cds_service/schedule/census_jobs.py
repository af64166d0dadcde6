"""The jobs that are about no one patient: the census, catching up, and retention."""

import logging
import time
from datetime import datetime, timedelta

from cds_service.auth.backend_services import own_client
from cds_service.service import Service
from cds_service.settings.servers import FhirServer
from cds_service.store.jobs import Job, JobKind
from fhir_mapping.client import FhirClient
from fhir_mapping.live import census

log = logging.getLogger(__name__)

JOB_SECONDS = 240
"""All of a job's calls to the FHIR server end within this."""
DOWNTIME = timedelta(hours=1)
"""A census that is later than this sets off a search for the stays that it may have missed."""
RETENTION_EVERY = timedelta(minutes=10)


def connect(service: Service, job: Job) -> tuple[FhirServer, FhirClient]:
    [server] = (each for each in service.settings.fhir_servers if each.url == job.server)
    return server, own_client(server, time.monotonic() + JOB_SECONDS)


def horizon(service: Service, job: Job, now: datetime) -> datetime:
    """Stays that ended before this are left to `batch`."""
    return max(job.since, now - timedelta(days=service.settings.schedule.catch_up_days))


def take_census(service: Service, job: Job, now: datetime) -> None:
    server, client = connect(service, job)
    settings = service.settings
    with service.store.read() as tx:
        # The MRN of a patient who cannot be read may have passed to another record in a merge.
        working = (each for each in tx.jobs.of_patients(job.server) if not each.failures)
        known = {each.patient: each.listing for each in working if each.listing}
    listings, warnings = census.read(
        str(server.census), client, settings.site, settings.schedule.mrn_system, known
    )
    warnings += tuple(service.pilot_warnings(job.server))
    if warnings and warnings != job.warnings:
        log.warning("the census needs attention", extra={"problem": "; ".join(warnings)})
    since, period = horizon(service, job, now), timedelta(minutes=settings.schedule.census_minutes)
    with service.store.write(now) as tx:
        tx.jobs.finish(job, now + period, since=now, urgent=True, warnings=warnings)
        tx.jobs.sync_census(job.server, listings, since)
        if server.census == census.SEARCH and now - since > period + DOWNTIME:
            tx.jobs.add(JobKind.CATCH_UP, job.server, since)


def catch_up(service: Service, job: Job, now: datetime) -> None:
    """Apart from the census, so that this heavier search never holds up today's patients."""
    _, client = connect(service, job)
    since = horizon(service, job, now)
    patients = census.in_icu_since(since, client, service.settings.site)
    with service.store.write(now) as tx:
        tx.jobs.finish(job, None, since, urgent=False)
        for patient in sorted(patients):
            tx.jobs.add(JobKind.PATIENT, job.server, since, patient)


def apply_retention(service: Service, job: Job, now: datetime) -> None:
    settings = service.settings
    service.store.prune(settings.retention_days, now, settings.audit_retention_days)
    with service.store.write(now) as tx:
        tx.jobs.finish(job, now + RETENTION_EVERY, since=now, urgent=False)
