"""A nomogram, drawn as in the paper's Fig. 2."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from scoring.grace.model import AXES, Nomogram
from training.reports import figures
from training.reports.report import Figure
from training.stats.regression import Floats, logit

RISKS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99])


def nomogram_figure(title: str, nomogram: Nomogram) -> Figure:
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
