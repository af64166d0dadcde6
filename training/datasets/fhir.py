"""A hospital's FHIR export, with each stay's outcome as the export shows it."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from fhir_mapping import FileProblem, read_charts
from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from fhir_mapping.stays.find import StayIssueCause
from fhir_mapping.stays.follow_up import FollowUp, follow_up
from fhir_mapping.stays.outcomes import hospital_encounter
from scoring.chart import Chart, CodeStatus
from scoring.code_status import in_force
from scoring.errors import InputError
from training.datasets.case import Case, ethnic_group
from training.datasets.periods import known_at_hour_24

_AFTER_ANY_EXPORT = datetime(3000, 1, 1, tzinfo=UTC)
"""An export shows a stay up to its own time, whatever today's date is."""
_log = logging.getLogger(__name__)


def read_fhir(files: list[Path], site: Site, last_day: int) -> Iterator[Case]:
    found = 0
    issues = Counter[StayIssueCause]()
    for patient in read_charts(files, site, _AFTER_ANY_EXPORT, _refuse_damage):
        issues.update({issue.cause for issue in patient.stay_issues()})
        for stay in patient.stays():
            for chart in islice(patient.days(stay), last_day):
                yield _case(patient.record, chart, site)
        found += len(patient.reports)
    if not found:
        hint = (
            "; list the ICUs in site.icu_units"
            if StayIssueCause.UNRECOGNISED_UNITS in issues
            else ""
        )
        raise InputError(f"the FHIR data holds no ICU stay{hint}")
    if missed := issues[StayIssueCause.UNTIMED] + issues[StayIssueCause.UNREADABLE]:
        _log.warning("ICU stays of %d patients may be left out; `icu-risk doctor` says why", missed)


def _refuse_damage(problem: FileProblem) -> None:
    if problem.is_damage:
        raise InputError(f"{problem}; more may have been lost, so export it again")


def fhir_case(chart: Chart, followed: FollowUp, site: Site) -> Case:
    stay = chart.stay
    admitted = stay.start.astimezone(site.time_zone or stay.start.tzinfo)
    # A served Chart knows what has happened since its day, so as to withhold cards.
    status = in_force(chart.code_status, stay, chart.window.end)
    as_it_stood = replace(
        chart,
        stay=replace(stay.without_display(), end=known_at_hour_24(stay.start, stay.end)),
        comfort_care=status is not None and status.status is CodeStatus.COMFORT,
        unread_code_status=None,
    )
    return Case(
        dataset="FHIR",
        # One Encounter can hold several stays, as periods in its locations.
        stay=stay.encounter + ("" if stay.first_in_admission else f"@{stay.start:%Y-%m-%dT%H:%M}"),
        patient=stay.patient,
        admission=stay.encounters[0] if stay.encounters else stay.encounter,
        record_number=stay.record_number,
        unit=stay.unit,
        admitted=admitted,
        year=admitted.year,
        ethnicity=ethnic_group(followed.ethnicity),
        in_hospital=followed.in_hospital,
        **followed.outcome._asdict(),
        chart=as_it_stood,
    )


def _case(record: Record, chart: Chart, site: Site) -> Case:
    case = fhir_case(chart, follow_up(record, chart.stay, site), site)
    if admission := hospital_encounter(record, chart.stay, site):
        return replace(
            case, admission=admission.id, hospital=record.id_of(admission.service_provider)
        )
    return case
