"""What validation needs to know of a stay besides its chart."""

from typing import NamedTuple

from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from fhir_mapping.stays.outcomes import hospital_encounter, outcome
from scoring.chart import Stay
from scoring.risk import Outcome

_US_CORE_ORIGIN = ("us-core-race", "us-core-ethnicity")


class FollowUp(NamedTuple):
    outcome: Outcome
    in_hospital: bool
    """The admission is still open, so its outcome is yet to come."""
    ethnicity: str
    """Race and ethnicity, in the record's words."""


def follow_up(record: Record, stay: Stay, site: Site) -> FollowUp:
    ended, admission = outcome(record, stay, site), hospital_encounter(record, stay, site)
    is_open = not admission.period.end if admission else stay.end is None
    stated = (
        part.value_coding.display if part.value_coding else part.value_string
        for extension in (record.patient.extension if record.patient else ())
        if extension.url.endswith(_US_CORE_ORIGIN)
        for part in extension.extension
    )
    return FollowUp(ended, is_open and ended.died_in_hospital is None, " ".join(stated))
