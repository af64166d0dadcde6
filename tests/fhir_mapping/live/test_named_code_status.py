"""A code status row that is known only by its name is followed on a server, as in a file."""

import pytest

from tests import resources as fhir
from tests.cds_service.schedule.hospital import UNITS, admitted, watching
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
