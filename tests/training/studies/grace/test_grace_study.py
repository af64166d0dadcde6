"""The GRACE-ICU study: its steps on synthetic stays, and the whole on the open demos."""

import json
from itertools import chain, combinations

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from pytest import approx
from sklearn.metrics import roc_auc_score

from cds_service.cli import main
from scoring.assessor import NoNoteModel
from scoring.grace.model import AXES
from scoring.models import load_assessor
from scoring.notes import load_note_model
from tests.note_models import save_classifier
from tests.parts import open_data
from tests.training.demos import demo_cases
from tests.training.site.hospital import rows
from training import datasets
from training.models import nomogram
from training.models.nomogram import PAPER
from training.stats.regression import expit
from training.studies.grace import comparators, odds, selection, study
from training.studies.grace.candidates import Imputer, candidates
from training.tables import cohorts
from training.tables.columns import DIED, NOTE_SCORE
from training.tables.stays import feature_table

pytestmark = pytest.mark.slow


def synthetic_cohort(stays, log_odds=None, seed=0):
    """Inputs spread over the lower half of the nomogram's axes, and deaths by its risks."""
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        {"dataset": "synthetic", "hospital": "", "patient": np.arange(stays).astype(str)}
    )
    for name, axis in AXES.items():
        ends = sorted((PAPER.terms[name].origin, np.mean(axis.span)))
        values = (
            random.integers(2, size=stays) if axis.span == (0, 1) else random.uniform(*ends, stays)
        )
        table = table.with_columns(pl.Series(f"grace_{name}", values, pl.Float64))
    risk = expit(log_odds(table)) if log_odds else nomogram.risks(PAPER, table)
    return table.with_columns(pl.Series(DIED, random.random(stays) < risk), stay="patient")


def test_a_tables_risks_are_those_that_the_service_gives_each_stay():
    table = synthetic_cohort(5)
    rows = table.select(**{name: f"grace_{name}" for name in AXES}).to_dicts()
    assert nomogram.risks(PAPER, table) == approx([PAPER.risk(row) for row in rows])


def test_a_refit_recovers_the_weights_that_made_the_data():
    refit = nomogram.refit(synthetic_cohort(60_000))
    for name, term in PAPER.terms.items():
        assert refit.terms[name].weight == approx(term.weight, rel=0.25), name
    assert refit.intercept == approx(PAPER.intercept, abs=0.3)


def test_a_refit_never_turns_an_input_round():
    def perverse(table):
        return (0.3 * (table["grace_gcs"] - 14) - 0.3 * table[NOTE_SCORE]).to_numpy()

    table = synthetic_cohort(2000, perverse).with_columns(grace_braden=14.0)
    refit = nomogram.refit(table)
    assert refit.terms["gcs"] == PAPER.terms["gcs"]
    assert refit.terms["braden"] == PAPER.terms["braden"]
    assert refit.terms["note_score"].weight == 0
    assert nomogram.risks(refit, table).mean() == approx(table[DIED].mean(), abs=1e-3)


def test_a_few_stays_cannot_give_an_input_a_huge_weight():
    table = synthetic_cohort(2000, lambda table: 3 * table[NOTE_SCORE].to_numpy() - 9)
    three_who_died = pl.col(DIED) & (pl.col(DIED).cum_sum() <= 3)
    refit = nomogram.refit(table.with_columns(grace_ventilation=three_who_died.cast(pl.Float64)))
    assert refit.terms["ventilation"] == PAPER.terms["ventilation"]
    assert refit.terms["note_score"] == PAPER.terms["note_score"]


def test_derived_candidates_match_worked_examples():
    known = {"age": 80, "female": 1, "height_first": 160, "weight_first": 56, "albumin_min": 3}
    known |= {"creatinine_max": 2, "bun_max": 50, "neutrophils_min": 80}
    table = pl.DataFrame([known | {"lymphocytes_min": n} for n in (10, 0)]).cast(pl.Float64)
    first, second = candidates(table).to_dicts()
    assert first["GNRI"] == approx(14.89 * 3 + 41.7)  # her ideal weight is 56 kg
    assert first["eGFR"] == approx(25.48, abs=0.01)
    assert (first["NLR"], first["Urea nitrogen / creatinine"], second["NLR"]) == (8, 25, None)


