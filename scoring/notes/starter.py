"""The starter note model: it reads why the patient is in ICU, and scores that reason's weight."""

from collections.abc import Callable, Mapping

from scoring.assessment import NoteModelKind, NoteScore
from scoring.chart import Note
from scoring.grace.model import NEUTRAL_NOTE_SCORE
from scoring.notes.mentions import SECTIONS, ClauseReader, main_reason
from scoring.notes.model import LazyNetwork, NoteModel, refuse_too_long
from scoring.notes.reasons import REASONS

UNCLEAR = "no clear reason for admission was found"


class StarterModel(NoteModel):
    def __init__(
        self, version: str, weights: Mapping[str, float], load: Callable[[], ClauseReader]
    ) -> None:
        """`weights` are in steps of the note score."""
        super().__init__(NoteModelKind.STARTER, version)
        self._weights = weights
        self._read = LazyNetwork(load)

    @property
    def reasons(self) -> Mapping[str, NoteScore]:
        return {key: self._scored(key, 1, None, ()) for key in REASONS}

    def warm_up(self) -> None:
        self._read(["fever"])

    def score(self, note: Note) -> NoteScore:
        note = note.about_icu
        refuse_too_long(note, SECTIONS)
        found = main_reason(note, self._read, self._weights)
        if found is None:
            return NoteScore(self.kind, NEUTRAL_NOTE_SCORE, evidence=note.sources, remark=UNCLEAR)
        return self._scored(found.reason, found.certainty, found.clause.sentence, note.sources)

    def _scored(
        self, reason: str, certainty: float, sentence: str | None, sources: tuple[str, ...]
    ) -> NoteScore:
        return NoteScore(
            self.kind,
            round(NEUTRAL_NOTE_SCORE + certainty * self._weights[reason], 2),
            evidence=sources,
            reason=reason,
            reason_label=REASONS[reason].label,
            sentence=sentence,
        )
