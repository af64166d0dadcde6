"""Would the chosen model gain from the note, or from other hospitals' data? Neither is served."""

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from training.stats import regression
from training.stats.regression import Floats, expit, with_intercept
from training.studies.plos.selection import INNER_FOLDS, Choice, FittedEnsemble
from training.studies.plos.stays import PlosCohort, pool
from training.tables.splits import folds
from training.tables.stays import PROLONGED

_WORDS = HashingVectorizer(n_features=2**14, binary=True, alternate_sign=False, norm=None)


def with_note(fitted: FittedEnsemble, training: PlosCohort, test: PlosCohort) -> Floats:
    """Stacks a bag-of-words model on the chosen one, weighting both by out-of-fold log-odds."""
    known, new = (_WORDS.transform(_text(stays.table)) for stays in (training, test))
    reader = make_pipeline(TfidfTransformer(), LogisticRegression(solver="liblinear"))
    inner = list(folds(training.table, PROLONGED, INNER_FOLDS))
    held_out = cross_val_predict(
        reader, known, training.outcome, cv=inner, method="decision_function"
    )
    weights = regression.fit(with_intercept(fitted.choice.out_of_fold, held_out), training.outcome)
    read = np.asarray(reader.fit(known, training.outcome).decision_function(new))
    return expit(with_intercept(fitted.log_odds(test), read) @ weights)


def with_pooled_data(
    choice: Choice, training: PlosCohort, others: list[PlosCohort], test: PlosCohort
) -> Floats:
    return choice.fit(pool([training, *others])).risk(test)


def _text(table: pl.DataFrame) -> list[str]:
    sections = table["note"].struct.unnest()
    joined = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)
    return sections.select(joined).to_series().to_list()
