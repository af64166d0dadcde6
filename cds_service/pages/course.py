"""The course of a risk over the days of a stay, as a small plot."""

from math import ceil
from typing import NamedTuple

from cds_service.pages.scale import Scale, Tick
from cds_service.pages.stay_view import StayView
from cds_service.shown import Estimate
from scoring.risks import Risk
from scoring.wording import figures

HEADROOM = 0.05


class Mark(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    estimate: Estimate


class CoursePlot(NamedTuple):
    days: list[Tick]
    marks: dict[int, Mark]
    """By day. No line joins them across a day that has no number."""
    levels: list[Tick]
    warning: Tick


def plots(stay: StayView) -> dict[Risk, CoursePlot]:
    latest = stay.latest.estimates
    return {risk: _plot(stay, each) for risk, each in latest.items() if len(each.course) > 1}


def _plot(stay: StayView, latest: Estimate) -> CoursePlot:
    found = (day.shown.estimates.get(latest.risk) for day in stay.days.values())
    estimates, last_day = list(filter(None, found)), max(latest.course)
    highest = max(latest.warning_level, *(each.text.risk_range[1] for each in estimates))
    top = min(ceil(10 * (highest + HEADROOM)) / 10, 1)
    across, up = Scale(0.5, last_day + 0.5), Scale(top, 0)
    return CoursePlot(
        days=[Tick(across.at(day), str(day)) for day in range(1, last_day + 1)],
        marks={
            each.day: Mark(
                across.at(each.day),
                up.at(each.score.risk),
                up.at(each.text.risk_range[0]),
                up.at(each.text.risk_range[1]),
                each,
            )
            for each in estimates
        },
        levels=[Tick(up.at(level), f"{level:.0%}") for level in (0, top)],
        warning=Tick(up.at(latest.warning_level), figures.percent(latest.warning_level)),
    )
