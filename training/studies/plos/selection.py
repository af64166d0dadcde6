"""The candidates, and the inner cross-validation that chooses and calibrates one of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from scoring.model_folder import fingerprint
from scoring.plos.inputs import MASKS
from scoring.plos.model import Fit, PlosModel
from training.stats import regression
from training.stats.regression import Floats, expit, with_intercept
from training.studies.plos.ramps import RAMPS, FittedRidge, Ridge
from training.studies.plos.stays import PlosCohort
from training.studies.plos.trees import Boosting, FittedTrees
from training.tables.splits import folds
from training.tables.stays import PROLONGED

EnsembleMember: TypeAlias = Ridge | Boosting
Candidate: TypeAlias = tuple[EnsembleMember, ...]
"""Its log-odds are the mean of its members'."""
Families: TypeAlias = Mapping[str, Sequence[Candidate]]

INNER_FOLDS = 4
_PENALTIES = (5, 20, 80)
_TO_ZERO = [Ridge(penalty) for penalty in _PENALTIES]
_TO_SHARED = [Ridge(penalty, shared=True) for penalty in _PENALTIES]
_TREES = [Boosting(depth) for depth in (1, 3)]

SERVABLE: Families = {
    "Monotone ridge": [(ridge,) for ridge in _TO_ZERO],
    "Monotone ridge, shared prior": [(ridge,) for ridge in _TO_SHARED],
    "Monotone boosted trees": [(trees,) for trees in _TREES],
    "Ridge and trees": list(product(_TO_SHARED, _TREES)),
}
UNCONSTRAINED: Families = {
    "Ridge, any direction": [(Ridge(penalty, monotone=False),) for penalty in _PENALTIES]
}
"""Measured but never served: it may tell a clinician that a worse value lowers the risk."""


@dataclass(frozen=True)
class Choice:
    """A candidate, with the calibration and log loss of its inner out-of-fold log-odds."""

    family: str
    candidate: Candidate
    out_of_fold: Floats
    intercept: float
    slope: float
    log_loss: float

    def __str__(self) -> str:
        return f"{self.family} ({', '.join(map(str, self.candidate))})"

    def fit(self, stays: PlosCohort) -> "FittedEnsemble":
        return FittedEnsemble(self, [member.fit(stays) for member in self.candidate])


@dataclass(frozen=True)
class FittedEnsemble:
    choice: Choice
    members: Sequence[FittedRidge | FittedTrees]

    def log_odds(self, stays: PlosCohort) -> Floats:
        """Before calibration."""
        return np.asarray(np.mean([m.log_odds(stays.values) for m in self.members], axis=0))

    def risk(self, stays: PlosCohort) -> Floats:
        return expit(self.choice.intercept + self.choice.slope * self.log_odds(stays))

    def served(self) -> PlosModel:
        share = 1 / len(self.members)
        ridge = next((m for m in self.members if isinstance(m, FittedRidge)), None)
        trees = next((m for m in self.members if isinstance(m, FittedTrees)), None)
        model = PlosModel(
            version="",
            intercept=round(self.choice.intercept, 5),
            slope=round(self.choice.slope, 5),
            ramps=RAMPS if ridge else (),
            fits=tuple(
                _scaled(ridge.without(mask), share) if ridge else Fit(mask, 0, ()) for mask in MASKS
            ),
            trees=trees.nodes(share) if trees else (),
        )
        return replace(model, version=f"plos-{fingerprint(model)}")


def choose(stays: PlosCohort, families: Families, by_hospital: bool = False) -> list[Choice]:
    """The best of each family, the winner first. It sees nothing but `stays`."""
    members = {m for candidates in families.values() for each in candidates for m in each}
    held_out = {member: np.empty(len(stays.values)) for member in members}
    for train, test in folds(stays.table, PROLONGED, INNER_FOLDS, by_hospital=by_hospital):
        training = stays[train]
        for member, log_odds in held_out.items():
            log_odds[test] = member.fit(training).log_odds(stays.values[test])

    def judged(family: str, candidate: Candidate) -> Choice:
        log_odds = np.mean([held_out[member] for member in candidate], axis=0)
        intercept, slope = _calibration(log_odds, stays.outcome)
        loss = regression.deviance(stays.outcome, intercept + slope * log_odds) / 2 / len(log_odds)
        return Choice(family, candidate, log_odds, intercept, slope, loss)

    return _ranked(
        _ranked(judged(family, candidate) for candidate in candidates)[0]
        for family, candidates in families.items()
    )


def _ranked(choices: Iterable[Choice]) -> list[Choice]:
    return sorted(choices, key=lambda choice: choice.log_loss)


def _calibration(log_odds: Floats, outcome: Floats) -> tuple[float, float]:
    """A candidate that ranks worse than chance is flattened to the event rate, not reversed."""
    intercept, slope = regression.fit(with_intercept(log_odds), outcome).tolist()
    if slope > 0:
        return intercept, slope
    return float(regression.logit(np.asarray(outcome.mean()))), 0.0


def _scaled(fit: Fit, share: float) -> Fit:
    weights = tuple(round(share * weight, 5) for weight in fit.weights)
    return Fit(fit.without, round(share * fit.intercept, 5), weights)
