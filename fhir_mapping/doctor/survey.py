"""Counts, over a sample of ICU stays, of what each model input gets."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from fhir_mapping import PatientCharts
from fhir_mapping.chart import values
from fhir_mapping.chart.issues import MappingReport
from fhir_mapping.doctor import sightings
from fhir_mapping.doctor.gains import gains
from fhir_mapping.doctor.inputs import INPUTS, SOURCES, found_in
from fhir_mapping.doctor.map_rows import MapRows
from fhir_mapping.doctor.report import Coverage, Disposition, Loss, SiteReport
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
from fhir_mapping.terminology.names import best_match
from scoring.assessment import Status, Unscored
from scoring.assessor import Assessor
from scoring.chart import Chart, Stay
from scoring.eligibility import exclusion_reason
from scoring.risks import RISKS

_RESOURCE_ID = re.compile(r"\b([A-Z][a-z]\w+)/[\w.-]+")


def survey(sample: Iterable[Sampled], site: Site, assessor: Assessor, size: int) -> SiteReport:
    """Return the report on the sample's first `size` stays."""
    tally = _Tally(site, assessor, size)
    for sampled in sample:
        tally.add(sampled)
        if tally.stays >= size:
            break
    return tally.report()


class _Tally:
    def __init__(self, site: Site, assessor: Assessor, size: int) -> None:
        self.site, self.assessor = site, assessor
        self.patients = self.stays = self.lacking_a_score = 0
        self.outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.found: Counter[str] = Counter()
        self.problems: Counter[str] = Counter()
        self.units: Counter[str] = Counter()
        self.mapping = MappingReport()
        self.dispositions: Counter[tuple[str, str]] = Counter()
        self.unmatched = UnmatchedSettings(site)
        self.in_icu = MapRows()
        # Until a site's ICUs are recognised there is no day 1, yet its map can be made.
        self.in_hospital, self.inpatients_left = MapRows(), size

    def add(self, sampled: Sampled) -> None:
        patient, record, codes = sampled.patient, sampled.patient.record, self.site.codes
        self.patients += 1
        self.problems.update({*sampled.failures, *(_unnamed(line) for line in record.problems)})
        self.unmatched.add(record)
        for issue in patient.stay_issues():
            self.units.update(issue.units)
            if issue.cause is StayIssueCause.UNTIMED:
                self.problems[_unnamed(issue.message)] += 1
        seen, lacking = list(sightings.other_codes(record, codes)), self.lacking_a_score
        stays = [sampled.chart.stay] if sampled.chart else patient.stays()
        for stay in stays:
            seen += self._add_stay(patient, stay, sampled.chart)
        self._add_rows(self.in_icu, patient, seen, may_gain=self.lacking_a_score > lacking)
        if not stays and self.inpatients_left and find_admissions(record, self.site):
            self.inpatients_left -= 1
            seen += sightings.observation_codes(record.all(Observation), codes)
            self._add_rows(self.in_hospital, patient, seen, may_gain=True)

    def _add_rows(
        self, rows: MapRows, patient: PatientCharts, seen: list[Sighting], may_gain: bool
    ) -> None:
        seen = [each for each in seen if each.key[1]]
        gained = gains(patient, seen if may_gain else (), self.assessor)
        rows.add(seen, gained.stays, gained.by_row)

    def _add_stay(
        self, patient: PatientCharts, stay: Stay, fetched: Chart | None
    ) -> list[Sighting]:
        """Count a stay, and return what was not understood in it."""
        record, codes, whole = patient.record, self.site.codes, patient.chart(stay)
        chart, report = fetched or whole, patient.reports[stay]
        if excluded := exclusion_reason(chart):
            self.outcomes["Left out"][excluded.reason.partition(";")[0]] += 1
            return []
        self.stays += 1
        self.mapping.dropped += report.dropped
        self.mapping.unmapped += report.unmapped
        self.found.update(found := found_in(chart))
        for label in found_in(whole) - found if not chart.unreadable else ():
            self.problems[f"{label} is on the server, but in no category that is searched"] += 1
        if chart.note_unreadable:
            self.problems[_unnamed(chart.note_unreadable)] += 1
        assessment = self.assessor.assess(chart)
        for risk in RISKS:
            score = risk.score_in(assessment)
            outcome = _unnamed(score.reason) if isinstance(score, Unscored) else "scored"
            self.outcomes[risk.model][outcome] += 1
            self.lacking_a_score += score.status is Status.INSUFFICIENT_DATA
        admission = hospital_encounter(record, stay, self.site)
        if admission and admission.period.end and stay.first_in_admission:
            went = disposition(admission)
            read_as = codes.answer("disposition", went).replace(SILENT, "") or "unknown"
            self.dispositions[values.label(went), read_as] += 1
        day_one = list(filter(SearchPeriod.of(stay).holds, record.all(Observation)))
        return [
            *sightings.observation_codes(day_one, codes),
            *sightings.unread_wordings(whole, record, codes),
            *sightings.unread_encounters(stay, record, self.site),
        ]

    def report(self) -> SiteReport:
        absent = [source for source, label in SOURCES.items() if not self.found[label]]
        unmapped = self.in_icu if self.stays else self.in_hospital
        systems = (
            c.system
            for u in self.mapping.unmapped
            if u.resource_type == "Condition"
            for c in u.code.coding[:1]
        )
        return SiteReport(
            patients=self.patients,
            stays=self.stays,
            outcomes={name: dict(counts.most_common()) for name, counts in self.outcomes.items()},
            coverage=[Coverage(i.label, self.found[i.label], i.if_missing) for i in INPUTS],
            dropped=self._losses(),
            problems=dict(self.problems.most_common()),
            unsupplied=[s for s in absent if self.stays and s not in self.site.unsupplied],
            unrecognised_units=dict(self.units.most_common()),
            icu_units=sorted(unit for unit in self.units if best_match(unit, "Location")),
            unmapped=unmapped.rows(),
            would_gain=unmapped.would_gain,
            unmatched_settings=list(self.unmatched.rows()),
            dispositions=[Disposition(*each, n) for each, n in self.dispositions.most_common()],
            unmapped_conditions=dict(Counter(systems).most_common()),
        )

    def _losses(self) -> list[Loss]:
        sources = defaultdict(list)
        for concept, why, source, unit in self.mapping.dropped:
            sources[str(concept), why.value, unit].append(source)
        losses = (Loss(*kind, len(found), found[0]) for kind, found in sources.items())
        return sorted(losses, key=lambda loss: -loss.count)


def _unnamed(problem: str) -> str:
    """Without resource ids, so that the same problem in many records is counted as one."""
    return _RESOURCE_ID.sub(r"\1", problem)
