"""Odds ratios, with Wald intervals and P values."""

import warnings

import numpy as np
import polars as pl
from statsmodels.discrete.discrete_model import Logit
from statsmodels.tools.sm_exceptions import ModelWarning

from training.stats.metrics import Difference
from training.stats.regression import Floats, with_intercept


def multivariable(values: pl.DataFrame, outcome: Floats) -> dict[str, Difference]:
    """For one unit of each column that varies; none at all if the fit has no finite answer."""
    names = [column.name for column in values.iter_columns() if column.n_unique() > 1]
    if not names:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", ModelWarning)
        warnings.simplefilter("error", RuntimeWarning)
        try:
            fit = Logit(outcome, with_intercept(values.select(names).to_numpy())).fit(disp=False)
            ratios = np.exp(np.column_stack([fit.params, fit.conf_int()]))
        except (ModelWarning, RuntimeWarning, np.linalg.LinAlgError):
            return {}
    rows = np.column_stack([ratios, fit.pvalues])[1:].tolist()
    return {name: Difference(*row) for name, row in zip(names, rows, strict=True)}


def univariable(values: pl.DataFrame, outcome: Floats) -> dict[str, Difference]:
    return {
        name: ratio
        for column in values.iter_columns()
        for name, ratio in multivariable(column.to_frame(), outcome).items()
    }
