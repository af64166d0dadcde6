"""`doctor`'s verdict on real stays that have only local flowsheet ids."""

import csv
import json
import re
from itertools import islice

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from fhir_mapping.doctor.map_rows import NEEDS_A_UNIT
from tests import local_names
from tests import resources as fhir

pytestmark = pytest.mark.integration

PATIENTS = 32
NO_CODE_STATUS = 'unchecked_inputs = ["code_status"]'
URINE = ("226559", "226560", "226561", "226567", "227489")


@pytest.fixture(scope="module")
def coded():
    ids = [each["id"] for each in islice(local_names.demo_resources(), PATIENTS)]
    return list(local_names.demo_resources(patients=ids))


class Hospital:
    def __init__(self, folder, coded, names):
        self.folder, self.export = folder, folder / "export.ndjson"
        with self.export.open("w") as file:
            for each in coded:
                if names and each["resourceType"] == "Observation":
                    is_lab = "labitems" in each["code"]["coding"][0]["system"]
                    each = local_names.renamed(each, names, is_flowsheet=not is_lab)
                file.write(f"{json.dumps(each)}\n")

    def run(self, command, *options, site=""):
        settings, mode = self.folder / "site.toml", "pilot" if "[pilot]" in site else "silent"
        settings.write_text(f'note_model = "none"\nmode = "{mode}"\n[site]\n{site}')
        arguments = [command, self.export, "--config", settings, *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def doctor(self, *options, site=""):
        result = self.run("doctor", "--json", *options, site=site)
        report = json.loads(result.stdout)
        assert result.exit_code == (0 if report["ready"] else 3)
        return report

    def scores(self, site=""):
        result = self.run("score", "--format", "json", site=site)
        assert result.exit_code == 0, result.output
        return list(map(json.loads, result.stdout.splitlines()))

    def edit_map(self, decide):
        path = self.folder / "map.csv"
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row | decide(row) for row in rows)
        return f'code_map = "{path}"\n'


def needed(report):
    return " ".join(f"{s['text']} {s['setting']}" for s in report["steps"] if s["needed"])


def risks(results):
    return [result[key].get("risk") for result in results for key in ("grace_icu", "plos")]


def test_one_edit_of_the_map_leads_to_ready_and_the_coded_risks(coded, tmp_path):
    truth = Hospital(tmp_path, coded, None).scores()
    names = local_names.read_names() | {"226559": "Urine (mL) bag 2", "223849": "Vent Mode xyz"}
    hospital = Hospital(tmp_path, coded, names)

    first = hospital.doctor("--map", tmp_path / "map.csv")
    assert not first["ready"]
    at_the_top = {row["display"]: row["would_gain"] for row in first["unmapped"][:3]}
    assert at_the_top["Urine (mL) bag 2"] >= first["stays"] / 2
    assert NO_CODE_STATUS in needed(first) and 'urine"]' not in needed(first)

    as_suggested = hospital.edit_map(lambda row: {})
    assert risks(hospital.scores(as_suggested)) == pytest.approx(risks(hospital.scores()))

    def decide(row):
        """Every row here that may be an input is that input, as its name and examples show."""
        suggested = re.match(r"may be (\w+)", row["remark"])
        unit = "mg/dL" if row["remark"].endswith(NEEDS_A_UNIT) else ""
        return {"concept": suggested[1], "unit": unit} if suggested else {}

    site = hospital.edit_map(decide)
    second = hospital.doctor(site=site + NO_CODE_STATUS)
    assert second["ready"], needed(second)
    assert {verdict for _, verdict in local_names.verdicts(truth, hospital.scores(site))} == {
        "close"
    }


def test_inputs_under_meaningless_names_or_in_a_wrong_unit_are_named(coded, tmp_path):
    ventilator = ("223849", "229314", "220339", "224684", "224688", "223848", "224700")
    names = local_names.read_names() | {item: f"Row {item}" for item in (*ventilator, *URINE)}
    in_mg_dl = [
        each | {"valueQuantity": each["valueQuantity"] | {"unit": "mg/dL", "code": "mg/dL"}}
        if "valueQuantity" in each and each["code"]["coding"][0]["code"] in ("50813", "225668")
        else each
        for each in coded
    ]
    (tmp_path / "map.csv").write_text(f"system,code,concept\n{local_names.LOCAL},0042,gcs\n")
    site = f'code_map = "{tmp_path}/map.csv"\n{NO_CODE_STATUS}\n[pilot]\nunits = ["Medcal ICU"]'
    report = Hospital(tmp_path, in_mg_dl, names).doctor(site=site)
    said = needed(report)
    assert re.search(r"Ventilation was found for \d of .* Urine output was found for \d of", said)
    assert "Lactate is typically 0.1" in said
    assert '"Medcal ICU" in pilot.units matches nothing' in said
    assert ["code_map", "0042"] in [[*each.values()][:2] for each in report["unmatched_settings"]]
    assert all(step["setting"] != "unsupplied = []" for step in report["steps"])


def test_an_undecided_vital_sign_is_one_outcome_and_no_alarm_is_offered_for_it(coded, tmp_path):
    names = local_names.read_names() | {"220045": "HR (monitor) R IP"}
    report = Hospital(tmp_path, coded, names).doctor()
    [stays] = (n for why, n in report["outcomes"]["GRACE-ICU"].items() if "heart rate" in why)
    assert stays > 5
    [step] = (s["text"] for s in report["steps"] if s["text"].startswith("Heart rate was found"))
    assert step.endswith("The rows under To decide may hold it.")


def test_a_source_that_few_stays_have_is_named_and_not_declared(coded, tmp_path):
    patients = sorted(each["id"] for each in coded if each["resourceType"] == "Patient")
    about = [{"subject": {"reference": f"Patient/{each}"}} for each in patients[::2]]
    asthma = fhir.coded("http://hl7.org/fhir/sid/icd-10-cm", "J45.909")
    problems = [
        fhir.resource("Condition", id=f"c{n}", code=asthma, recordedDate="2000-01-01", **subject)
        for n, subject in enumerate(about)
    ]
    others = [each for each in coded if each["resourceType"] != "Condition"]
    steps = Hospital(tmp_path, [*others, *problems], None).doctor()["steps"]
    [step] = (each for each in steps if "all arrive" in each["text"])
    assert 'Fewer stays have "Conditions"' in step["text"]
    assert not step["setting"]
