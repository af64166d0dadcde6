"""The service's note scorer: each note goes to the model's process once, and its result is kept."""

from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from cds_service.runtime.deadline import seconds_left
from cds_service.runtime.note_queue import NoteQueue
from cds_service.runtime.note_worker import TOO_LATE
from cds_service.settings import Settings
from cds_service.store import Store
from scoring.assessment import NoteModelKind, NoteScore
from scoring.chart import Note
from scoring.errors import InputError, NoteModelError
from scoring.notes import NoteModel

SHARE_OF_TIME_LEFT = 0.8
"""The rest is for the other risk's card, which a slow note must not make late."""


class CachedNoteScores:
    def __init__(self, model: NoteModel, settings: Settings, store: Store) -> None:
        """A model that the site named must load. The default may be waiting for a network."""
        self.version, self._store = model.version, store
        self._seconds = settings.limits.note_seconds
        self.queue = NoteQueue(settings.note_model, model.version, settings.limits.waiting_notes)
        if (failure := self.queue.failure) and settings.note_model != NoteModelKind.STARTER:
            self.queue.close()
            raise InputError(failure)

    def score(self, note: Note) -> NoteScore:
        with self._store.read() as tx:
            if known := tx.notes.get(note, self.version, NoteScore):
                return known
        seconds = min(self._seconds, SHARE_OF_TIME_LEFT * seconds_left())
        job = self.queue.score(note, seconds)
        try:
            score = job.result(seconds)
        except TimeoutError:
            job.add_done_callback(partial(self._keep, note))  # for the next call
            raise NoteModelError(TOO_LATE) from None
        self._keep(note, job)
        return score

    def request_attributions(self, note: Note) -> None:
        """They appear in the store. If the job is refused, a later request asks again."""
        with suppress(NoteModelError):
            self.queue.attribute_words(note).add_done_callback(partial(self._keep, note))

    def _keep(self, note: Note, job: Future[Any]) -> None:
        if not job.exception():
            with self._store.write() as tx:
                tx.notes.put(note, self.version, job.result())
