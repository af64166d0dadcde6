import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

import icu_risk
from cds_service.cli import main
from tests import resources as fhir
from tests.training.datasets.synthetic_tables import EICU, unit, write_tables
from tests.training.stats.test_metrics import sample

PAGE = (Path(__file__).parents[2] / "docs/batch.md").read_text(encoding="utf-8")
BUNDLE = fhir.bundle(fhir.patient(), fhir.icu_encounter(end=50), *fhir.vitals())


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.slow
def test_the_manuals_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for command in blocks("sh")[0].splitlines():
        assert CliRunner().invoke(main, shlex.split(command)[1:]).exit_code == 0
    exec("".join(blocks("python")), {})
    printed = capsys.readouterr().out
    assert re.search(r"synthetic-01 \d+%", printed)
    assert "AUROC 0.93" in printed


def test_a_path_some_paths_and_a_bundle_give_what_the_command_prints(tmp_path):
    (path := tmp_path / "stay.json").write_text(json.dumps(BUNDLE))
    printed = json.loads(CliRunner().invoke(main, ["score", str(path), "--format", "json"]).stdout)
    assert printed["grace_icu"]["status"] == "scored"
    for source in (path, str(path), [path], BUNDLE):
        assert [result.to_dict() for result in icu_risk.score(source)] == [printed]


@pytest.mark.parametrize("source", ["nowhere.json", {"a": 1}, {"resourceType": object()}])
def test_a_bad_source_is_an_input_error(source):
    with pytest.raises(icu_risk.InputError):
        list(icu_risk.score(source))


def test_percentages_are_not_taken_for_risks():
    with pytest.raises(ValueError, match="from 0 to 1"):
        icu_risk.evaluate([0, 1], [5, 60])


def test_importing_it_loads_neither_torch_nor_training():
    script = "import sys, icu_risk; assert not {'torch', 'training'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_research_tables_are_scored_day_by_day_too(tmp_path):
    lactates = [(1, minute, minute, "lactate", mmol) for minute, mmol in ((60, 2), (1500, 7))]
    folder = write_tables(tmp_path, EICU, patient=[unit(minutes=3000)], lab=lactates)
    assert [result.to_dict()["encounter"] for result in icu_risk.score(folder)] == ["1"]
    days = icu_risk.charts(folder, daily=True)
    assert {c.day: icu_risk.features(c)["lactate_max"].value for c in days} == {1: 2, 2: 7}


def test_each_finished_day_of_a_bundle_has_a_result():
    assert [result.to_dict()["day"] for result in icu_risk.score(BUNDLE, daily=True)] == [1, 2]


def test_a_patient_s_rows_are_resampled_together():
    died, risk = sample(100)
    once = icu_risk.evaluate(died, risk, resamples=50)["auroc"]
    thrice = [list(column) * 3 for column in (died, risk, range(100))]
    grouped = icu_risk.evaluate(*thrice[:2], patients=thrice[2], resamples=50)["auroc"]
    assert (grouped.low, grouped.high) == pytest.approx((once.low, once.high))
    with pytest.raises(ValueError, match="id of its patient"):
        icu_risk.evaluate(died, risk, patients=[1, 2])


def test_a_comparison_of_two_models_goes_into_a_data_frame():
    died, risk = sample()
    found = icu_risk.evaluate(died, risk, compared_with=risk[::-1], resamples=50)
    [gain] = pl.DataFrame(found.to_rows()).filter(metric="auroc_gain").to_dicts()
    expected = roc_auc_score(died, risk) - roc_auc_score(died, risk[::-1])
    assert gain["value"] == pytest.approx(expected)
    assert gain["p"] < 0.001
