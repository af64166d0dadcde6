"""Observed against predicted risk: slope, intercept, a flexible curve, and its distance (ECI)."""

import numpy as np
from scipy import sparse

from training.stats import resampling
from training.stats.regression import Floats, expit, fit_many, logit, with_intercept

NODES = 256
BAND_RESAMPLES = 200
KNOTS = (0.05, 0.35, 0.65, 0.95)


class Calibration:
    """Fits that cost the same however many stays there are.

    Each stay is shared between the two nodes on either side of its log-odds. The likelihood is
    smooth, so fitting the nodes agrees with fitting the stays to about four decimals.
    """

    def __init__(self, outcome: Floats, risk: Floats) -> None:
        log_odds = logit(risk)
        self.nodes = np.linspace(log_odds.min(), log_odds.max(), NODES)
        self._varies = bool(np.ptp(log_odds))
        position = np.interp(log_odds, self.nodes, np.arange(NODES))
        below = np.minimum(position.astype(int), NODES - 2)
        share = position - below
        rows = below + NODES * outcome.astype(int)
        self._tally = sparse.csr_array(
            (np.r_[1 - share, share], (np.r_[rows, rows + 1], np.tile(np.arange(len(risk)), 2))),
            shape=(2 * NODES, len(risk)),
        )
        self._spline = _natural_spline(self.nodes, np.unique(np.quantile(log_odds, KNOTS)))

    def metrics(self, weights: Floats) -> dict[str, Floats]:
        events, totals = self._counts(weights)
        line = fit_many(with_intercept(self.nodes), events, totals)
        shift = fit_many(np.ones((NODES, 1)), events, totals, offset=self.nodes)
        gap = self._observed(events, totals) - expit(self.nodes)
        return {
            # Van Hoorde et al., J Biomed Inform 2015;54:283.
            "eci": 100 * (totals * gap**2).sum(axis=1) / totals.sum(axis=1),
            "slope": np.where(line.converged & self._varies, line.coefficients[:, 1], np.nan),
            "intercept": np.where(shift.converged, shift.coefficients[:, 0], np.nan),
        }

    def curve(self) -> tuple[Floats, Floats]:
        """Return predicted risks, and the risk that was observed at each."""
        everyone = np.ones((self._tally.shape[1], 1))
        return expit(self.nodes), self._observed(*self._counts(everyone))[0]

    def band(self) -> Floats:
        """Return the two edges of the curve's pointwise 95 % band."""
        blocks = resampling.weights(self._tally.shape[1], None, BAND_RESAMPLES)
        curves = np.vstack([self._observed(*self._counts(block)) for block in blocks])
        return np.asarray(np.quantile(curves, (0.025, 0.975), axis=0))

    def _counts(self, weights: Floats) -> tuple[Floats, Floats]:
        others, events = np.split((self._tally @ weights).T, 2, axis=1)
        return events, events + others

    def _observed(self, events: Floats, totals: Floats) -> Floats:
        design = self._spline if self._varies else self._spline[:, :1]
        return expit(fit_many(design, events, totals).coefficients @ design.T)


def _natural_spline(x: Floats, knots: Floats) -> Floats:
    """The basis of Hastie, Tibshirani and Friedman (2009), equations 5.4 and 5.5."""
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    steps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return with_intercept(x, steps[:, :-1] - steps[:, -1:])
