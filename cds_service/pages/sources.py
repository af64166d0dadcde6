"""Each input of each score, traced to the entries of the chart that it rests on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import astuple, replace

from cds_service.pages import bands
from cds_service.pages.trends import MORTALITY_INPUTS, STATISTICS, day_readings, trends
from scoring.assessment import Assessment, Basis, Feature, GraceScore, PlosScore, SeverityScore
from scoring.chart import Chart, Episode, Reading, Stay
from scoring.features import Features, day_features
from scoring.grace.model import AXES
from scoring.grace.wording import value_used
from scoring.risks import MORTALITY, PROLONGED_STAY
from scoring.variables import VERBAL_UNTESTABLE, Variable
from scoring.wording import figures

MOST_LISTED = 6
"""More readings of one variable than this are named by a link to its table."""
SEVERITY_SCORES = {"saps_ii": "SAPS II", "sofa": "SOFA"}
_LABELS = {
    **{variable.value: variable.label for variable in Variable},
    "ventilated_pf_ratio": "PaO2/FiO2 if ventilated",
    "invasive_pf_ratio": "PaO2/FiO2 if intubated",
    "gcs": "GCS",
    "unsedated_gcs": "GCS while not sedated",
    "urine_ml": "Urine output (mL)",
}
_WITNESS = "Another entry, which shows that it would have been charted"
_OF_ADMISSION = {"elective", "surgical", "readmission", "hours_before_icu"}


class Entry(NamedTuple):
    """Something that was charted. With no `resource`, it stands for a run of readings."""

    what: str
    resource: str
    time: datetime | None = None
    end: datetime | None = None
    variable: Variable | None = None


class TracedInput(NamedTuple):
    label: str
    value: str
    methods: list[str]
    entries: list[Entry]
    scales: Sequence[bands.BandScale] = ()


class Sources(NamedTuple):
    scores: dict[str, tuple[str, list[TracedInput]]]
    """Each score's title and inputs, by its key."""
    readings: dict[Variable, Sequence[Reading]]
    cited: set[tuple[Variable | None, str]]
    """The readings that were used singly, and not as part of a mean or a total."""
    remarks: dict[str, str] = bands.REMARKS


def part_label(name: str) -> str:
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def trace(assessment: Assessment, chart: Chart) -> Sources:
    if chart.unreadable or not chart.readings:
        return Sources({}, {}, set())
    tracer, scores = _Tracer(chart), {}
    if isinstance(grace := assessment.grace_icu, GraceScore):
        scores[MORTALITY.key] = MORTALITY.title, list(tracer.mortality(grace))
    if isinstance(plos := assessment.plos, PlosScore):
        shares = [tracer.of(s.label, s.finding, s.features) for s in plos.contributions]
        scores[PROLONGED_STAY.key] = PROLONGED_STAY.title, shares
    for key, title in SEVERITY_SCORES.items():
        if isinstance(score := assessment.scores[key], SeverityScore):
            scores[key] = title, list(tracer.severity(key, score))
    entries = [entry for _, inputs in scores.values() for each in inputs for entry in each.entries]
    linked = [entry.variable for entry in entries if entry.variable and not entry.resource]
    variables = [*MORTALITY_INPUTS, *(trend.variable for trend in trends(chart)), *linked]
    readings = {variable: day_readings(chart, variable) for variable in dict.fromkeys(variables)}
    return Sources(scores, readings, tracer.cited)


