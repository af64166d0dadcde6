"""`icu-risk written`: a rollback leaves no number of ours in the EHR."""

import csv
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from sqlalchemy import delete

from cds_service.cli import main
from cds_service.store.tables import assessments, audit
from tests.cds_service.schedule.hospital import admitted, day_of, lactate, percent, visit, watching

HOLD_A_NUMBER = {"prediction", "valueQuantity", "valueRange"}


@pytest.fixture
def written(ehr, tmp_path):
    """Runs the command in silent mode."""

    def written(*options, kind="RiskAssessment"):
        server = {"url": ehr.base, "census": "encounters", "write_back": kind}
        variables = {
            "ICU_RISK_MODE": "silent",
            "ICU_RISK_DATABASE_URL": f"sqlite:///{tmp_path}/store.db",
            "ICU_RISK_FHIR_SERVERS": json.dumps([server]),
        }
        command = ["written", *options]
        return CliRunner().invoke(main, command, env=variables, catch_exceptions=False)

    return written


def listed(result):
    assert result.exit_code == 0, result.output
    rows = csv.DictReader(result.stdout.splitlines())
    return sorted((row["patient"], row["entry"].split()[-1]) for row in rows)


def numbers(watch, patient, kind="RiskAssessment"):
    entries = watch.written(patient, kind).items()
    return sorted(code for code, r in entries if r.keys() & HOLD_A_NUMBER)


@pytest.mark.parametrize("kind", ["RiskAssessment", "Observation"])
def test_a_rollback_leaves_no_number_and_is_audited(ehr, tmp_path, written, kind):
    staying, left = patients = f"stays-{kind}", f"went-{kind}"
    ehr.load([*admitted(staying), *admitted(left)])
    with watching(ehr, tmp_path, write_back=kind) as watch:
        watch.at(24)
        ehr.load([visit(left, 0, 30)])
        watch.at(200)
        both = [(patient, risk) for patient in patients for risk in ("grace_icu", "plos")]
        assert listed(written(kind=kind)) == both
        assert numbers(watch, left, kind) == ["grace-icu", "plos"]

        result = written("--withdraw", kind=kind)
        assert listed(result) == both
        assert "`serve` last started as live" in result.stderr
        assert [numbers(watch, patient, kind) for patient in patients] == [[], []]
        assert "%" not in json.dumps(watch.written(left, kind))
        assert listed(written(kind=kind)) == []
        with watch.store.read() as tx:
            by_hand = [e for e in tx.audit.trail(left) if e.viewer.startswith("account/")]
    assert [entry.action for entry in by_hand] == ["written"] * 2 + ["write-back"] * 2
    assert {entry.detail for entry in by_hand[2:]} == {
        f"withdrawn {kind} for {risk}" for risk in ("grace_icu", "plos")
    }


def test_the_scheduler_puts_back_only_a_figure_that_has_changed(ehr, tmp_path, written):
    ehr.load(admitted("again"))
    with watching(ehr, tmp_path) as watch:
        watch.at(24)
        before = percent(watch.written("again")["grace-icu"])
    written("--withdraw")
    for hour, mode in ((25, "live"), (27, "silent"), (29, "live")):
        with watching(ehr, tmp_path, mode=mode) as watch:
            watch.at(hour)
            assert numbers(watch, "again") == []
    ehr.load([lactate("again", 12)])
    with watching(ehr, tmp_path) as watch:
        watch.at(49)
        assert percent(watch.written("again")["grace-icu"]) > before


def test_a_time_or_a_model_version_limits_the_withdrawal(ehr, watch, written):
    ehr.load([*admitted("before"), *admitted("after", 2)])
    versions = watch.at(24)["before"].saved.assessment.models
    with watch.store.write() as tx:  # the simulated clock may be ahead of the server's
        tx.audit.db.execute(audit.update().values(at=datetime(2020, 1, 1, tzinfo=UTC)))
    between = datetime.now(UTC).isoformat()
    watch.at(26)
    with watch.store.write() as tx:
        tx.assessments.db.execute(assessments.update().values(confirmed_at=datetime.now(UTC)))

    assert listed(written("--since", between)) == [("after", "grace_icu"), ("after", "plos")]
    assert listed(written("--model", versions["plos"], "--since", between, "--withdraw")) == [
        ("after", "plos")
    ]
    assert numbers(watch, "after") == ["grace-icu"]
    assert numbers(watch, "before") == ["grace-icu", "plos"]
    mistyped = written("--model", "plos-0", "--withdraw")
    assert (mistyped.exit_code, versions["plos"] in mistyped.stderr) == (1, True)


def test_an_entry_whose_write_was_never_audited_is_found(ehr, watch, written):
    ehr.load(admitted("crashed"))
    watch.at(24)
    with watch.store.write() as tx:
        tx.audit.db.execute(delete(audit))
    assert len(listed(written("--withdraw"))) == 2
    assert numbers(watch, "crashed") == []


def test_entries_of_the_type_that_was_written_before_are_found(ehr, watch, written):
    ehr.load(admitted("retyped"))
    watch.at(24)
    assert len(listed(written("--withdraw", kind="Observation"))) == 2
    assert numbers(watch, "retyped") == []


def test_what_cannot_be_searched_is_said(ehr, watch, written):
    ehr.load(admitted("erased"))
    watch.at(24)
    watch.store.erase(ehr.base, "erased", "account/operator")
    assert "Not searched: entries from 1 assessments" in written().stderr
    assert "put it back" in written(kind=None).stderr


@pytest.mark.parametrize("kind", ["RiskAssessment", "Observation"])
def test_a_rollback_finds_later_days_and_they_stay_withdrawn(ehr, tmp_path, written, kind):
    patient = f"days-{kind}"
    ehr.load([*admitted(patient), *day_of(patient, 2), *day_of(patient, 3)])
    with watching(ehr, tmp_path, write_back=kind) as watch:
        watch.at(72)
        assert len(numbers(watch, patient, kind)) == 4
        assert len(listed(written("--withdraw", kind=kind))) == 4
    with watching(
        ehr, tmp_path, write_back=kind, mode="pilot", pilot={"risks": ["grace_icu"]}
    ) as watch:
        watch.at(78)
        assert numbers(watch, patient, kind) == []
