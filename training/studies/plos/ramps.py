"""Penalised logistic regression on clinical ramps, refitted for each set of masked blocks.

scikit-learn has neither bounds on weights nor shrinkage toward anything but zero.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, minimize

from scoring.plos.inputs import BLOCK_OF, INPUTS, Effect, Mask
from scoring.plos.model import Fit, Ramp
from training.stats.regression import Floats, expit
from training.studies.plos.stays import COLUMN, PlosCohort, by_unknown_blocks

RAMPS = tuple(Ramp(i.name, *ends) for i in INPUTS.values() for ends in pairwise(i.knots))
_COLUMNS = [COLUMN[ramp.input] for ramp in RAMPS]
_STARTS, _ENDS = np.array([(ramp.start, ramp.end) for ramp in RAMPS], dtype=float).T
_EFFECTS = np.array([INPUTS[ramp.input].effect for ramp in RAMPS], dtype=float)


@dataclass(frozen=True)
class Ridge:
    penalty: float
    """A normal prior on each ramp's weight, with variance 1 / penalty."""
    monotone: bool = True
    """No weight may go against its input's expected effect."""
    shared: bool = False
    """Shrink toward one common weight, so that a rare derangement borrows from the others."""

    def __str__(self) -> str:
        prior = ", shared prior" if self.shared else ""
        return f"{'Monotone ridge' if self.monotone else 'Ridge'}{prior} (penalty {self.penalty:g})"


class FittedRidge:
    """Every fit learns from all the stays, so lacking a block is never itself a predictor."""

    def __init__(self, settings: Ridge, stays: PlosCohort) -> None:
        self.settings, self._outcome = settings, stays.outcome
        heights = np.ma.masked_invalid(_heights(stays.values))
        self._means = heights.mean(axis=0).filled(0)
        self._centred = (heights - self._means).filled(0)
        self._coefficients: dict[Mask, Floats] = {}

    def log_odds(self, values: Floats) -> Floats:
        heights, log_odds = np.nan_to_num(_heights(values)), np.empty(len(values))
        for unknown, rows in by_unknown_blocks(values):
            fit = self.without(unknown)
            log_odds[rows] = fit.intercept + heights[rows] @ fit.weights
        return log_odds

    def without(self, masked: Mask) -> Fit:
        if masked not in self._coefficients:
            self._coefficients[masked] = self._solve(masked)
        intercept, *weights = self._coefficients[masked].tolist()
        return Fit(masked, intercept - float(self._means @ weights), tuple(weights))

    def _solve(self, masked: Mask) -> Floats:
        """The intercept, then a weight for each ramp: 0 if it is masked or never varies."""
        varies = np.ptp(self._centred, axis=0) > 0
        used = np.append(True, varies & [BLOCK_OF.get(ramp.input) not in masked for ramp in RAMPS])
        design = np.column_stack([np.ones(len(self._outcome)), self._centred])[:, used]
        effects = np.append(Effect.EITHER, _EFFECTS)[used]
        precision = np.diag(np.append(0, np.ones(len(effects) - 1)))
        if self.settings.shared and effects.any():
            precision -= np.outer(effects, effects) / (effects @ effects)
        signs = effects * self.settings.monotone
        coefficients = np.zeros(len(used))
        coefficients[used] = _most_probable(
            design, self._outcome, self.settings.penalty * precision, signs
        )
        return coefficients


def _heights(values: Floats) -> Floats:
    """`Ramp.height`, for every stay and ramp at once."""
    return np.asarray(np.clip((values[:, _COLUMNS] - _STARTS) / (_ENDS - _STARTS), 0, 1))


def _most_probable(design: Floats, outcome: Floats, precision: Floats, signs: Floats) -> Floats:
    # Solving for weights in units of their rough standard errors takes a third of the steps.
    unit = 1 / np.sqrt((design**2).sum(axis=0) * outcome.var() + np.diag(precision))

    def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        weights = scaled * unit
        log_odds, pull = design @ weights, precision @ weights
        loss = np.logaddexp(0, log_odds).sum() - outcome @ log_odds + weights @ pull / 2
        return loss, ((expit(log_odds) - outcome) @ design + pull) * unit

    bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    found = minimize(
        loss_and_gradient, np.zeros(len(unit)), jac=True, method="L-BFGS-B", bounds=bounds
    )
    return np.asarray(found.x * unit)
