"""The note model's process. It takes jobs from a pipe, and ends when that pipe is closed."""

import logging
import os
import time
from collections.abc import Callable
from math import inf
from multiprocessing.connection import Connection
from queue import PriorityQueue
from threading import Thread
from typing import NamedTuple

from cds_service.runtime.logs import configure_logging
from scoring.assessment import NoteScore
from scoring.chart import Note
from scoring.errors import InputError, NoteModelError
from scoring.notes import find_note_model, use_one_numpy_thread
from scoring.notes.attributions import WordAttributions, attribute_words
from scoring.notes.model import ClassifierModel, NoteModel

log = logging.getLogger(__name__)

TOO_LATE = "the note model did not answer in time"
USUAL_NOTE_CHARACTERS = 4000
ATTRIBUTIONS_RANK = inf

Key = tuple[str, str]
"""The kind of result that is wanted, and the note's digest."""


def score_rank(note: Note) -> int:
    """Return 0 for a note of the usual length, and one more for each doubling of that."""
    return (sum(map(len, note.sections.values())) // USUAL_NOTE_CHARACTERS).bit_length()


class Job(NamedTuple):
    """Jobs run in order of rank, and then of arrival. Times are by `time.monotonic`."""

    rank: float
    sent_at: float
    key: Key
    note: Note
    deadline: float


class Reply(NamedTuple):
    key: Key
    result: NoteScore | WordAttributions | NoteModelError
    seconds: float


class JobRunner:
    """Runs one job at a time. Before each chunk, it runs any waiting jobs of a lower rank."""

    def __init__(self, model: NoteModel, send: Callable[[Reply | None], None]) -> None:
        """`send` is also given None before each chunk, to show that the process has not hung."""
        self.waiting: PriorityQueue[Job] = PriorityQueue()
        self._model, self._send = model, send
        self._begun: list[Job] = []
        self._usual_seconds = 0.0
        model.before_chunk = self._run_more_urgent

    def run_next(self) -> None:
        self._run(self.waiting.get())

    def _run_more_urgent(self) -> None:
        self._send(None)
        while not self.waiting.empty():
            job = self.waiting.get()
            if job.rank >= self._begun[-1].rank:
                self.waiting.put(job)
                return
            self._run(job)

    def _run(self, job: Job) -> None:
        if self._would_be_late(job):
            self._send(Reply(job.key, NoteModelError(TOO_LATE), 0))
            return
        self._begun.append(job)
        began, result = time.monotonic(), self._result(job)
        seconds = time.monotonic() - began
        self._begun.pop()
        if job.rank == 0:
            self._usual_seconds = seconds
        self._send(Reply(job.key, result, seconds))

    def _would_be_late(self, job: Job) -> bool:
        """Without a margin, a long queue would begin each job at its deadline, and all be late."""
        margin = 0 if self.waiting.empty() else 2 * self._usual_seconds
        return time.monotonic() + margin > job.deadline

    def _result(self, job: Job) -> NoteScore | WordAttributions | NoteModelError:
        try:
            if job.rank == ATTRIBUTIONS_RANK:
                assert isinstance(self._model, ClassifierModel)
                return attribute_words(self._model, job.note)
            return self._model.score(job.note)
        except NoteModelError as error:
            return error
        except Exception as error:  # its message might quote the note
            log.exception("the note model failed")
            return NoteModelError(f"the note model failed ({type(error).__name__})")


def main(descriptor: str, name_or_folder: str, version: str) -> None:
    """The first message is None once the model is warm, or else why it will not load."""
    use_one_numpy_thread()
    configure_logging()
    pipe = Connection(int(descriptor))
    try:
        model = find_note_model(name_or_folder)
        if model.version != version:
            raise InputError("the note model's files have changed: restart icu-risk")
        model.warm_up()
    except (InputError, NoteModelError) as error:
        pipe.send(str(error))
        return
    runner = JobRunner(model, pipe.send)
    Thread(target=_receive, args=(pipe, runner.waiting), daemon=True).start()
    pipe.send(None)
    while True:
        runner.run_next()


def _receive(pipe: Connection, waiting: PriorityQueue[Job]) -> None:
    try:
        while True:
            waiting.put(pipe.recv())
    finally:
        os._exit(0)  # an orderly exit can abort while torch is running
