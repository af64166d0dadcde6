"""The candidates, and the inner cross-validation that chooses and calibrates one of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from scoring.model_folder import fingerprint
from scoring.plos.inputs import MASKS
from scoring.plos.model import Fit, PlosModel
from training.stats import regression
from training.stats.regression import Floats, expit, with_intercept
from training.studies.plos.ramps import RAMPS, FittedRidge, Ridge
from training.studies.plos.stays import PlosCohort
from training.tables.splits import folds
from training.tables.stays import PROLONGED

INNER_FOLDS = 4
_PENALTIES = (5, 20, 80)
SERVABLE = [Ridge(penalty, shared=shared) for shared in (False, True) for penalty in _PENALTIES]
UNCONSTRAINED = [Ridge(penalty, monotone=False) for penalty in _PENALTIES]
"""Measured but never served: it may tell a clinician that a worse value lowers the risk."""


@dataclass(frozen=True)
class Choice:
    """A fitted candidate, with the calibration and log loss of its inner out-of-fold log-odds."""

    ridge: FittedRidge
    intercept: float
    slope: float
    log_loss: float

    def risk(self, stays: PlosCohort) -> Floats:
        return expit(self.intercept + self.slope * self.ridge.log_odds(stays.values))

    def served(self) -> PlosModel:
        model = PlosModel(
            version="",
            intercept=round(self.intercept, 5),
            slope=round(self.slope, 5),
            ramps=RAMPS,
            fits=tuple(_rounded(self.ridge.without(mask)) for mask in MASKS),
        )
        return replace(model, version=f"plos-{fingerprint(model)}")


def choose(stays: PlosCohort, candidates: Sequence[Ridge], by_hospital: bool = False) -> Choice:
    """Return the candidate with the lowest log loss after calibration. It sees only `stays`."""
    held_out = {ridge: np.empty(len(stays.values)) for ridge in candidates}
    for train, test in folds(stays.table, PROLONGED, INNER_FOLDS, by_hospital=by_hospital):
        training = stays[train]
        for ridge, log_odds in held_out.items():
            log_odds[test] = FittedRidge(ridge, training).log_odds(stays.values[test])

    def judged(ridge: Ridge) -> Choice:
        intercept, slope = _calibration(held_out[ridge], stays.outcome)
        deviance = regression.deviance(stays.outcome, intercept + slope * held_out[ridge])
        return Choice(FittedRidge(ridge, stays), intercept, slope, deviance / 2 / len(stays.values))

    return min(map(judged, candidates), key=lambda choice: choice.log_loss)


def _calibration(log_odds: Floats, outcome: Floats) -> tuple[float, float]:
    """A candidate that ranks worse than chance is flattened to the event rate, not reversed."""
    intercept, slope = regression.fit(with_intercept(log_odds), outcome).tolist()
    if slope > 0:
        return intercept, slope
    return float(regression.logit(np.asarray(outcome.mean()))), 0.0


def _rounded(fit: Fit) -> Fit:
    return Fit(fit.without, round(fit.intercept, 5), tuple(round(w, 5) for w in fit.weights))
