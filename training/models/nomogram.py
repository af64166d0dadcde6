"""Nomograms over whole tables: their risks, a refit of their weights, and their picture."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from scoring.grace.model import AXES, PUBLISHED, Nomogram, Term
from training.reports import figures
from training.reports.report import Figure
from training.stats.metrics import shortfall
from training.stats.regression import Floats, expit, fit, logit, with_intercept
from training.tables.columns import DIED, deaths, inputs

RISKS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99])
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


def picture(title: str, nomogram: Nomogram) -> Figure:
    return figures.draw(
        title,
        lambda axes: _paint(axes, nomogram),
        note="Read each input's points from the top scale, add them up, and read the risk under "
        "the total. An input with no weight has no line.",
        wide=True,
        height=6.6,
    )


def _paint(axes: Axes, nomogram: Nomogram) -> None:
    terms = {name: term for name, term in nomogram.terms.items() if term.weight}
    longest = max(term.points(end) for name, term in terms.items() for end in AXES[name].span)
    width = 10 * ceil(longest / 10)
    ticks = _ticks(0, width, 12)
    scales = {"Points": (ticks, [f"{tick:g}" for tick in ticks])}
    for name, term in terms.items():
        low, high = AXES[name].span
        room = abs(term.weight) * (high - low) / width
        values = (low, high) if high == 1 else (low, *_inner_ticks(low, high, room), high)
        words = ["no", "yes"] if high == 1 else [f"{value:g}" for value in values]
        label = ", ".join(filter(None, (AXES[name].label, AXES[name].unit)))
        scales[label] = (np.array([term.points(value) for value in values]), words)
    totals = (logit(RISKS) - nomogram.intercept) / nomogram.slope
    start, squeeze = totals[0], width / np.ptp(totals)
    ticks = _ticks(totals[0], totals[-1], 14)
    scales["Total points"] = ((ticks - start) * squeeze, [f"{tick:g}" for tick in ticks])
    scales["Risk of death"] = ((totals - start) * squeeze, [f"{risk:.0%}" for risk in RISKS])
    for line, (places, words) in enumerate(scales.values()):
        colour = figures.COLOURS[0] if 0 < line <= len(terms) else "black"
        axes.plot(places, [line] * len(places), "|-", color=colour, linewidth=1)
        crowded = np.ptp(places) < 0.03 * width
        for place, word in zip(places, words, strict=True):
            side = ("right" if place == places.min() else "left") if crowded else "center"
            axes.text(place, line - 0.2, word, ha=side, fontsize=8)
    axes.set_yticks(range(len(scales)), list(scales))
    axes.set(ylim=(len(scales) - 0.5, -0.8), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _ticks(low: float, high: float, most: int) -> Floats:
    ticks = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))
    return np.asarray(ticks[(ticks >= low) & (ticks <= high)])


def _inner_ticks(low: float, high: float, room: float) -> list[float]:
    """Round values that stand clear of both ends, on a scale with this share of the width."""
    clear = 0.035 * (high - low) / room
    return [t for t in _ticks(low, high, max(int(22 * room), 1)) if low + clear < t < high - clear]
