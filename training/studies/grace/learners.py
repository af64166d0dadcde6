"""Every model that the study fits. Each learns from a table, and gives risks for another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self, TypeAlias

import polars as pl

from scoring.grace.model import AXES, Nomogram
from scoring.notes.link import STEPS
from scoring.notes.text import PAPER_SECTIONS
from training.models import nomogram
from training.stats.regression import Floats
from training.studies.grace import comparators
from training.studies.grace.selection import SelectedModel
from training.tables.columns import NOTE_PROBABILITY, NOTE_SCORE, STRUCTURED


class Fitted(Protocol):
    def risk(self, table: pl.DataFrame) -> Floats: ...


Learner: TypeAlias = Callable[[pl.DataFrame], Fitted]


@dataclass(frozen=True)
class Refit:
    nomogram: Nomogram

    @classmethod
    def fit(cls, table: pl.DataFrame, names: Sequence[str] = tuple(AXES)) -> Self:
        return cls(nomogram.refit(table, names))

    def risk(self, table: pl.DataFrame) -> Floats:
        return nomogram.risks(self.nomogram, table)


class NoteAlone:
    """The note model's own probability, with nothing fitted on top."""

    def risk(self, table: pl.DataFrame) -> Floats:
        return (table[NOTE_SCORE] / STEPS).to_numpy()


@dataclass(frozen=True)
class OnNoteScore:
    """A model given the paper's form of note score, ten times a probability, not the served one."""

    score: pl.Expr
    model: Fitted

    @classmethod
    def fit(cls, learner: Learner, column: str, table: pl.DataFrame, rounded: bool = False) -> Self:
        score = STEPS * pl.col(column).fill_null(table[column].median() or 0)
        score = (score.round(mode="half_to_even") if rounded else score).alias(NOTE_SCORE)
        return cls(score, learner(table.with_columns(score)))

    def risk(self, table: pl.DataFrame) -> Floats:
        return self.model.risk(table.with_columns(self.score))


def structured_learners(trials: int) -> dict[str, Learner]:
    return {
        "refit": Refit.fit,
        "refit_structured": partial(Refit.fit, names=STRUCTURED),
        "selected": SelectedModel.fit,
        "random_forest": partial(comparators.Tuned.fit, comparators.random_forest, trials=trials),
        "xgboost": partial(comparators.Tuned.fit, comparators.xgboost, trials=trials),
    }


def note_learners() -> dict[str, Learner]:
    """The note and each of its sections, alone and with the structured inputs; and rounded."""
    learners: dict[str, Learner] = {
        "rounded": partial(OnNoteScore.fit, Refit.fit, NOTE_PROBABILITY, rounded=True)
    }
    for part in (NOTE_PROBABILITY, *(section.value for section in PAPER_SECTIONS)):
        learners[f"{part} alone"] = partial(OnNoteScore.fit, lambda _: NoteAlone(), part)
        learners[f"{part} combined"] = partial(OnNoteScore.fit, Refit.fit, part)
    return learners
