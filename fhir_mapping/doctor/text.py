"""The report, and Epic's prefetch sheet, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fhir_mapping.doctor.map_rows import READ_BY_NAME, MapRow
from fhir_mapping.doctor.report import Coverage, SiteReport
from fhir_mapping.doctor.verdict import Step, is_ready
from fhir_mapping.live.queries import prefetch_templates
from fhir_mapping.site import Site
from scoring.feeds.check import InputSummary
from scoring.feeds.inputs import INPUTS

ROWS_SHOWN = 15
_INPUT_COLUMNS = ("Input", "Found", "Open data", "Typical", "Open data", "Finding", "If missing")
# The service fetches the rest itself, and searches Observations for day 1 alone.
EPIC_PREFETCH_KEYS = ("patient", "encounters", "conditions", "procedures", "notes")


class Listing(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    limit: int | None = ROWS_SHOWN


def verdict_parts(report: SiteReport, steps: Sequence[Step]) -> Iterator[str]:
    sample = f"{report.stays} ICU stays past hour 24, from {report.patients} patients"
    yield f"{'Ready' if is_ready(steps) else 'Not ready'}: {sample}."
    for title, needed in (("To do, in this order", True), ("Advice", False)):
        for number, step in enumerate((each for each in steps if each.needed == needed), 1):
            yield from ("", title) if number == 1 else ()
            yield f"{number:3}. {step.text}"
            yield from [f"       {step.setting}  # under [site]"] if step.setting else ()


def report_parts(report: SiteReport) -> Iterator[Listing]:
    outcomes = [(name, *each) for name, all_ in report.outcomes.items() for each in all_.items()]
    yield Listing("Scores", ("Score", "Outcome", "Stays"), outcomes)
    if report.stays:
        yield Listing("Inputs", _INPUT_COLUMNS, list(map(_input, report.coverage)), None)
    doubts = [(each.concept, each.why, each.stays) for each in report.in_doubt]
    yield Listing("Why risks are in doubt", ("Concept", "Why", "Stays"), doubts)
    losses = [(d.concept, d.why, d.unit, d.count, d.example) for d in report.dropped]
    yield Listing("Dropped values", ("Concept", "Why", "Unit", "Count", "Example"), losses)
    yield Listing("Problems", ("Problem", "Patients"), list(report.problems.items()))
    units = list(report.unrecognised_units.items())
    yield Listing("Units that may or may not be ICUs", ("Unit", "Admissions"), units)
    unmatched = [(each.setting, each.entry, each.remark) for each in report.unmatched_settings]
    yield Listing("Settings that match nothing", ("Setting", "Entry", "Remark"), unmatched, None)
    yield from _unmapped(report.unmapped)
    went = [(d.wording, d.read_as, d.admissions) for d in report.dispositions]
    yield Listing("Discharge dispositions", ("Disposition", "Read as", "Admissions"), went)
    systems = list(report.unmapped_conditions.items())
    yield Listing("Conditions in no known terminology", ("System", "Count"), systems)


def _input(each: Coverage) -> tuple[str, ...]:
    found, unit = each.comparison, INPUTS[each.key].unit
    shares = [f"{one.share:.0%}" if one.stays else "" for one in (found.sample, found.reference)]
    typical = _typical(found.sample, unit), _typical(found.reference, unit)
    finding = found.finding if each.is_checked else "not checked"
    return each.input, *shares, *typical, finding, each.if_missing


def _typical(summary: InputSummary, unit: str) -> str:
    if summary.values in (None, (1, 1, 1)):  # an input that is not a number
        return ""
    assert summary.values
    low, median, high = (f"{round(value, 1):g}" for value in summary.values)
    return f"{median} ({low} to {high}) {unit}"


def _unmapped(rows: list[MapRow]) -> Iterator[Listing]:
    to_decide, by_name, unknown = [], [], []
    for row in rows:
        named = row.code, row.display[:60], row.seen_in, row.count
        if row.remark.startswith(READ_BY_NAME):
            by_name.append((*named, row.concept or row.remark))
        elif row.remark:
            to_decide.append((*named, row.would_gain, row.examples[:40], row.concept or row.remark))
        else:
            unknown.append((*named, row.examples[:40]))
    columns = "Code", "Name", "Seen in", "Count"
    yield Listing("To decide", (*columns, "Stays in doubt", "Values", "Remark"), to_decide)
    yield Listing("Read by name", (*columns, "As"), by_name, None)
    yield Listing("Not read", (*columns, "Values"), unknown)


def prefetch_sheet(site: Site) -> Listing:
    templates = prefetch_templates(site)
    title = "Prefetch for Epic, which does not read discovery (type these into the advisory record)"
    return Listing(title, ("Key", "Query"), [(key, templates[key]) for key in EPIC_PREFETCH_KEYS])
