"""`icu-risk store`: look into the record, and remove from it."""

import json
import sys
from contextlib import closing
from datetime import UTC, datetime

import click
import msgspec

from cds_service.batch.output import write_csv
from cds_service.cli.options import operator, with_settings
from cds_service.cli.terminal import print_table
from cds_service.service import open_store
from cds_service.settings import Settings
from cds_service.store import AssessmentRevision, Store, Transaction
from cds_service.store.assessments import RELEASE
from cds_service.store.audit import AuditEntry
from cds_service.store.patients import StoredPatient
from cds_service.store.reproduction import compare, earlier_release
from scoring.assessment import Assessment
from scoring.chart import Chart
from scoring.errors import InputError
from scoring.summary import COLUMNS, as_json, as_row


@click.group()
def store() -> None:
    """Look up, reproduce, prune or erase stored assessments."""


@store.command("list")
@click.argument("patient")
@with_settings
def list_(settings: Settings, patient: str) -> None:
    """Print every revision kept for a patient, as CSV. PATIENT is an id, an MRN or Patient/ID."""
    with _open(settings).write() as tx:
        patient_id, servers = _find(tx, patient)
        revisions = [r for r in tx.assessments.of_patient(patient_id) if r.scope.server in servers]
        for saved in revisions:
            tx.audit.record(saved.scope, operator(), "store list", patient_id, saved.id)
    if not revisions:
        raise InputError(f"the store holds no assessment of the patient {patient}")
    rows = [_heading(saved) | as_row(_as_last_read(saved)) for saved in revisions]
    write_csv(sys.stdout, [*_heading(revisions[0]), *COLUMNS], rows)


@store.command()
@click.argument("assessment_id", metavar="ID")
@click.option("--chart", "with_chart", is_flag=True, help="Add the chart that was scored.")
@with_settings
def show(settings: Settings, assessment_id: str, with_chart: bool) -> None:
    """Print an assessment with its cards and feedback, as JSON."""

    database = _open(settings)
    saved, chart = _look_up(database, assessment_id, "store show")
    with database.read() as tx:
        uses = {"cards": tx.cards.shown(saved.id), "feedback": tx.cards.feedback(saved.id)}
    whole = _heading(saved) | as_json(_as_last_read(saved)) | uses
    click.echo(
        msgspec.json.format(msgspec.json.encode(whole | ({"chart": chart} if with_chart else {})))
    )


@store.command()
@click.argument("assessment_id", metavar="ID")
@with_settings
def reproduce(settings: Settings, assessment_id: str) -> None:
    """Score the stored chart again, and fail unless the numbers are the same."""

    saved, chart = _look_up(_open(settings), assessment_id, "store reproduce")
    comparisons = compare(saved, chart, settings.assessor())
    release = earlier_release(saved)
    differs = "now" if release else "DIFFERS: now"
    rows = [
        (c.score, c.stored, "reproduced" if c.same else f"{differs} {c.again}") for c in comparisons
    ]
    print_table(("Score", "Stored", "Result"), rows)
    if all(each.same for each in comparisons):
        return
    if release:
        raise InputError(
            f"release {release} made this assessment, and release {RELEASE} scores its chart "
            "differently (see the changelog). The stored figures are the ones that were given."
        )
    raise SystemExit(1)


@store.command()
@click.option("--patient", help="Only this patient: an id, an MRN or Patient/ID.")
@click.option("--user", help="Only this user, such as Practitioner/7.")
@click.option(
    "--since",
    type=datetime.fromisoformat,
    metavar="TIME",
    help="Only from this ISO 8601 date or time on; in UTC, unless it has an offset.",
)
@with_settings
def audit(
    settings: Settings, patient: str | None, user: str | None, since: datetime | None
) -> None:
    """Print who saw what, and what was written to the EHR, as CSV."""
    since = since and since.replace(tzinfo=since.tzinfo or UTC)
    with _open(settings).read() as tx:
        patient_id, servers = _find(tx, patient) if patient is not None else (None, [])
        trail = tx.audit.trail(patient_id, user, since)
        entries = (entry for entry in trail if not servers or entry.server in servers)
        write_csv(sys.stdout, AuditEntry.__struct_fields__, map(msgspec.to_builtins, entries))


