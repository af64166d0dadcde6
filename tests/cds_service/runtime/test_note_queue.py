"""The real process, with the starter. It is stopped by a signal where a test needs it slow."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from math import inf

import psutil
import pytest

from cds_service.runtime import note_queue
from cds_service.runtime.note_queue import NoteQueue
from scoring.chart import Note, Section
from scoring.errors import InputError, NoteModelError
from scoring.model_folder import BUNDLED
from scoring.notes.folder import model_files
from tests.ehr import HOOK, SEPTIC_SHOCK, hook_call, prefetch_of, record_of, service_client
from tests.note_models import SICK, starter
from tests.serving import PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.slow

ARREST = Note({Section.CHIEF_COMPLAINT: "Cardiac arrest"})


@pytest.fixture(scope="module")
def model():
    return starter()


@pytest.fixture
def queue(model):
    with closing(NoteQueue("starter", model.version, capacity=1)) as queue:
        yield queue


def scored(queue, note):
    return queue.score(note, inf).result(PATIENCE_SECONDS)


def test_a_full_queue_refuses_and_callers_with_one_note_share_a_job(queue, model):
    os.kill(queue.pid, signal.SIGSTOP)
    job = queue.score(ARREST, inf)
    assert queue.score(ARREST, inf) is job
    with pytest.raises(NoteModelError, match="too many notes"):
        queue.score(SICK, inf)
    os.kill(queue.pid, signal.SIGCONT)
    assert job.result(PATIENCE_SECONDS) == model.score(ARREST)
    assert scored(queue, SICK) == model.score(SICK)
    with pytest.raises(NoteModelError, match="limit of 50,000 characters"):
        scored(queue, Note({Section.ASSESSMENT: "a " * 30_000}))


def test_a_process_that_dies_fails_its_jobs_and_is_restarted(queue, model):
    os.kill(first := queue.pid, signal.SIGSTOP)
    job = queue.score(ARREST, inf)
    os.kill(first, signal.SIGKILL)
    with pytest.raises(NoteModelError, match="being restarted"):
        job.result(PATIENCE_SECONDS)
    wait_until(lambda: not queue.failure)
    assert (scored(queue, ARREST), queue.pid != first) == (model.score(ARREST), True)
    queue.close()
    assert not psutil.pid_exists(queue.pid)


def test_a_process_that_hangs_is_killed(model, monkeypatch):
    monkeypatch.setattr(note_queue, "HUNG_SECONDS", 0.05)
    with closing(NoteQueue("starter", model.version, capacity=1)) as queue:
        os.kill(hung := queue.pid, signal.SIGSTOP)
        with pytest.raises(NoteModelError, match="being restarted"):
            scored(queue, ARREST)
        assert not psutil.pid_exists(hung)


def test_a_model_that_would_not_load_is_tried_again(model, tmp_path, monkeypatch):
    monkeypatch.setattr(note_queue, "RETRY_SECONDS", 0.05)
    with closing(NoteQueue(str(tmp_path / "model"), model.version, capacity=1)) as queue:
        with pytest.raises(NoteModelError, match="models fetch"):
            queue.score(ARREST, inf)
        (fetched := tmp_path / "fetched").mkdir()
        for path in model_files(BUNDLED):
            (fetched / path.name).symlink_to(path)
        shutil.move(fetched, tmp_path / "model")
        wait_until(lambda: not queue.failure)
        assert scored(queue, ARREST) == model.score(ARREST)


def test_files_that_changed_since_the_service_started_are_not_served_under_its_version():
    with closing(NoteQueue("starter", "starter-earlier", capacity=1)) as queue:
        assert "restart icu-risk" in queue.failure


def test_a_named_model_that_will_not_load_stops_the_start(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with (
        pytest.raises(InputError, match="not a sequence classifier"),
        service_client(tmp_path, no_auth=True, note_model=str(tmp_path)),
    ):
        pass


def test_a_slow_model_gives_no_mortality_number_and_later_its_own(model, tmp_path):
    call = hook_call(SEPTIC_SHOCK, prefetch=prefetch_of(record_of(SEPTIC_SHOCK)))
    settings = {"no_auth": True, "note_model": "starter", "limits": {"note_seconds": 1}}
    with service_client(tmp_path, **settings) as client:

        def numbers():
            return ["%" in card["summary"] for card in client.post(HOOK, json=call).json["cards"]]

        process = client.application.extensions["service"].note_scores.queue.pid
        os.kill(process, signal.SIGSTOP)
        assert numbers() == [False, True]
        os.kill(process, signal.SIGCONT)
        wait_until(lambda: numbers() == [True, True])


def test_a_killed_service_never_imported_a_network_and_leaves_no_process(model, tmp_path):
    script = f"""
import os, sys
from cds_service.app import create_app
from cds_service.settings import Settings
from scoring.chart import Note
app = create_app(Settings(no_auth=True, database_url="sqlite:///{tmp_path}/store.db"))
notes = app.extensions["service"].note_scores
score = notes.score(Note({{"chief complaint": "Cardiac arrest"}}))
print(score.reason, *{{"torch", "transformers", "tokenizers"}} & sys.modules.keys(), flush=True)
os.kill(os.getpid(), 9)
"""
    # The note model's process shares this output, so reading it ends only when both have ended.
    ran = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert ran.stdout == "cardiac-arrest\n", ran.stderr
