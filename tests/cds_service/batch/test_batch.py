"""`icu-risk batch`: a cohort from files or `$export`, and one pass over a ward."""

import csv
import json
import os
import resource
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from subprocess import PIPE

import psutil
import pyarrow.parquet
import pytest
import responses
from click.testing import CliRunner
from distributed import LocalCluster

from cds_service.batch import worker
from cds_service.cli import main
from cds_service.demo import ward
from tests.cds_service.schedule.hospital import UNITS, admitted, lactate
from tests.resources import START
from tests.serving import hosting, icu_risk, wait_until

PATIENTS = [f"p{number:02}" for number in range(24)]


def ndjson(resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


def cohort():
    stays = ([*admitted(p, end=50), lactate(p, 1 + n / 2)] for n, p in enumerate(PATIENTS))
    return [*UNITS, *(each for stay in stays for each in reversed(stay))]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("ICU_RISK_NOTE_MODEL", "none")
    monkeypatch.setenv("ICU_RISK_DATABASE_URL", f"sqlite:///{tmp_path}/store/store.db")
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "export").mkdir()
    (folder / "all.ndjson").write_text(ndjson(cohort()))
    return folder


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.integration
def test_serial_parallel_and_dask_runs_agree_with_score(files, tmp_path):
    scored = run("score", files, "--format", "json").stdout
    assert len({json.loads(line)["grace_icu"]["risk"] for line in scored.splitlines()}) == 24

    run("batch", files, "--out", "serial.ndjson", "--jobs", 1)
    assert icu_risk(["batch", files, "--out", "parallel.ndjson", "--jobs", 2], {}).wait() == 0
    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster:
        run("batch", files, "--out", "dask.ndjson", "--dask", cluster.scheduler_address)

    assert [file.read_text() for file in tmp_path.glob("*.ndjson")] == [scored] * 3


@pytest.mark.slow
def test_workers_sort_a_large_file_as_one_process_does(files):
    padding = ndjson([{"resourceType": "Basic", "id": "x" * 20_000}])
    lines = [json.dumps(each) + "\n" + padding for each in cohort()]
    lines.insert(100, json.dumps(lactate("p07", 1) | {"valueQuantity": 1}) + "\n")
    (files / "all.ndjson").write_text("".join(lines))

    def score(*options):
        arguments = ["score", files, "--format", "json", *options]
        return icu_risk(arguments, {}, stdout=PIPE, stderr=PIPE).communicate()

    printed, said = score("--jobs", 3)
    assert (printed, said) == score("--jobs", 1)
    assert len(printed.splitlines()) == 24
    assert "all.ndjson, line 201: " in said

    with (files / "all.ndjson").open("a") as file:
        file.write("cut off")
    printed, said = score("--jobs", 3)
    assert (printed, f"line {2 * len(lines)}: not valid JSON" in said) == ("", True)


def test_csv_and_parquet_hold_the_same_rows(files, tmp_path):
    run("batch", files, "--out", "out.csv", "--jobs", 1)
    run("batch", files, "--out", "out.PARQUET", "--jobs", 1)
    table = pyarrow.parquet.read_table(tmp_path / "out.PARQUET").to_pylist()
    assert [row["lactate"] for row in table] == [1 + n / 2 for n in range(24)]
    as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in table]
    for theirs, ours in zip(as_text, rows(tmp_path / "out.csv"), strict=True):
        assert [theirs[k] for k in ("patient", "plos_risk", "sofa_points")] == [
            ours[k] for k in ("patient", "plos_risk", "sofa_points")
        ]
    assert {file.name for file in tmp_path.iterdir()} == {"export", "out.csv", "out.PARQUET"}