def test_gaps_are_filled_from_the_training_stays_in_the_papers_three_ways():
    training = pl.DataFrame(
        {"often": [1, 2, 9, None], "seldom": [5, 7, None, None], "FiO2, highest": [40] * 4}
    ).cast(pl.Float64)
    unseen = pl.DataFrame([[None] * 3, [99] * 3], training.schema, orient="row")
    assert Imputer.fit(training).fill(unseen).row(0, named=True) == {
        "often": 2,
        "seldom": 0,
        "FiO2, highest": 21,
        "seldom: missing": 1,
        "FiO2, highest: missing": 1,
    }


def test_stepwise_reaches_the_lowest_aic_that_statsmodels_finds():
    random = np.random.default_rng(2)
    inputs = dict(zip("abcde", random.normal(size=(5, 300)), strict=True))
    outcome = (random.random(300) < expit(inputs["a"] - 0.5 * inputs["c"])).astype(float)

    def aic(names):
        design = np.column_stack([np.ones(300), *(inputs[name] for name in names)])
        return sm.Logit(outcome, design).fit(disp=False).aic

    best = min(chain.from_iterable(combinations(inputs, size) for size in range(6)), key=aic)
    assert tuple(selection.stepwise(inputs, outcome)) == best
    assert 0 < len(best) < 5


def test_selection_finds_the_variables_that_matter():
    def two_causes(table):
        return (0.5 * (11 - table["grace_gcs"]) + 2 * table["grace_code_status"] - 2).to_numpy()

    kept = selection.select(synthetic_cohort(600, two_causes)).kept
    assert set(kept[:2]) == {"GCS, lowest", "Limited code status"}


def test_odds_ratios_match_a_two_by_two_table_and_separation_has_none():
    exposed, outcome = np.repeat([1.0, 0], 50), np.repeat([1.0, 0, 1, 0], [20, 30, 10, 40])
    values = pl.DataFrame({"exposed": exposed, "separates": outcome, "constant": 1.0})
    ((name, ratio),) = odds.univariable(values, outcome).items()
    error = np.sqrt(1 / 20 + 1 / 30 + 1 / 10 + 1 / 40)
    assert (name, ratio.value) == ("exposed", approx(20 * 40 / (30 * 10)))
    assert ratio.high == approx(ratio.value * np.exp(1.96 * error), rel=1e-4)


def older(name):
    return [case for case in demo_cases(name) if (case.chart.stay.age or 0) >= 65]


def train(monkeypatch, out, data, *options, note_model="none"):
    monkeypatch.setattr(datasets, "read_cases", lambda path, site: older(path.name))
    monkeypatch.setattr(study, "FOLDS", 3)
    monkeypatch.setattr(selection, "LASSO_FOLDS", 2)
    monkeypatch.setattr(comparators, "TUNING_FOLDS", 2)
    small = ["--trials", "1", "--shap-notes", "2", "--resamples", "20", "--out", str(out)]
    return CliRunner().invoke(
        main,
        ["train", "grace-icu", str(open_data(data)), *small, *map(str, options)],
        env={"ICU_RISK_NOTE_MODEL": str(note_model)},
        catch_exceptions=False,
    )


