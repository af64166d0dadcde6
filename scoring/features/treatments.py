"""Features of what was done for the patient: ventilation, infusions, code status and activity."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from scoring.assessment import Basis, Feature
from scoring.chart import INVASIVE, Activity, Chart, CodeStatus, Drug, Episode
from scoring.code_status import in_force


def care(chart: Chart) -> Iterator[tuple[str, Feature]]:
    entry = in_force(chart.code_status, chart.stay, chart.window.end)
    if entry and entry.status is not CodeStatus.UNREAD:
        limited = entry.status is not CodeStatus.FULL
        yield "code_status_limited", Feature(float(limited), evidence=(entry.source,))
    if chart.activity:
        up = [entry for entry in chart.activity if entry.level is not Activity.BED]
        sources = tuple(entry.source for entry in up or chart.activity)
        yield "bedbound", Feature(float(not up), evidence=sources)
    yield "crrt", _given(chart, chart.crrt, chart.window.start)


def ventilation(chart: Chart) -> Iterator[tuple[str, Feature]]:
    start, due = chart.window.start, chart.window.end
    invasive = [episode for episode in chart.ventilation if episode.airway in INVASIVE]
    yield "ventilation", _given(chart, chart.ventilation, start)
    yield "ventilation_at_24h", _given(chart, chart.ventilation, due)
    yield "invasive_ventilation", _given(chart, invasive, start)
    yield "invasive_ventilation_at_24h", _given(chart, invasive, due)


def infusions(chart: Chart) -> Iterator[tuple[str, Feature]]:
    """`<drug>_rate_max` is absent, though `<drug>` is 1, when no rate could be worked out."""
    start, due = chart.window.start, chart.window.end
    since = chart.window.measured_since
    yield "vasopressor", _given(chart, chart.infusions, start)
    yield "vasopressor_at_24h", _given(chart, chart.infusions, due)
    for drug in Drug:
        given = [i for i in chart.infusions if i.drug is drug and i.overlaps(since, due)]
        yield drug.value, _given(chart, given, since)
        if rates := [(i.rate_ug_kg_min, i.source) for i in given if i.rate_ug_kg_min]:
            rate, source = max(rates)
            yield f"{drug}_rate_max", Feature(rate, evidence=(source,))


def _given(chart: Chart, episodes: Iterable[Episode], since: datetime) -> Feature:
    """Whether any episode falls between `since` and the day's end. Silence is an assumed "no"."""
    end = chart.window.end
    sources = sorted({e.source for e in episodes if e.overlaps(since, end)})
    return Feature(1, evidence=tuple(sources)) if sources else Feature(0, Basis.ASSUMED)
