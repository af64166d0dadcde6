"""Nested cross-validation: all choosing, tuning and calibrating happens inside a training fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from numpy.typing import NDArray

from scoring.plos.model import PlosModel
from training.studies.plos import challengers
from training.studies.plos.paper import SAPS, CustomisedSaps, PaperModels
from training.studies.plos.selection import SERVABLE, UNCONSTRAINED, choose
from training.studies.plos.stays import PlosCohort
from training.tables.splits import folds
from training.tables.stays import PROLONGED

OUTER_FOLDS = 5
SELECTED = "selected"
WITH_NOTE, POOLED = "The chosen model, with the note", "The chosen model, on pooled data"


@dataclass(frozen=True)
class Fold:
    """`risks` has a row for each stay that was held out, and a column for each model."""

    risks: pl.DataFrame
    family: str
    model: PlosModel


@dataclass(frozen=True)
class Comparators:
    """Asks for every other model too. `others` are the cohorts that one of them pools in."""

    others: Sequence[PlosCohort] = ()


def cross_validate(
    stays: PlosCohort, seed: int = 0, by_hospital: bool = False, rivals: Comparators | None = None
) -> list[Fold]:
    splits = folds(stays.table, PROLONGED, OUTER_FOLDS, seed, by_hospital)
    return list(
        Parallel()(
            delayed(_fold)(number, stays, *split, by_hospital, rivals)
            for number, split in enumerate(splits)
        )
    )


def risks_of(results: Sequence[Fold]) -> pl.DataFrame:
    return pl.concat(fold.risks for fold in results)


def _fold(
    number: int,
    stays: PlosCohort,
    train_rows: NDArray[np.intp],
    test_rows: NDArray[np.intp],
    by_hospital: bool,
    rivals: Comparators | None,
) -> Fold:
    training, test = stays[train_rows], stays[test_rows]
    winner, *runners_up = choose(training, SERVABLE, by_hospital)
    fitted = winner.fit(training)
    risks = {SELECTED: fitted.risk(test), SAPS: CustomisedSaps(training.table).risk(test.table)}
    if rivals:
        risks |= PaperModels(training.table).risks(test.table)
        choices = [winner, *runners_up, *choose(training, UNCONSTRAINED, by_hospital)]
        for choice in sorted(choices, key=lambda choice: choice.family):
            risks[choice.family] = choice.fit(training).risk(test)
        if stays.table["note"].is_not_null().any():
            risks[WITH_NOTE] = challengers.with_note(fitted, training, test)
        if others := list(rivals.others):
            risks[POOLED] = challengers.with_pooled_data(winner, training, others, test)
    held_out = test.table.select("stay", "patient", PROLONGED, fold=number).with_columns(**risks)
    return Fold(held_out, winner.family, fitted.served())
