"""Which stays would gain a score if codes and wordings were mapped, found by trying it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fhir_mapping import PatientCharts
from fhir_mapping.doctor.map_rows import suggested
from fhir_mapping.doctor.sightings import Sighting
from fhir_mapping.terminology.answers import SCALES
from fhir_mapping.terminology.concepts import Concept, Key
from scoring.assessment import Unscored
from scoring.assessor import Assessor
from scoring.variables import Variable


class Gains(NamedTuple):
    stays: int
    """How many would gain a score with every row mapped."""
    by_row: Counter[Key]
    """How many of those need each row, or another code for the same concept."""


def gains(patient: PatientCharts, sightings: Iterable[Sighting], assessor: Assessor) -> Gains:
    groups: defaultdict[object, dict[Key, Concept]] = defaultdict(dict)
    for seen in sightings:
        if concept := _tried_as(seen):
            groups[seen.key if seen.question else concept][seen.key] = Concept.parse(concept)

    def scores(mapped: Iterable[dict[Key, Concept]]) -> set[tuple[object, str]]:
        site = patient.site.with_codes({key: c for group in mapped for key, c in group.items()})
        return {
            (chart.stay.start, risk)
            for chart in PatientCharts(patient.record, site, patient.now)
            for risk, score in assessor.assess(chart).risks.items()
            if not isinstance(score, Unscored)
        }

    gained = scores(groups.values()) - scores([]) if groups else set()
    by_row: Counter[Key] = Counter()
    for group in groups.values() if gained else ():
        lost = gained - scores(other for other in groups.values() if other is not group)
        by_row.update(dict.fromkeys(group, len({stay for stay, _ in lost})))
    return Gains(len({stay for stay, _ in gained}), by_row)


def _tried_as(seen: Sighting) -> str:
    """Return a concept to try. For a wording that withholds scores, any answer will do."""
    if seen.question in SCALES:
        return f"score:{Variable(seen.question).high:g}"
    return "code_status:full" if seen.question == "code_status" else suggested(seen)
