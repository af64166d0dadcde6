"""`icu-risk train plos`, on a third of the eICU demo's patients and with few folds."""

import csv
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from cds_service.cli import main
from scoring.assessor import NoNoteModel
from scoring.model_folder import read_model
from scoring.models import load_assessor
from scoring.plos.model import PlosModel
from tests.parts import open_data
from tests.training.demos import demo_cases
from training import datasets
from training.stats import metrics
from training.studies.plos import nested, paper, selection
from training.studies.plos.model_file import train_served
from training.tables import cohorts
from training.tables.stays import feature_table

pytestmark = pytest.mark.slow


def some_cases(name="eicu-demo"):
    return [case for case in demo_cases(name) if name != "eicu-demo" or int(case.stay) % 3 == 0]


def train(out, *options):
    data = str(open_data("eicu-demo"))
    return CliRunner().invoke(main, ["train", "plos", data, "--out", str(out), *options])


@pytest.fixture(scope="module")
def small_settings():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nested, "OUTER_FOLDS", 2)
        patch.setattr(selection, "INNER_FOLDS", 2)
        patch.setattr(paper.METHODS["mlp"].estimator, "hidden_layer_sizes", (5,))
        for forest in ("gbdt", "random_forest"):
            patch.setattr(paper.METHODS[forest].estimator, "n_estimators", 10)
        patch.setattr(datasets, "read_cases", lambda path, *_: some_cases(Path(path).name))
        yield


@pytest.fixture(scope="module")
def out(small_settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plos")
    external = str(open_data("mimic-iv-demo"))
    result = train(folder, "--repeats", "1", "--resamples", "20", "--external", external)
    assert result.exit_code == 0, result.output
    return folder


def rows(out, section, title):
    sections = json.loads((out / "report.json").read_bytes())["sections"]
    blocks = next(each["blocks"] for each in sections if each["title"] == section)
    return next(block["rows"] for block in blocks if block.get("title") == title)


def test_predictions_cover_the_served_cohort_and_give_the_reported_figure(out):
    with (out / "predictions.csv").open(newline="") as file:
        predictions = {row["stay"]: row for row in csv.DictReader(file)}
    served = cohorts.select(feature_table(some_cases()), cohorts.PLOS_SERVED).table
    matched = [predictions[stay] for stay in served["stay"]]

    assert list(matched[0])[:4] == ["stay", "fold", "selected", "customised_saps_ii"]
    assert len(predictions) == len(served)
    folds = set(zip(served["patient"], (row["fold"] for row in matched), strict=True))
    assert len(folds) == served["patient"].n_unique()
    auroc = metrics.auroc(served["prolonged"], [float(row["selected"]) for row in matched])
    reported = rows(out, "Summary", "Nested cross-validation")[0]["AUROC"]["value"]
    assert auroc == pytest.approx(reported)
    assert auroc > 0.6


def test_the_report_has_every_model(out):
    inside = {
        row["Model"] for row in rows(out, "The served cohort", "Discrimination and calibration")
    }
    outside = rows(out, "The served cohort, by the paper's protocol", "mimic-iv-demo")

    five = {"GBDT", "Random forest", "SVM", "MLP", "Customised SAPS II"}
    assert inside >= {*five, nested.ANY_DIRECTION}
    assert {row["Model"] for row in outside} == {"The chosen model", *five}


def test_only_their_owner_can_read_the_files_that_list_stays(out):
    assert {(out / name).stat().st_mode & 0o777 for name in ("predictions.csv", "plos.stays")} == {
        0o600
    }


def test_the_predictions_can_be_evaluated(out, tmp_path):
    options = ["--out", str(tmp_path), "--resamples", "20"]
    assert (
        not CliRunner().invoke(main, ["evaluate", str(out / "predictions.csv"), *options]).exit_code
    )
    [again] = rows(tmp_path, "Summary", "At a glance")
    first = rows(out, "Summary", "Nested cross-validation")[0]
    assert again["AUROC"]["value"] == pytest.approx(first["AUROC"]["value"])


def test_the_papers_figure_2_and_table_5_are_there(out):
    assert list(out.glob("figures/*-calibration-mimic-iv-demo.svg"))
    title = "Variable importance in the GBDT and in SAPS II"
    ranked = [
        row["SAPS II"] for row in rows(out, "The served cohort, by the paper's protocol", title)
    ]
    assert ranked[:5] == ["gcs", "age", "chronic_disease", "systolic", "wbc"]


def test_withheld_ventilation_is_measured_through_the_served_model(out):
    trials = rows(out, "With a source withheld", "Mean risk of the patients affected")
    found = {row["Withheld"]: row for row in trials if row["Patients"] == "Ventilated on day 1"}

    assert found["Ventilation"]["Without it"] != found["Ventilation"]["With the source"]
    assert found["Ventilation and FiO2"]["No number"] == found["Ventilation"]["Stays"] > 50


def test_the_service_takes_the_folder_and_its_model_is_reproducible(out):
    file = read_model(out / "plos.json", PlosModel)

    assert load_assessor(out, NoNoteModel("none is set")).plos == file.model
    assert train_served(feature_table(some_cases())).model == file.model
    assert file.provenance["data"] == ["eICU"]


def test_a_model_is_never_written_over(out):
    before = (out / "plos.json").read_bytes()
    result = train(out)

    assert result.exit_code == 1
    assert "already holds a plos.json" in result.output
    assert (out / "plos.json").read_bytes() == before


def test_a_single_class_outcome_is_named(monkeypatch, tmp_path):
    short = [replace(case, icu_days=2.0) for case in demo_cases("eicu-demo")[:60]]
    monkeypatch.setattr(datasets, "read_cases", lambda *_: short)
    result = train(tmp_path)

    assert result.exit_code == 1
    assert "prolonged has a single class" in result.output
    assert not list(tmp_path.iterdir())
