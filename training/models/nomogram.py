"""Nomograms over whole tables: their risks, and a refit of their weights."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from scoring.grace.model import AXES, PUBLISHED, Nomogram, Term
from training.stats.metrics import shortfall
from training.stats.regression import Floats, expit, fit, with_intercept
from training.tables.columns import DIED, deaths, inputs

PAPER = PUBLISHED.nomogram
FEWEST_TO_WEIGH = 10


def columns(table: pl.DataFrame, names: Sequence[str]) -> dict[str, Floats]:
    return dict(zip(names, inputs(table, names).T, strict=True))


def risks(nomogram: Nomogram, table: pl.DataFrame) -> Floats:
    return expit(nomogram.log_odds(columns(table, list(nomogram.terms))))


def can_weigh(values: Floats, outcome: Floats) -> bool:
    """An input is estimable only if enough of both outcomes differ from its commonest value."""
    levels, counts = np.unique(values, return_counts=True)
    return shortfall(outcome[values != levels[counts.argmax()]], DIED, FEWEST_TO_WEIGH) is None


def refit(table: pl.DataFrame, names: Sequence[str] = tuple(AXES)) -> Nomogram:
    """Maximum likelihood, on the published scale of points.

    A card must never say that a lower GCS is safer. So an input that these stays cannot weigh,
    or that they weigh against the paper's direction, keeps its published weight. The note's
    weight belongs to the authors' note model: another earns from zero up to that.
    """
    published = np.array([PAPER.terms[name].weight for name in names])
    values = PAPER.slope * (inputs(table, names) - [PAPER.terms[name].origin for name in names])
    outcome, is_note = deaths(table), np.array([name == "note_score" for name in names])
    free = np.array([can_weigh(column, outcome) for column in values.T])
    weights = np.where(is_note, 0, published)
    while True:
        offset = values[:, ~free] @ weights[~free]
        intercept, *weights[free] = fit(with_intercept(values[:, free]), outcome, offset)
        share = weights / published
        if not (wrong := free & ((share <= 0) | (is_note & (share > 1)))).any():
            break
        worst = np.where(wrong, share, np.inf).argmin()
        weights[worst] = 0 if is_note[worst] and share[worst] <= 0 else published[worst]
        free[worst] = False
    terms = {
        name: Term(round(float(weight), 4), PAPER.terms[name].origin)
        for name, weight in zip(names, weights, strict=True)
    }
    return Nomogram(terms, round(float(intercept), 4), PAPER.slope)