def test_one_command_gives_a_report_held_out_risks_and_a_model_to_serve(monkeypatch, tmp_path):
    result = train(monkeypatch, tmp_path, "eicu-demo", "--external", open_data("mimic-iv-demo"))
    assert result.exit_code == 0, result.output

    summary = json.loads((tmp_path / "report.json").read_text())["sections"][0]["blocks"]
    measured = next(b["rows"] for b in summary if b.get("title") == "AUROC as measured here")
    reported = {row["Model"]: row["Internal"] for row in measured}
    predictions = pl.read_csv(tmp_path / "predictions.csv", infer_schema_length=None)
    assert set(predictions["set"]) == {"Internal", "External: mimic-iv-demo"}
    internal = predictions.filter(set="Internal")
    assert internal["stay"].n_unique() == len(internal) == reported["Stays"]
    for column, label in (("refit", "GRACE-ICU, refitted"), ("grace_icu", "GRACE-ICU, published")):
        auroc = roc_auc_score(internal["outcome"], internal[column])
        assert reported[label]["value"] == approx(auroc)
        assert auroc > 0.7
    # Measured on its own training stays, a forest would be above 0.85.
    assert reported["Random forest"]["value"] < 0.82
    assert "no external validation" in " ".join(result.output.split())

    again = ["evaluate", tmp_path / "predictions.csv", "--model", "grace_icu", "--resamples", 20]
    assert (
        not CliRunner().invoke(main, [*map(str, again), "--out", str(tmp_path / "again")]).exit_code
    )
    note, shock_index, *_ = rows(
        tmp_path, "The model", "Odds ratios and points of the eleven inputs"
    ).values()
    assert (note["Paper's OR"], shock_index["Paper's OR"]) == (None, approx(3.87, abs=0.01))

    served = load_assessor(tmp_path, NoNoteModel("off")).grace_icu
    assert served.version.startswith("refit-")
    assert list(served.nomogram.terms) == list(AXES)
    assert "note_score" not in served.structured.terms
    assert not served.calibrated


def test_a_sites_note_model_in_the_papers_own_splits(monkeypatch, tmp_path):
    """The note model has random weights, so only the study's plumbing is shown."""
    classifier = save_classifier(tmp_path / "notes", num_hidden_layers=1)
    monkeypatch.setattr(study, "FEWEST_DEATHS", 15)
    splits = ["--temporal-from", 2015, "--held-out", 0.2]
    result = train(monkeypatch, tmp_path, "eicu-demo", *splits, note_model=classifier)
    assert result.exit_code == 0, result.output

    predictions = pl.read_csv(tmp_path / "predictions.csv", schema_overrides={"stay": pl.String})
    assert predictions.group_by("patient").agg(pl.n_unique("set"))["set"].max() == 1
    cases = {case.stay: case for case in older("eicu-demo")}
    temporal = predictions.filter(set="Temporal")
    assert {cases[stay].year for stay in temporal["stay"]} == {2015}
    stay, risk = temporal.select("stay", "note_probability_alone").row(0)
    assert risk == approx(load_note_model(classifier).score(cases[stay].chart.note).probability)

    sections = json.loads((tmp_path / "report.json").read_text())["sections"]
    tables = {b["title"]: b["rows"] for s in sections for b in s["blocks"] if "rows" in b}
    ranking = [row["AUROC, alone"]["value"] for row in tables["Sections, ranked: Temporal"]]
    assert ranking == sorted(set(ranking), reverse=True)
    assert len(ranking) == 6
    assert tables["The rounded note score against the unrounded"][-1]["Set"] == "Temporal"


def test_a_stay_that_both_mimics_hold_is_not_counted_twice(monkeypatch, tmp_path):
    alone = train(monkeypatch, tmp_path, "mimic-iii-demo").output
    pooled = train(monkeypatch, tmp_path, "mimic-iii-demo", open_data("mimic-iv-demo")).output
    three, four = (
        cohorts.select(feature_table(older(name)), cohorts.GRACE_ICU).table
        for name in ("mimic-iii-demo", "mimic-iv-demo")
    )
    before_2008 = three.filter(pl.col("year") < 2008)
    assert 0 < len(before_2008) < len(three)
    assert f"of {len(three)} stays" in alone
    assert f"of {len(before_2008) + len(four)} stays" in pooled


def test_too_few_deaths_are_refused(monkeypatch, tmp_path):
    result = train(monkeypatch, tmp_path, "mimic-iv-demo")
    assert "too few events: died_in_hospital" in result.output
    assert not list(tmp_path.iterdir())
