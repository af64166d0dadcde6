"""Withdrawing by hand on servers that keep less of an entry than FHIR allows."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from cds_service.demo import ward
from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import load_settings
from tests.ehr import SEPTIC_SHOCK
from tests.vendors import Epic, Oracle


@pytest.fixture(params=[Epic, Oracle])
def vendor(request, fhir_server):
    fhir_server.load(ward.patients(datetime.now(UTC))[SEPTIC_SHOCK])
    with request.param(fhir_server) as front:
        yield front


def test_the_latest_reading_of_each_row_holds_no_number(vendor, tmp_path, monkeypatch):
    (census := tmp_path / "census.csv").write_text(f"patient_id\n{SEPTIC_SHOCK}")
    server = vendor.settings(tmp_path, census=str(census), write_back="Observation")
    for name, value in {
        "DATABASE_URL": f"sqlite:///{tmp_path}/store.db",
        "FHIR_SERVERS": json.dumps([server], default=str),
        "SCHEDULE": json.dumps({"write_back_codes": vendor.write_back_codes}),
    }.items():
        monkeypatch.setenv(f"ICU_RISK_{name}", value)
    with closing(Service(load_settings(mode="live", note_model="none"))) as service:
        Scheduler(service).run_once()

    said = CliRunner().invoke(main, ["written", "--withdraw"], catch_exceptions=False).stderr
    assert "Withdrawn: 2 entries." in said
    assert ("lets no entry be changed" in said) == (type(vendor) is Epic)
    for code in map(vendor.write_back_codes.get, ("grace_icu", "plos")):
        readings = vendor.matches("Observation", {"patient": [SEPTIC_SHOCK], "code": [code]})
        latest = max(readings, key=lambda reading: reading["effectiveDateTime"])
        assert (latest["valueString"], "valueQuantity" in latest) == ("Withdrawn", False)
