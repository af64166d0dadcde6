"""What release 0.2 wrote must open whole. Never edit or remake `0.2.tar.gz`.

It holds a model folder that was calibrated on the eICU demo, a store of the synthetic ward, and
that release's own JSON for each stored assessment.
"""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from cds_service.store import Store
from scoring.assessment import Cause, GraceScore, Unscored
from scoring.risks import MORTALITY, PROLONGED_STAY
from scoring.summary import as_json
from tests.cds_service.store.test_store_database import leaves
from tests.ehr import SEPTIC_SHOCK


@pytest.fixture
def release(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.2.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def tx(release):
    with closing(Store(f"sqlite:///{release}/store.db")) as store, store.read() as transaction:
        yield transaction


def test_every_assessment_and_its_chart_opens(release, tx):
    printed, causes = json.loads((release / "assessments.json").read_text()), set()
    for assessment_id, whole in printed.items():
        assessment = tx.assessments.get(assessment_id).assessment
        assert leaves(whole) <= leaves(as_json(assessment))
        assert assessment.day == tx.assessments.chart(assessment_id).day == 1
        causes |= {s.cause for s in assessment.scores.values() if isinstance(s, Unscored)}
    assert causes == {Cause.UNDER_65, Cause.ELECTIVE, Cause.DAY_NOT_OVER, Cause.MISSING_DATA}


def test_the_ward_cards_and_feedback_open(tx):
    scheduled, carded = tx.assessments.of_patient(SEPTIC_SHOCK)
    beds = tx.ward.beds(scheduled.scope.server)
    assert len(beds) == 6
    assert scheduled.id in {bed.assessment_id for bed in beds}
    assert len(tx.cards.shown(carded.id)) == 2
    assert [each.reason for each in tx.cards.feedback(carded.id)] == ["already-known"]


def test_its_calibrated_models_open_and_give_no_later_days(release, tx):
    grace_icu, plos = (risk.load(release / "models") for risk in (MORTALITY, PROLONGED_STAY))
    written = json.loads((release / "models" / MORTALITY.file).read_text())
    stored = tx.assessments.of_patient(SEPTIC_SHOCK)[0].assessment
    assert written["format"] == 1
    assert (
        plos.version == json.loads((release / "models/plos.json").read_text())["model"]["version"]
    )
    assert grace_icu.nomogram.intercept == written["model"]["nomogram"]["intercept"]
    assert isinstance(stored.grace_icu, GraceScore)
    assert grace_icu.exclusion(stored.stay, 1) is None
    assert grace_icu.exclusion(stored.stay, 2).cause is Cause.DAY_NOT_COVERED
    assert grace_icu.exclusion(replace(stored.stay, age=50), 1).cause is Cause.UNDER_65
