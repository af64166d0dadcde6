"""Nested cross-validation: all choosing, tuning and calibrating happens inside a training fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from joblib import Parallel, delayed
from numpy.typing import NDArray

from scoring.plos.model import PlosModel
from training.studies.plos.paper import SAPS, CustomisedSaps, PaperModels
from training.studies.plos.selection import SERVABLE, UNCONSTRAINED, choose
from training.studies.plos.stays import PlosCohort
from training.tables.splits import folds
from training.tables.stays import PROLONGED

OUTER_FOLDS = 5
SELECTED = "selected"
ANY_DIRECTION = "Ridge with weights of any sign"


@dataclass(frozen=True)
class Fold:
    """`risks` has a row for each stay that was held out, and a column for each model."""

    risks: pl.DataFrame
    model: PlosModel


def cross_validate(
    stays: PlosCohort, seed: int = 0, by_hospital: bool = False, rivals: bool = False
) -> list[Fold]:
    """With `rivals`, the paper's models and an unconstrained ridge are measured too."""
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
    rivals: bool,
) -> Fold:
    training, test = stays[train_rows], stays[test_rows]
    chosen = choose(training, SERVABLE, by_hospital)
    risks = {SELECTED: chosen.risk(test), SAPS: CustomisedSaps(training.table).risk(test.table)}
    if rivals:
        risks |= PaperModels(training.table).risks(test.table)
        risks[ANY_DIRECTION] = choose(training, UNCONSTRAINED, by_hospital).risk(test)
    held_out = test.table.select("stay", "patient", PROLONGED, fold=number).with_columns(**risks)
    return Fold(held_out, chosen.served())
