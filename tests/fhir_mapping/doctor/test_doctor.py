"""Setting a site up as a new integrator would, through the command line."""

import csv
import json
import re
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from cds_service.demo import ward
from tests import resources as r
from tests.fhir_server import running_server

LOCAL = "urn:example:local"
DECIDE = "write that if it is, and otherwise ignore"
NAMES = {
    "8867-4": ("Pulse", 112, "/min"),
    "8480-6": ("NIBP Systolic", 92, "mm[Hg]"),
    "9279-1": ("Resp", 26, "/min"),
    "8310-5": ("Temp", 101.3, "[degF]"),
    "9269-2": ("Glasgow Coma Scale Score", 11, None),
    "2524-7": ("Lactic acid, whole blood", 4.2, "mmol/L"),
    "2951-2": ("Sodium", 131, "mmol/L"),
    "2823-3": ("Potassium, Radiometer", 5.2, "mmol/L"),
    "3094-0": ("BUN", 44, "mg/dL"),
    "6690-2": ("WBC", 21, "10*3/uL"),
}


def went(to):
    return {"dischargeDisposition": to}


def export(local):
    def code(system, standard, name):
        return r.coded(LOCAL, f"L{standard}", name) if local else r.coded(system, standard, name)

    unit = r.location("u1", name="Unit 4", type=[code(r.ROLE, "ICU", "Intensive care")])
    placed = [{"location": r.ref("Location/u1"), "period": r.period(0, 90)}]
    ventilation = code(r.SNOMED, "1258985005", "Invasive ventilation")
    return [
        r.patient(),
        unit,
        r.encounter("e1", -5, 200, location=placed, hospitalization=went({"text": "Home"})),
        r.resource(
            "Procedure", status="completed", code=ventilation, performedPeriod=r.period(1, 50)
        ),
        *(
            r.observation(code(r.LOINC, loinc, name), value, units, id=f"o{loinc}")
            for loinc, (name, value, units) in NAMES.items()
        ),
        r.observation(r.coded(LOCAL, "alarm", "Heart rate alarm, high"), 130, "/min"),
    ]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ICU_RISK_NOTE_MODEL", "none")

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert (result.exit_code not in (0, 3)) == fails, result.output
        return result.output if fails else result.stdout

    return run


def save(path, resources):
    path.write_text(json.dumps(r.bundle(*resources)))
    return path.name


def read_map(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["code"]: row for row in csv.DictReader(file)}


def fill_in(folder, concepts):
    """Edit `map.csv`, and name it in `site.toml`."""
    rows = list(read_map(folder / "map.csv").values())
    with (folder / "map.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(
            row | {"concept": concepts.get(row["code"], row["concept"])} for row in rows
        )
    (folder / "site.toml").write_text('[site]\ncode_map = "map.csv"')


def numbers(line):
    scores = json.loads(line)
    return [scores["grace_icu"]["risk"], scores["plos"]["risk"], scores["saps_ii"]["points"]]


def test_one_edited_map_leads_from_local_codes_to_full_scores(run, tmp_path):
    local = save(tmp_path / "local.json", export(local=True))
    assert run("score", local, "--format", "json") == ""

    assert "0 ICU stays" in run("doctor", local, "--map", "map.csv")
    found = read_map(tmp_path / "map.csv")
    assert [code for code, row in found.items() if not row["concept"]] == ["L2823-3", "alarm"]
    fill_in(tmp_path, {"L2823-3": "potassium"})

    mapped = run("score", local, "--format", "json", "--config", "site.toml")
    standard = run(
        "score", save(tmp_path / "standard.json", export(local=False)), "--format", "json"
    )
    assert numbers(mapped) == numbers(standard)

    report = json.loads(
        run("doctor", local, "--config", "site.toml", "--json", "--map", "next.csv")
    )
    assert report["outcomes"] == {"GRACE-ICU": {"scored": 1}, "pLOS": {"scored": 1}}
    assert [row["code"] for row in report["unmapped"]] == ["alarm"]
    assert read_map(tmp_path / "next.csv").keys() == found.keys()


