"""Features of what was done for the patient: ventilation, infusions, code status and activity."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from scoring.assessment import Basis, Feature
from scoring.chart import INVASIVE, Activity, Chart, CodeStatus, Drug, Episode, Source
from scoring.code_status import in_force


def care(chart: Chart) -> Iterator[tuple[str, Feature]]:
    window = chart.window
    entry = in_force(chart.code_status, chart.stay, window.end)
    if entry and entry.status is not CodeStatus.UNREAD:
        limited = entry.status is not CodeStatus.FULL
        yield "code_status_limited", Feature(float(limited), evidence=(entry.source,))
    if chart.activity:
        up = [entry for entry in chart.activity if entry.level is not Activity.BED]
        sources = tuple(entry.source for entry in up or chart.activity)
        yield "bedbound", Feature(float(not up), evidence=sources)
    yield "crrt", _given(chart.crrt, window.start, window.end) or Feature(0, Basis.ASSUMED)


def ventilation(chart: Chart) -> Iterator[tuple[str, Feature]]:
    start, due = chart.window.start, chart.window.end
    invasive = [episode for episode in chart.ventilation if episode.airway in INVASIVE]
    none = absent(chart, Source.VENTILATION)
    yield "ventilation", _given(chart.ventilation, start, due) or none
    yield "ventilation_at_24h", _given(chart.ventilation, due, due) or none
    yield "invasive_ventilation", _given(invasive, start, due) or none
    yield "invasive_ventilation_at_24h", _given(invasive, due, due) or none


def infusions(chart: Chart) -> Iterator[tuple[str, Feature]]:
    """`<drug>_rate_max` is absent, though `<drug>` is 1, when no rate could be worked out."""
    start, due = chart.window.start, chart.window.end
    since, none = chart.window.measured_since, absent(chart, Source.VASOPRESSORS)
    yield "vasopressor", _given(chart.infusions, start, due) or none
    yield "vasopressor_at_24h", _given(chart.infusions, due, due) or none
    for drug in Drug:
        given = [i for i in chart.infusions if i.drug is drug and i.overlaps(since, due)]
        yield drug.value, _given(given, since, due) or none
        if rates := [(i.rate_ug_kg_min, i.source) for i in given if i.rate_ug_kg_min]:
            rate, source = max(rates)
            yield f"{drug}_rate_max", Feature(rate, evidence=(source,))


def absent(chart: Chart, source: Source) -> Feature:
    """Return "none": a finding if something confirms it, and otherwise an assumption."""
    if source not in chart.confirmed:
        return Feature(0, Basis.ASSUMED)
    if row := chart.confirmed[source]:
        return Feature(0, evidence=(row,))
    return Feature(0, method="none is charted, and the site's settings say that it would be")


def _given(episodes: Iterable[Episode], since: datetime, until: datetime) -> Feature | None:
    sources = sorted({e.source for e in episodes if e.overlaps(since, until)})
    return Feature(1, evidence=tuple(sources)) if sources else None
