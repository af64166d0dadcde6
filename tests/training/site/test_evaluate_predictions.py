"""`icu-risk evaluate` on files of synthetic predictions."""

import json
import re

import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx
from sklearn.metrics import roc_auc_score

from cds_service.cli import main
from scoring.errors import InputError
from tests.training.stats.test_metrics import sample
from training.reports.performance import account
from training.reports.report import Figure, ReportSection, Table
from training.reports.terminal import print_section
from training.reports.validation import Validation
from training.stats.metrics import Estimate
from training.stats.regression import expit, logit
from training.tables.predictions import ExternalPredictions, read_predictions

CLEAN = "stay,outcome,risk\na,1,0.75\nb,0,0.125\nc,0,\n"


def written(tmp_path, text):
    (path := tmp_path / "predictions.csv").write_text(text, encoding="utf-8")
    return path


def evaluate(path, *options):
    out = ["--out", str(path.parent), "--resamples", "20"]
    return CliRunner().invoke(main, ["evaluate", str(path), *out, *options], catch_exceptions=False)


def test_the_report_stands_alone_and_its_json_has_the_same_numbers(tmp_path):
    outcome, risk = sample()
    pl.DataFrame(
        {
            "Died": outcome,
            "ours": risk,
            "<script>theirs": [None] * 100 + list(risk[100:] ** 2),
            "sex": ["F", "M"] * 200,
            "ethnicity": ["<b>rare</b>"] * 20 + ["few"] * 19 + ["common"] * 361,
        }
    ).write_csv(path := tmp_path / "predictions.csv")

    result = evaluate(path, "--outcome", "Died")

    sections = json.loads((tmp_path / "report.json").read_text())["sections"]
    tables = {b["title"]: b["rows"] for s in sections for b in s["blocks"] if "rows" in b}
    (overall,) = tables["Discrimination and calibration"]
    assert overall["AUROC"]["value"] == approx(roc_auc_score(outcome, risk))
    shared = [row["AUROC"]["value"] for row in tables["On the stays that have <script>theirs"]]
    assert shared == approx([roc_auc_score(outcome[100:], risk[100:])] * 2)
    groups = {row["Subgroup"]: row for row in tables["Subgroups"]}
    assert groups["Sex: female"]["AUROC"]["value"] == approx(roc_auc_score(outcome[::2], risk[::2]))
    assert groups["Race and ethnicity: <B>Rare</B>"]["Stays"] == 20
    assert "ethnicity: Few" not in str(tables)

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{overall['AUROC']['value']:.3f}" in page
    assert f"{overall['AUROC']['value']:.3f}" in result.output
    assert page.count('src="data:image/svg') == 5
    assert not re.search(r'<script|<B>|(src|href)="(?!data:|#)', page)


def test_comparators_are_treated_alike():
    outcome, risk = sample()
    table = pl.DataFrame({"died": outcome, "ours": risk, "inflated": expit(2 + 2 * logit(risk))})
    validation = Validation(table, "died", {"ours": "Ours", "inflated": "Theirs"}, 20, 0.3)
    tables = {block.title: block for block in account(validation) if isinstance(block, Table)}
    ours, theirs = tables["At a cut-off"].rows
    assert ours["Sensitivity"] == theirs["Sensitivity"]
    assert tables["Gain over each comparator"].rows[0]["IDI"].value == approx(0, abs=1e-6)


def test_seven_events_get_no_curve_and_no_slope():
    outcome, risk = sample(30)
    assert 5 <= outcome.sum() < 20
    validation = Validation(pl.DataFrame({"died": outcome, "a": risk}), "died", {"a": "A"}, 20)
    assert not [block for block in account(validation) if isinstance(block, Figure)]
    assert {"auroc", "slope", "eci"} & set(validation.estimates["a"]) == {"auroc"}


def test_sets_are_never_pooled(tmp_path):
    outcome, risk = sample()
    columns = {"outcome": outcome, "risk": risk, "set": ["Here"] * 397 + ["There"] * 3}
    pl.DataFrame(columns).write_csv(path := tmp_path / "predictions.csv")
    assert evaluate(path).exit_code == 0
    glance = json.loads((tmp_path / "report.json").read_text())["sections"][0]["blocks"][-1]["rows"]
    assert [row["Stays"] for row in glance] == [397, 3]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffStay;Outcome;Risk\r\na;TRUE;0,75\r\n;;\r\nb;FALSE;0,125\r\nc;false;NA\r\n",
        "Risks for May\n\nstay\toutcome\trisk\na\tyes\t75 %\nb\tno\t12.5%\nc\t0.0\n",
        "stay,outcome,risk\na,1,7.50E-01\nb,0,1.25E-01\nc,0,\n",
        "stay,outcome,risk,remark\na,1,0.75,seen 2 May\nb,0,0.125,\nc,0,,\n",
        ",stay,fold,outcome,risk\n0,a,1,1,7.5e-1\n1,b,2,0,.125\n2,c,3,0,nan\n",
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, text):
    clean, names = read_predictions(written(tmp_path, CLEAN), "outcome")
    assert clean.select(*names, "outcome").rows() == [(0.75, True), (0.125, False), (None, False)]
    table, other_names = read_predictions(written(tmp_path, text), "outcome")
    assert table.equals(clean)
    assert other_names == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("0.75", "75"), "line 2: risk is '75', not a risk from 0 to 1"),
        (CLEAN.replace("a,1", "a,2"), "line 2: outcome is '2'"),
        (CLEAN.replace("b,", "a,"), "line 3: stay a is listed twice"),
        (CLEAN.replace("a,1", "a,0"), "outcome has a single class"),
        (CLEAN.replace("outcome", "died"), "no header row with the columns outcome"),
        (CLEAN, "too few events"),
        ("stay,outcome\na,1\n", "no column of risks"),
        ("stay,outcome,risk\n", "no rows"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_report(tmp_path, text, cause):
    result = evaluate(written(tmp_path, text))
    assert result.exit_code == 1
    assert cause in result.output
    assert len(result.output.splitlines()) == 1
    assert not (tmp_path / "report.html").exists()


def test_outside_risks_follow_their_stays_and_never_replace_a_feature(tmp_path):
    table = pl.DataFrame({"stay": ["b", "z", "a"], "risk": [1, 2, 3]})
    outside = ExternalPredictions.read(written(tmp_path, CLEAN))
    (joined,) = outside.joined(table)
    assert joined.select("risk", *outside.names).rows() == [(1, 0.125), (2, None), (3, 0.75)]


@pytest.mark.parametrize(
    ("stays", "cause"), [(["z"], "none of its"), (["a", "a"], "more than one")]
)
def test_outside_risks_that_cannot_be_matched_are_refused(tmp_path, stays, cause):
    with pytest.raises(InputError, match=cause):
        ExternalPredictions.read(written(tmp_path, CLEAN)).joined(pl.DataFrame({"stay": stays}))


def test_a_wide_table_is_printed_with_each_estimate_on_one_line(capsys):
    row = dict.fromkeys("abcde", Estimate(0.5, 0.4, 0.6))
    table = Table("Wide", [{"Design": f"Design {number}", **row} for number in range(5)])
    print_section(ReportSection("Summary", [table]))
    assert capsys.readouterr().out.count("0.500 (0.400 to 0.600)") == 25
