"""Turns all that a resource has added to a chart into unread rows, if it is not understood whole.

It runs after the readers, so none of them has a rule of its own for such resources.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import TypeVar, get_args

from msgspec.structs import replace

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.r4.elements import not_understood
from fhir_mapping.r4.resources import AnyResource, ChartEntry, Patient
from scoring.chart import ActivityEntry, CodeStatus, CodeStatusEntry, Diagnosis, Episode, Timing
from scoring.ventilation import ChartedAs, VentilationFact

_Entry = TypeVar(
    "_Entry", bound=VentilationFact | Episode | ActivityEntry | CodeStatusEntry | Diagnosis
)
_KINDS = [kind for kind in get_args(AnyResource) if issubclass(kind, ChartEntry | Patient)]
_WHY = DropReason.NOT_WHOLE


def find_doubts(mapper: Mapper) -> None:
    for kind in _KINDS:
        mapper.doubts |= not_understood(mapper.record, kind)


def apply_doubts(mapper: Mapper) -> None:
    builder, causes = mapper.builder, mapper.doubts
    if not causes:
        return
    for concept, time, text, source in _rows(mapper):
        builder.add_unread(concept, time, f"{text} ({causes[source]})", source, _WHY)
    for order in _taken(builder.code_status, causes):
        text = f"{order.text or order.status} ({causes[order.source]})"
        builder.code_status.append(replace(order, status=CodeStatus.UNREAD, text=text))
    for diagnosis in _taken(builder.diagnoses, causes):
        if diagnosis.categories and diagnosis.timing in (Timing.HISTORY, Timing.DAY_ONE):
            text = f"{diagnosis.text} ({causes[diagnosis.source]})"
            builder.doubt_diagnosis(text, diagnosis.source, diagnosis.categories, _WHY)
    for source in filter(causes.get, builder.note.sources if builder.note else ()):
        builder.note_unreadable = f"a note cannot be relied on, because of its {causes[source]}"
    if element := causes.get(f"Patient/{mapper.record.patient_id}"):
        mapper.mark_unreadable(f"the Patient cannot be relied on, because of its {element}")


def _rows(mapper: Mapper) -> Iterator[tuple[str, datetime, str, str]]:
    """Take the measurements and treatments out, and yield their concept, time, text and source."""
    builder, causes, day = mapper.builder, mapper.doubts, mapper.window
    for variable, reading in builder.take_readings(causes):
        yield variable, reading.time, f"{reading.value:g} {variable.unit}".strip(), reading.source
    for entry in _taken(builder.activity, causes):
        yield "activity", entry.time, entry.level, entry.source
    treatments: list[tuple[str, Episode]] = [
        *((each.drug, each) for each in _taken(builder.infusions, causes)),
        *(("crrt", each) for each in _taken(builder.crrt, causes)),
    ]
    for fact in _taken(builder.ventilation, causes):
        is_a_period = fact.kind in (ChartedAs.PERIOD, ChartedAs.MASK_PERIOD)
        if is_a_period or fact.time >= mapper.arrival:  # an earlier tube may still be in place
            end = fact.end if is_a_period else max(fact.time, day.start)
            treatments.append(("airway", Episode(start=fact.time, end=end, source=fact.source)))
    for concept, episode in treatments:
        if episode.overlaps(day.start, day.end):
            for time in {max(episode.start, day.start), min(episode.end or day.end, day.end)}:
                yield concept, time, "as recorded", episode.source


def _taken(entries: list[_Entry], causes: dict[str, str]) -> list[_Entry]:
    found = [entry for entry in entries if entry.source in causes]
    entries[:] = [entry for entry in entries if entry.source not in causes]
    return found
