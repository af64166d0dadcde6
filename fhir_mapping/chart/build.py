"""From a patient's record to the `Chart` of one ICU day."""

from datetime import datetime

from fhir_mapping.chart.code_status import add_code_status, meaning
from fhir_mapping.chart.conditions import add_diagnoses
from fhir_mapping.chart.doubts import apply_doubts, find_doubts
from fhir_mapping.chart.infusions import add_infusions
from fhir_mapping.chart.issues import DropReason, MappingReport
from fhir_mapping.chart.life_support import add_life_support
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.chart.medications import home_medications
from fhir_mapping.chart.notes import add_note, admission_notes
from fhir_mapping.chart.observations import find_rows
from fhir_mapping.chart.other_infusions import add_other_infusions
from fhir_mapping.chart.procedures import treatment
from fhir_mapping.chart.readings import add_readings
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Unreadable
from fhir_mapping.r4.times import TimeError
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, IGNORED
from scoring.chart import NOT_SEEN, ONLY_IN_NOTE, Chart, Stay

_FOR_THE_NOTE = {"DocumentReference", "Binary"}
_FOR_HOME_MEDICATIONS = {"MedicationStatement", "MedicationRequest"}
_FOR_NO_SCORE = {"OperationOutcome", "List", "Group"}


def build_chart(
    record: Record,
    stay: Stay,
    site: Site,
    report: MappingReport | None = None,
    read_at: datetime | None = None,
    day: int = 1,
) -> Chart:
    """What was dropped or not understood is added to `report`."""
    mapper = Mapper(record, stay, site, report or MappingReport(), read_at, day)
    builder = mapper.builder
    builder.unsupplied.update(site.unsupplied)
    builder.sources_declared = site.declares_sources
    builder.partly_supplied.update(record.not_offered)
    find_doubts(mapper)
    rows = find_rows(mapper)
    add_readings(mapper, rows)
    add_life_support(mapper, rows)
    add_infusions(mapper, rows)
    add_other_infusions(mapper)
    add_code_status(mapper, rows)
    add_diagnoses(mapper)
    add_note(builder, record, site, home_medications(mapper))
    if not (builder.note or builder.note_unreadable):
        for document in admission_notes(record, stay, site):
            mapper.drop("note", DropReason.NO_SECTIONS, document.source)
    for resource in sorted(record.unreadable, key=lambda resource: resource.problem):
        _apply_unreadable(mapper, resource)
    apply_doubts(mapper)
    chart = builder.build()
    _report_the_rest(mapper, chart)
    return chart


def _report_the_rest(mapper: Mapper, chart: Chart) -> None:
    """Add to the report the rows that only the builder knew to be unread or impossible."""
    reported = {(row.concept, row.source) for row in mapper.report.dropped}
    for row in (*chart.unread, *chart.dropped):
        if row.why in (NOT_SEEN, ONLY_IN_NOTE):  # no row was left out
            continue
        accounted_for = row.concept == "diagnosis" or row.why == DropReason.CONFLICTING_CODES
        if not accounted_for and (row.concept, row.resource) not in reported:
            mapper.drop(row.concept, DropReason(row.why), row.resource)


def _apply_unreadable(mapper: Mapper, resource: Unreadable) -> None:
    """Withhold whichever scores a malformed resource might have changed."""
    builder, reason = mapper.builder, resource.problem
    if resource.type in _FOR_THE_NOTE or (resource.type in _FOR_HOME_MEDICATIONS and builder.note):
        builder.note_unreadable = builder.note_unreadable or reason
    elif _may_matter(mapper, resource):
        mapper.mark_unreadable(reason)


def _may_matter(mapper: Mapper, resource: Unreadable) -> bool:
    if resource.type in _FOR_HOME_MEDICATIONS | _FOR_NO_SCORE:
        return False
    if resource.codes is None:
        return True
    names = {mapper.codes.name(code) for code in resource.codes} - {"", IGNORED.name}
    if resource.type in ("ServiceRequest", "Flag", "Procedure"):
        reads = (meaning, treatment)
        return bool(names) or any(read(c, mapper.codes) for c in resource.codes for read in reads)
    if resource.type != "Observation" or names & CODE_STATUS_QUESTIONS:
        return True
    try:
        first, last = mapper.clock.earliest(resource.time), mapper.clock.latest(resource.time)
    except TimeError:
        return bool(names)
    return bool(names) and first <= mapper.window.end and last >= mapper.window.read_since
