"""`icu-risk batch` with no PATH: one pass over the ward, and an account of what it wrote."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from cds_service.batch.output import Output, RowMaker
from cds_service.cli.options import operator
from cds_service.cli.terminal import remark
from cds_service.reports.ward import ward_row
from cds_service.reports.ward_status import list_status
from cds_service.reports.ward_table import WARD_COLUMNS, as_record
from cds_service.runtime.logs import configure_logging
from cds_service.schedule.scheduler import Scheduler
from cds_service.schedule.write_backs import Change, WriteBacks
from cds_service.service import Service, open_store
from cds_service.settings import Settings
from cds_service.settings.pilot import Mode, PilotSettings
from cds_service.store.jobs import JobKind
from cds_service.store.ward import Bed, CensusState
from scoring.errors import InputError


def score_ward(
    settings: Settings, output: Output | None, dry_run: bool, on_job: Callable[[], object]
) -> int:
    """Return the number of jobs that failed."""
    servers = settings.watched_servers()
    if dry_run and settings.mode is Mode.SILENT:
        next_mode = Mode.LIVE if settings.pilot == PilotSettings() else Mode.PILOT
        settings = settings.model_copy(update={"mode": next_mode})
        remark(f'The mode is silent. This is what mode = "{next_mode}" would write.')
    configure_logging()
    changes: list[Change] = []
    with _service(settings, dry_run) as service:
        try:
            scheduler = Scheduler(service, write_backs=WriteBacks(service, dry_run, changes.append))
            scheduler.run_once(on_job)
        finally:
            for line in _account(changes, settings, dry_run):
                remark(line)
        with service.store.read() as tx:
            wards = [(tx.ward.census(server), tx.ward.beds(server)) for server in servers]
            failing = [job for job in tx.jobs.failing() if job.server in servers]
    for job in failing:
        if job.kind == JobKind.CENSUS:  # the beds are then those of some earlier day, or none
            raise InputError(f"the census of {job.server} failed: {job.problem}")
    beds = [bed for _, ward in wards for bed in ward]
    if output:
        with closing(open_store(settings)) as store, store.write() as audited:
            # A dry run's assessments are not kept, so the trail cannot point to them.
            seen = [replace(bed, days=()) for bed in beds] if dry_run else beds
            audited.audit.record_ward(operator(), "batch", seen)
        output.write(_records(service, wards, output.as_row, tx.now), WARD_COLUMNS)
    for job in failing:
        remark(f"{f'Patient/{job.patient}' if job.patient else f'The {job.kind}'}: {job.problem}")
    for warning in (warning for census, _ in wards if census for warning in census.warnings):
        remark(f"Warning: {warning}.")
    remark(f"Patients in ICU: {len(beds)}.")
    return len(failing)


def _records(
    service: Service,
    wards: list[tuple[CensusState | None, list[Bed]]],
    as_row: RowMaker,
    now: datetime,
) -> Iterator[dict[str, Any]]:
    settings = service.settings
    for census, beds in wards:
        written_in = beds[0].stay.start.tzinfo if beds else now.tzinfo
        local = now.astimezone(settings.site.time_zone or written_in)
        rows = [ward_row(bed, service.assessor, settings.cards, local) for bed in beds]
        status = {"list_status": str(list_status(census, rows, local))}
        yield from (as_record(row, as_row) | status for row in rows)


@contextmanager
def _service(settings: Settings, dry_run: bool) -> Iterator[Service]:
    """A dry run keeps a store of its own, so that it marks no scheduler's work as done."""
    with TemporaryDirectory(prefix="icu-risk-") as folder:
        if dry_run:
            store = {"database_url": f"sqlite:///{folder}/store.db", "erasure_log": None}
            settings = settings.model_copy(update=store)
        with closing(Service(settings, "batch")) as service:
            yield service


def _account(changes: list[Change], settings: Settings, dry_run: bool) -> Iterator[str]:
    for patient, verb, entry in sorted(changes):
        yield f"Patient/{patient}: {entry} {'would be ' if dry_run else ''}{verb}"
    verbs = Counter(change.verb for change in changes)
    counts = ", ".join(f"{count} {verb}" for verb, count in sorted(verbs.items()))
    if not any(server.write_back for server in settings.fhir_servers):
        yield "Wrote nothing to the EHR: no server has a `write_back`."
    elif settings.mode is Mode.SILENT:
        yield "Wrote nothing to the EHR: the mode is silent."
    elif dry_run:
        yield f"Wrote nothing to the EHR: this is a dry run. Otherwise: {counts or 'no change'}."
    else:
        yield f"Wrote to the EHR: {counts}." if changes else "Wrote nothing to the EHR."
