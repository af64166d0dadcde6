"""A day's trends, each with the values that a model took from it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cds_service.pages.scale import Scale, Tick
from scoring.assessment import Feature
from scoring.chart import Chart, Reading
from scoring.features import LOOK_BACK, Features, bedside, day_features, window
from scoring.plos.model import known_inputs
from scoring.variables import Variable

MORTALITY_INPUTS = {
    Variable.HEART_RATE: "mean",
    Variable.SYSTOLIC: "mean",
    Variable.RESPIRATORY_RATE: "mean",
    Variable.TEMPERATURE: "mean",
    Variable.GCS: "min",
    Variable.LACTATE: "max",
    Variable.BRADEN: "min",
}
STATISTICS = {"mean": "mean", "min": "lowest", "max": "highest", "last": "latest"}
SCALE_TOTALS = {Variable.GCS: bedside.gcs_totals, Variable.BRADEN: bedside.braden_totals}
NARROWEST_AXIS = {Variable.TEMPERATURE: 3, Variable.SPO2: 12, Variable.SODIUM: 12}
"""Otherwise half the largest value, so that a steady course looks steady."""


class Point(NamedTuple):
    reading: Reading
    x: float
    y: float


class Used(NamedTuple):
    statistic: str
    feature: Feature
    y: float
    point: Point | None
    """None for a mean, which is drawn as a line."""


class Trend(NamedTuple):
    variable: Variable
    points: list[Point]
    used: list[Used]
    levels: list[Tick]
    hours: list[Tick]

    @property
    def for_mortality(self) -> bool:
        return self.variable in MORTALITY_INPUTS


def trends(chart: Chart) -> list[Trend]:
    """GRACE-ICU's inputs, found or not, then whatever else the pLOS model reads and was charted."""
    if chart.unreadable or not chart.readings:
        return []
    features = day_features(chart)
    wanted = {variable: [statistic] for variable, statistic in MORTALITY_INPUTS.items()}
    for variable in Variable:
        statistics = [each for each in STATISTICS if f"{variable}_{each}" in known_inputs()]
        if statistics or variable is Variable.URINE:
            wanted.setdefault(variable, statistics)
    found = {variable: day_readings(chart, variable) for variable in wanted}
    start = chart.window.start
    # One time axis for all, reaching back before admission only if something was charted then.
    early = any(readings[0].time < start for readings in found.values() if readings)
    hours = Scale(-LOOK_BACK / timedelta(hours=1) if early else 0, 24)
    return [
        _trend(variable, readings, wanted[variable], features, start, hours)
        for variable, readings in found.items()
        if readings or variable in MORTALITY_INPUTS
    ]


def day_readings(chart: Chart, variable: Variable) -> Sequence[Reading]:
    """Return the readings of the day. For GCS and Braden, these are each assessment's total."""
    readings: Sequence[Reading] = chart.readings.get(variable, ())
    if totals := SCALE_TOTALS.get(variable):
        readings = [
            Reading(at, total.value, " ".join(total.evidence)) for at, total in totals(chart)
        ]
    looks_back = variable not in (Variable.BRADEN, Variable.URINE)
    return window(
        chart, readings, chart.window.measured_since if looks_back else chart.window.start
    )


def _trend(
    variable: Variable,
    readings: Sequence[Reading],
    statistics: list[str],
    features: Features,
    start: datetime,
    hours: Scale,
) -> Trend:
    if not readings:
        return Trend(variable, [], [], [], [])
    low, high = min(r.value for r in readings), max(r.value for r in readings)
    narrowest = NARROWEST_AXIS.get(variable, max(abs(high) / 2, 1))
    half = 0.62 * max(high - low, narrowest)
    height = Scale((low + high) / 2 + half, (low + high) / 2 - half)
    points = [
        Point(r, hours.at((r.time - start) / timedelta(hours=1)), height.at(r.value))
        for r in readings
    ]
    used = [
        Used(STATISTICS[each], feature, height.at(feature.value), _taken(each, feature, points))
        for each in statistics
        if (feature := features.get(f"{variable}_{each}"))
    ]
    if variable is Variable.URINE and (total := features.get("urine_ml")):
        used = [Used("total", total, 0, None)]
    levels = [Tick(height.at(high), f"{high:.4g}")]
    if height.at(low) - height.at(high) > 15:
        levels.append(Tick(height.at(low), f"{low:.4g}"))
    marks = [Tick(hours.at(hour), f"{hour} h") for hour in (0, 12, 24)]
    return Trend(variable, points, used, levels, marks)


def _taken(statistic: str, feature: Feature, points: list[Point]) -> Point | None:
    if statistic == "mean":
        return None
    matching = (point for point in points if point.reading.value == feature.value)
    return points[-1] if statistic == "last" else next(matching, None)
