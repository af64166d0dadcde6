"""The patient's place on the GRACE-ICU nomogram."""

from math import ceil, inf
from typing import NamedTuple

from cds_service.pages.scale import Scale, Tick
from scoring.assessment import GraceInput, GraceScore
from scoring.grace import wording
from scoring.grace.model import AXES, PAPER_CUT_OFF, Nomogram, Term
from scoring.logistic import logit
from scoring.wording import figures

ROOM_FOR_LABELS = 5
RISK_TICKS = (0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
LOG_ODDS = Scale(logit(0.003), logit(0.99))


class Line(NamedTuple):
    """One input's axis, with all axes on the same scale of points."""

    ends: list[Tick]
    reference: float
    patient: float


class NomogramRow(NamedTuple):
    name: str
    label: str
    used: GraceInput
    is_driver: bool
    line: Line | None
    arithmetic: str
    points: float
    """Rounded as shown. The total that is shown is the sum of these."""


class NomogramTotal(NamedTuple):
    """Points above the line, and the risk that they mean below it."""

    points: list[Tick]
    risks: list[Tick]
    cut_off: float
    patient: float


def rows(score: GraceScore, model: Nomogram | None) -> list[NomogramRow]:
    """Drivers come first. Without the model that made the score, there are no axes to draw."""
    ranks = {name: rank for rank, name in enumerate(score.drivers, 1)}
    lines = _lines(score, model) if model else {}
    return [
        NomogramRow(
            name,
            AXES[name].label,
            used,
            name in ranks,
            lines.get(name),
            _arithmetic(model.terms[name], used.value) if model else "",
            round(used.points, 2),
        )
        for name, used in sorted(score.inputs.items(), key=lambda pair: ranks.get(pair[0], inf))
    ]


def _arithmetic(term: Term, value: float) -> str:
    """Return how the points are worked out, written so that the weight is positive."""
    weight, used, origin = (f"{round(n, 4):g}" for n in (abs(term.weight), value, term.origin))
    if term.weight < 0:
        return f"{weight} × ({origin} − {used})"
    return f"{weight} × ({used} − {origin})" if term.origin else f"{weight} × {used}"


def total(score: GraceScore, model: Nomogram) -> NomogramTotal:
    points = (
        Tick(LOG_ODDS.at(model.intercept + model.slope * mark), str(mark))
        for mark in range(0, 400, 20)
    )
    return NomogramTotal(
        points=[tick for tick in points if 0 < tick.at < 100],
        risks=[Tick(LOG_ODDS.at(logit(risk)), figures.percent(risk)) for risk in RISK_TICKS],
        cut_off=LOG_ODDS.at(logit(PAPER_CUT_OFF)),
        patient=LOG_ODDS.at(model.intercept + model.slope * score.points),
    )


def _lines(score: GraceScore, model: Nomogram) -> dict[str, Line]:
    # The note's axis is so long that it would squeeze the rest, so it is cut where they end.
    reached = [used.points for used in score.inputs.values()] + [
        term.points(end)
        for name, term in model.terms.items()
        if name != "note_score"
        for end in AXES[name].span
    ]
    scale = Scale(min(0, *reached), 10 * ceil(max(reached) / 10))
    return {
        name: _line(name, model.terms[name], used, scale) for name, used in score.inputs.items()
    }


def _line(name: str, term: Term, used: GraceInput, scale: Scale) -> Line:
    axis = AXES[name]
    low, high = axis.span
    if term.points(high) > scale.end:
        high = term.origin + scale.end / term.weight
    ends = [Tick(scale.at(term.points(end)), wording.value(name, end)) for end in (low, high)]
    # A site's refit can shrink an axis to nothing.
    if abs(ends[1].at - ends[0].at) < ROOM_FOR_LABELS:
        ends = [end._replace(label="") for end in ends]
    return Line(sorted(ends), scale.at(term.points(axis.reference)), scale.at(used.points))
