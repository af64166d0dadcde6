"""The bootstrap, as blocks of counts: how often each stay was drawn in each resample."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from training.stats.regression import Floats

BLOCK = 1_000_000
"""Counts held at once, whatever the number of stays."""

# From weights (a row a stay, a column a resample) to each metric's value in each resample.
Statistics: TypeAlias = Callable[[Floats], Mapping[str, Floats]]


def once(statistics: Statistics, stays: int) -> dict[str, float]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: float(value[0]) for name, value in statistics(np.ones((stays, 1))).items()}


def resampled(
    statistics: Statistics, stays: int, patients: ArrayLike | None, resamples: int
) -> dict[str, Floats]:
    """Each metric in the resamples that have it: one with no event has no AUROC."""
    with np.errstate(divide="ignore", invalid="ignore"):
        blocks = [statistics(block) for block in weights(stays, patients, resamples)]
    draws = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return {name: values[np.isfinite(values)] for name, values in draws.items()}


def weights(stays: int, patients: ArrayLike | None, resamples: int) -> Iterator[Floats]:
    owner = np.arange(stays) if patients is None else np.unique(patients, return_inverse=True)[1]
    owners, random = owner.max() + 1, np.random.default_rng(0)
    at_once = max(BLOCK // stays, 1)
    for done in range(0, resamples, at_once):
        counts = np.empty((min(at_once, resamples - done), owners))
        for row in counts:
            row[:] = np.bincount(random.integers(owners, size=owners), minlength=owners)
        yield counts.T[owner]


def interval(value: float, draws: Floats) -> tuple[float, float]:
    """Return the central 95 % of the draws, or nothing if they do not vary.

    Resampling can only raise a distance such as ECI, so the interval is stretched to its estimate.
    """
    low, high = np.quantile(draws, (0.025, 0.975)) if len(draws) else (0, 0)
    return (min(float(low), value), max(float(high), value)) if low < high else (np.nan, np.nan)


def p_value(value: float, draws: Floats) -> float:
    error = draws.std() if len(draws) else 0
    return float(2 * ndtr(-abs(value) / error)) if error else np.nan
