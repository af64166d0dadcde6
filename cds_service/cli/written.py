"""`icu-risk written`: the numbers that are in the EHR, and their withdrawal."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

import click

from cds_service.auth.backend_services import own_client
from cds_service.batch.output import write_csv
from cds_service.cli.options import operator, with_settings
from cds_service.cli.terminal import remark
from cds_service.schedule import withdrawals
from cds_service.schedule.withdrawals import History, WrittenEntry
from cds_service.service import open_store
from cds_service.settings import Settings
from cds_service.settings.pilot import Mode
from cds_service.settings.servers import FhirServer
from cds_service.store import SITE, Scope, Store
from cds_service.store.audit import WRITE_BACK
from fhir_mapping.errors import FhirError, UnavailableError
from fhir_mapping.write_back.entries import PLAIN_FHIR, VENDOR_RULES
from scoring.errors import InputError

COLUMNS = ("server", "patient", "encounter", "entry", "resource", "written_at", "models", "state")


@click.command()
@click.option(
    "--since",
    type=datetime.fromisoformat,
    metavar="TIME",
    help="Only what was last written from this ISO 8601 time on; in UTC, unless it has an offset.",
)
@click.option("--model", metavar="VERSION", help="Only what came from this version of a model.")
@click.option("--withdraw", is_flag=True, help="Withdraw each entry that is listed.")
@with_settings
def written(settings: Settings, since: datetime | None, model: str | None, withdraw: bool) -> None:
    """List, as CSV, the numbers that write-back has left in the EHR. It works in every mode."""
    servers = [server for server in settings.fhir_servers if server.write_back]
    if not servers:
        raise InputError("no FHIR server in the settings has a `write_back`: put it back for now")
    since = since and since.replace(tzinfo=since.tzinfo or UTC)
    counts: Counter[str] = Counter()
    with closing(open_store(settings, create=False)) as store:
        _refuse_unknown_version(store, model)
        rows = (
            row
            for server in servers
            for row in _rows(settings, store, server, since, model, withdraw, counts)
        )
        write_csv(sys.stdout, COLUMNS, rows)
        for line in _cautions(store, servers, since, withdraw):
            remark(line)
    remark(f"{'Withdrawn' if withdraw else 'In the EHR'}: {counts['entries']} entries.")
    if counts["failed"]:
        raise InputError(f"{counts['failed']} patients failed, as said above; run this again")


def _rows(
    settings: Settings,
    store: Store,
    server: FhirServer,
    since: datetime | None,
    model: str | None,
    withdraw: bool,
    counts: Counter[str],
) -> Iterator[dict[str, object]]:
    """One patient's trouble does not hold up the rest. An outage stops the command."""
    client, user = own_client(server), operator()
    with store.read() as tx:
        patients = sorted(each.id for each in tx.patients.all() if each.server == server.url)
    for patient in patients:
        with store.read() as tx:
            history = History.read(tx, server.url, patient)
        if not history.may_match(since, model):
            continue
        try:
            for entry in withdrawals.find_written(client, server, settings, history):
                if not entry.matches(since, model):
                    continue
                if withdraw:
                    withdrawals.withdraw(client, server, store, entry, user)
                else:
                    with store.write() as tx:
                        scope = Scope(SITE, server.url)
                        tx.audit.record(scope, user, "written", patient, entry.assessment_id)
                counts["entries"] += 1
                yield _row(server, entry) | {"state": "withdrawn" if withdraw else "in the EHR"}
        except UnavailableError as error:
            raise InputError(f"{server.url}: {error}; run this again to go on") from None
        except FhirError as error:
            counts["failed"] += 1
            remark(f"Patient/{patient}: {error}")
    if (
        withdraw
        and counts["entries"]
        and not VENDOR_RULES.get(client.vendor, PLAIN_FHIR).can_update
    ):
        remark(
            f"{server.url} lets no entry be changed. Each row's latest reading now says Withdrawn; "
            "ask its analysts to remove the earlier readings that are listed."
        )


def _row(server: FhirServer, entry: WrittenEntry) -> dict[str, object]:
    return {
        "server": server.url,
        "patient": entry.withdrawal.stay.patient,
        "encounter": entry.withdrawal.stay.encounter,
        "entry": withdrawals.entry_name(entry.kind, entry.withdrawal),
        "resource": f"{entry.kind}/{entry.copy.id}",
        "written_at": entry.written_at and entry.written_at.isoformat(timespec="seconds"),
        "models": " ".join(entry.versions),
    }


def _starts(store: Store) -> list[tuple[str, dict[str, object]]]:
    with store.read() as tx:
        return [(entry.viewer, json.loads(entry.detail or "{}")) for entry in tx.audit.changes()]


def _refuse_unknown_version(store: Store, version: str | None) -> None:
    """A mistyped version must not be answered with "nothing to withdraw"."""
    starts = (settings.items() for _, settings in _starts(store))
    served = {str(value) for start in starts for name, value in start if name.endswith("_version")}
    if version is None or version in served:
        return
    with store.read() as tx:  # release 0.1 did not record its starts
        served.update(
            v for r in tx.assessments.last_of_each_stay() for v in r.assessment.models.values()
        )
    if version not in served:
        raise InputError(f"no model {version} was served; these were: {', '.join(sorted(served))}")


def _cautions(
    store: Store, servers: list[FhirServer], since: datetime | None, withdraw: bool
) -> Iterator[str]:
    urls = {server.url for server in servers}
    with store.read() as tx:
        writes = [entry for entry in tx.audit.trail(since=since) if entry.action == WRITE_BACK]
        sources = {entry.assessment_id for entry in writes if entry.server in urls}
        lost = sum(tx.assessments.get(each) is None for each in filter(None, sources))
    if lost:
        yield f"Not searched: entries from {lost} assessments that were since erased or pruned."
    for url in sorted({entry.server for entry in writes} - urls):
        yield f"Not searched: {url}, which was written to and now has no `write_back`."
    for command, settings in dict(_starts(store)).items():
        if withdraw and command != "batch" and settings["mode"] != Mode.SILENT:
            yield f"`{command}` last started as {settings['mode']}, so it may write new numbers."
