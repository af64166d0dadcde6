"""The paper's choice of variables: LASSO, then stepwise AIC, then the ten strongest but no flag."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from training.stats.regression import Floats, deviance, expit, fit, with_intercept
from training.studies.grace.candidates import Imputer, candidates
from training.tables import splits
from training.tables.columns import DIED, NOTE_SCORE, deaths

KEPT = 10
LASSO_FOLDS = 5
PENALTIES = np.geomspace(0.15, 0.002, 16)
"""glmnet's lambda: the weight of the L1 norm against the mean log loss, on standardised inputs."""


@dataclass(frozen=True)
class Selection:
    """Each step's survivors, with their log-odds for one standard deviation."""

    deviances: Floats
    """Held out, with a row for each fold and a column for each of `PENALTIES`."""
    lasso: dict[str, float]
    stepwise: dict[str, float]
    kept: list[str]

    @property
    def penalty(self) -> float:
        return _best_penalty(self.deviances)


@dataclass(frozen=True)
class SelectedModel:
    """The whole procedure, fitted: imputation, selection, and the kept variables with the note."""

    imputer: Imputer
    selection: Selection
    coefficients: Floats

    @classmethod
    def fit(cls, table: pl.DataFrame) -> Self:
        imputer = Imputer.fit(candidates(table))
        selection = select(table)
        design = with_intercept(_inputs(table, imputer, selection.kept).to_numpy())
        return cls(imputer, selection, fit(design, deaths(table)))

    def inputs(self, table: pl.DataFrame) -> pl.DataFrame:
        return _inputs(table, self.imputer, self.selection.kept)

    def risk(self, table: pl.DataFrame) -> Floats:
        return expit(with_intercept(self.inputs(table).to_numpy()) @ self.coefficients)


def select(table: pl.DataFrame) -> Selection:
    values, outcome = candidates(table), deaths(table)
    deviances = np.array(
        [
            _deviances(_standardised(values, train), outcome, train, test)
            for train, test in splits.folds(table, DIED, LASSO_FOLDS)
        ]
    )
    inputs = _standardised(values, np.arange(len(table)))
    weights = _lasso(inputs.to_numpy(), outcome, _best_penalty(deviances)).coef_[0]
    lasso = {name: float(w) for name, w in zip(inputs.columns, weights, strict=True) if w}
    survivors = stepwise({name: inputs[name].to_numpy() for name in lasso}, outcome)
    strongest = sorted(survivors.keys() & values.columns, key=lambda name: -abs(survivors[name]))
    return Selection(deviances, lasso, survivors, strongest[:KEPT])


def stepwise(inputs: dict[str, Floats], outcome: Floats) -> dict[str, float]:
    """From all the inputs, drop or restore one at a time for as long as that lowers the AIC."""

    def fitted(names: Sequence[str]) -> tuple[float, dict[str, float]]:
        design = np.column_stack([np.ones(len(outcome)), *(inputs[name] for name in names)])
        coefficients = fit(design, outcome)
        weights = dict(zip(names, coefficients[1:].tolist(), strict=True))
        return deviance(outcome, design @ coefficients) + 2 * len(coefficients), weights

    aic, chosen = fitted(list(inputs))
    while inputs:
        moves = ([n for n in inputs if (n in chosen) != (n == changed)] for changed in inputs)
        lowest, best = min(map(fitted, moves), key=lambda model: model[0])
        if lowest >= aic:
            break
        aic, chosen = lowest, best
    return chosen


def _standardised(values: pl.DataFrame, train: NDArray[np.intp]) -> pl.DataFrame:
    """Every row, filled and scaled by what the `train` rows alone show."""
    filled = Imputer.fit(values[train]).fill(values)
    seen = filled[train]
    return filled.select(
        (pl.col(c.name) - c.mean()) / c.std() for c in seen.iter_columns() if c.n_unique() > 1
    )


def _deviances(
    inputs: pl.DataFrame, outcome: Floats, train: NDArray[np.intp], test: NDArray[np.intp]
) -> list[float]:
    matrix = inputs.to_numpy()
    models = (_lasso(matrix[train], outcome[train], penalty) for penalty in PENALTIES)
    return [deviance(outcome[test], m.decision_function(matrix[test])) / len(test) for m in models]


def _lasso(inputs: Floats, outcome: Floats, penalty: float) -> LogisticRegression:
    # liblinear penalises the intercept too, unless it is scaled up until that is negligible.
    return LogisticRegression(
        C=1 / (penalty * len(outcome)),
        l1_ratio=1,
        solver="liblinear",
        intercept_scaling=100,
        tol=1e-5,
        max_iter=1000,
        random_state=0,
    ).fit(inputs, outcome)


def _best_penalty(deviances: Floats) -> float:
    return float(PENALTIES[deviances.mean(axis=0).argmin()])


def _inputs(table: pl.DataFrame, imputer: Imputer, kept: Sequence[str]) -> pl.DataFrame:
    filled = imputer.fill(candidates(table)).with_columns(table[NOTE_SCORE].alias("Admission note"))
    return filled.select("Admission note", *kept)
