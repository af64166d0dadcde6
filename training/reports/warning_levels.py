"""Whom a warning at a given risk would reach: overall, by level and by subgroup."""

import polars as pl
from matplotlib.axes import Axes

from training.reports import figures
from training.reports.report import Cell, ReportBlock, Table
from training.reports.subgroups import subgroups
from training.reports.validation import Validation
from training.stats.metrics import Estimate, proportion

LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
WARNINGS, SENSITIVITY, PPV = "Warnings per 100 stays", "Sensitivity, %", "PPV, %"
_NOTE = "A stay is warned of when its risk reaches the level. Intervals are Wilson's."


def at_level(validation: Validation, lowest: float) -> dict[str, Cell]:
    stays, events, warned, found = _counts(validation, lowest)
    return {
        "Warned": warned,
        "Events found": found,
        WARNINGS: _percent(warned, stays),
        SENSITIVITY: _percent(found, events),
        PPV: _percent(found, warned),
        "Specificity, %": _percent(stays - events - warned + found, stays - events),
    }


def in_words(validation: Validation) -> str:
    if not (warning := validation.warning):
        return ""
    words = f"At the {warning} warning level {_reach(validation, warning.lowest)}."
    if "comfort_care" in validation.table.columns:
        with_cards = validation.where(pl.col("comfort_care").ne_missing("yes"))
        if 0 < len(with_cards.table) < len(validation.table):
            words += (
                f" Patients on comfort measures ({len(validation.table) - len(with_cards.table):,})"
                f" get no card, and without them {_reach(with_cards, warning.lowest)}."
            )
    return words


def _reach(validation: Validation, lowest: float) -> str:
    stays, events, warned, found = _counts(validation, lowest)
    come_true = f"; {found / warned:.0%} of its warnings come true" if warned else ""
    return (
        f"it warns of {100 * warned / stays:.0f} in 100 stays, and finds {found:,} of the "
        f"{events:,} with the outcome{come_true}"
    )


def warning_blocks(validation: Validation) -> list[ReportBlock]:
    own = validation.warning
    levels = sorted({*LEVELS, own.level} if own else LEVELS)
    groups = {n: validation.where(c) for n, c in subgroups(validation.table).items()}

    def by_group(level: float) -> list[dict[str, Cell]]:
        return [{"Subgroup": n, **g.counts(), **at_level(g, level)} for n, g in groups.items()]

    overall = [{"Level": _label(level), **at_level(validation, level)} for level in levels]
    every = [{"Level": _label(level), **row} for level in levels for row in by_group(level)]
    blocks: list[ReportBlock] = []
    if own:
        rows = [{"Subgroup": "All", **validation.counts(), **at_level(validation, own.lowest)}]
        rounded = f" Cards round, so they warn from {own.lowest:.1%}." * (own.lowest != own.level)
        blocks.append(Table(f"Warnings at {own}", rows + by_group(own.lowest), _NOTE + rounded, 1))
    blocks.append(Table("Warnings, by level", overall, _NOTE, digits=1))
    if validation.has_curves:
        blocks.append(
            figures.draw(
                "Choosing a warning level",
                lambda axes: _paint(axes, levels, overall, own.level if own else None),
                note="Bands are 95 % intervals.",
                wide=True,
                height=3.2,
            )
        )
    return [*blocks, Table("Warnings at every level, by subgroup", every, _NOTE, 1, folded=True)]


def _counts(validation: Validation, level: float) -> tuple[int, int, int, int]:
    """Return the stays, the events, the warnings, and the warnings that came true."""
    events, warned = validation.events, validation.column(validation.subject) >= level
    return len(events), int(events.sum()), int(warned.sum()), int(events[warned].sum())


def _percent(count: int, total: int) -> Estimate:
    return proportion(count, total).times(100)


def _label(level: float) -> str:
    return f"{100 * level:g}%"


def _paint(axes: Axes, levels: list[float], rows: list[dict[str, Cell]], own: float | None) -> None:
    series = {name: [row[name] for row in rows] for name in (SENSITIVITY, PPV, WARNINGS)}
    for name, estimates, style in figures.styled(series):
        value, low, high = zip(*((e.value, e.low, e.high) for e in estimates), strict=True)
        axes.plot(levels, value, label=name, marker="o", markersize=3, **style)
        axes.fill_between(levels, low, high, color=style["color"], alpha=0.12, linewidth=0)
    if own:
        axes.axvline(own, color=figures.GREY, linewidth=0.8, label="The warning level")
    axes.set(xlabel="Warn from this risk", ylim=(0, 100))
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
