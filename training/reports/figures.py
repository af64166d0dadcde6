"""Plots for reports: a canvas in the house style, and the four curves of a validation."""

import io
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import precision_recall_curve, roc_curve

from training.reports.report import FIGURE_CREATOR, Figure
from training.stats import metrics
from training.stats.calibration_curve import Calibration
from training.stats.metrics import Estimate
from training.stats.regression import Floats

# Okabe and Ito's colours, which colour-blind readers can tell apart; dashes help in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("-", "--", "-.", ":")
GREY = "#8a96a3"
TALL = 4.9
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "icu-risk",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw(
    title: str,
    paint: Callable[[Axes], object],
    *,
    note: str = "",
    wide: bool = False,
    height: float = 4.2,
) -> Figure:
    with matplotlib.rc_context(STYLE):
        canvas = matplotlib.figure.Figure((10.4 if wide else 5.2, height), layout="constrained")
        paint(canvas.add_subplot())
        svg = io.StringIO()
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": FIGURE_CREATOR})
    return Figure(title, svg.getvalue(), note, wide)


def curves(
    outcome: Floats, risks: Mapping[str, Floats], recalibrated: Mapping[str, Floats]
) -> list[Figure]:
    """Return ROC, precision-recall, calibration and decision curves. The first model stands out."""
    name, subject = next(iter(risks.items()))
    alike = {f"{n}, recalibrated": risk for n, risk in recalibrated.items()} | {name: subject}
    return [
        draw("ROC curve", lambda axes: _roc(axes, outcome, risks)),
        draw("Precision and recall", lambda axes: _precision_recall(axes, outcome, risks)),
        calibration_plot("Calibration", outcome, risks),
        draw(
            "Decision curve",
            lambda axes: _decision(axes, outcome, alike),
            note="Net benefit of acting on every patient whose risk reaches the threshold. To be "
            "compared alike, every model is recalibrated to these stays.",
            height=TALL,
        ),
    ]


def calibration_plot(title: str, outcome: Floats, risks: Mapping[str, Floats]) -> Figure:
    return draw(
        title,
        lambda axes: _calibration(axes, outcome, risks),
        note="Curves are splines over the central 98 % of the risks. The first model also has its "
        "95 % band, equal-sized groups with Wilson intervals, and a histogram of its risks.",
        height=TALL,
    )


def forest(
    title: str,
    estimates: Mapping[str, Estimate],
    label: str,
    *,
    reference: float | None = None,
    log: bool = False,
) -> Figure:
    """Estimates with their intervals, one to a line."""

    def paint(axes: Axes) -> None:
        for line, estimate in enumerate(estimates.values()):
            axes.plot([estimate.low, estimate.high], [line, line], color=COLOURS[0])
            axes.plot(estimate.value, line, "o", color=COLOURS[0], markersize=5)
        if reference is not None:
            axes.axvline(reference, color=GREY, linewidth=0.8)
        if log:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set_yticks(range(len(estimates)), list(estimates))
        axes.set(xlabel=label, ylim=(len(estimates) - 0.5, -0.5))

    return draw(title, paint, height=0.9 + 0.24 * len(estimates))


def styled(series: Mapping[str, Any]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Yield each named series with the style of its line, for as long as the colours last."""
    for rank, (name, colour, dash) in enumerate(zip(series, COLOURS, cycle(DASHES))):
        style = {"color": colour, "linestyle": dash, "linewidth": 1.2 if rank else 2}
        yield name, series[name], style | {"zorder": 2 if rank else 3}


def _roc(axes: Axes, outcome: Floats, risks: Mapping[str, Floats]) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for name, risk, style in styled(risks):
        false, true, _ = roc_curve(outcome, risk)
        axes.plot(false, true, label=f"{name} ({metrics.auroc(outcome, risk):.3f})", **style)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    axes.legend(loc="lower right")


def _precision_recall(axes: Axes, outcome: Floats, risks: Mapping[str, Floats]) -> None:
    axes.axhline(outcome.mean(), color=GREY, linewidth=0.8)
    for name, risk, style in styled(risks):
        precision, recall, _ = precision_recall_curve(outcome, risk)
        axes.plot(recall[:-1], precision[:-1], drawstyle="steps-post", label=name, **style)
    axes.set(xlabel="Recall (sensitivity)", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.01))
    axes.legend(loc="upper right")


def _calibration(axes: Axes, outcome: Floats, risks: Mapping[str, Floats]) -> None:
    first = next(iter(risks.values()))
    for name, risk, style in styled(risks):
        calibration = Calibration(outcome, risk)
        predicted, observed = calibration.curve()
        low, high = np.quantile(risk, (0.01, 0.99))
        central = (predicted >= low) & (predicted <= high)
        axes.plot(predicted[central], observed[central], label=name, **style)
        if risk is first:
            band = calibration.band()[:, central]
            axes.fill_between(predicted[central], *band, color=COLOURS[0], alpha=0.15, linewidth=0)
    cuts = np.quantile(first, np.linspace(0, 1, np.clip(len(first) // 40, 2, 10) + 1)[1:-1])
    groups = np.digitize(first, cuts)
    for group in (groups == number for number in np.unique(groups)):
        rate, mean = metrics.proportion(outcome[group].sum(), group.sum()), first[group].mean()
        axes.plot([mean, mean], [rate.low, rate.high], color=COLOURS[0], linewidth=0.7)
        axes.plot(mean, rate.value, "o", color=COLOURS[0], markersize=4)
    top = min(max(axes.get_xlim()[1], axes.get_ylim()[1]), 1)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, zorder=1)
    axes.set(ylabel="Observed", xlim=(0, top), ylim=(0, top))
    axes.tick_params(labelbottom=False)
    axes.legend(loc="upper left")
    below = axes.inset_axes((0, -0.27, 1, 0.22), sharex=axes)
    below.hist(
        [first[outcome == 1], first[outcome == 0]],
        np.linspace(0, 1, 51).tolist(),
        stacked=True,
        color=["#1c2733", "#c3ccd5"],
        label=["With the outcome", "Without"],
    )
    below.set(xlabel="Predicted risk", ylabel="Stays")
    below.legend(loc="upper right", borderpad=0)


def _decision(axes: Axes, outcome: Floats, risks: Mapping[str, Floats]) -> None:
    rate = float(outcome.mean())
    thresholds = np.linspace(0.01, np.clip(4 * rate, 0.5, 0.9), 90)
    for name, risk, style in styled(risks):
        axes.plot(thresholds, metrics.net_benefit(outcome, risk, thresholds), label=name, **style)
    everyone = metrics.net_benefit(outcome, np.ones_like(outcome), thresholds)
    axes.plot(thresholds, everyone, color=GREY, linewidth=0.8, label="Act on all")
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle=":", label="Act on none")
    axes.set(xlabel="Threshold", ylabel="Net benefit", ylim=(-0.25 * rate, 1.05 * rate))
    axes.margins(x=0)
    axes.legend(loc="upper right")