def test_unread_wordings_are_listed_with_their_gain_and_read_once_mapped(run, tmp_path):
    left = r.encounter("h1", -5, 200, hospitalization=went(r.coded(LOCAL, "20", "Tier Z")))
    left["priority"] = {"text": "Cat 4"}
    order = {"status": "active", "intent": "order", "authoredOn": r.at(2)}
    resources = [
        r.patient(),
        left,
        r.icu_encounter(end=50, partOf=r.ref("Encounter/h1")),
        *r.vitals(),
        r.observation("9269-2", "-Coma-", hour=9),
        r.observation("20124-4", "Mode 7"),
        r.observation("20124-4", "MODE  7", hour=5),
        r.observation("2524-7", "clotted"),
        r.resource("ServiceRequest", code={"text": "DNR tier B"}, **order),
        r.resource("ServiceRequest", code=r.coded(LOCAL, "goc", "Goals C"), **order),
        r.resource("Procedure", status="completed", code=r.coded(r.SNOMED, "80146002")),
    ]
    name = save(tmp_path / "a.json", resources)
    text = run("doctor", name, "--map", "map.csv")
    assert "They withhold a risk, or leave it in doubt, for 1 stay." in text
    assert "Tier Z unknown 1" in " ".join(text.split())
    assert (tmp_path / "map.csv").stat().st_mode & 0o777 == 0o600
    found = read_map(tmp_path / "map.csv")
    assert {
        code: (row["system"], row["count"], row["would_gain"]) for code, row in found.items()
    } == {
        "'-coma-": ("wording:gcs", "1", "1"),
        "dnr tier b": ("wording:code_status", "1", "1"),
        "mode 7": ("wording:ventilator_mode", "2", "1"),
        "clotted": ("wording:lactate", "1", "1"),
        "cat 4": ("wording:admission_type", "1", "0"),
        "20": (LOCAL, "1", "0"),
        "goc": (LOCAL, "1", ""),
        "80146002": (r.SNOMED, "1", ""),
    }

    meant = {
        "'-coma-": "score:3",
        "dnr tier b": "code_status:limited",
        "mode 7": "airway:invasive",
        "clotted": "ignore",
        "cat 4": "admission_type:unplanned",
        "20": "disposition:alive",
        "goc": "ignore",
        "80146002": "ignore",
    }
    fill_in(tmp_path, meant)
    scored = json.loads(run("score", name, "--format", "json", "--config", "site.toml"))
    inputs = scored["grace_icu"]["inputs"]
    assert [inputs[each]["value"] for each in ("gcs", "code_status", "ventilation")] == [3, 1, 1]
    assert {row["text"] for row in scored["unread"]} == {"nothing charted"}
    report = json.loads(run("doctor", name, "--json", "--config", "site.toml"))
    assert report["unmapped"] == []
    assert report["dispositions"] == [{"wording": "Tier Z", "read_as": "alive", "admissions": 1}]


def test_a_misspelt_setting_is_named_though_another_icu_is_recognised(run, tmp_path):
    places = [{"location": {"display": "Neuro ICU"}, "period": r.period(500)}]
    later = r.encounter("e2", 500, 600, location=places, priority={"text": "Cat 4"})
    name = save(tmp_path / "a.json", [r.patient(), r.icu_encounter(end=50), later])
    settings = '[site]\nicu_units = ["Nuero ICU"]\nelective_codes = ["CAT 4", "zz"]'
    (tmp_path / "site.toml").write_text(settings)
    text = " ".join(run("doctor", name, "--config", "site.toml").split())
    assert 'icu_units Nuero ICU matches nothing in this sample; did you mean "neuro icu"?' in text
    assert "elective_codes zz matches nothing" in text and "CAT 4 matches" not in text


def test_the_report_says_what_was_dropped_and_what_is_not_supplied(run, tmp_path):
    wrong = [r.observation("8310-5", 98.6, "Cel", id="hot"), r.observation("2524-7", 3, "furlong")]
    text = run(
        "doctor",
        save(tmp_path / "a.json", [r.patient(), r.icu_encounter(end=50), *r.vitals(), *wrong]),
    )
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[0] == "Not ready: 1 ICU stays past hour 24, from 1 patients."
    assert "The sample is too small to tell" in lines[3]
    assert any(re.fullmatch(r"Lactate 0% 42% .* too few to tell assumed 0", each) for each in lines)
    assert "temperature implausible value Cel 1 Observation/hot" in lines
    assert any(line.startswith("lactate unknown unit furlong 1") for line in lines)
    assert "unsupplied =" not in text  # one stay shows nothing of what a site lacks
    assert "Patient/{{context.patientId}}" in run("doctor")


def test_units_known_only_by_name_are_proposed(run, tmp_path):
    places = [
        {"location": {"display": name}, "period": r.period(0)}
        for name in ("4 West", "MICU 2", "NICU")
    ]
    text = run(
        "doctor",
        save(tmp_path / "a.json", [r.patient(), r.encounter("e1", 0, 50, location=places)]),
    )
    assert 'icu_units = ["MICU 2"]' in text


