"""The one path from a `Chart` to its features, for training, hooks, batches and files alike.

A feature that could not be found is left out; each score decides what that means for it.
For a variable `v` there are `v_min`, `v_max`, `v_mean`, `v_first` and `v_last` over the chart's
window, and `icu_v_min` and `icu_v_max` without day 1's look-back, as SAPS II has them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from math import fsum
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from scoring.assessment import Basis, Feature
from scoring.chart import LOOK_BACK, AdmissionType, Chart, Reading, Sex, Source, Timing
from scoring.features import bedside, charlson, oxygenation, treatments
from scoring.variables import Variable

__all__ = [
    "AUTHORS",
    "LOOK_BACK",
    "SERVED",
    "Conventions",
    "Features",
    "day_features",
    "measurements",
    "window",
]

Features: TypeAlias = Mapping[str, Feature]
_Named: TypeAlias = Iterator[tuple[str, Feature]]

LATE_ENOUGH_FOR_A_DAILY_TOTAL = timedelta(hours=18)
IRRIGANT_CHARTED_LATE = timedelta(hours=1)

_DERIVED_ELSEWHERE = {
    Variable.GCS,
    Variable.GCS_VERBAL,
    Variable.BRADEN,
    Variable.PF_RATIO,
    Variable.URINE,
    Variable.URINE_24H,
    Variable.URINE_IRRIGANT,
}
_FROM_CUFF = "diastolic pressure plus a third of the pulse pressure"
_time, _value = attrgetter("time"), attrgetter("value")


class Conventions(NamedTuple):
    """Where the paper's definitions cannot, or should not, be used at the bedside."""

    intubated_gcs_is_15: bool
    discharge_codes_count: bool


SERVED = Conventions(intubated_gcs_is_15=False, discharge_codes_count=False)
AUTHORS = Conventions(intubated_gcs_is_15=True, discharge_codes_count=True)


def day_features(
    chart: Chart, conventions: Conventions = SERVED, measured: Features | None = None
) -> dict[str, Feature]:
    """Return a chart's features. `measured` is its `measurements`, if they are already known."""
    features = dict(_demographics(chart))
    features.update(measured or measurements(chart))
    features.update(_scales(chart, conventions))
    features.update(oxygenation.pf_ratios(chart))
    features.update(treatments.care(chart))
    if Source.URINE not in chart.unsupplied:
        features.update(_urine(chart))
    if Source.VENTILATION not in chart.unsupplied:
        features.update(treatments.ventilation(chart))
    if Source.VASOPRESSORS not in chart.unsupplied:
        features.update(treatments.infusions(chart))
    if Source.CONDITIONS not in chart.unsupplied:
        features.update(_diagnoses(chart, conventions))
    return features


def measurements(chart: Chart) -> Features:
    """Return the summaries of vital signs and results, which depend on the readings alone."""
    features: dict[str, Feature] = {}
    for variable, readings in chart.readings.items():
        if variable not in _DERIVED_ELSEWHERE:
            features.update(_summaries(chart, variable, readings))
    if "map_min" not in features:
        features.update(_summaries(chart, Variable.MAP, _mean_pressures(chart), _FROM_CUFF))
    return features


def window(chart: Chart, readings: Sequence[Reading], since: datetime) -> Sequence[Reading]:
    """The readings from `since` to the end of the day, both inclusive."""
    end = bisect_right(readings, chart.window.end, key=_time)
    return readings[bisect_left(readings, since, key=_time) : end]


def _within_the_day(chart: Chart, readings: Sequence[Reading]) -> Sequence[Reading]:
    return window(chart, readings, chart.window.start + timedelta.resolution)


def _demographics(chart: Chart) -> _Named:
    stay = chart.stay
    if stay.age is not None:
        yield "age", Feature(stay.age, evidence=(f"Patient/{stay.patient}",))
    if stay.sex is not Sex.UNKNOWN:
        yield "female", Feature(float(stay.sex is Sex.FEMALE))
    if stay.admission is not AdmissionType.UNKNOWN:
        yield "elective", Feature(float(stay.admission is AdmissionType.ELECTIVE))
    yield "surgical", Feature(float(stay.surgical))
    yield "readmission", Feature(float(not stay.first_in_admission))
    if stay.hospital_start is not None:
        waited = max(stay.start - stay.hospital_start, timedelta())
        yield "hours_before_icu", Feature(waited / timedelta(hours=1))


