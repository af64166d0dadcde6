"""Observations, panels and components as rows: each a known concept, in force and timed."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.chart.named_rows import without_uncertain
from fhir_mapping.chart.recognition import concept_of
from fhir_mapping.chart.values import Valued
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.resources import Observation
from fhir_mapping.r4.times import DATE_LENGTH
from fhir_mapping.terminology.concepts import (
    CODE_STATUS_QUESTIONS,
    CONFLICTING,
    IGNORED,
    VARIABLES,
    CodeTable,
    Concept,
)

RETRACTED = {"entered-in-error", "cancelled"}
AIRWAY_STATES = {"airway", "oxygen_device", "ventilator_mode"}
"""With a period, these describe all of it."""
_MATURITY = {"registered": -1, "preliminary": -1, "amended": 1, "corrected": 1}
_OUTLAST_THE_DAY = CODE_STATUS_QUESTIONS | {"dosing_weight", "weight"}
_IN_DOUBT_IF_UNPLACED = {*VARIABLES, *AIRWAY_STATES, "activity"} - {"height", "weight"}


def is_of_use(observation: Observation, codes: CodeTable) -> bool:
    for part in parts_of(observation, codes) if observation.component else (observation,):
        if (concept := concept_of(part, codes, observation)) and concept is not IGNORED:
            return True
    return bool(observation.has_member)


def written_time(observation: Observation) -> str:
    """A period counts at its end, when all of it is known. `issued` is the last resort."""
    period = observation.effective_period
    return (
        observation.effective_date_time
        or observation.effective_instant
        or (period and (period.end or period.start))
        or observation.issued
    )


def find_rows(mapper: Mapper) -> dict[str, list[FlowsheetRow]]:
    """By concept name."""
    rows: defaultdict[str, list[FlowsheetRow]] = defaultdict(list)
    codes, latest = mapper.codes, mapper.clock.latest
    earliest, due = mapper.window.read_since, mapper.window.end

    def read(observation: Observation) -> None:
        text = observation.effective_date_time
        for part in parts_of(observation, codes) if observation.component else (observation,):
            concept = concept_of(part, codes, observation)
            if concept is None or concept is IGNORED:
                continue
            time = latest(text) if len(text) > DATE_LENGTH else None
            if time is None or not earliest <= time <= due:
                time = _placed(mapper, concept, part, observation)
            if time is not None:
                source = "Observation/" + observation.id
                rows[concept.name].append(FlowsheetRow(concept, time, part, observation, source))

    mapper.read_each(_with_members(mapper), read)
    in_force = {name: _in_force(mapper, found) for name, found in rows.items()}
    for row in in_force.pop(CONFLICTING.name, ()):
        why = DropReason.CONFLICTING_CODES
        mapper.drop(row.part.code.label, why, row.source)
        for coding in row.part.code.coding:
            if concept := codes.concepts.get((coding.system, coding.code)):
                _doubt(mapper, concept, row.time, row.part, row.source, why)
    return without_uncertain(mapper, in_force)


def _doubt(
    mapper: Mapper, concept: Concept, time: datetime, part: Valued, source: str, why: DropReason
) -> None:
    """Put an input in doubt because of a row that may, or may not, be one of its values."""
    name = VARIABLES.get(concept.name, concept.name)
    if name in _IN_DOUBT_IF_UNPLACED and (text := values.text(part)):
        mapper.builder.add_unread(name, time, text, source, why)


def _with_members(mapper: Mapper) -> Iterator[Observation]:
    """A member that leaves out its time or specimen has its panel's; some are contained in it."""
    record, observations = mapper.record, mapper.record.all(Observation)
    completed = set()
    for panel in [o for o in observations if o.has_member and o.status not in RETRACTED]:
        for reference in panel.has_member:
            member = record.resolve(Observation, reference, panel)
            if member is None or not record.is_patient(_subject(member, panel)):
                continue
            if mapper.codes.find(panel.code) is IGNORED:
                completed.add(member.id)
                continue
            if not written_time(replace(member, issued="")):
                member = replace(member, effective_date_time=written_time(panel))
            if reference.reference.startswith("#"):
                member = replace(member, id=panel.id)
            else:
                completed.add(member.id)
            yield replace(member, specimen=member.specimen or panel.specimen)
    yield from (o for o in observations if o.id not in completed) if completed else observations


def _subject(member: Observation, panel: Observation) -> Reference:
    return member.subject if member.subject.reference else panel.subject


def _placed(
    mapper: Mapper, concept: Concept, part: Valued, observation: Observation
) -> datetime | None:
    """None unless it can bear on the day. A later code status can still withhold a card."""
    text, period = written_time(observation), observation.effective_period
    lasting = concept.name in CODE_STATUS_QUESTIONS or concept.name in AIRWAY_STATES
    if period and period.start and lasting:
        return mapper.clock.latest(period.start)
    if not text:
        mapper.drop(concept.name, DropReason.NO_TIME, observation.source)
        return None
    time = mapper.clock.latest(text)
    if concept.name in CODE_STATUS_QUESTIONS:
        return time
    first = mapper.clock.earliest(text)
    if first > mapper.window.end or (
        time < mapper.window.read_since and concept.name not in _OUTLAST_THE_DAY
    ):
        return None
    # A date with no time counts only if it is the day of admission, and only for day 1: any other
    # date may lie outside the window.
    admission_day = mapper.window.day == 1 and first <= mapper.stay.start <= time <= mapper.stay.due
    if first == time or (admission_day and len(text) == DATE_LENGTH and concept.name != "urine"):
        return time
    if time >= mapper.window.read_since:
        mapper.drop(concept.name, DropReason.DATE_ONLY, observation.source)
        if observation.status not in RETRACTED:
            at_latest = min(time, mapper.window.end)
            _doubt(mapper, concept, at_latest, part, observation.source, DropReason.DATE_ONLY)
    return None


def _in_force(mapper: Mapper, rows: list[FlowsheetRow]) -> list[FlowsheetRow]:
    """Without what was retracted, or replaced by a later version with the same code and time."""
    if {row.observation.status for row in rows} == {"final"}:
        return rows
    results = defaultdict(list)
    for row in rows:
        if row.observation.status in RETRACTED:
            mapper.drop(row.concept.name, DropReason.RETRACTED, row.source)
        else:
            results[row.time, _instrument(mapper, row)].append(row)
    kept = []
    for versions in results.values():
        most_final = max(_status_precedence(mapper, row) for row in versions)
        for row in versions:
            if _status_precedence(mapper, row) == most_final:
                kept.append(row)
            else:
                mapper.drop(row.concept.name, DropReason.REPLACED, row.source)
    return kept


def _instrument(mapper: Mapper, row: FlowsheetRow) -> frozenset[str]:
    """Its known codes, which tell a cuff from a line. Only local ones tell two drains apart."""
    known, is_urine = mapper.codes.concepts, row.concept.name == "urine"
    return frozenset(
        c.code for c in row.part.code.coding if is_urine or (c.system, c.code) in known
    )


def _status_precedence(mapper: Mapper, row: FlowsheetRow) -> tuple[int, float]:
    maturity, issued = _MATURITY.get(row.observation.status, 0), row.observation.issued
    return maturity, mapper.roughly(issued).timestamp() if maturity > 0 else 0


def parts_of(observation: Observation, codes: CodeTable) -> tuple[Valued, ...]:
    """The systolic component of a right atrial pressure is no systemic pressure."""
    return () if codes.find(observation.code) is IGNORED else (observation, *observation.component)
