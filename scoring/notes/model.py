"""What the note models share, and the paper's kind: a classifier of death, read through a link."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from statistics import fmean
from threading import Lock
from typing import Generic, TypeVar

from scoring.assessment import NoteModelKind, NoteScore
from scoring.assessor import neutral_note
from scoring.chart import Note, Section
from scoring.errors import InputError, NoteModelError, NoteModelLoadError
from scoring.logistic import expit
from scoring.notes.link import Link
from scoring.notes.text import MAX_CHARACTERS, PAPER_SECTIONS, chunks, too_long

_Output = TypeVar("_Output")

Network = Callable[[Sequence[str]], list[float]]
"""The log-odds of death for each of some chunks."""


class NoteModel(ABC):
    """Safe to share between threads. Its weights are read by `warm_up`, or when first needed."""

    def __init__(self, kind: NoteModelKind, version: str) -> None:
        self.kind, self.version = kind, version
        self.before_chunk: Callable[[], None] = lambda: None
        """Called by a model that is slow on a long note, so that more urgent work can go first."""

    @property
    def reasons(self) -> Mapping[str, NoteScore]:
        """The score of each reason for admission, by key, if this model reads reasons."""
        return {}

    @abstractmethod
    def warm_up(self) -> None:
        """Raises `NoteModelLoadError` if the weights cannot be had or used."""

    @abstractmethod
    def score(self, note: Note) -> NoteScore:
        """Raises `NoteModelError` rather than guess."""


class LazyNetwork(Generic[_Output]):
    """A function of texts that is loaded once, when first needed."""

    def __init__(self, load: Callable[[], Callable[[Sequence[str]], list[_Output]]]) -> None:
        self._load = load
        self._network: Callable[[Sequence[str]], list[_Output]] | None = None
        self._failure: str | None = None
        self._lock = Lock()

    def __call__(self, texts: Sequence[str]) -> list[_Output]:
        with self._lock:
            network = self._loaded()
            try:
                return network(texts)
            except Exception as error:  # whatever it was, its message might quote the note
                raise NoteModelError(f"the note model failed ({type(error).__name__})") from error

    def _loaded(self) -> Callable[[Sequence[str]], list[_Output]]:
        """A failure is remembered too, or each note would wait for the network to time out."""
        if not (self._network or self._failure):
            try:
                self._network = self._load()
            except InputError as error:
                self._failure = f"the note model could not be loaded: {error}"
        if not self._network:
            raise NoteModelLoadError(self._failure)
        return self._network


class ClassifierModel(NoteModel):
    """Chunks go through a network, and their mean probability of death through a link."""

    def __init__(
        self, kind: NoteModelKind, version: str, link: Link, load: Callable[[], Network]
    ) -> None:
        super().__init__(kind, version)
        self.link = link
        self._network = LazyNetwork(load)

    def warm_up(self) -> None:
        self._network(["fever"])

    def score(self, note: Note) -> NoteScore:
        refuse_too_long(note)
        texts = chunks(note)
        if not texts:
            return neutral_note("the note has no usable text")
        probability = fmean(self.probabilities(texts))
        return NoteScore(self.kind, self.link.score(probability), probability, note.sources)

    def probabilities(self, texts: Sequence[str]) -> list[float]:
        """The probability of death for each chunk."""
        log_odds = []
        for text in texts:
            self.before_chunk()
            log_odds += self._network([text])
        if not all(map(isfinite, log_odds)):
            raise NoteModelError("the note model gave no number")
        return list(map(expit, log_odds))


def refuse_too_long(note: Note, sections: Sequence[Section] = PAPER_SECTIONS) -> None:
    if too_long(note, sections):
        raise NoteModelError(f"the note is longer than the limit of {MAX_CHARACTERS:,} characters")
