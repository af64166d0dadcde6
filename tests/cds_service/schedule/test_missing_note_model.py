"""With an empty cache and no network, the starter will not load. No other number stands in."""

import json
import subprocess
from base64 import b64encode

import pytest

from tests import resources as fhir
from tests.cds_service.schedule.hospital import admitted, watching
from tests.ehr import SEPTIC_SHOCK, record_of
from tests.note_models import starter
from tests.serving import icu_risk

pytestmark = pytest.mark.slow


@pytest.fixture
def no_hub(tmp_path):
    return {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}


def test_score_gives_no_mortality_number_names_the_remedy_and_fails(tmp_path, no_hub):
    entries = [{"resource": each} for each in record_of(SEPTIC_SHOCK)]
    bundle = {"resourceType": "Bundle", "timestamp": "2100-01-01T00:00:00Z", "entry": entries}
    (path := tmp_path / "patient.json").write_text(json.dumps(bundle))
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with icu_risk(["score", path, "--format", "json"], no_hub, **piped) as command:
        printed, said = command.communicate()
    result = json.loads(printed)
    assert (result["grace_icu"]["status"], result["plos"]["status"]) == ("unavailable", "scored")
    assert "models fetch" in result["grace_icu"]["reason"]
    assert (command.returncode, said.count("icu-risk models fetch")) == (1, 1)


def test_a_restart_without_it_leaves_the_ehr_alone(ehr, tmp_path, no_hub, monkeypatch, caplog):
    def note(text):
        attachment = {"contentType": "text/plain", "data": b64encode(text.encode()).decode()}
        return fhir.resource(
            "DocumentReference",
            id="admission-note",
            status="current",
            type=fhir.coded(fhir.LOINC, "34117-2"),
            date=fhir.at(1),
            subject=fhir.ref("Patient/arrest"),
            content=[{"attachment": attachment}],
        )

    starter()
    ehr.load([*admitted("arrest"), note("Chief complaint: Cardiac arrest")])
    with watching(ehr, tmp_path, note_model="starter") as watch:
        assert watch.at(24)["arrest"].saved.assessment.grace_icu.note.reason == "cardiac-arrest"
        written = watch.written("arrest")
    for name, value in no_hub.items():
        monkeypatch.setenv(name, value)
    ehr.load([note("Chief complaint: Cardiac arrest at home")])  # so its score is not stored
    with watching(ehr, tmp_path, note_model="starter") as watch:
        watch.at(25)
        assert "models fetch" in watch.failing()["arrest"].problem
        assert watch.written("arrest") == written
    assert "models fetch" in caplog.text
