"""Cases in which two commands, or a file and a hook, could easily disagree."""

import csv
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import icu_risk
from cds_service.cli import main
from cds_service.settings import Settings
from cds_service.store import StoreError
from scoring import diagnoses
from scoring.grace.model import PUBLISHED, Term
from tests import resources as fhir
from tests.cds_service.store.stores import OURS, chart, save, store, url  # noqa: F401
from tests.ehr import (
    HOOK,
    SEPTIC_SHOCK,
    dismissal,
    hook_call,
    prefetch_of,
    record_of,
    service_client,
    topics,
)
from training.datasets import read_cases
from training.tables.assessed import assessed_table

COMFORT_CARE = "synthetic-10"


def run(*arguments, **variables):
    return CliRunner().invoke(main, list(map(str, arguments)), env=variables)


def ndjson(path, resources):
    path.write_text("".join(f"{json.dumps(resource)}\n" for resource in resources))
    return path


def stay(*more):
    discharged = {
        "dischargeDisposition": fhir.coded(
            "http://terminology.hl7.org/CodeSystem/discharge-disposition", "home"
        )
    }
    return [
        fhir.patient(),
        fhir.icu_encounter(end=50, hospitalization=discharged),
        *fhir.vitals(),
        *more,
    ]


@pytest.mark.parametrize(
    ("codes", "invasive"), [(["20077-4"], 0), (["20077-4", "20112-9"], 1), (["20112-9"], 1)]
)
def test_peep_alone_does_not_show_a_tube(codes, invasive):
    settings = [fhir.observation(code, 8, hour=hour) for code in codes for hour in (2, 6)]
    features = icu_risk.features(fhir.chart_of(*settings))
    assert (features["ventilation"].value, features["invasive_ventilation"].value) == (1, invasive)


def test_a_note_that_cannot_be_read_gives_no_risk_to_score_doctor_or_evaluate(tmp_path):
    note = fhir.resource(
        "DocumentReference",
        status="current",
        type=fhir.coded(fhir.LOINC, "34117-2"),
        date=fhir.at(2),
        content=[{"attachment": {"contentType": "text/plain", "url": "Binary/gone"}}],
    )
    path = ndjson(tmp_path / "stay.ndjson", stay(note))
    [result] = icu_risk.score(path)
    assert result.assessment.grace_icu.status == "unavailable"
    assert "scored" not in json.loads(run("doctor", path, "--json").stdout)["outcomes"]["GRACE-ICU"]
    table = assessed_table(read_cases(path), Settings().assessor())
    assert table["grace_icu_status"].to_list() == ["unavailable"]


def test_a_model_that_gives_the_note_no_weight_needs_no_note():
    terms = PUBLISHED.nomogram.terms | {"note_score": Term(0)}
    model = replace(PUBLISHED, nomogram=replace(PUBLISHED.nomogram, terms=terms))
    usual = Settings().assessor()
    unread = chart(note_unreadable="the server failed")
    assert usual.assess(unread).grace_icu.status == "unavailable"
    assert usual.with_models(grace_icu=model).assess(unread).grace_icu.status == "scored"


def test_a_result_that_was_read_back_from_the_store_is_the_same_revision(store):  # noqa: F811
    first = save(store, chart())
    with store.write() as tx:
        copy = tx.assessments.chart(first.id), tx.assessments.get(first.id).assessment
        assert tx.assessments.save(OURS, *copy).id == first.id
    assert save(store, chart()).id == first.id


@pytest.mark.parametrize(
    ("code", "value", "unit", "returns"),
    [("1742-6", 20, "U/L", False), ("2524-7", 19, "mmol/L", True)],
)
def test_a_dismissed_card_returns_only_when_what_it_says_has_changed(
    tmp_path, code, value, unit, returns
):
    record = record_of(SEPTIC_SHOCK)
    time = (datetime.now(UTC) - timedelta(hours=12)).isoformat()
    added = fhir.observation(
        code, value, unit, subject=fhir.ref(f"Patient/{SEPTIC_SHOCK}"), effectiveDateTime=time
    )
    with service_client(tmp_path, no_auth=True) as client:
        first = client.post(HOOK, json=hook_call(SEPTIC_SHOCK, prefetch=prefetch_of(record)))
        client.post(
            f"{HOOK}/feedback", json={"feedback": [dismissal(first.json["cards"][0]["uuid"])]}
        )
        again = client.post(
            HOOK, json=hook_call(SEPTIC_SHOCK, prefetch=prefetch_of([*record, added]))
        )
        with client.application.extensions["service"].store.read() as tx:
            assert len(tx.assessments.of_patient(SEPTIC_SHOCK)) == 2
    assert ("hospitalMortality" in topics(again)) is returns


@pytest.mark.parametrize("command", [["score"], ["batch", "--jobs", "1", "--out", "out.csv"]])
def test_a_truncated_line_fails_either_command(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    path = ndjson(tmp_path / "cut.ndjson", stay(fhir.observation("2524-7", 9, "mmol/L")))
    path.write_text(path.read_text()[:-30])
    result = run(*command, path)
    assert result.exit_code == 1
    assert "line 8" in result.stderr


def test_another_table_beside_the_diagnosis_tables_does_no_harm(tmp_path):
    shutil.copytree(Path(diagnoses.__file__).parent, tmp_path / "scoring")
    (tmp_path / "scoring/data/other.csv").write_text("a,b\n1,2\n")
    script = "from scoring.diagnoses import known_categories; assert 'aids' in known_categories()"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("patient", "shown"), [(COMFORT_CARE, []), (SEPTIC_SHOCK, ["noScore"])])
def test_comfort_care_gets_no_card_though_the_store_fails(tmp_path, monkeypatch, patient, shown):
    def failing(now=None):
        raise StoreError("the store failed")

    with service_client(tmp_path, no_auth=True) as client:
        monkeypatch.setattr(client.application.extensions["service"].store, "write", failing)
        call = hook_call(patient, prefetch=prefetch_of(record_of(patient)))
        assert topics(client.post(HOOK, json=call)) == shown


def test_batch_writes_the_ward_table(tmp_path, fhir_server):
    fhir_server.load(record_of(COMFORT_CARE))
    watched = json.dumps([{"url": fhir_server.base, "census": "encounters"}])
    variables = {
        "ICU_RISK_FHIR_SERVERS": watched,
        "ICU_RISK_NOTE_MODEL": "none",
        "ICU_RISK_DATABASE_URL": f"sqlite:///{tmp_path}/store.db",
    }
    assert run("batch", "--out", tmp_path / "ward.csv", **variables).exit_code == 0
    [row] = csv.DictReader((tmp_path / "ward.csv").read_text().splitlines())
    assert row["comfort_care"] == "True"
    assert all(row[column] for column in ("name", "record_number", "unit", "grace_icu_status"))
