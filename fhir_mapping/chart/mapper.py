"""What every part of the mapping of one ICU day has at hand."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import TypeVar

from msgspec import Struct

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import Dropped, DropReason, MappingReport
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Clinical, Encounter, Observation, Resource
from fhir_mapping.r4.times import Clock, TimeError
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import Concept
from scoring.builder import ChartBuilder
from scoring.chart import Stay

_R = TypeVar("_R", bound=Resource)
_T = TypeVar("_T")
_LONG_AGO = datetime(1800, 1, 1, tzinfo=UTC)


class FlowsheetRow(Struct, gc=False):
    """An Observation, or one of its components, that is about a known concept."""

    concept: Concept
    time: datetime
    part: values.Valued
    observation: Observation
    source: str


class Mapper:
    def __init__(
        self,
        record: Record,
        stay: Stay,
        site: Site,
        report: MappingReport,
        read_at: datetime | None = None,
        day: int = 1,
    ) -> None:
        self.record, self.stay, self.site, self.report = record, stay, site, report
        self.codes = site.codes
        self.clock = Clock(site.time_zone, stay.start.tzinfo, stay.window(day).start)
        self._forgiving_clock = Clock(site.time_zone or stay.start.tzinfo)
        self.builder = ChartBuilder(stay, read_at, day)
        self.window = self.builder.window
        self.admitted = min(stay.hospital_start or stay.start, stay.start)
        self.arrival = stay.arrival
        """Whatever came before this belongs to an earlier illness."""
        self.doubts: dict[str, str] = {}
        """The source of each resource that is not understood whole, and the element at fault."""

    def read_each(self, resources: Iterable[_R], read: Callable[[_R], _T | None]) -> list[_T]:
        """A resource that matters but cannot be placed in time leaves the chart incomplete."""
        results = []
        for resource in resources:
            try:
                if (result := read(resource)) is not None:
                    results.append(result)
            except TimeError as error:
                self.mark_unreadable(f"{resource.source} {error}")
        return results

    def mark_unreadable(self, reason: str) -> None:
        self.builder.unreadable = min(self.builder.unreadable or reason, reason)

    def drop(self, concept: str, why: DropReason, source: str, unit: str = "") -> None:
        """Report what was left out, for those who set the site up."""
        self.report.dropped.append(Dropped(concept, why, source, unit))

    def unread(self, concept: str, row: FlowsheetRow, why: DropReason) -> None:
        """Report a row that could not be read, and put the scores that need it in doubt."""
        self.drop(concept, why, row.source, values.unit(row.part))
        self.builder.add_unread(concept, row.time, values.text(row.part), row.source, why)

    def rule_out(self, concept: str, row: FlowsheetRow, why: DropReason) -> None:
        """Report a row that was understood and does not count, and show it with the scores."""
        self.drop(concept, why, row.source)
        self.builder.add_dropped(concept, row.time, values.text(row.part), row.source, why)

    def time(self, text: str) -> datetime | None:
        return self.clock.latest(text) if text else None

    def roughly(self, text: str) -> datetime:
        """For sorting and reporting, where a bad time is no reason to withhold a score."""
        try:
            return self._forgiving_clock.latest(text)
        except TimeError:
            return _LONG_AGO

    def is_this_admission(self, encounter: Reference) -> bool:
        return self.record.id_of(encounter) in self.stay.encounters

    def may_be_of_this_admission(self, untimed: Clinical) -> bool:
        """Return False only if its Encounter is another, or it was last written before arrival."""
        written = untimed.meta and untimed.meta.last_updated
        if written and self.roughly(written) < self.arrival:
            return False
        return self.is_this_admission(untimed.encounter) or not self.record.id_of(untimed.encounter)

    def start_of_other(self, reference: Reference) -> datetime | None:
        """When an Encounter outside this admission began, if the record says."""
        encounter = self.record.get(Encounter, self.record.id_of(reference))
        if encounter is None or encounter.id in self.stay.encounters:
            return None
        return self.time(encounter.period.start or encounter.period.end)

    def is_earlier_visit(self, reference: Reference) -> bool:
        start = self.start_of_other(reference)
        return start is not None and start < self.arrival
