"""GRACE-ICU (Liu et al., npj Digital Medicine 2025): the nomogram, and its link to risk."""

from collections.abc import Iterable, Mapping
from functools import reduce
from math import inf
from operator import add
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from scoring.assessment import (
    Basis,
    Cause,
    Feature,
    GraceInput,
    GraceScore,
    NoteModelKind,
    NoteScore,
    Unscored,
)
from scoring.chart import Chart, Stay
from scoring.doubt import with_doubt
from scoring.eligibility import FROM_GRACE_ICU, exclusion_reason
from scoring.features import Features
from scoring.features.charlson import age_points
from scoring.grace.inputs import REQUIRED, obstacle, structured_inputs
from scoring.logistic import expit
from scoring.risk import ChartedDay

if TYPE_CHECKING:
    import numpy as np

Values = TypeVar("Values", float, "np.typing.NDArray[np.float64]")
"""One patient's value, or a cohort's."""

NEUTRAL_NOTE_SCORE = 1.5
"""The cohort's 15 % mortality. A score of 0 would give a third of the true risk."""
PAPER_CUT_OFF = 0.0996
SMALLEST_DRIVER_POINTS = 0.5

_GROUP_NAMES = {
    Cause.UNDER_65: "under 65",
    Cause.ELECTIVE: "elective",
    Cause.READMISSION: "readmitted",
}
_VITALS = [
    name.replace("_mean", statistic)
    for name in REQUIRED
    if name.endswith("_mean")
    for statistic in ("_mean", "_min", "_max")
]


class Axis(Struct, frozen=True):
    """How an input is shown and judged, whatever weight a model gives it."""

    label: str
    unit: str
    span: tuple[float, float]
    """The ends of the nomogram's axis."""
    reference: float
    """The reference patient's value."""
    normal: tuple[float, float]
    """A value in this range is never a driver."""
    usual: tuple[float, float] | None = None
    """What an assumed value might well have been."""


AXES = {
    "note_score": Axis("Admission note", "", (0, 10), 1.5, (0, 1.5), (0, 4)),
    "shock_index": Axis("Shock index", "", (0.2, 1.8), 0.6, (0, 0.7)),
    "code_status": Axis("Limited code status", "", (0, 1), 0, (0, 0), (0, 1)),
    "bedbound": Axis("Bedbound", "", (0, 1), 0, (0, 0), (0, 1)),
    "ventilation": Axis("Mechanical ventilation", "", (0, 1), 0, (0, 0), (0, 1)),
    "lactate": Axis("Highest lactate", "mmol/L", (0, 24), 1, (0, 2), (0, 4)),
    "charlson": Axis("Charlson index", "", (2, 20), age_points(65), (0, age_points(71)), (4, 9)),
    "respiratory_rate": Axis("Mean respiratory rate", "/min", (5, 45), 16, (0, 20)),
    "temperature": Axis("Mean temperature", "°C", (31, 40), 37, (36, inf)),
    "gcs": Axis("Lowest GCS", "", (3, 15), 15, (15, 15)),
    "braden": Axis("Lowest Braden score", "", (6, 24), 21, (19, 23), (10, 19)),
}


class Term(Struct, frozen=True):
    """One axis of the nomogram (Fig. 2)."""

    weight: float
    origin: float = 0.0

    def points(self, value: Values) -> Values:
        return self.weight * (value - self.origin) + 0.0  # adding zero turns -0.0 into 0.0


class Nomogram(Struct, frozen=True):
    """logit(risk) = intercept + slope x points."""

    terms: dict[str, Term]
    intercept: float
    slope: float

    def points(self, values: Mapping[str, Values]) -> Values:
        """Return the total over the inputs given."""
        return reduce(add, (t.points(values[n]) for n, t in self.terms.items() if n in values))

    def log_odds(self, values: Mapping[str, Values]) -> Values:
        return self.intercept + self.slope * self.points(
            {name: values[name] for name in self.terms}
        )

    def risk(self, values: Mapping[str, float]) -> float:
        return expit(self.log_odds(values))


class Link(Struct, frozen=True, kw_only=True):
    """Beyond the paper's patients or day: logit(risk) = the day's intercept + slope x points."""

    group: tuple[Cause, ...] = ()
    """As `group_of` gives it. Empty for the paper's own cohort, whose day 1 needs no link."""
    intercepts: dict[int, float]
    """By ICU day."""
    slope: float
    calibrated: bool = False


def group_of(stay: Stay) -> tuple[Cause, ...]:
    """Return every one of the paper's exclusions that applies to a stay."""
    chart = Chart(stay=stay)
    return tuple(exclusion.cause for exclusion in FROM_GRACE_ICU if exclusion.applies(chart))


def group_name(group: Iterable[Cause]) -> str:
    """Name the patients to whom just these of the paper's exclusions apply."""
    return " and ".join(_GROUP_NAMES[cause] for cause in group)


def neutral_note(remark: str) -> NoteScore:
    return NoteScore(NoteModelKind.NONE, NEUTRAL_NOTE_SCORE, remark=remark)