class _Tracer:
    def __init__(self, chart: Chart) -> None:
        self.features: Features = day_features(chart)
        self._admission = list(_admission(chart.stay))
        self.cited: set[tuple[Variable | None, str]] = set()
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in _entries(chart):
            self._entries[entry.resource].append(entry)

    def mortality(self, score: GraceScore) -> Iterator[TracedInput]:
        for name, used in score.inputs.items():
            said, status = value_used(name, score)
            value = f"{said} ({status})" if status else said
            if name == "note_score" and score.note.reason_label:
                value += f", which scores {used.value:.2f}"
                quote = score.note.sentence and f'read from "{score.note.sentence.rstrip(".")}"'
                used = replace(used, method=quote or "")
            yield self._traced(AXES[name].label, value, [used])

    def severity(self, key: str, score: SeverityScore) -> Iterator[TracedInput]:
        for part, points in score.parts.items():
            names = [name for name in score.features.get(part, ()) if name in self.features]
            values = [_said(name, self.features[name], part) for name in names]
            if part == "admission" and points is not None:
                values = [bands.ADMISSIONS[points]]
            earned = "not measured" if points is None else figures.counted(points, "point")
            said = "; ".join(dict.fromkeys(filter(None, values)))
            traced = self.of(part_label(part), f"{earned}: {said}" if said else earned, names)
            scales = [
                scale._replace(label=part_label(re.sub("_(min|max)$", "", scale.label)))
                for scale in bands.scales(key, part, points, self.features)
            ]
            yield traced._replace(scales=scales)

    def of(self, label: str, value: str, names: Sequence[str]) -> TracedInput:
        traced = self._traced(label, value, [self.features[n] for n in names if n in self.features])
        return traced._replace(entries=self._admission) if _OF_ADMISSION & {*names} else traced

    def _traced(self, label: str, value: str, features: Sequence[Feature]) -> TracedInput:
        entries: dict[Entry, None] = {}
        for feature in features:
            by_variable = defaultdict(list)
            for resource in dict.fromkeys(feature.evidence):
                for entry in self._entries.get(resource) or [
                    Entry(_WITNESS if feature.value == 0 else "", resource)
                ]:
                    by_variable[entry.variable].append(entry)
            if feature.basis is not Basis.ESTIMATED:  # it only shares the systolic's resource
                by_variable.pop(Variable.DIASTOLIC, None)
            for variable, found in by_variable.items():
                if len(found) == 1:
                    self.cited.add((variable, found[0].resource))
                entries |= dict.fromkeys(_abridged(variable, found))
        methods = dict.fromkeys(feature.method for feature in features if feature.method)
        return TracedInput(label, value, list(methods), list(entries))


def _abridged(variable: Variable | None, entries: list[Entry]) -> list[Entry]:
    if variable is None or len(entries) <= MOST_LISTED:
        return entries
    what = f"{len(entries)} readings of {figures.in_sentence(variable.label)}"
    return [Entry(what, "", entries[0].time, entries[-1].time, variable)]


def _said(name: str, feature: Feature, part: str) -> str:
    """Word a part's feature by its name, as in "lowest 52". What did not happen is left out."""
    measure, _, suffix = name.removeprefix("icu_").rpartition("_")
    if suffix in STATISTICS:
        what = "" if measure == part else f" {figures.in_sentence(part_label(measure))}"
        return f"{STATISTICS[suffix]}{what} {feature.value:.4g}"
    label = figures.in_sentence(part_label(name.removeprefix("has_").removeprefix("saps_")))
    return {0.0: "", 1.0: label}.get(feature.value, f"{label} {feature.value:.5g}")


def _admission(stay: Stay) -> Iterator[Entry]:
    service = "a surgical service" if stay.surgical else "no surgical service"
    others = [f"Encounter/{each}" for each in stay.encounters if each != stay.encounter]
    icu = f"Encounter/{stay.encounter}"
    what = f"Hospital admission: type {stay.admission}, {service}"
    yield Entry(what, " ".join(others) or icu, stay.hospital_start)
    yield Entry("ICU admission" if stay.first_in_admission else "Return to ICU", icu, stay.start)


def _entries(chart: Chart) -> Iterator[Entry]:
    def episode(what: str, given: Episode) -> Entry:
        running = "" if given.end else ", not ended that day"
        return Entry(f"{what}{running}", given.source, given.start, given.end)

    for variable, readings in chart.readings.items():
        for time, value, source in map(astuple, readings):
            untestable = variable is Variable.GCS_VERBAL and value == VERBAL_UNTESTABLE
            amount = "cannot be assessed" if untestable else f"{value:g} {variable.unit}".strip()
            yield Entry(
                f"{variable.label} {amount}".replace(" /", "/").replace(" 10³", " × 10³"),
                source,
                time,
                None,
                variable,
            )
    yield from (episode(f"Ventilation, {each.airway}", each) for each in chart.ventilation)
    yield from (episode("Renal replacement", each) for each in chart.crrt)
    for infusion in chart.infusions:
        rate = f" {infusion.rate_ug_kg_min:.3g} µg/kg/min" if infusion.rate_ug_kg_min else ""
        yield episode(part_label(infusion.drug) + rate, infusion)
    yield from (
        Entry(f"Code status: {e.status}", e.source, e.start, e.end) for e in chart.code_status
    )
    yield from (Entry(f"Activity: {e.level}", e.source, e.time) for e in chart.activity)
    for diagnosis in chart.diagnoses:
        what = diagnosis.text or ", ".join(map(part_label, diagnosis.categories))
        yield Entry(what, diagnosis.source, diagnosis.time)
    if chart.note:
        yield from (Entry("Admission note", source) for source in chart.note.sources)
    yield Entry(f"Age {chart.stay.age} at admission", f"Patient/{chart.stay.patient}")
