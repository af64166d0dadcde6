"""The order of work in the note model's process, with no threads and no clock."""

from itertools import count
from math import inf
from types import SimpleNamespace

import pytest

from cds_service.runtime import note_worker
from cds_service.runtime.note_worker import ATTRIBUTIONS_RANK, Job, JobRunner, score_rank
from scoring.chart import Note, Section
from scoring.notes.link import PublishedLink
from scoring.notes.model import ClassifierModel


class Process:
    """Each note is one word, repeated. `arriving` are sent while the first chunk is being read."""

    def __init__(self):
        self.read, self.replies, self.arriving, self._order = [], {}, [], count()
        self.model = ClassifierModel("site", "site-test", PublishedLink(), lambda: self._network)
        self._runner = JobRunner(self.model, lambda r: r and self.replies.update({r.key: r.result}))

    def job(self, word, times=1, rank=None, deadline=inf):
        note = Note({Section.PRESENT_ILLNESS: f"{word} " * times})
        return Job(rank or score_rank(note), next(self._order), word, note, deadline)

    def run(self, *jobs):
        for job in jobs:
            self._runner.waiting.put(job)
        while not self._runner.waiting.empty():
            self._runner.run_next()
        return list(self.replies)

    def _network(self, chunks):
        while self.arriving:
            self._runner.waiting.put(self.arriving.pop())
        self.read += [chunk.split()[-1] for chunk in chunks]
        return [len(chunk) / 1000 for chunk in chunks]


@pytest.fixture
def process():
    return Process()


def test_usual_notes_go_in_order_of_arrival_then_long_ones_then_attributions(process):
    job = process.job
    jobs = job("shade", rank=ATTRIBUTIONS_RANK), job("long", 5000), job("first", 300), job("second")
    assert process.run(*jobs) == ["first", "second", "long", "shade"]


@pytest.mark.parametrize(("times", "rank"), [(9000, None), (20, ATTRIBUTIONS_RANK)])
def test_a_note_waits_for_one_chunk_of_a_long_note_or_of_attributions(process, times, rank):
    slow, usual = process.job("slow", times, rank), process.job("usual")
    process.arriving = [usual]
    assert process.run(slow) == ["usual", "slow"]
    assert (process.read.index("usual"), len(process.read) > 20) == (1, True)
    for job in (slow, usual):
        alone = Process()
        alone.run(job)
        assert process.replies[job.key] == alone.replies[job.key]


def test_a_long_note_goes_ahead_of_attributions_that_have_begun(process):
    process.arriving = [process.job("long", 9000)]
    assert process.run(process.job("shade", 20, ATTRIBUTIONS_RANK)) == ["long", "shade"]


def test_a_note_does_not_interrupt_one_of_its_own_length(process):
    process.arriving = [process.job("second", 500)]
    assert process.run(process.job("first", 500)) == ["first", "second"]


def test_a_job_that_nobody_waits_for_any_longer_is_not_begun(process):
    process.run(process.job("late", deadline=-inf))
    assert "did not answer in time" in str(process.replies["late"])
    assert process.read == []


def test_an_overloaded_model_spends_its_time_on_notes_that_can_be_in_time(process, monkeypatch):
    a_second_a_chunk = SimpleNamespace(monotonic=lambda: len(process.read))
    monkeypatch.setattr(note_worker, "time", a_second_a_chunk)
    deadlines = {"first": 1.5, "doomed": 1.5, "later": 4, "last": 2.5}
    process.run(*(process.job(word, deadline=when) for word, when in deadlines.items()))
    assert process.read == ["first", "later", "last"]


def test_an_unexpected_error_fails_its_own_job_and_does_not_quote_the_note(process, monkeypatch):
    monkeypatch.setattr(process.model, "score", lambda note: {}[str(note)])
    process.run(process.job("secret"))
    assert str(process.replies["secret"]) == "the note model failed (KeyError)"
