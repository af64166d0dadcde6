"""What one process shares between its hooks, pages and scheduler."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from flask import current_app

from cds_service.auth.backend_services import caller_client, own_tokens
from cds_service.runtime import metrics
from cds_service.runtime.deadline import seconds_left
from cds_service.runtime.note_cache import CachedNoteScores
from cds_service.settings import Settings
from cds_service.settings.pilot import Mode
from cds_service.settings.servers import FhirServer
from cds_service.store import Store
from fhir_mapping.client import FhirClient
from fhir_mapping.stays.icu_units import plain_name
from scoring.errors import InputError
from scoring.evidence import evidence_for
from scoring.models import load_assessor
from scoring.notes import NoteModel, load_note_model
from scoring.risks import RISKS

log = logging.getLogger(__name__)


class Service:
    """Opens the store and warms the models, so it is made after any fork."""

    def __init__(self, settings: Settings, command: str = "serve") -> None:
        """`command` is who the audit trail names for a change of models or mode."""
        settings.require_mode()
        self.settings = settings
        for server in settings.fhir_servers:
            own_tokens(server)  # so that a key that cannot be read stops the start
        notes = load_note_model(settings.note_model, lazy=True)
        self.note_model = notes if isinstance(notes, NoteModel) else None
        """For its version and its reasons. Only its own process reads its weights."""
        self.assessor = load_assessor(settings.models, notes)
        self.evidence = {risk: evidence_for(risk, self.assessor, settings.models) for risk in RISKS}
        """Read now, so that it is of the models that were loaded, whatever replaces the files."""
        self.store = open_store(settings)
        self._on_close: list[Callable[[], object]] = [self.store.close]
        self.note_scores: CachedNoteScores | None = None
        if self.note_model:
            self._start_note_model(self.note_model)
        chosen = settings.secret_key
        self.secret_key = chosen.get_secret_value() if chosen else self.store.secret()
        self._record_start(command)
        for server in settings.fhir_servers:
            for problem in self.pilot_warnings(server.url):
                log.warning("the pilot needs attention", extra={"problem": problem})

    def client(self, server: FhirServer, token: str | None) -> FhirClient:
        """Return a client that reads with a caller's or a user's token, within one hook's time."""
        seconds = min(self.settings.limits.hook_seconds, seconds_left())
        return caller_client(server, token, time.monotonic() + seconds)

    def pilot_warnings(self, server: str) -> list[str]:
        """Name each of the pilot's units that no present or recent patient is in."""
        if not (piloted := self.settings.pilot.units):
            return []
        with self.store.read() as tx:
            units = {plain_name(each.stay.unit) for each in tx.ward.followed(server)}
        return [
            f'no patient is in "{unit}", which pilot.units lists; check its spelling'
            for unit in piloted
            if units and plain_name(unit) not in units
        ]

    def on_close(self, stop: Callable[[], object]) -> None:
        self._on_close.append(stop)

    def close(self) -> None:
        while self._on_close:
            self._on_close.pop()()

    def _start_note_model(self, model: NoteModel) -> None:
        try:
            self.note_scores = CachedNoteScores(model, self.settings, self.store)
        except InputError:
            self.close()
            raise
        self.on_close(self.note_scores.queue.close)
        self.assessor = replace(self.assessor, notes=self.note_scores)

    def _record_start(self, command: str) -> None:
        settings, versions = self.settings, self.assessor.versions
        piloting = settings.mode is Mode.PILOT
        in_force = {
            "mode": settings.mode,
            "pilot": json.dumps(settings.pilot.model_dump(exclude_none=True)) if piloting else "",
            "models": str(settings.models.resolve()) if settings.models else "",
            "note_model": settings.note_model,
            **{f"{name}_version": version for name, version in versions.items()},
            **{f"{risk.key}_warning": settings.cards.warning_level(risk) for risk in RISKS},
        }
        with self.store.write() as tx:
            tx.audit.record_change(command, json.dumps(in_force))
        metrics.RUNNING.labels(settings.mode, " ".join(versions.values())).set(1)


def open_store(settings: Settings, create: bool = True) -> Store:
    password = settings.database_password and settings.database_password.get_secret_value()
    return Store(settings.database_url, create, password or None, settings.erasure_log)


def current_service() -> Service:
    service: Service = current_app.extensions["service"]
    return service
