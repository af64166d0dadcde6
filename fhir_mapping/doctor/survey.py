"""Counts, over a sample of ICU stays, of what each model input gets."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from fhir_mapping import PatientCharts
from fhir_mapping.chart import values
from fhir_mapping.chart.issues import MappingReport
from fhir_mapping.doctor import sightings
from fhir_mapping.doctor.effects import effect_of
from fhir_mapping.doctor.map_rows import MapRows
from fhir_mapping.doctor.report import Coverage, Disposition, InDoubt, Loss, SiteReport
from fhir_mapping.doctor.sample import Sampled
from fhir_mapping.doctor.sightings import Sighting
from fhir_mapping.doctor.unmatched import UnmatchedSettings
from fhir_mapping.live.search import SearchPeriod
from fhir_mapping.r4.resources import Observation
from fhir_mapping.site import Site
from fhir_mapping.stays.admissions import find_admissions
from fhir_mapping.stays.find import StayIssueCause
from fhir_mapping.stays.outcomes import disposition, hospital_encounter
from fhir_mapping.terminology.answers import SILENT
from fhir_mapping.terminology.concepts import Key
from fhir_mapping.terminology.names import best_match
from scoring.assessment import Status, Unscored
from scoring.assessor import Assessor, NoNoteModel
from scoring.chart import Chart, Source, Stay
from scoring.eligibility import exclusion_reason
from scoring.feeds.check import InputSummary, compare, open_data
from scoring.feeds.inputs import INPUTS, NOTE, Input, Seen, inputs_in, values_of
from scoring.risks import RISKS

LOWEST_RATIO = 1 / 3
"""ICUs differ widely, so an input is too rare only below this part of the open data's share."""
_RESOURCE_ID = re.compile(r"\b([A-Z][a-z]\w+)/[\w.-]+")
_QUOTED_ROWS = re.compile(r" \(could not be read: .*\)")
"""They differ from stay to stay, and would give each stay a line of its own."""


def survey(
    sample: Iterable[Sampled], site: Site, assessor: Assessor, size: int, pilot_units: Sequence[str]
) -> SiteReport:
    """Return the report on the sample's first `size` stays."""
    tally = _Tally(site, assessor, size, pilot_units)
    for sampled in sample:
        tally.add(sampled)
        if len(tally.inputs) >= size:
            break
    return tally.report()


