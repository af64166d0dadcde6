"""PaO2/FiO2 ratios: each blood gas paired with the oxygen that the patient was breathing."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter

from scoring.assessment import Feature
from scoring.chart import INVASIVE, VENTILATOR, Chart
from scoring.periods import Periods
from scoring.variables import Variable

FIO2_LOOK_BACK = timedelta(hours=4)


def pf_ratios(chart: Chart) -> Iterator[tuple[str, Feature]]:
    start, since = chart.window.start, chart.window.measured_since
    invasive, supported = (Periods.of(chart.ventilation, each) for each in (INVASIVE, VENTILATOR))
    day = [(time, gas) for time, gas in _gases(chart) if time >= since]
    ventilated = [gas for time, gas in day if time > start and time in supported]
    for name, gases, pick in (
        ("pf_ratio_min", [gas for _, gas in day], min),
        ("invasive_pf_ratio_min", [gas for time, gas in day if time in invasive], min),
        ("icu_ventilated_pf_ratio_min", ventilated, min),
        ("icu_ventilated_pf_ratio_max", ventilated, max),
    ):
        if gases:
            yield name, pick(gases, key=attrgetter("value"))


def _gases(chart: Chart) -> Iterator[tuple[datetime, Feature]]:
    """Room air is never assumed: a gas with no FiO2 in the four hours before it has no ratio."""
    for ratio in chart.readings.get(Variable.PF_RATIO, ()):
        yield ratio.time, Feature(ratio.value, evidence=(ratio.source,))
    fio2s = chart.readings.get(Variable.FIO2, ())
    for pao2 in chart.readings.get(Variable.PAO2, ()):
        charted_before = bisect_right(fio2s, pao2.time, key=attrgetter("time"))
        fio2 = fio2s[charted_before - 1] if charted_before else None
        if fio2 and pao2.time - fio2.time <= FIO2_LOOK_BACK:
            value = round(100 * pao2.value / fio2.value, 2)
            method = f"PaO2 {pao2.value:.4g} mmHg / FiO2 {fio2.value:.4g} %"
            yield pao2.time, Feature(value, evidence=(pao2.source, fio2.source), method=method)
