import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from cds_service.cli import COMMANDS, main
from cds_service.demo import ward
from tests.ehr import LOW_RISK, SEPTIC_SHOCK, TOO_EARLY, UNDER_65, record_of


def score(*arguments):
    variables = {"ICU_RISK_NOTE_MODEL": "none"}
    return CliRunner().invoke(main, ["score", *map(str, arguments)], env=variables)


def by_patient(result):
    return {stay["patient"]: stay for stay in map(json.loads, result.stdout.splitlines())}


def saved(path, resources):
    manifest = {"transactionTime": datetime.now(UTC).isoformat()}
    path.with_name("manifest.json").write_text(json.dumps(manifest))
    path.write_text("\n".join(map(json.dumps, resources)))
    return path


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward")
    ward.export(folder, datetime.now(UTC))
    return folder


def test_the_three_formats_agree(exported):
    stays = by_patient(score(exported, "--format", "json"))
    rows = {
        r["patient"]: r for r in csv.DictReader(io.StringIO(score(exported, "--format=csv").stdout))
    }
    lines = {line.split()[0]: line for line in score(exported).stdout.splitlines()}
    risk = stays[SEPTIC_SHOCK]["grace_icu"]["risk"]
    assert risk > 3 * stays[LOW_RISK]["grace_icu"]["risk"]
    assert float(rows[SEPTIC_SHOCK]["grace_icu_risk"]) == risk
    assert f"{int(100 * risk)}." in lines[SEPTIC_SHOCK]
    assert stays[UNDER_65]["grace_icu"] == {
        "status": "ineligible",
        "reason": "under 65",
        "cause": "under_65",
    }
    assert stays[TOO_EARLY]["plos"]["status"] == "too-early"
    assert "under 65" in lines[UNDER_65]
    on_comfort_measures = (
        [patient for patient, stay in stays.items() if stay["comfort_care"]],
        [patient for patient, row in rows.items() if row["comfort_care"].lower() == "true"],
        [patient for patient, line in lines.items() if "comfort measures" in line],
    )
    assert on_comfort_measures == (["synthetic-10"],) * 3


@pytest.mark.parametrize(
    ("content", "cause"), [('{"resourceType": ', "JSON"), ('{"name": "x"}', "FHIR"), (None, "such")]
)
def test_a_bad_file_gets_one_line_and_a_failing_exit(tmp_path, content, cause):
    path = tmp_path / "record.json"
    if content:
        path.write_text(content)
    result = score(path)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert str(path) in line
    assert cause in line


def test_one_bad_resource_is_reported_and_sinks_nobody_else(tmp_path):
    spoiled = record_of(SEPTIC_SHOCK)
    next(r for r in spoiled if r["resourceType"] == "Condition")["code"] = 7
    result = score(saved(tmp_path / "all.ndjson", spoiled + record_of(LOW_RISK)), "--format=json")
    stays = by_patient(result)
    assert "all.ndjson, line" in result.stderr
    assert stays[SEPTIC_SHOCK]["grace_icu"]["status"] == "unavailable"
    assert stays[LOW_RISK]["grace_icu"]["status"] == "scored"


def test_a_line_cut_short_fails_the_command_but_only_its_own_patient(tmp_path):
    path = saved(tmp_path / "all.ndjson", record_of(LOW_RISK) + record_of(SEPTIC_SHOCK))
    path.write_text(path.read_text()[:-2])
    result = score(path, "--format=json")
    statuses = {patient: stay["plos"]["status"] for patient, stay in by_patient(result).items()}
    assert statuses == {LOW_RISK: "scored", SEPTIC_SHOCK: "unavailable"}
    assert result.exit_code == 1


def test_an_id_that_looks_like_a_formula_stays_text(tmp_path):
    record = json.loads(json.dumps(record_of(LOW_RISK)).replace(LOW_RISK, "-2-3"))
    assert score(saved(tmp_path / "a.ndjson", record), "--format=csv").stdout.count("\n'-2-3,") == 1


def test_no_stay_is_said_so(tmp_path):
    result = score(saved(tmp_path / "a.ndjson", [{"resourceType": "Patient", "id": "p"}]))
    assert (result.exit_code, result.stderr) == (0, "No ICU stay was found.\n")


def test_help_imports_nothing_heavy():
    program = f"""
import sys
from cds_service.cli import main
for command in {[[], *([name] for name in COMMANDS)]}:
    main([*command, "--help"], standalone_mode=False)
sys.exit(" ".join({{"torch", "sklearn", "polars", "fhir.resources"}} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