def test_a_records_text_stays_text_and_no_map_is_overwritten(run, tmp_path):
    odd = r.observation(r.coded(LOCAL, "x", "=cmd()\x1b[2J"), 1)
    name = save(tmp_path / "a.json", [r.patient(), r.icu_encounter(end=50), odd])
    assert "\x1b" not in run("doctor", name, "--map", "map.csv")
    assert read_map(tmp_path / "map.csv")["x"]["display"].startswith("'=")
    assert "new file" in run("doctor", name, "--map", "map.csv", fails=True)


def test_the_map_says_what_scoring_made_of_each_name(run, tmp_path):
    rows = {
        "Pulse": (60, "/min", "heart_rate", "read by name"),
        "Lactate, Radiometer": (9, "mmol/L", "", f"may be lactate: {DECIDE}"),
        "Activity": (2, None, "", f"may be braden_activity: {DECIDE}"),
        "Temp (Tube)": (37, "Cel", "", ""),
        "GCS assessment required?": ("Yes", None, "", ""),
    }
    local = [r.observation(r.coded(LOCAL, name, name), *row[:2]) for name, row in rows.items()]
    name = save(tmp_path / "a.json", [r.patient(), r.icu_encounter(end=50), *r.vitals(), *local])
    run("doctor", name, "--map", "map.csv")
    found = read_map(tmp_path / "map.csv")
    assert {name: (row["concept"], row["remark"]) for name, row in found.items()} == {
        name: row[2:] for name, row in rows.items()
    }
    assert list(found)[:2] == ["Lactate, Radiometer", "Activity"]


def code_status_report(run, tmp_path, row, *options):
    rows = [*r.vitals(), r.observation(r.coded(LOCAL, "x", "Lactate, Radiometer"), 9, "mmol/L")]
    name = save(tmp_path / "a.json", [r.patient(), r.icu_encounter(end=90), *rows, row])
    report = json.loads(run("doctor", name, "--json", *options))
    return report, [s["needed"] for s in report["steps"] if "No search finds" in s["text"]]


@pytest.mark.parametrize(
    ("name", "value", "hour", "suggested"),
    [
        ("Code Status", "Full code", 3, "code_status"),
        ("Code Status", "Comfort measures only", 60, "code_status"),
        ("Row 17", r.coded(r.SNOMED, "304252001"), 3, "code_status_order"),
        ("Goals of care", "Full code", 3, ""),
    ],
)
def test_a_code_status_that_no_search_finds_comes_first_and_must_be_mapped(
    run, tmp_path, name, value, hour, suggested
):
    row = r.observation(r.coded(LOCAL, "4711", name), value, hour=hour)
    report, needed = code_status_report(run, tmp_path, row, "--map", "map.csv")
    assert needed == [True]
    first = report["unmapped"][0]
    assert (first["code"], first["concept"]) == ("4711", suggested)
    assert suggested or first["remark"].startswith("may be code_status")
    fill_in(tmp_path, {"4711": suggested or "code_status"})
    assert code_status_report(run, tmp_path, row, "--config", "site.toml")[1] == []


def test_the_map_cannot_settle_a_code_status_that_has_no_code(run, tmp_path):
    row = r.observation({"text": "Code Status"}, "Full code")
    code_status_report(run, tmp_path, row, "--map", "map.csv")
    fill_in(tmp_path, {})
    assert code_status_report(run, tmp_path, row, "--config", "site.toml")[1] == [True]


def test_a_billing_code_is_listed_but_not_suggested(run, tmp_path):
    display = "Invasive mechanical ventilation for less than 96 hours"
    code = r.coded("http://hl7.org/fhir/sid/icd-9-cm", "96.71", display)
    billed = r.resource("Procedure", status="completed", code=code, performedDateTime=r.at(2))
    name = save(tmp_path / "a.json", [r.patient(), r.icu_encounter(end=50), billed])
    [row] = json.loads(run("doctor", name, "--json"))["unmapped"]
    assert (row["code"], row["concept"]) == ("96.71", "")


@pytest.mark.integration
def test_a_server_is_sampled_as_a_hook_would_read_it(run):
    patients = ward.patients(datetime.now(UTC))
    resources = patients["synthetic-01"]
    pulse = next(each for each in resources if each["resourceType"] == "Observation")
    unknown = pulse | {"id": "local", "code": r.coded(LOCAL, "x", "Bed angle")}
    del unknown["category"]
    with running_server(page_size=1000) as server:
        server.load([*resources, unknown])
        report = json.loads(run("doctor", server.base, "--json"))
        assert "404" in run("doctor", server.base, "--patient", "nobody")
    assert report["outcomes"]["GRACE-ICU"] == {"scored": 1}
    assert [row["display"] for row in report["unmapped"]] == ["Bed angle"]
    assert report["problems"] == {}
    searches = next(part for part in report["server"] if isinstance(part, dict))
    assert ["Encounter", "works"] in searches["rows"]
