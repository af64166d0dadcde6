"""Observations, panels and components as rows: each a known concept, in force and timed."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.chart.named_rows import without_uncertain
from fhir_mapping.chart.recognition import concept_of
from fhir_mapping.chart.subjects import about_the_patient
from fhir_mapping.chart.times import doubt, effective_time, placed
from fhir_mapping.chart.urine import drain_of
from fhir_mapping.chart.values import Valued
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.resources import Observation
from fhir_mapping.r4.retractions import RETRACTED
from fhir_mapping.r4.times import DATE_LENGTH
from fhir_mapping.terminology.concepts import (
    CONFLICTING,
    IGNORED,
    CodeTable,
)

_MATURITY = {"registered": -1, "preliminary": -1, "amended": 1, "corrected": 1}


def is_of_use(observation: Observation, codes: CodeTable) -> bool:
    for part in parts_of(observation, codes) if observation.component else (observation,):
        if (concept := concept_of(part, codes, observation)) and concept is not IGNORED:
            return True
    return bool(observation.has_member)


def find_rows(mapper: Mapper) -> dict[str, list[FlowsheetRow]]:
    """By concept name."""
    rows: defaultdict[str, list[FlowsheetRow]] = defaultdict(list)
    codes, latest = mapper.codes, mapper.clock.latest
    by_code = cache(codes.find)  # thousands of rows share a few dozen codes
    earliest, due = mapper.window.read_since, mapper.window.end

    def read(observation: Observation) -> None:
        text = observation.effective_date_time
        for part in parts_of(observation, codes) if observation.component else (observation,):
            concept = by_code(part.code) or concept_of(part, codes, observation)
            if concept is None or concept is IGNORED:
                continue
            time = latest(text) if len(text) > DATE_LENGTH else None
            if time is None or not earliest <= time <= due:
                time = placed(mapper, concept, part, observation)
            if time is not None:
                source = "Observation/" + observation.id
                rows[concept.name].append(FlowsheetRow(concept, time, part, observation, source))

    mapper.read_each(_with_members(mapper), read)
    in_force = {
        name: _in_force(mapper, about_the_patient(mapper, found)) for name, found in rows.items()
    }
    for row in in_force.pop(CONFLICTING.name, ()):
        why = DropReason.CONFLICTING_CODES
        mapper.drop(row.part.code.label, why, row.source)
        for coding in row.part.code.coding:
            if concept := codes.concepts.get((coding.system, coding.code)):
                doubt(mapper, concept, row.time, row.part, row.observation, why)
    return without_uncertain(mapper, in_force)


def _with_members(mapper: Mapper) -> Iterator[Observation]:
    """A member that leaves out its time, specimen, site or focus has its panel's."""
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
            if not effective_time(member):
                member = replace(
                    member,
                    effective_date_time=effective_time(panel),
                    issued=member.issued or panel.issued,
                )
            if reference.reference.startswith("#"):
                member = replace(member, id=panel.id)
            else:
                completed.add(member.id)
            yield replace(
                member,
                specimen=member.specimen or panel.specimen,
                focus=member.focus or panel.focus,
                body_site=member.body_site or panel.body_site,
            )
    yield from (o for o in observations if o.id not in completed) if completed else observations


def _subject(member: Observation, panel: Observation) -> Reference:
    return member.subject if member.subject.reference else panel.subject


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
    """Return its known codes, which tell a cuff from a line, or else its drain."""
    if row.concept.name == "urine":
        return frozenset([drain_of(row)])
    known = mapper.codes.concepts
    return frozenset(c.code for c in row.part.code.coding if (c.system, c.code) in known)


def _status_precedence(mapper: Mapper, row: FlowsheetRow) -> tuple[int, float]:
    maturity, issued = _MATURITY.get(row.observation.status, 0), row.observation.issued
    return maturity, mapper.roughly(issued).timestamp() if maturity > 0 else 0


def parts_of(observation: Observation, codes: CodeTable) -> tuple[Valued, ...]:
    """The systolic component of a right atrial pressure is no systemic pressure."""
    return () if codes.find(observation.code) is IGNORED else (observation, *observation.component)
