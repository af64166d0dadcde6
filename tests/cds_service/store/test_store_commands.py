"""`icu-risk store`, as an operator uses it."""

# ruff: noqa: F401, F811 (fixtures)
import csv
import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from sqlalchemy import update

from cds_service.cli import main
from cds_service.store import Scope, Store, TrackedStay
from cds_service.store.tables import assessments
from tests.cds_service.store.stores import OURS, SERVER, assessor, chart, save, store
from tests.charts import at, stay
from tests.parts import require


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("ICU_RISK_DATABASE_URL", address := f"sqlite:///{tmp_path}/store.db")
    monkeypatch.setenv("ICU_RISK_NOTE_MODEL", "none")
    return address


def run(*arguments, **options):
    return CliRunner().invoke(main, ["store", *arguments], catch_exceptions=False, **options)


def table(*arguments):
    return list(csv.DictReader(run(*arguments).stdout.splitlines()))


def test_list_show_and_the_audit_trail_of_both(store):
    save(store, chart())
    corrected = save(store, chart(lactate=7), hour=25)

    assert [(row["revision"], row["lactate"]) for row in table("list", "p1")] == [
        ("1", "2.0"),
        ("2", "7.0"),
    ]
    shown = json.loads(run("show", corrected.id, "--chart").stdout)
    assert shown["grace_icu"]["risk"] == round(corrected.assessment.grace_icu.risk, 4)
    assert shown["chart"]["readings"]["lactate"][0][1:] == [7, "Observation/lactate-2"]
    actions = [row["action"] for row in table("audit", "--patient", "p1", "--since", "2026-01-01")]
    assert actions == ["store list", "store list", "store show"]
    assert table("audit", "--user", "Practitioner/unknown") == []
    assert "holds no assessment unknown" in run("show", "unknown").stderr


def test_reproduce_confirms_a_number_and_catches_a_wrong_one(store):
    right = save(store, chart())
    with store.write(at(25)) as tx:
        wrong = tx.assessments.save(OURS, chart(lactate=7), right.assessment)
        older = replace(right.assessment, models=assessor().versions | {"plos": "older"})
        other_model = tx.assessments.save(OURS, chart(), older)

    confirmed, caught = run("reproduce", right.id), run("reproduce", wrong.id)
    assert (confirmed.exit_code, confirmed.stdout.count("reproduced")) == (0, 4)
    assert (caught.exit_code, "DIFFERS" in caught.stdout.splitlines()[1]) == (1, True)
    assert "plos model older" in run("reproduce", other_model.id).stderr


def test_reproduce_says_when_an_earlier_release_scored_differently(store):
    right = save(store, chart())
    with store.write(at(25)) as tx:
        different = tx.assessments.save(OURS, chart(lactate=7), right.assessment)
    with store.engine.begin() as db:
        db.execute(update(assessments).values(release=None))
    assert run("reproduce", right.id).exit_code == 0
    result = run("reproduce", different.id)
    assert (result.exit_code, "release 0.1 made this assessment" in result.stderr) == (1, True)


def test_erase_asks_first_and_never_guesses_the_server(store):
    save(store, chart())
    save(store, chart(), Scope(OURS.tenant, "https://other.example"))

    assert "give --server" in run("erase", "p1", "--yes").stderr
    assert run("erase", "p1", "--server", SERVER, input="n\n").exit_code == 1
    assert len(table("list", "p1")) == 2
    assert "Erased 1 " in run("erase", "p1", "--server", SERVER, input="y\n").stdout
    assert [row["server"] for row in table("list", "p1")] == ["https://other.example"]


@pytest.mark.parametrize("name", ["p1", " p1", "Patient/p1", f"{SERVER}/Patient/p1", "MRN-7"])
def test_a_patient_is_found_by_id_reference_or_mrn(store, name):
    save(store, chart(stay(record_number="MRN-7")))
    save(store, chart(stay(patient="p2")))
    run("list", "p2")
    assert len(table("list", name)) == 1
    assert [row["patient"] for row in table("audit", "--patient", name)] == ["p1"]
    assert "Erased 1 " in run("erase", name, "--yes").stdout


def test_a_name_that_fits_nobody_or_two_patients_is_an_error(store):
    save(store, chart(stay(record_number="p2")))
    with store.write() as tx:
        unscored = stay(patient="p2", record_number="MRN-8")
        tx.ward.put(SERVER, TrackedStay(stay=unscored, on_ward=True))
    for name, cause in (("MRN-9", "holds nothing"), ("", "holds nothing"), ("p2", "could be")):
        result = run("audit", "--patient", name)
        assert (result.exit_code, cause in result.stderr) == (1, True)
    assert [run("audit", "--patient", name).exit_code for name in ("Patient/p2", "MRN-8")] == [0, 0]


def test_a_user_is_found_by_id_reference_or_url(store):
    with store.write() as tx:
        for user in ("Practitioner/7", f"{SERVER}/Practitioner/7", "Practitioner/17"):
            tx.audit.record(OURS, user, "cards", "p1")
    for name in ("7", "Practitioner/7", f"{SERVER}/Practitioner/7"):
        assert len(table("audit", "--user", name)) == 2


def test_the_manuals_backup_is_private_and_restoring_it_undoes_no_erasure(url, tmp_path):
    require(shutil.which("sqlite3"), "needs the sqlite3 program")
    manual = (Path(__file__).parents[3] / "docs/operations.md").read_text(encoding="utf-8")
    backup, restore = re.findall(r"^    (.*sqlite3 .*)$", manual, re.MULTILINE)
    with closing(Store(url)) as opened:
        save(opened, chart())
        save(opened, chart(stay(patient="erased-marker")))
    subprocess.run(backup, shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "backup.db").stat().st_mode & 0o077 == 0
    run("erase", "erased-marker", "--yes")
    subprocess.run(restore, shell=True, cwd=tmp_path, check=True)
    assert b"erased-marker" in (tmp_path / "store.db").read_bytes()

    assert "holds nothing" in run("list", "erased-marker").stderr
    assert len(table("list", "p1")) == 1
    assert "which a restore undid" in table("audit")[0]["detail"]
    kept = [*tmp_path.glob("store.db*"), tmp_path / "erasures.jsonl"]
    assert not any(b"erased-marker" in file.read_bytes() for file in kept)


def test_an_erasure_is_not_repeated_on_a_later_admission(store):
    save(store, chart())
    run("erase", "p1", "--yes")
    save(store, chart())
    assert len(table("list", "p1")) == 1


def test_a_damaged_erasure_log_is_not_taken_for_an_empty_one(store):
    store.erasure_log.path.write_text('{"id": "a", "at"\n')
    assert "erasures.jsonl cannot be read" in run("audit").stderr


def test_prune_needs_a_retention(store):
    save(store, chart())
    assert "retention_days is not set" in run("prune").stderr
    assert "Removed 1 assessments" in run("prune", env={"ICU_RISK_RETENTION_DAYS": "1"}).stdout


def test_a_misspelt_store_is_not_taken_for_an_empty_one(url, tmp_path):
    assert "there is no store at" in run("audit").output
    assert not list(tmp_path.iterdir())


def test_the_trails_own_times_can_be_given_as_since(store):
    save(store, chart())
    run("list", "p1")
    run("list", "p1")
    _, second = table("audit")
    assert table("audit", "--since", second["at"]) == [second]
    assert len(table("audit", "--since", "2020-01-01")) == 2
    assert run("audit", "--since", "yesterday").exit_code == 2
