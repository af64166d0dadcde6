"""Fitting and choosing prolonged-stay models, on the eICU demo."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from scoring.features import day_features
from scoring.plos.inputs import INPUTS, Block
from tests.training.demos import demo_cases, demo_table
from training.stats import metrics
from training.studies.plos import nested, paper
from training.studies.plos.ramps import RAMPS, FittedRidge, Ridge
from training.studies.plos.selection import choose
from training.studies.plos.stays import COLUMN, COLUMNS_OF, PlosCohort
from training.tables import cohorts, splits
from training.tables.stays import PROLONGED

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stays():
    return PlosCohort.of(cohorts.select(demo_table("eicu-demo"), cohorts.PLOS_SERVED).table)


@pytest.fixture
def one_candidate(monkeypatch):
    monkeypatch.setattr(nested, "SERVABLE", [Ridge(5)])


def auroc_of(folds):
    risks = nested.risks_of(folds)
    return metrics.auroc(risks[PROLONGED], risks[nested.SELECTED])


def test_ridge_agrees_with_scikit_learn(stays):
    complete = stays[np.flatnonzero(~np.isnan(stays.values).any(axis=1))]
    design = [[ramp.height(row[COLUMN[ramp.input]]) for ramp in RAMPS] for row in complete.values]
    theirs = LogisticRegression(C=1 / 5, solver="newton-cholesky", tol=1e-8)
    theirs.fit(design, complete.outcome)

    ours = FittedRidge(Ridge(5, monotone=False), complete).without(())

    assert ours.weights == pytest.approx(theirs.coef_[0], abs=2e-3)
    assert ours.intercept == pytest.approx(theirs.intercept_[0], abs=2e-3)


def test_only_the_monotone_fit_keeps_every_weight_in_its_expected_direction(stays):
    effects = np.array([INPUTS[ramp.input].effect for ramp in RAMPS])

    assert (effects * FittedRidge(Ridge(5), stays).without(()).weights).min() == 0
    assert (effects * FittedRidge(Ridge(5, monotone=False), stays).without(()).weights).min() < -0.1


def test_a_strong_shared_prior_gives_every_derangement_one_weight(stays):
    weights = FittedRidge(Ridge(1e5, shared=True), stays).without(()).weights
    named = {ramp.input: weight for ramp, weight in zip(RAMPS, weights, strict=True)}

    assert named["lactate_last"] > 0.02
    assert named["ventilation"] == pytest.approx(named["lactate_last"], abs=0.005)
    assert named["elective"] == pytest.approx(-named["lactate_last"], abs=0.005)


def test_the_served_model_gives_the_risks_that_were_measured(stays):
    fitted = choose(stays, [Ridge(5)])
    served, sample = fitted.served(), stays[np.arange(0, len(stays.values), 8)]
    charts = {case.stay: case.chart for case in demo_cases("eicu-demo")}

    scores = [served.score(day_features(charts[stay])) for stay in sample.table["stay"]]

    assert [score.risk for score in scores] == pytest.approx(fitted.risk(sample), abs=1e-4)
    assert any(score.missing for score in scores)


def test_which_stays_lack_a_source_is_not_learned(stays):
    """Here urine is charted for the prolonged stays alone, so its absence would tell all."""
    values, urine = stays.values.copy(), COLUMNS_OF[Block.URINE][0]
    values[:, urine] = np.where(stays.outcome, 1000, np.nan)
    fitted = FittedRidge(Ridge(5), PlosCohort(stays.table, values))
    charted, absent = values.copy(), values.copy()
    charted[:, urine], absent[:, urine] = 1000, np.nan

    assert np.abs(fitted.log_odds(charted) - fitted.log_odds(absent)).mean() < 0.1


@pytest.mark.usefixtures("one_candidate")
def test_nested_folds_find_the_signal_and_none_in_shuffled_outcomes(stays):
    assert auroc_of(nested.cross_validate(stays, by_hospital=True)) > 0.70
    assert auroc_of(nested.cross_validate(stays.shuffled(0))) == pytest.approx(0.5, abs=0.06)


@pytest.mark.usefixtures("one_candidate")
def test_a_held_out_outcome_cannot_move_its_own_risk(stays, monkeypatch):
    train, test = next(splits.folds(stays.table, PROLONGED))
    monkeypatch.setattr(nested, "folds", lambda *_: [(train, test)])
    held_out = pl.int_range(pl.len()).is_in(test.tolist())
    flipped = PlosCohort(stays.table.with_columns(pl.col(PROLONGED) ^ held_out), stays.values)

    before, after = (nested.risks_of(nested.cross_validate(s)) for s in (stays, flipped))

    assert (before[PROLONGED] != after[PROLONGED]).all()
    assert before.drop(PROLONGED).equals(after.drop(PROLONGED))


def test_the_paper_s_cohort_hides_treatment_at_hour_24(stays):
    blind = stays.blind_to_hour_24()

    assert np.nansum(blind.values[:, COLUMN["ventilation_at_24h"]]) == 0
    assert np.nansum(stays.values[:, COLUMN["ventilation_at_24h"]]) > 100
    assert np.nansum(blind.values[:, COLUMN["ventilation"]]) > 100


def test_customised_saps_ii_agrees_with_statsmodels(stays):
    points = stays.table["saps_ii"].to_numpy()
    theirs = sm.Logit(stays.outcome, sm.add_constant(np.c_[points, np.log1p(points)])).fit(disp=0)

    assert paper.CustomisedSaps(stays.table).coefficients == pytest.approx(theirs.params, abs=1e-5)


def test_the_grid_search_replaces_the_paper_s_settings(stays, monkeypatch):
    hopeless_or_not = {"n_estimators": (1, 20), "max_depth": (1,)}
    gbdt = paper.Method("GBDT", paper.METHODS["gbdt"].estimator, hopeless_or_not)
    monkeypatch.setattr(paper, "METHODS", {"gbdt": gbdt})

    assert paper.PaperModels(stays.table).settings("gbdt") == "n_estimators 100, max_depth 6"
    searched = paper.PaperModels(stays.table, search=True)
    assert searched.settings("gbdt") == "n_estimators 20, max_depth 1"
    assert sum(searched.importance().values()) == pytest.approx(1)


@pytest.mark.parametrize("method", paper.METHODS.values(), ids=paper.METHODS)
def test_each_grid_holds_the_paper_s_settings(method):
    settings = method.estimator.get_params()

    assert all(settings[name] in values for name, values in method.grid.items())
