"""A code status row that is known only by its name is followed on a server, as in a file."""

import pytest

from scoring.chart import DAY
from tests import resources as fhir
from tests.cds_service.schedule.hospital import UNITS, admitted, day_of, stamped, watching
from tests.fhir_mapping.live.test_later_days import day_from_file
from tests.fhir_server import running_server

pytestmark = pytest.mark.integration


def status(patient, value, hour):
    code = fhir.coded("urn:example:flowsheet", "4711", "Code Status")
    about = {"id": f"{patient}-{hour}", "subject": fhir.ref(f"Patient/{patient}")}
    return fhir.observation(code, value, hour=hour, **about)


def test_comfort_care_after_day_one_is_seen_at_once_and_when_it_comes_later(tmp_path):
    with running_server() as server:
        for patient in ("early", "late"):
            server.load([*UNITS, *admitted(patient), status(patient, "Full code", 3)])
        server.load([status("early", "Comfort measures only", 25)])
        with watching(server, tmp_path) as watch:
            beds = watch.at(26)
            assert (beds["early"].comfort_care, beds["late"].comfort_care) == (True, False)
            server.load([status("late", "Comfort measures only", 27)])
            assert watch.at(27, minutes=30)["late"].comfort_care


@pytest.mark.parametrize("charted_on", [1, 2])
def test_it_holds_on_later_days_as_it_does_in_a_file(tmp_path, charted_on):
    later = [row for day in (2, 3, 4) for row in day_of("p1", day)]
    resources = [*UNITS, *admitted("p1"), *later, status("p1", "DNR", 24 * charted_on - 12)]
    from_file = day_from_file(resources, 4)
    assert from_file.code_status
    with running_server() as server, watching(server, tmp_path) as watch:
        server.load(resources)
        if charted_on == 1:  # a hook reads day 1 itself, so it needs no scheduler
            watch.now = fhir.START + 4 * DAY
            watch.hook("p1")
        for hour in (96, 102):
            watch.at(hour)
        watch.at(102, 5)
        watch.hook("p1")
        with watch.store.read() as tx:
            saved = [each for each in tx.assessments.of_patient("p1") if each.assessment.day == 4]
            found = [tx.assessments.chart(each.id).code_status for each in saved]
    assert found == [from_file.code_status] * 2


def test_a_first_row_after_the_scored_day_is_seen_and_holds(tmp_path):
    with running_server() as server, watching(server, tmp_path) as watch:
        server.load_as_dated(stamped([*UNITS, *admitted("early"), *admitted("late")], 3))
        server.load_as_dated(stamped([status("early", "Comfort measures only", 25)], 25))
        beds = watch.at(26)
        assert (beds["early"].comfort_care, beds["late"].comfort_care) == (True, False)
        server.load_as_dated(stamped([status("late", "Comfort measures only", 27)], 27))
        for hour in (28, 30, 40):
            assert all(bed.comfort_care for bed in watch.at(hour).values())
