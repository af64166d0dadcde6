import time
from threading import Event, Thread

from cds_service.demo.welcome import welcome
from cds_service.schedule import scheduler
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.store.jobs import JobKind


def test_a_stop_during_the_first_round_waits_for_the_jobs_in_hand(tmp_path, monkeypatch):
    started, finished = Event(), Event()

    def slow_job(service, job, now):
        started.set()
        time.sleep(0.3)
        finished.set()

    monkeypatch.setitem(scheduler._WORK, JobKind.RETENTION, slow_job)
    service = Service(Settings(database_url=f"sqlite:///{tmp_path}/store.db", note_model="none"))
    thread = Thread(target=welcome, args=(service, False))
    thread.start()
    assert started.wait(60)
    service.close()
    assert finished.is_set()
    thread.join()
