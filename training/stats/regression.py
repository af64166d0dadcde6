"""Logistic regression of many weightings of one design at once, as a bootstrap needs."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats: TypeAlias = NDArray[np.float64]

CERTAIN = 1e-6
"""A risk of exactly 0 or 1 has no log-odds, so it is moved this far inward."""
LONGEST_STEP = 5.0
"""In log-odds. Newton's method overshoots when it starts far from the answer."""
ITERATIONS, TOLERANCE = 40, 1e-7


class Fits(NamedTuple):
    """A row for each weighting. One that separates the outcomes has not `converged`."""

    coefficients: Floats
    converged: NDArray[np.bool_]


def expit(log_odds: Floats) -> Floats:
    return np.asarray(special.expit(log_odds))


def logit(risk: Floats) -> Floats:
    return np.asarray(special.logit(np.clip(risk, CERTAIN, 1 - CERTAIN)))


def deviance(outcome: Floats, log_odds: Floats) -> float:
    return 2 * float((np.logaddexp(0, log_odds) - outcome * log_odds).sum())


def with_intercept(*columns: Floats) -> Floats:
    """Each of `columns` is one column, or a matrix of any number of them."""
    return np.column_stack([np.ones(len(columns[0])), *columns])


def fit_many(design: Floats, events: Floats, totals: Floats, offset: Floats | float = 0) -> Fits:
    """`events` and `totals` have a row for each weighting and a column for each row of `design`."""
    coefficients = np.zeros((len(events), design.shape[1]))
    moving = np.arange(len(events))
    solvable = 1e-10 * np.eye(design.shape[1])
    for _ in range(ITERATIONS):
        risk = expit(coefficients[moving] @ design.T + offset)
        expected = totals[moving] * risk
        gradient = (events[moving] - expected) @ design
        information = (design.T * (expected * (1 - risk))[:, None, :]) @ design
        step = np.linalg.solve(information + solvable, gradient[..., None])[..., 0]
        length = np.abs(step @ design.T).max(axis=1)
        coefficients[moving] += step / np.maximum(length / LONGEST_STEP, 1)[:, None]
        if not len(moving := moving[length > TOLERANCE]):
            break
    return Fits(coefficients, ~np.isin(np.arange(len(events)), moving))


def fit(design: Floats, outcome: Floats, offset: Floats | float = 0) -> Floats:
    """The coefficients of one ordinary, unweighted fit."""
    fits = fit_many(design, outcome[None], np.ones((1, len(outcome))), offset)
    return np.asarray(fits.coefficients[0])


def fit_intercept(outcome: Floats, log_odds: Floats) -> float:
    """Return what must be added to these log-odds for the mean risk to equal the event rate."""
    return float(fit(np.ones((len(outcome), 1)), outcome, log_odds)[0])
