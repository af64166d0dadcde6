"""Whom a warning at a given risk would reach: overall, by level and by subgroup."""

from typing import NamedTuple

from matplotlib.axes import Axes

from training.reports import figures
from training.reports.report import Cell, ReportBlock, Table
from training.reports.validation import Validation, WarningLevel
from training.stats.metrics import Estimate, proportion

LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
WARNINGS, SENSITIVITY, PPV = "Warnings per 100 stays", "Sensitivity, %", "PPV, %"


class WarningCounts(NamedTuple):
    stays: int
    events: int
    warned: int
    found: int
    """The warned stays that had the outcome."""


def count_warnings(validation: Validation, level: WarningLevel) -> WarningCounts:
    events = validation.events
    warned = level.warns(validation.table, validation.subject).to_numpy()
    return WarningCounts(
        len(events), int(events.sum()), int(warned.sum()), int(events[warned].sum())
    )


def at_level(validation: Validation, level: WarningLevel) -> dict[str, Cell]:
    stays, events, warned, found = count_warnings(validation, level)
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
    stays, events, warned, found = count_warnings(validation, warning)
    come_true = f"; {found / warned:.0%} of its warnings come true" if warned else ""
    return (
        f"At the {warning} warning level it warns of {100 * warned / stays:.0f} in 100 stays, and "
        f"finds {found:,} of the {events:,} with the outcome{come_true}."
    )


def warning_blocks(validation: Validation) -> list[ReportBlock]:
    own = validation.warning
    on_cards = own is not None and own.on_cards
    levels = sorted({*LEVELS, own.level} if own else LEVELS)
    tried = [WarningLevel(level, on_cards) for level in levels]
    groups = validation.by_subgroup()
    rule = (
        "As on the cards, a stay is warned of when its rounded percentage reaches the level, and "
        "never on comfort measures."
        if on_cards
        else "A stay is warned of when its risk reaches the level."
    )
    note = f"{rule} Intervals are Wilson's."

    def by_group(level: WarningLevel) -> list[dict[str, Cell]]:
        return [{"Subgroup": n, **g.counts(), **at_level(g, level)} for n, g in groups.items()]

    overall = [{"Level": str(level), **at_level(validation, level)} for level in tried]
    every = [{"Level": str(level), **row} for level in tried for row in by_group(level)]
    blocks: list[ReportBlock] = []
    if own:
        everyone = {"Subgroup": "All", **validation.counts(), **at_level(validation, own)}
        blocks.append(Table(f"Warnings at {own}", [everyone, *by_group(own)], note, digits=1))
    blocks.append(Table("Warnings, by level", overall, note, digits=1))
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
    return [*blocks, Table("Warnings at every level, by subgroup", every, note, 1, folded=True)]


def _percent(count: int, total: int) -> Estimate:
    return proportion(count, total).times(100)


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