class GraceModel(Struct, frozen=True, kw_only=True):
    """The published model, or a site's recalibration or refit of it."""

    version: str
    nomogram: Nomogram
    structured: Nomogram | None = None
    """A fit without the note. With none, the note score is held at its neutral value."""
    calibrated: bool = False
    note_version: str | None = None
    """The note model that the note's weight was fitted on. No other may be served with it."""
    links: tuple[Link, ...] = ()

    def for_day(self, stay: Stay, day: int) -> Self | None:
        """Return the model that turns this patient's points on that day into a risk, if any."""
        group = group_of(stay)
        if day == 1 and not group:
            return self
        for link in self.links:
            if link.group == group and day in link.intercepts:
                nomogram = replace(self.nomogram, intercept=link.intercepts[day], slope=link.slope)
                return replace(self, nomogram=nomogram, structured=None, calibrated=link.calibrated)
        return None

    def exclusion(self, stay: Stay, day: int) -> Unscored | None:
        if self.for_day(stay, day):
            return None
        has_link = any(link.group == group_of(stay) for link in self.links)
        outside = None if has_link else exclusion_reason(Chart(stay=stay), FROM_GRACE_ICU)
        return outside or Unscored(Cause.DAY_NOT_COVERED, f"the model is not fitted for day {day}")

    def estimate(self, day: ChartedDay) -> GraceScore | Unscored:
        chart, features = day.chart, day.features
        model = self.for_day(chart.stay, chart.day)
        assert model, "an excluded stay or day is never estimated"
        note = obstacle(chart, features) or self._note(day)
        if isinstance(note, Unscored):
            return note

        def score(features: Features) -> GraceScore | Unscored:
            inputs = structured_inputs(features)
            return inputs if isinstance(inputs, Unscored) else model.score(inputs, note)

        result = with_doubt(score, features, day.alternatives, model.mark_doubts)
        vitals = {name: features[name].value for name in _VITALS if name in features}
        return result if isinstance(result, Unscored) else replace(result, vitals=vitals)

    def score(self, structured_inputs: Mapping[str, Feature], note: NoteScore) -> GraceScore:
        has_note = note.model is not NoteModelKind.NONE
        basis = Basis.MEASURED if has_note else Basis.ASSUMED
        features = {"note_score": Feature(note.score, basis, note.evidence), **structured_inputs}
        values = {name: feature.value for name, feature in features.items()}
        inputs = {name: self._input(name, features[name]) for name in self.nomogram.terms}
        without_note = values | {"note_score": NEUTRAL_NOTE_SCORE}
        return GraceScore(
            risk=self.nomogram.risk(values),
            points=self.nomogram.points(values),
            structured_risk=(self.structured or self.nomogram).risk(without_note),
            note=note,
            inputs=inputs,
            drivers=_drivers(inputs),
            risk_range=self._risk_range(inputs, note),
            calibrated=self.calibrated,
        )

    def mark_doubts(self, score: GraceScore, others: list[GraceScore]) -> GraceScore:
        """Mark the inputs that differ in `others`, the scores that unread rows allow."""
        inputs = dict(score.inputs)
        for name, used in score.inputs.items():
            possible = {used.value, *(other.inputs[name].value for other in others)}
            if len(possible) > 1:
                span = min(possible), max(possible)
                inputs[name] = replace(used, basis=Basis.UNREAD, possible=span)
        return replace(score, inputs=inputs, risk_range=self._risk_range(inputs, score.note))

    def _note(self, day: ChartedDay) -> NoteScore | Unscored:
        """A note that exists must be scored, unless the model gives the note no weight."""
        note = day.score_note()
        if isinstance(note, Unscored) and not self.nomogram.terms["note_score"].weight:
            return neutral_note(note.reason)
        return note

    def _input(self, name: str, feature: Feature) -> GraceInput:
        term = self.nomogram.terms[name]
        points = term.points(feature.value)
        excess = points - term.points(AXES[name].reference)
        return GraceInput(
            feature.value,
            feature.basis,
            feature.evidence,
            feature.method,
            feature.estimation,
            points=points,
            excess_points=excess,
        )

    def _risk_range(self, inputs: dict[str, GraceInput], note: NoteScore) -> tuple[float, float]:
        best = {name: used.value for name, used in inputs.items()}
        worst = dict(best)
        for name, used in inputs.items():
            is_gap = used.basis.assumed and not (name == "note_score" and note.is_off)
            if is_gap and (usual := used.possible or AXES[name].usual):
                candidates = sorted((*usual, used.value), key=self.nomogram.terms[name].points)
                best[name], worst[name] = candidates[0], candidates[-1]
        return self.nomogram.risk(best), self.nomogram.risk(worst)


def _drivers(inputs: dict[str, GraceInput]) -> tuple[str, ...]:
    def drives(name: str) -> bool:
        used, (low, high) = inputs[name], AXES[name].normal
        abnormal = not used.basis.assumed and not low <= used.value <= high
        return abnormal and used.excess_points >= SMALLEST_DRIVER_POINTS

    return tuple(sorted(filter(drives, inputs), key=lambda name: -inputs[name].excess_points))


# The slope follows from the printed weights. The intercept rests on the paper's one worked example.
PUBLISHED = GraceModel(
    version="published-2025",
    nomogram=Nomogram(
        terms={
            "note_score": Term(10),
            "shock_index": Term(20.0938, origin=0.2),
            "code_status": Term(8.9542),
            "bedbound": Term(6.1566),
            "ventilation": Term(3.0519),
            "lactate": Term(1.5848),
            "charlson": Term(1.5648, origin=2),
            "respiratory_rate": Term(0.9605, origin=5),
            "temperature": Term(-3.3721, origin=40),
            "gcs": Term(-1.6394, origin=15),
            "braden": Term(-1.0715, origin=24),
        },
        intercept=-7.7555,
        slope=0.067325,
    ),
)
