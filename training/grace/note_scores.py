"""Note scores for a cohort, never from a starter model that has seen the stay's outcome."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from scoring.assessment import NoteModelKind
from scoring.assessor import NoteScorer, neutral_note
from scoring.chart import Note, Section
from scoring.errors import NoteModelError
from scoring.notes import NoteModel, load_note_model, note_folder
from scoring.notes.folder import NOTE_MODEL_FILE
from training.evaluation.progress import progress
from training.evaluation.provenance import fitted_on
from training.grace.columns import NOTE_PROBABILITY, NOTE_SCORE
from training.table import notes_of


@dataclass(frozen=True)
class NoteScores:
    model: NoteScorer
    trained_on: frozenset[str]

    @classmethod
    def load(cls, name: str) -> Self:
        model = load_note_model(name)
        if not isinstance(model, NoteModel):
            return cls(model, frozenset())
        return cls(model, fitted_on(note_folder(name) / NOTE_MODEL_FILE))

    def refits(self, table: pl.DataFrame) -> bool:
        """The starter's head is cheap to refit, so on its own data it is scored out of fold."""
        is_starter = isinstance(self.model, NoteModel) and self.model.kind is NoteModelKind.STARTER
        return is_starter and not self.trained_on.isdisjoint(table["dataset"])

    def of(
        self, cohort: pl.DataFrame, whole: pl.DataFrame, section: Section | None = None
    ) -> pl.DataFrame:
        """The score and probability of each stay in `cohort`, which was selected from `whole`.

        With no text the score is neutral and the probability null. If the model fails, both are.
        """
        notes = [_part(note, section) for note in notes_of(cohort)]
        if any(notes) and self.refits(cohort):
            from training.notes.starter import out_of_fold  # which imports torch

            held_out = out_of_fold(whole, section).rename({"note_score": NOTE_SCORE})
            scored = cohort.select("stay").join(held_out, "stay", "left", maintain_order="left")
            return scored.select(NOTE_SCORE, NOTE_PROBABILITY)
        return pl.DataFrame(
            [self._scored(note) for note in progress(notes, f"Scoring {section or 'notes'}")],
            schema=dict.fromkeys((NOTE_SCORE, NOTE_PROBABILITY), pl.Float64),
            orient="row",
        )

    def _scored(self, note: Note | None) -> tuple[float | None, float | None]:
        try:
            scored = self.model.score(note) if note else neutral_note("no note was found")
        except NoteModelError:
            return None, None
        return scored.score, scored.probability


def _part(note: Note | None, section: Section | None) -> Note | None:
    if note is None or section is None:
        return note
    return Note({section: note.sections[section]}) if section in note.sections else None
