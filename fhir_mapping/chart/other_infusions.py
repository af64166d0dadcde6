"""Infusions of anything at all, which show that a vasopressor would have been seen."""

from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.r4.resources import MedicationAdministration
from scoring.chart import Episode


def add_other_infusions(mapper: Mapper) -> None:
    """Tablets and injections do not count: pumps often have a feed of their own."""
    for given in mapper.record.all(MedicationAdministration):
        has_rate = given.dosage.rate_quantity or given.dosage.rate_ratio
        if has_rate and given.status not in ("not-done", "entered-in-error"):
            began = given.effective_date_time or given.effective_period.start
            start, end = map(mapper.roughly, (began, given.effective_period.end or began))
            mapper.builder.other_infusions.append(
                Episode(start=start, end=end, source=given.source)
            )
