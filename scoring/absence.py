"""Not seen is not absent. "No ventilation" is a finding only if something confirms it.

Where nothing does, the input gets an `Unread` row, and so a range, like a row that was not read.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from scoring.chart import NOT_SEEN, ONLY_IN_NOTE, Chart, CodeStatus, Source, Unread
from scoring.code_status import in_force
from scoring.notes.treatments import stated_treatments
from scoring.ventilation import VentilationFact

CONCEPTS = {
    Source.VENTILATION: "airway",
    Source.VASOPRESSORS: "vasopressor",
    Source.CONDITIONS: "diagnosis",
}
"""The sources whose silence would otherwise be scored as a "no"."""
ON_ADMISSION = timedelta(hours=6)
"""A row of the first hours in ICU is about the same time as the admission note."""


def unconfirmed_absences(chart: Chart, airway_rows: Iterable[VentilationFact]) -> Iterator[Unread]:
    stated = dict(_only_in_note(chart, airway_rows))
    for concept, words in stated.items():
        assert chart.note
        yield Unread(concept, next(iter(chart.note.sources), ""), words, why=ONLY_IN_NOTE)
    for source, concept in CONCEPTS.items():
        if not (source in chart.confirmed or source in chart.unsupplied or concept in stated):
            yield Unread(concept, f"Encounter/{chart.stay.encounter}", NOT_SEEN, why=NOT_SEEN)


def _only_in_note(
    chart: Chart, airway_rows: Iterable[VentilationFact]
) -> Iterator[tuple[str, str]]:
    """Yield the treatments that the admission note states, and that no row speaks of."""
    if chart.day > 1 or not chart.note:
        return
    stay = chart.stay
    charted = {
        "airway": chart.ventilation
        or any(stay.start <= row.time <= stay.start + ON_ADMISSION for row in airway_rows),
        "vasopressor": chart.infusions,
        "code_status": _has_code_status(chart),
    }
    for concept, words in stated_treatments(chart.note).items():
        if not charted[concept]:
            yield concept, words


def _has_code_status(chart: Chart) -> bool:
    """A full code from before this illness does not answer today's note."""
    entry = in_force(chart.code_status, chart.stay, chart.window.end)
    if entry and entry.status is CodeStatus.FULL:
        return entry.start is not None and entry.start >= chart.stay.arrival
    return entry is not None