@pytest.mark.parametrize("changed", [False, True])
def test_a_stopped_run_goes_on_unless_its_files_changed(files, tmp_path, monkeypatch, changed):
    seen, real = [], worker.read_charts

    def interrupted_once(record, *arguments):
        seen.append(record.patient_id)
        if len(seen) == 11:
            raise KeyboardInterrupt
        return real(record, *arguments)

    monkeypatch.setattr(worker, "read_charts", interrupted_once)
    run("batch", files, "--out", "out.csv", "--jobs", 1, fails=True)
    assert not (tmp_path / "out.csv").exists()
    if changed:
        (files / "late.ndjson").write_text(ndjson([lactate("p00", 15) | {"id": "late"}]))
    run("batch", files, "--out", "out.csv", "--jobs", 1)

    assert seen[11:] == (PATIENTS if changed else PATIENTS[10:])
    written = rows(tmp_path / "out.csv")
    assert [row["patient"] for row in written] == PATIENTS
    assert float(written[0]["lactate"]) == (15 if changed else 1)


def test_one_bad_patient_is_named_and_the_rest_are_written(files, tmp_path, monkeypatch):
    def failing(record, *arguments, real=worker.read_charts):
        return 1 / 0 if record.patient_id == "p03" else real(record, *arguments)

    monkeypatch.setattr(worker, "read_charts", failing)
    said = run("batch", files, "--out", "out.csv", "--jobs", 1, fails=True).stderr
    assert "Patient/p03 could not be scored" in said
    assert len(rows(tmp_path / "out.csv")) == 23


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("export", "needs --out"),
        ("export --out out.xlsx", "must end in .csv"),
        ("export --out absent/out.csv", "cannot be written"),
        ("export --out export/all.ndjson", "one of the files to be read"),
        ("absent.ndjson --out out.csv", "absent.ndjson: No such file"),
        ("export --out out.csv --export 7", "fhir_servers"),
        ("", "has a `census`"),
    ],
)
def test_a_command_that_cannot_work_says_why_and_touches_nothing(files, tmp_path, arguments, cause):
    before = (files / "all.ndjson").read_text()
    assert cause in run("batch", *arguments.split(), fails=True).stderr
    assert (list(tmp_path.iterdir()), (files / "all.ndjson").read_text()) == ([files], before)


@responses.activate
def test_a_cohort_by_export(files, tmp_path, monkeypatch):
    base = "https://ehr.example/fhir"
    monkeypatch.setenv("ICU_RISK_FHIR_SERVERS", json.dumps([{"url": base}]))
    responses.get(f"{base}/metadata", status=404)
    responses.get(f"{base}/Group/7/$export", status=202, headers={"Content-Location": f"{base}/s"})
    responses.get(f"{base}/s", json={"output": [{"type": "Patient", "url": f"{base}/f"}]})
    responses.get(f"{base}/f", body=ndjson(cohort()))
    run("batch", "downloaded", "--export", 7, "--out", "out.csv", "--jobs", 1)
    assert [row["patient"] for row in rows(tmp_path / "out.csv")] == PATIENTS


def test_one_pass_over_the_demo_ward(files, tmp_path, monkeypatch, fhir_server):
    monkeypatch.setattr("cds_service.cli.batch_ward.configure_logging", lambda: None)
    patients = dict(list(ward.patients(datetime.now(UTC)).items())[:5])
    fhir_server.load([each for record in patients.values() for each in record])
    servers = [{"url": fhir_server.base, "census": "encounters"}]
    monkeypatch.setenv("ICU_RISK_FHIR_SERVERS", json.dumps(servers))

    for _ in range(2):
        fhir_server.requests_seen()
        run("batch", "--out", "ward.csv")
        assert sum("/Patient/" in line for line in fhir_server.requests_seen()) == 5
    statuses = {row["patient"]: row["grace_icu_status"] for row in rows(tmp_path / "ward.csv")}
    expected = ["scored", "scored", "ineligible", "too-early", "insufficient-data"]
    assert statuses == dict(zip(patients, expected, strict=True))

    servers[0]["census"] = "missing.csv"
    monkeypatch.setenv("ICU_RISK_FHIR_SERVERS", json.dumps(servers))
    assert "the census" in run("batch", "--out", "new.csv", fails=True).output
    assert not (tmp_path / "new.csv").exists()


def test_a_fault_of_our_own_is_traced_once_and_quotes_no_chart(files, monkeypatch):
    def faulty_reader(packed, *_):
        raise KeyError(packed.patient_id.replace("p", "lactate "))

    monkeypatch.setattr(worker, "read_charts", faulty_reader)
    said = run("batch", files, "--out", "out.csv", "--jobs", 1, fails=True).stderr
    assert "Patient/p03 could not be scored: a fault in icu-risk (KeyError)" in said
    assert said.count("in faulty_reader") == 1
    assert "No ICU stay" not in said
    assert "lactate 03" not in said


