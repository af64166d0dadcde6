"""What release 0.1 wrote must open whole. Never edit or remake `0.1.tar.gz`.

It holds a model folder that was calibrated on the eICU demo, a store of the synthetic ward, and
that release's own JSON for each stored assessment.
"""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from cds_service.cli import main
from cds_service.settings import Settings
from cds_service.store import Store
from cds_service.store.tables import outcomes
from scoring.assessment import NoteScore
from scoring.notes.attributions import WordAttributions
from scoring.summary import as_json
from tests.cds_service.store.test_store_database import leaves
from tests.ehr import SEPTIC_SHOCK, service_client


@pytest.fixture
def release(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def tx(release):
    with closing(Store(f"sqlite:///{release}/store.db")) as store, store.read() as transaction:
        yield transaction


def test_every_assessment_and_its_chart_opens(release, tx):
    printed = json.loads((release / "assessments.json").read_text())
    assert len(printed) == 4
    for assessment_id, whole in printed.items():
        assert leaves(whole) <= leaves(as_json(tx.assessments.get(assessment_id).assessment))
        assert tx.assessments.chart(assessment_id).readings


def test_the_ward_cards_feedback_notes_and_audit_open(tx):
    scheduled, carded = sorted(
        tx.assessments.of_patient(SEPTIC_SHOCK), key=lambda r: r.scope.tenant != "site"
    )
    server, note = scheduled.scope.server, tx.assessments.chart(scheduled.id).note
    assert len(tx.ward.beds(server)) == 4
    assert [each.settled for each in tx.ward.tracked(server, SEPTIC_SHOCK).values()] == [True]
    assert len(tx.cards.shown(carded.id)) == 2
    assert [each.reason for each in tx.cards.feedback(carded.id)] == ["already-known"]
    for kind in (NoteScore, WordAttributions):
        assert tx.notes.get(note, scheduled.assessment.models["note"], kind).probability
    assert [entry.action for entry in tx.audit.trail(SEPTIC_SHOCK, None, None)] == ["cards"]


def test_its_outcomes_are_kept_but_are_to_be_read_again(tx):
    assert tx.outcomes.db.scalars(select(outcomes.c.died_in_hospital)).all() == [True]
    assert tx.outcomes.by_stay() == {}


def test_its_calibration_is_described_among_the_source_attributes(release):
    with service_client(release, models=release / "models") as client:
        grace_icu, plos, _ = client.get("/source-attributes.json").json["models"]
    for model in (grace_icu, plos):
        [local] = (each["answer"] for each in model["attributes"] if each["number"] == "8.ii")
        assert (
            f"AUROC {model['provenance']['held_out']['after']['auroc']['value']:.2f} (95" in local
        )


def test_its_patients_are_found_by_mrn_and_reproduce_names_the_release(release, tx):
    stored, _ = tx.assessments.of_patient(SEPTIC_SHOCK)
    assert [each.id for each in tx.patients.find(stored.stay.record_number)] == [SEPTIC_SHOCK]
    variables = {"ICU_RISK_DATABASE_URL": f"sqlite:///{release}/store.db"}
    variables["ICU_RISK_NOTE_MODEL"] = "none"
    result = CliRunner().invoke(main, ["store", "reproduce", stored.id], env=variables)
    assert (result.exit_code, "Release 0.1 made it" in result.stderr) == (1, True)


def test_the_calibrated_models_give_the_risks_that_they_gave(release, tx):
    assessor = Settings(models=release / "models", note_model="none").assessor()
    stored, _ = tx.assessments.of_patient(SEPTIC_SHOCK)
    again = assessor.assess(tx.assessments.chart(stored.id))
    assert again.plos.calibrated and again.grace_icu.calibrated
    assert again.plos.risk == pytest.approx(stored.assessment.plos.risk)
    assert again.grace_icu.structured_risk == pytest.approx(
        stored.assessment.grace_icu.structured_risk
    )
