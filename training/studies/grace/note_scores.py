"""Note scores for a cohort, as the service would give them."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from scoring.assessment import NoteModelKind, Unscored
from scoring.assessor import Assessor, NoteScorer
from scoring.chart import Note, Section
from scoring.models import load_assessor
from scoring.notes import load_note_model
from scoring.notes.link import STEPS
from scoring.notes.starter import StarterModel
from training.reports.progress import progress
from training.tables.columns import NOTE_PROBABILITY, NOTE_SCORE
from training.tables.stays import notes_of


@dataclass(frozen=True)
class NoteScores:
    assessor: Assessor

    @classmethod
    def load(cls, name: str) -> Self:
        return cls(load_assessor(None, load_note_model(name)))

    @property
    def model(self) -> NoteScorer:
        return self.assessor.notes

    @property
    def is_starter(self) -> bool:
        return isinstance(self.model, StarterModel)

    def scores(self, cohort: pl.DataFrame, section: Section | None = None) -> pl.DataFrame:
        """Return the score and probability of each stay's note, or of one section of it.

        With no text the score is neutral and the probability null.
        If the service would give no risk, both are.
        """
        notes = [_part(note, section) for note in notes_of(cohort)]
        rows = map(
            self._scored, progress(notes, f"Scoring {section or 'notes'}"), cohort["note_readable"]
        )
        schema = dict.fromkeys((NOTE_SCORE, NOTE_PROBABILITY), pl.Float64)
        return pl.DataFrame(list(rows), schema=schema, orient="row")

    def _scored(self, note: Note | None, readable: bool) -> tuple[float | None, float | None]:
        scored = self.assessor.note_score(note, None if readable else "the note could not be read")
        if isinstance(scored, Unscored):
            return None, None
        if scored.model is NoteModelKind.STARTER:
            # It has no probability of death, so this is the one that the paper's score stands for.
            return scored.score, scored.score / STEPS
        return scored.score, scored.probability


def _part(note: Note | None, section: Section | None) -> Note | None:
    if note is None or section is None:
        return note
    return Note({section: note.sections[section]}) if section in note.sections else None
