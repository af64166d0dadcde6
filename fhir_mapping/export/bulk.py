"""A Group's `$export`, downloaded to a folder. https://hl7.org/fhir/uv/bulkdata/export.html"""

import logging
import time
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from fhir_mapping.client import FhirClient, checked_id, query_string
from fhir_mapping.client.profile import Vendor
from fhir_mapping.client.transport import retry_after
from fhir_mapping.errors import FhirError, NotFoundError, RejectedError, UnavailableError
from fhir_mapping.export.description import describe
from fhir_mapping.export.downloads import Manifest, check_errors, download, transport_for
from fhir_mapping.export.supplement import save_attachments, save_searches
from fhir_mapping.live.offered import lacking
from fhir_mapping.live.queries import TYPES_READ
from fhir_mapping.site import Site
from scoring.errors import InputError

log = logging.getLogger(__name__)

STATE_FILE = ".export"
UNFINISHED, FINISHED = ".partial", "fhir"
"""Readers pass over hidden folders, so a part of an export is never scored."""
LONGEST_POLL_SECONDS = 60
LONGEST_RETRY_AFTER_SECONDS = 3600
LONGEST_EXPORT_SECONDS = 72 * 3600
ORACLE_EXPORTS = {
    *("Patient", "Encounter", "Location", "Observation", "Condition", "Procedure", "Device"),
    *("MedicationRequest", "DocumentReference"),
}
"""Those of the types that are read which Oracle Health takes in `_type`."""


class _State(Struct, frozen=True):
    """What lets a later run take up an export that may have taken hours."""

    group_url: str
    status_url: str
    types: tuple[str, ...] = ()
    """The types that the server agreed to export, or none if it chose them itself."""


def export(client: FhirClient, group: str, folder: Path, site: Site) -> None:
    """Fill `folder` with all that a live read would see, going on from any earlier try."""
    group_url = f"{client.base}/Group/{checked_id(group.removeprefix('Group/'))}"
    state = _saved_state(folder, group_url) or _start_export(client, group_url)
    if (folder / FINISHED).exists():
        return
    (folder / STATE_FILE).write_bytes(msgspec.json.encode(state))
    try:
        manifest = _manifest(client, state.status_url)
    except NotFoundError:
        raise InputError(
            f"{folder}: the server does not know its export. If that lasts, the export has "
            "expired; start again in a new folder"
        ) from None
    check_errors(client, manifest)
    (work := folder / UNFINISHED).mkdir(exist_ok=True)
    for number, file in enumerate(manifest.output):
        kind = file.type if file.type.isalpha() else "Resource"
        download(client, manifest, file, work / f"{kind}.{number:04}.ndjson")
    not_offered = save_searches(client, work, site, set(state.types))
    save_attachments(client, work, site)
    describe(work, not_offered | lacking(client), manifest.transaction_time)
    work.rename(folder / FINISHED)
    _delete(client, state.status_url)


def _saved_state(folder: Path, group_url: str) -> _State | None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            return None
        state = msgspec.json.decode((folder / STATE_FILE).read_bytes(), type=_State)
        if state.group_url == group_url:
            return state
    except (FileNotFoundError, msgspec.DecodeError):
        pass
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    raise InputError(f"{folder} holds something other than this export; name an empty folder")


def _start_export(client: FhirClient, group_url: str) -> _State:
    headers = {"Prefer": "respond-async"}
    start = partial(client.transport.send, "the export request", headers=headers)
    # No `_typeFilter`: a row that is known only by its name may be in any category.
    types = [
        kind
        for kind in TYPES_READ
        if kind != "Binary" and (client.offers(kind) or client.offers(kind, "read"))
        if kind in ORACLE_EXPORTS or client.vendor is not Vendor.ORACLE
    ]
    try:
        answer = start(f"{group_url}/$export?{query_string({'_type': ','.join(types)})}")
    except RejectedError:  # it exports fewer types, so take all that it has and search the rest
        answer, types = start(f"{group_url}/$export"), []
    if not (status_url := answer.headers.get("Content-Location")):
        raise FhirError("the FHIR server did not start the export")
    return _State(group_url, status_url, tuple(types))


def _delete(client: FhirClient, status_url: str) -> None:
    """Ask the server to remove its copy of the patients' data, which it would keep for days."""
    try:
        transport = transport_for(client, status_url, with_token=True)
        transport.send("the export's deletion", status_url, "DELETE")
    except FhirError as error:
        log.warning("%s, so the server keeps its files until they expire", error)


def _manifest(client: FhirClient, status_url: str) -> Manifest:
    manifest = page = _wait(client, status_url)
    for _ in range(client.limits.pages):
        following = [link.url for link in page.link if link.relation == "next"]
        if not following:
            return manifest
        page = _wait(client, following[0])
        manifest.output += page.output
        manifest.error += page.error + page.outcome
    raise FhirError("the export's manifest has too many pages")


def _wait(client: FhirClient, status_url: str) -> Manifest:
    transport = transport_for(client, status_url, with_token=True)
    give_up_at, pause = time.monotonic() + LONGEST_EXPORT_SECONDS, 1.0
    while time.monotonic() < give_up_at:
        answer = transport.send(
            "the export's status", status_url, headers={"Accept": "application/json"}
        )
        if answer.status != 202:
            try:
                # Not strict, since Epic writes `requiresAccessToken` as a string.
                return msgspec.json.decode(answer.body, type=Manifest, strict=False)
            except (msgspec.DecodeError, ValueError, RecursionError):
                raise FhirError("the export's manifest is malformed") from None
        time.sleep(min(retry_after(answer.headers, pause), LONGEST_RETRY_AFTER_SECONDS))
        pause = min(2 * pause, LONGEST_POLL_SECONDS)
    raise UnavailableError("the export is still running; run the command again to go on waiting")