def test_a_dry_run_says_what_a_batch_then_writes(files, tmp_path, monkeypatch, fhir_server):
    monkeypatch.setattr("cds_service.cli.batch_ward.configure_logging", lambda: None)
    yesterday = (datetime.now(UTC) - START) // timedelta(hours=1) - 30
    fhir_server.load([*UNITS, *admitted("dry", yesterday)])
    (tmp_path / "census.csv").write_text("patient_id\ndry")
    servers = [{"url": fhir_server.base, "census": "census.csv", "write_back": "RiskAssessment"}]
    monkeypatch.setenv("ICU_RISK_FHIR_SERVERS", json.dumps(servers))

    for mode in ("silent", "live"):
        monkeypatch.setenv("ICU_RISK_MODE", mode)
        said = run("batch", "--dry-run", "--out", "ward.csv").stderr
        assert "Patient/dry: RiskAssessment for plos would be created" in said
    assert rows(tmp_path / "ward.csv")[0]["plos_status"] == "scored"
    assert fhir_server.search("RiskAssessment") == []

    assert "Wrote to the EHR: 2 created." in run("batch").stderr
    assert "Wrote nothing to the EHR." in run("batch").stderr
    fhir_server.load([lactate("dry", 9, yesterday + 2)])
    assert "Patient/dry: RiskAssessment for grace_icu corrected" in run("batch").stderr
    monkeypatch.setenv("ICU_RISK_MODE", "silent")
    assert "the mode is silent" in run("batch").stderr


@pytest.mark.slow
def test_a_dry_run_that_is_terminated_leaves_no_store_behind(files, tmp_path):
    asked, answer = threading.Event(), threading.Event()

    def slow_server(_, start_response):
        asked.set()
        answer.wait()
        start_response("404 Not Found", [])
        return []

    (temporary := tmp_path / "tmp").mkdir()
    with hosting(slow_server) as url:
        servers = json.dumps([{"url": url, "census": "encounters"}])
        variables = {"TMPDIR": str(temporary), "ICU_RISK_FHIR_SERVERS": servers}
        with icu_risk(["batch", "--dry-run"], variables) as batch:
            wait_until(lambda: asked.is_set() or batch.poll() is not None)
            stores = list(temporary.glob("*/store.db"))
            batch.terminate()
            answer.set()
    assert (len(stores), batch.returncode, list(temporary.iterdir())) == (1, 143, [])


@pytest.mark.slow
@pytest.mark.parametrize("output", ["table", "json"])
def test_score_onto_a_full_disk_says_so(files, output):
    with Path("/dev/full").open("w") as full:
        score = icu_risk(["score", files, "--format", output], {}, stdout=full, stderr=PIPE)
        said = score.communicate()[1]
    assert score.returncode == 1
    assert said == "Error: the output could not be written: No space left on device\n"


@pytest.mark.parametrize("room", [0, 60_000])
def test_a_batch_that_runs_out_of_room_says_so_and_goes_on_later(files, tmp_path, room):
    arguments = ("batch", files, "--out", "out.csv", "--jobs", 1)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        said = run(*arguments, fails=True).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert ("disk" in said, (tmp_path / "out.csv").exists()) == (True, False)
    run(*arguments)
    assert [row["patient"] for row in rows(tmp_path / "out.csv")] == PATIENTS


@pytest.mark.slow
def test_a_batch_that_is_killed_leaves_no_workers(files, tmp_path):
    os.mkfifo(endless := tmp_path / "endless.ndjson")
    with icu_risk(["batch", endless, "--out", "out.csv", "--jobs", 2], {}) as batch:
        children = psutil.Process(batch.pid).children
        wait_until(lambda: len(children()) >= 2)
        started = children()
        batch.kill()

    def is_alive(process):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    psutil.wait_procs(started, timeout=60)
    left = list(filter(is_alive, started))
    for process in left:
        process.kill()
    assert left == []
