"""The inputs as a hospital sends them, and which of them a chart holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from statistics import median_low
from typing import NamedTuple

from scoring.chart import Chart, Episode, Reading, Source, Timing
from scoring.code_status import in_force
from scoring.features import bedside, window
from scoring.risks import MORTALITY, Risk
from scoring.variables import Variable as V


class Input(NamedTuple):
    key: str
    label: str
    if_missing: str
    feature: str
    """How the names of the features that are made from it begin."""
    unit: str = ""
    is_main: bool = True
    """GRACE-ICU or SAPS II reads it, or it is a treatment. The rest only refine pLOS and SOFA."""

    @property
    def is_required(self) -> bool:
        return self.if_missing == _NO_SCORE

    def is_read_by(self, risk: Risk) -> bool:
        if self is NOTE:
            return risk is MORTALITY
        return any(name.startswith(self.feature) for name in risk.features)


class Seen(NamedTuple):
    value: float
    """The day's median, its total of urine, or 1 for an input that is not a number."""
    last: datetime


def _measured(if_missing: str, *variables: V, is_main: bool = True) -> Iterator[Input]:
    return (Input(v.value, v.label, if_missing, v.value, v.unit, is_main) for v in variables)


_NO_SCORE, _AS_NORMAL = "no GRACE-ICU score", "counts as normal"
_SAPS_II = "counts as normal; pLOS needs 8 of SAPS II's 12"
_IN_DOUBT = "in doubt, or taken as none if `unsupplied` is set"
NOTE = Input("note", "Admission note", "the note score is held at 1.5", "note")
_INPUTS = (
    *_measured(_NO_SCORE, V.HEART_RATE, V.SYSTOLIC, V.RESPIRATORY_RATE, V.TEMPERATURE, V.GCS),
    Input(Source.VENTILATION.value, "Ventilation", _IN_DOUBT, "ventilation"),
    *_measured("assumed 0", V.LACTATE),
    *_measured("assumed 14", V.BRADEN),
    Input(Source.CONDITIONS.value, "Conditions", _IN_DOUBT, "charlson"),
    Input("code_status", "Code status", "assumed full code", "code_status"),
    Input("activity", "Activity", "from Braden activity, else assumed in bed", "bedbound"),
    NOTE,
    Input(Source.VASOPRESSORS.value, "Vasopressors", _IN_DOUBT, "vasopressor"),
    *_measured(_SAPS_II, V.URINE, V.BUN, V.SODIUM, V.POTASSIUM, V.BICARBONATE, V.BILIRUBIN, V.WBC),
    Input(V.PAO2.value, V.PAO2.label, _SAPS_II, "pf_ratio", V.PAO2.unit),
    *_measured(_SAPS_II, V.FIO2),
    Input("crrt", "CRRT", "assumed not given", "crrt", is_main=False),
    *_measured(_AS_NORMAL, V.MAP, V.SPO2, V.PACO2, V.CREATININE, V.GLUCOSE, is_main=False),
    *_measured(_AS_NORMAL, V.ALBUMIN, V.HEMOGLOBIN, V.PLATELETS, V.INR, is_main=False),
    *_measured(_AS_NORMAL, V.HEIGHT, V.WEIGHT, is_main=False),
)
INPUTS = {each.key: each for each in _INPUTS}
"""Those that weigh most in the scores come first."""
READ_BY_SOFA = {Source.VENTILATION, V.PAO2, V.FIO2, V.PLATELETS, V.BILIRUBIN, V.MAP}
READ_BY_SOFA |= {Source.VASOPRESSORS, V.GCS, V.CREATININE, V.URINE}


def inputs_in(chart: Chart) -> dict[str, Seen]:
    """Return what was read of each input on the chart's day. An unread row does not count."""
    since, end = chart.window.measured_since, chart.window.end
    readings = {v.value: window(chart, rows, since) for v, rows in chart.readings.items()}
    # A scale is of no use without all its parts, so it is their total that counts.
    for scale, totals in ((V.GCS, bedside.gcs_totals), (V.BRADEN, bedside.braden_totals)):
        readings[scale] = [Reading(t, each.value, "") for t, each in totals(chart) if t >= since]
    seen = {
        key: Seen(median_low(row.value for row in rows), rows[-1].time)
        for key, rows in readings.items()
        if rows and key in INPUTS
    }
    if urine := _urine(readings.get(V.URINE, ()), readings.get(V.URINE_24H, ())):
        seen[V.URINE.value] = urine
    has_conditions = any(each.timing is not Timing.DISCHARGE for each in chart.diagnoses)
    times = {
        Source.VENTILATION.value: _last_ventilated(chart),
        Source.VASOPRESSORS.value: _last_given(chart.infusions, chart),
        Source.CONDITIONS.value: end if has_conditions else None,
        "crrt": _last_given(chart.crrt, chart),
        "code_status": end if in_force(chart.code_status, chart.stay, end) else None,
        "activity": max((entry.time for entry in chart.activity), default=None),
        NOTE.key: chart.stay.due if chart.note else None,
    }
    return seen | {key: Seen(1, time) for key, time in times.items() if time}


def values_of(key: str, stays: Iterable[Mapping[str, Seen]]) -> list[float | None]:
    return [seen[key].value if key in seen else None for seen in stays]


def _urine(volumes: Sequence[Reading], totals: Sequence[Reading]) -> Seen | None:
    if totals and not volumes:
        return Seen(totals[-1].value, totals[-1].time)
    return Seen(sum(row.value for row in volumes), volumes[-1].time) if volumes else None


def _last_ventilated(chart: Chart) -> datetime | None:
    """PEEP alone does not count: with the other rows lost, each new tube is read as a mask."""
    given = _last_given(chart.ventilation, chart)
    if not (given and chart.last_ventilated):  # a chart from an older release has no such time
        return given
    # An episode is held for some hours after its last row.
    return chart.last_route_shown and min(given, chart.last_route_shown)


def _last_given(episodes: Iterable[Episode], chart: Chart) -> datetime | None:
    start, end = chart.window.start, chart.window.end
    return max((each.end or end for each in episodes if each.overlaps(start, end)), default=None)
