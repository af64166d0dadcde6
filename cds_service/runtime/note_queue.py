"""The bounded queue to the note model's process, which is restarted if it dies or hangs."""

import logging
import os
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from multiprocessing import Pipe
from threading import Event, Lock, Thread
from typing import Any

from cds_service.runtime.metrics import NOTE_MODEL_UP, NOTE_SECONDS
from cds_service.runtime.note_worker import ATTRIBUTIONS_RANK, Job, Key, Reply, score_rank
from cds_service.store.notes import note_digest
from scoring.assessment import NoteScore
from scoring.chart import Note
from scoring.errors import NoteModelError
from scoring.notes.attributions import WordAttributions

log = logging.getLogger(__name__)

HUNG_SECONDS = 60
"""The process is killed if it has work, and says nothing for this long."""
RETRY_SECONDS = 30
"""Between attempts to load a model that would not load."""
RESTARTING = "the note model stopped, and is being restarted"

_WORKER = "import sys; from cds_service.runtime.note_worker import main; main(*sys.argv[1:])"


class NoteQueue:
    def __init__(self, name_or_folder: str, version: str, capacity: int) -> None:
        """Wait until the model is warm or has failed. `capacity` is for each kind of job."""
        self.failure: str | None = None
        """Why no job is being taken just now."""
        self._model, self._capacity = (name_or_folder, version), capacity
        self._jobs: dict[Key, Future[Any]] = {}
        self._lock, self._sending, self._closed = Lock(), Lock(), Event()
        self._up = NOTE_MODEL_UP.labels(version)
        self._launch()
        self._await_warm_up()
        self._supervisor = Thread(target=self._supervise, name="note-model", daemon=True)
        self._supervisor.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def score(self, note: Note, within_seconds: float) -> Future[NoteScore]:
        """A job that has not begun `within_seconds` is dropped. One that has goes on to its end."""
        return self._submit("score", note, score_rank(note), within_seconds)

    def attribute_words(self, note: Note) -> Future[WordAttributions]:
        return self._submit("attributions", note, ATTRIBUTIONS_RANK, inf)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._process.kill()
        self._supervisor.join()

    def _submit(self, kind: str, note: Note, rank: float, within_seconds: float) -> Future[Any]:
        """Callers who ask for the same thing share one job."""
        key, now = (kind, note_digest(note)), time.monotonic()
        with self._lock:
            if self.failure:
                raise NoteModelError(self.failure)
            if key in self._jobs:
                return self._jobs[key]
            waiting = sum(its == kind and not job.done() for (its, _), job in self._jobs.items())
            if waiting >= self._capacity:
                raise NoteModelError("too many notes are waiting for the note model")
            future = self._jobs[key] = Future()
            pipe = self._pipe
        with self._sending, suppress(OSError):  # the supervisor fails the jobs of a dead process
            pipe.send(Job(rank, now, key, note, now + within_seconds))
        return future

    def _supervise(self) -> None:
        while True:
            delay = RETRY_SECONDS if self.failure else 0
            if not self.failure:
                self._deliver_replies()
            self._stop()
            self._closed.wait(delay)
            with self._lock:
                if self._closed.is_set():
                    return
                with suppress(OSError):  # as for lack of memory: the pipe is then found closed
                    self._launch()
            self._await_warm_up()

    def _launch(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _WORKER, str(theirs.fileno()), *self._model],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for this process to handle
            )

    def _await_warm_up(self) -> None:
        try:
            failure = self._pipe.recv()
        except (EOFError, OSError):
            failure = "the note model's process did not start, perhaps for lack of memory"
        if failure and not self._closed.is_set():
            log.error("Patients with a note get no mortality estimate: %s", failure)
        self.failure = failure
        self._up.set(not failure)

    def _deliver_replies(self) -> None:
        """Return when the process has died or hung."""
        with suppress(EOFError, OSError):
            while True:
                has_work = bool(self._jobs)
                if self._pipe.poll(HUNG_SECONDS):
                    self._deliver(self._pipe.recv())
                elif has_work:
                    return

    def _deliver(self, reply: Reply | None) -> None:
        if reply is None:
            return
        if isinstance(reply.result, NoteScore):
            NOTE_SECONDS.observe(reply.seconds)
        if isinstance(reply.result, NoteModelError):
            self._jobs[reply.key].set_exception(reply.result)
        else:
            self._jobs[reply.key].set_result(reply.result)
        with self._lock:  # only now, as the future's callbacks have stored the result
            del self._jobs[reply.key]

    def _stop(self) -> None:
        """End the process, and fail the jobs that it had."""
        self._process.kill()
        status = self._process.wait()
        if not (self.failure or self._closed.is_set()):
            log.warning(RESTARTING, extra={"exit_status": status})
        self._up.set(0)
        with self._lock:
            self.failure = self.failure or RESTARTING
            lost, self._jobs = self._jobs.values(), {}
        for future in lost:
            future.set_exception(NoteModelError(RESTARTING))
        with self._sending:
            self._pipe.close()