def _summaries(
    chart: Chart, variable: Variable, readings: Sequence[Reading], estimated: str = ""
) -> _Named:
    basis = Basis.ESTIMATED if estimated else Basis.MEASURED

    def taken(reading: Reading) -> Feature:
        return Feature(reading.value, basis, (reading.source,), estimated)

    if day := window(chart, readings, chart.window.measured_since):
        mean = fsum(map(_value, day)) / len(day)
        yield f"{variable}_mean", Feature(mean, basis, _evidence(day), estimated)
        yield f"{variable}_min", taken(min(day, key=_value))
        yield f"{variable}_max", taken(max(day, key=_value))
        yield f"{variable}_first", taken(day[0])
        yield f"{variable}_last", taken(day[-1])
    if in_icu := _within_the_day(chart, day):
        yield f"icu_{variable}_min", taken(min(in_icu, key=_value))
        yield f"icu_{variable}_max", taken(max(in_icu, key=_value))


def _mean_pressures(chart: Chart) -> list[Reading]:
    """US Core's blood pressure has no mean, so take a third of the pulse pressure."""
    diastolic = {r.time: r.value for r in chart.readings.get(Variable.DIASTOLIC, ())}
    return [
        Reading(r.time, round((r.value + 2 * diastolic[r.time]) / 3, 1), r.source)
        for r in chart.readings.get(Variable.SYSTOLIC, ())
        if r.time in diastolic and diastolic[r.time] < r.value
    ]


def _scales(chart: Chart, conventions: Conventions) -> _Named:
    start, since = chart.window.start, chart.window.measured_since
    for name, totals in (
        ("gcs", bedside.gcs_totals(chart, conventions.intubated_gcs_is_15)),
        ("unsedated_gcs", bedside.unsedated_gcs_totals(chart)),
    ):
        if day := [total for time, total in totals if time >= since]:
            yield f"{name}_min", min(day, key=_value)
            yield f"{name}_max", max(day, key=_value)
            yield f"{name}_first", day[0]
            yield f"{name}_last", day[-1]
        if in_icu := [total for time, total in totals if time > start]:
            yield f"icu_{name}_min", min(in_icu, key=_value)
            yield f"icu_{name}_max", max(in_icu, key=_value)
    if braden := [total for time, total in bedside.braden_totals(chart) if time >= start]:
        yield "braden_min", min(braden, key=_value)


def _urine(chart: Chart) -> _Named:
    volumes, irrigant, totals = (
        _within_the_day(chart, chart.readings.get(variable, ()))
        for variable in (Variable.URINE, Variable.URINE_IRRIGANT, Variable.URINE_24H)
    )
    if not _has_drained(irrigant, volumes):
        return
    drained, instilled = fsum(map(_value, volumes)), fsum(map(_value, irrigant))
    late = [t for t in totals if t.time - chart.window.start >= LATE_ENOUGH_FOR_A_DAILY_TOTAL]
    # A total above the sum of the volumes shows that only some of them were charted.
    if late and (not volumes or (late[-1].value > drained and not irrigant)):
        yield "urine_ml", Feature(late[-1].value, evidence=(late[-1].source,))
    elif volumes and drained - instilled <= Variable.URINE_24H.high:
        method = f"{drained:g} mL drained, less {instilled:g} mL of irrigant" if irrigant else ""
        evidence = _evidence([*volumes, *irrigant])
        yield "urine_ml", Feature(drained - instilled, evidence=evidence, method=method)


def _has_drained(irrigant: Sequence[Reading], volumes: Sequence[Reading]) -> bool:
    """Whether all irrigant had come out in the day. A bag is charted whole when it is hung."""
    if not irrigant:
        return True
    flows = [(r.time, r.value) for r in volumes]
    flows += [(r.time - IRRIGANT_CHARTED_LATE, -r.value) for r in irrigant]
    return min(accumulate(flow for _, flow in sorted(flows, reverse=True))) >= 0


def _diagnoses(chart: Chart, conventions: Conventions) -> _Named:
    """`has_<category>` for any counted diagnosis; `acute_<category>` for this admission's alone."""
    established = {Timing.HISTORY, Timing.DAY_ONE}
    if conventions.discharge_codes_count:
        established.add(Timing.DISCHARGE)
    counted = [d for d in chart.diagnoses if d.timing in established]
    present = [d for d in chart.diagnoses if d.timing in (Timing.DAY_ONE, Timing.PROVISIONAL)]
    for prefix, diagnoses in (("has", counted), ("acute", present)):
        for category in sorted({c for d in diagnoses for c in d.categories}):
            sources = tuple(d.source for d in diagnoses if category in d.categories)
            yield f"{prefix}_{category}", Feature(1, evidence=sources)
    yield "acute_diagnoses_known", Feature(float(bool(present)))
    points = charlson.points_by_disease({c for d in counted for c in d.categories})
    method = " + ".join(f"{n} for {charlson.label(disease)}" for disease, n in points.items())
    sources = tuple(d.source for d in counted if charlson.WEIGHTS.keys() & d.categories)
    found = Feature(sum(points.values()), evidence=sources, method=method)
    yield "charlson_diseases", found if counted else treatments.absent(chart, Source.CONDITIONS)


def _evidence(readings: Iterable[Reading]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([reading.source for reading in readings]))
