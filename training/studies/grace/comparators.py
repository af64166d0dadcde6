"""The paper's machine-learning comparators: GRACE-ICU's inputs, and Bayesian tuning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import optuna
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from training.stats.regression import Floats
from training.tables import splits
from training.tables.columns import DIED, deaths, inputs

TUNING_FOLDS = 3

# Takes an Optuna trial, and gives the classifier with that trial's settings.
Learner = Callable[[Any], Any]


def random_forest(trial: Any) -> Any:
    return RandomForestClassifier(
        n_estimators=100,
        max_depth=trial.suggest_int("max_depth", 3, 12),
        min_samples_leaf=trial.suggest_int("min_samples_leaf", 2, 50, log=True),
        max_features=trial.suggest_float("max_features", 0.1, 0.7),
        random_state=0,
    )


def xgboost(trial: Any) -> Any:
    return XGBClassifier(
        n_estimators=trial.suggest_int("n_estimators", 50, 400, log=True),
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 6),
        min_child_weight=trial.suggest_float("min_child_weight", 1, 20, log=True),
        subsample=trial.suggest_float("subsample", 0.5, 1),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.4, 1),
        random_state=0,
    )


@dataclass(frozen=True)
class Tuned:
    classifier: Any
    settings: dict[str, float]

    @classmethod
    def fit(cls, learner: Learner, table: pl.DataFrame, trials: int) -> Self:
        """Searches by tree-structured Parzen estimator, in folds of these stays alone."""
        values, outcome = inputs(table), deaths(table)
        folds = list(splits.folds(table, DIED, TUNING_FOLDS))

        def held_out_loss(trial: Any) -> float:
            risk = np.empty(len(outcome))
            for train, test in folds:
                fitted = learner(trial).fit(values[train], outcome[train])
                risk[test] = fitted.predict_proba(values[test])[:, 1]
            return float(log_loss(outcome, risk))

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=max(trials // 3, 1), seed=0)
        search = optuna.create_study(sampler=sampler)
        search.optimize(held_out_loss, n_trials=trials)
        return cls(learner(search.best_trial).fit(values, outcome), search.best_params)

    def risk(self, table: pl.DataFrame) -> Floats:
        return np.asarray(self.classifier.predict_proba(inputs(table))[:, 1], dtype=float)
