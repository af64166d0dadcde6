"""The five models of Wu et al. (Diagnostics 2021), on its inputs and with its settings."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from scoring.severity import saps_ii
from training.stats import regression
from training.stats.regression import Floats, expit, with_intercept
from training.tables.splits import folds
from training.tables.stays import PROLONGED, with_features

SAPS = "customised_saps_ii"

_surgical, _elective = pl.col("surgical"), pl.col("elective").fill_null(0)
VARIABLES: dict[str, list[pl.Expr]] = {
    "age": [pl.col("age")],
    "chronic_disease": [pl.col(name).fill_null(0) for name in saps_ii.CHRONIC_DISEASE],
    "admission_type": [
        (_surgical * _elective).alias("scheduled_surgery"),
        (_surgical * (1 - _elective)).alias("unscheduled_surgery"),
    ],
    **{name: list(map(pl.col, saps_ii.feature_names(name))) for name in saps_ii.PHYSIOLOGY},
}
"""SAPS II's variables, each with its columns: the day's lowest and highest, where it is timed."""
_COLUMNS = [column for columns in VARIABLES.values() for column in columns]


@dataclass(frozen=True)
class Method:
    """The paper prints the settings that its search found, but not the grid: ours brackets them."""

    label: str
    estimator: Any
    grid: Mapping[str, Sequence[object]]


METHODS = {
    "gbdt": Method(
        "GBDT",
        GradientBoostingClassifier(
            n_estimators=100, subsample=0.7, max_features="sqrt", max_depth=6, min_samples_split=200
        ),
        {"n_estimators": (50, 100), "max_depth": (2, 4, 6), "min_samples_split": (50, 200)},
    ),
    "random_forest": Method(
        "Random forest",
        RandomForestClassifier(n_estimators=100, max_features="sqrt", min_samples_split=2),
        {"max_features": ("sqrt", 0.5), "min_samples_split": (2, 20, 50)},
    ),
    "svm": Method(
        "SVM",
        CalibratedClassifierCV(SVC(kernel="rbf", gamma=0.04, C=1), ensemble=False),
        {"estimator__gamma": (0.01, 0.04, 0.16), "estimator__C": (0.25, 1, 4)},
    ),
    "mlp": Method(
        "MLP",
        MLPClassifier(solver="lbfgs", hidden_layer_sizes=(100, 100), alpha=10),
        {"hidden_layer_sizes": ((50,), (100, 100)), "alpha": (3, 10, 30)},
    ),
}
LABELS = {name: method.label for name, method in METHODS.items()} | {SAPS: "Customised SAPS II"}


class CustomisedSaps:
    """logit(risk) = b0 + b1 x S + b2 x ln(S + 1), refitted for a prolonged stay."""

    def __init__(self, table: pl.DataFrame) -> None:
        outcome = table[PROLONGED].cast(pl.Float64).to_numpy()
        self.coefficients = regression.fit(self._design(table), outcome)

    def risk(self, table: pl.DataFrame) -> Floats:
        return expit(self._design(table) @ self.coefficients)

    @staticmethod
    def _design(table: pl.DataFrame) -> Floats:
        points = table["saps_ii"].to_numpy()
        return with_intercept(points, np.log1p(points))


class PaperModels:
    """All five, fitted on `table`. With `search`, five-fold cross-validation picks the settings."""

    def __init__(self, table: pl.DataFrame, search: bool = False) -> None:
        self.saps = CustomisedSaps(table)
        self._pipelines = {name: _fit(method, table, search) for name, method in METHODS.items()}

    def risks(self, table: pl.DataFrame) -> dict[str, Floats]:
        inputs = _inputs(table)
        learned = {name: p.predict_proba(inputs)[:, 1] for name, p in self._pipelines.items()}
        return learned | {SAPS: self.saps.risk(table)}

    def settings(self, name: str) -> str:
        used = self._pipelines[name]["model"].get_params()
        return ", ".join(f"{key.split('__')[-1]} {used[key]}" for key in METHODS[name].grid)

    def importance(self) -> dict[str, float]:
        """The GBDT's share of impurity removed by each variable, largest first."""
        by_column = iter(self._pipelines["gbdt"]["model"].feature_importances_.tolist())
        shares = {name: sum(next(by_column) for _ in each) for name, each in VARIABLES.items()}
        return dict(sorted(shares.items(), key=lambda share: -share[1]))


def saps_ii_ranking() -> dict[str, int]:
    """Return SAPS II's variables by the most points that each can add (the paper's Table 5)."""
    most = {
        name: max(bands.points(-inf), bands.points(inf))
        for name, bands in {"age": saps_ii.AGE, **saps_ii.PHYSIOLOGY}.items()
    }
    most["chronic_disease"] = max(saps_ii.CHRONIC_DISEASE.values())
    most["admission_type"] = saps_ii.UNSCHEDULED_SURGERY
    return dict(sorted(most.items(), key=lambda variable: -variable[1]))


def _inputs(table: pl.DataFrame) -> Floats:
    names = [name for column in _COLUMNS for name in column.meta.root_names()]
    return with_features(table, names).select(_COLUMNS).to_numpy()


def _fit(method: Method, table: pl.DataFrame, search: bool) -> Any:
    pipeline = Pipeline(
        [
            ("medians", SimpleImputer(strategy="median", keep_empty_features=True)),
            ("scale", StandardScaler()),
            ("model", clone(method.estimator)),
        ]
    )
    pipeline.set_params(**{p: 0 for p in pipeline.get_params() if p.endswith("random_state")})
    inputs, outcome = _inputs(table), table[PROLONGED].to_numpy()
    # The paper leaves the MLP at scikit-learn's 200 iterations, which L-BFGS uses up.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if not search:
            return pipeline.fit(inputs, outcome)
        grid = {f"model__{key}": values for key, values in method.grid.items()}
        searcher = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=list(folds(table, PROLONGED)))
        return searcher.fit(inputs, outcome).best_estimator_