class _Tally:
    def __init__(
        self, site: Site, assessor: Assessor, size: int, pilot_units: Sequence[str]
    ) -> None:
        self.site, self.assessor = site, assessor
        self.patients = self.unavailable = self.would_gain = 0
        self.inputs: list[dict[str, Seen]] = []
        """Of each stay that was read."""
        self.supplied: set[str] = set()
        self.outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.in_doubt: Counter[tuple[str, str]] = Counter()
        self.problems: Counter[str] = Counter()
        self.units: Counter[str] = Counter()
        self.mapping = MappingReport()
        self.dispositions: Counter[tuple[str, str]] = Counter()
        self.unmatched = UnmatchedSettings(site, pilot_units)
        self.unsearchable: dict[Key, str] = {}
        self.in_icu = MapRows()
        # Until a site's ICUs are recognised there is no day 1, yet its map can be made.
        self.in_hospital, self.inpatients_left = MapRows(), size

    def add(self, sampled: Sampled) -> None:
        patient, record, codes = sampled.patient, sampled.patient.record, self.site.codes
        self.patients += 1
        self.problems.update({*sampled.failures, *(_unnamed(line) for line in record.problems)})
        self.unmatched.add(patient)
        for issue in patient.stay_issues():
            self.units.update(issue.units)
            if issue.cause is StayIssueCause.UNTIMED:
                self.problems[_unnamed(issue.message)] += 1
        others = list(sightings.other_codes(record, codes))
        self.in_icu.add(others, {})
        stays = [sampled.chart.stay] if sampled.chart else patient.stays()
        for stay in stays:
            self._add_stay(patient, stay, sampled.chart)
        if not stays and self.inpatients_left and find_admissions(record, self.site):
            self.inpatients_left -= 1
            rows = sightings.observation_codes(record.all(Observation), codes)
            self.in_hospital.add([*others, *rows], {})

    def _add_stay(self, patient: PatientCharts, stay: Stay, fetched: Chart | None) -> None:
        record, codes, whole = patient.record, self.site.codes, patient.chart(stay)
        chart, report = fetched or whole, patient.reports[stay]
        if excluded := exclusion_reason(chart):
            self.outcomes["Left out"][excluded.reason.partition(";")[0]] += 1
            return
        self.mapping.dropped += report.dropped
        self.mapping.unmapped += report.unmapped
        self._add_inputs(chart, whole)
        self._add_scores(chart)
        admission = hospital_encounter(record, stay, self.site)
        if admission and admission.period.end and stay.first_in_admission:
            went = disposition(admission)
            read_as = codes.answer("disposition", went).replace(SILENT, "") or "unknown"
            self.dispositions[values.label(went), read_as] += 1
        day_one, rows = SearchPeriod.of(stay), []
        for row in record.all(Observation):
            # A code status counts whichever day it was charted on.
            self.unsearchable |= (found := sightings.unsearchable_code_status(row, codes))
            if found or day_one.holds(row):
                rows.append(row)
        seen = [
            *sightings.observation_codes(rows, codes, whole.read_by_name),
            *sightings.unread_wordings(whole, record, codes),
            *sightings.unread_encounters(stay, record, self.site),
        ]
        self._add_doubts(whole, seen)

    def _add_inputs(self, chart: Chart, whole: Chart) -> None:
        self.inputs.append(found := inputs_in(chart))
        self.supplied |= INPUTS.keys() - chart.unsupplied
        for key in inputs_in(whole).keys() - found.keys() if not chart.unreadable else ():
            label = INPUTS[key].label
            self.problems[f"{label} is on the server, but in no category that is searched"] += 1

    def _add_scores(self, chart: Chart) -> None:
        assessment = self.assessor.assess(chart)
        self.unavailable += not assessment.is_complete
        self.problems.update(map(_unnamed, set(assessment.reasons(Status.UNAVAILABLE))))
        for risk in RISKS:
            score = risk.score_in(assessment)
            outcome = _unnamed(score.reason) if isinstance(score, Unscored) else "scored"
            self.outcomes[risk.model][_QUOTED_ROWS.sub("", outcome)] += 1

    def _add_doubts(self, chart: Chart, seen: list[Sighting]) -> None:
        """Find the effect of each cause of doubt, and of each row that the map could settle."""
        names = {each.source: each.key for each in seen if each.is_undecided and not each.question}
        # A value cannot be judged until it is known what its row is.
        seen = [each for each in seen if not (each.question and each.source in names)]
        wordings = {each.source: each.key for each in seen if each.is_undecided and each.question}
        by_key, by_cause = defaultdict(list), defaultdict(list)
        for row in {*chart.unread, *filter(None, [chart.unread_code_status])}:
            by_cause[row.concept, row.why].append(row)
            if key := names.get(row.resource) or wordings.get(row.resource):
                by_key[key].append(row)
        effects = {key: effect_of(rows, chart, self.assessor) for key, rows in by_key.items()}
        self.in_icu.add(seen, effects)
        self.would_gain += any(effects.values())
        self.in_doubt.update(
            cause for cause, rows in by_cause.items() if effect_of(rows, chart, self.assessor)
        )

    def report(self) -> SiteReport:
        unmapped = self.in_icu if self.inputs else self.in_hospital
        absent = (each for each in Source if not any(each in found for found in self.inputs))
        systems = (
            c.system
            for u in self.mapping.unmapped
            if u.resource_type == "Condition"
            for c in u.code.coding[:1]
        )
        return SiteReport(
            patients=self.patients,
            stays=len(self.inputs),
            unavailable=self.unavailable,
            outcomes={name: dict(counts.most_common()) for name, counts in self.outcomes.items()},
            coverage=list(map(self._coverage, INPUTS.values())),
            in_doubt=[InDoubt(*cause, stays) for cause, stays in self.in_doubt.most_common()],
            dropped=self._losses(),
            problems=dict(self.problems.most_common()),
            unsupplied=[s for s in absent if self.inputs and s not in self.site.unsupplied],
            unrecognised_units=dict(self.units.most_common()),
            icu_units=sorted(unit for unit in self.units if best_match(unit, "Location")),
            unmapped=unmapped.rows(first=self.unsearchable),
            unsearchable_code_status=sorted(self.unsearchable.values()),
            would_gain=self.would_gain,
            unmatched_settings=list(self.unmatched.rows()),
            dispositions=[Disposition(*each, n) for each, n in self.dispositions.most_common()],
            unmapped_conditions=dict(Counter(systems).most_common()),
        )

    def _coverage(self, each: Input) -> Coverage:
        key, reference = each.key, open_data().get(each.key, InputSummary(0, 0))
        found = compare(values_of(key, self.inputs), reference, LOWEST_RATIO)
        is_checked = key in self.site.checked_inputs and key in self.supplied
        if each is NOTE and isinstance(self.assessor.notes, NoNoteModel):
            is_checked = False
        return Coverage(each.label, found.sample.found, each.if_missing, key, found, is_checked)

    def _losses(self) -> list[Loss]:
        sources = defaultdict(list)
        for concept, why, source, unit in self.mapping.dropped:
            sources[str(concept), why.value, unit].append(source)
        losses = (Loss(*kind, len(found), found[0]) for kind, found in sources.items())
        return sorted(losses, key=lambda loss: -loss.count)


def _unnamed(problem: str) -> str:
    """Without resource ids, so that the same problem in many records is counted as one."""
    return _RESOURCE_ID.sub(r"\1", problem)