@store.command()
@with_settings
def changes(settings: Settings) -> None:
    """Print each start that changed the mode, the models or the warning levels, as CSV."""
    with _open(settings).read() as tx:
        rows = [
            {"at": entry.at.isoformat(timespec="seconds"), "command": entry.viewer}
            | json.loads(entry.detail or "{}")
            for entry in tx.audit.changes()
        ]
    write_csv(sys.stdout, list({name: None for row in rows for name in row}), rows)


@store.command()
@with_settings
def failing(settings: Settings) -> None:
    """Print the scheduler's jobs whose last try failed, as CSV."""
    with _open(settings).read() as tx:
        jobs = msgspec.to_builtins(tx.jobs.failing())
    columns = ("kind", "server", "patient", "failures", "problem", "due_at")
    write_csv(sys.stdout, columns, ({name: job[name] for name in columns} for job in jobs))


@store.command()
@with_settings
def prune(settings: Settings) -> None:
    """Apply the retention settings now. A running scheduler does this by itself."""
    if not (settings.retention_days or settings.audit_retention_days):
        raise InputError(
            "retention_days is not set, nor is audit_retention_days, so everything is kept"
        )
    removed = _open(settings).prune(settings.retention_days, None, settings.audit_retention_days)
    click.echo(
        f"Removed {removed['assessments']} assessments and {removed['audit']} audit entries."
    )


@store.command()
@click.argument("patient")
@click.option("--server", help="The patient's FHIR server, if several have that id.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@with_settings
def erase(settings: Settings, patient: str, server: str | None, yes: bool) -> None:
    """Erase all that is kept about a patient. PATIENT is an id, an MRN or Patient/ID."""
    database = _open(settings)
    with database.read() as tx:
        patient, servers = _find(tx, patient, server)
    if len(servers) > 1:
        raise InputError(f"{' and '.join(servers)} each have a patient {patient}: give --server")
    if not yes:
        click.confirm(f"Erase {StoredPatient(servers[0], patient)} for good?", abort=True)
    click.echo(f"Erased {database.erase(servers[0], patient, operator())} assessments.")
    click.echo(f"Keep {database.erasure_log.path}: it repeats this erasure after a restore.")


def _open(settings: Settings) -> Store:
    # A new, empty store would report that nobody saw anything, and that there is nothing to erase.
    return click.get_current_context().with_resource(closing(open_store(settings, create=False)))


def _find(tx: Transaction, name: str, server: str | None = None) -> tuple[str, list[str]]:
    """Return the id of the patient whom an operator names, and the servers that have them."""
    found = [p for p in tx.patients.find(name) if server is None or p.server == server.rstrip("/")]
    if not found:
        where = f" on {server}" if server else ""
        raise InputError(
            f"the store holds nothing about a patient with the id or MRN {name}{where}"
        )
    if len({patient.id for patient in found}) > 1:
        raise InputError(f"{name} could be {' or '.join(map(str, found))}: give one of those")
    return found[0].id, [patient.server for patient in found]


def _look_up(database: Store, assessment_id: str, action: str) -> tuple[AssessmentRevision, Chart]:
    with database.write() as tx:
        saved, chart = tx.assessments.get(assessment_id), tx.assessments.chart(assessment_id)
        if saved is None or chart is None:
            raise InputError(f"the store holds no assessment {assessment_id}")
        tx.audit.record(saved.scope, operator(), action, chart.stay.patient, saved.id)
    return saved, chart


def _as_last_read(saved: AssessmentRevision) -> Assessment:
    return msgspec.structs.replace(saved.assessment, comfort_care=saved.comfort_care)


def _heading(saved: AssessmentRevision) -> dict[str, object]:
    return {
        "id": saved.id,
        "tenant": saved.scope.tenant,
        "server": saved.scope.server,
        "revision": saved.revision,
        "scored_at": saved.scored_at.isoformat(timespec="seconds"),
        "confirmed_at": saved.confirmed_at.isoformat(timespec="seconds"),
    }
