"""Fitting a link, on synthetic days with a known one."""

import numpy as np
import polars as pl
from msgspec.structs import replace
from pytest import approx

from scoring.grace.model import PUBLISHED
from scoring.risks import MORTALITY
from tests.training.studies.grace.test_grace_study import synthetic_cohort
from training.models import links
from training.models.nomogram import PAPER, columns
from training.tables.columns import DIED

TRUE_SLOPE = 2 * PAPER.slope


def days(count):
    def log_odds(table):
        points = PAPER.points(columns(table, list(PAPER.terms)))
        return -13 + 0.5 * (np.arange(count) % 2) + TRUE_SLOPE * points

    row = pl.int_range(pl.len())
    return synthetic_cohort(count, log_odds).with_columns(
        day=2 + row % 2, patient=(row // 2).cast(str), group=pl.lit("")
    )


def test_many_deaths_give_the_true_slope_and_each_day_s_intercept():
    link = links.fit_link(PAPER, days(40_000))
    assert link.slope == approx(TRUE_SLOPE, rel=0.05)
    assert link.intercepts[3] - link.intercepts[2] == approx(0.5, abs=0.1)


def test_few_deaths_shrink_the_slope_and_leave_each_day_right_on_average():
    few = days(120)
    link = links.fit_link(PAPER, few)
    assert PAPER.slope < link.slope < 0.9 * TRUE_SLOPE
    fitted = few.with_columns(risk=links.link_risks(PAPER, link, few))
    for day in fitted.partition_by("day"):
        assert day["risk"].sum() == approx(day[DIED].sum(), rel=1e-3)


def test_no_day_after_one_with_too_few_deaths_is_supported():
    table = pl.DataFrame({"day": [2] * 40 + [3] * 18 + [4] * 40, DIED: [True, False] * 49})
    assert set(links.supported(table)["day"]) == {2}


def test_a_patient_s_outcome_moves_none_of_their_held_out_risks(monkeypatch):
    table = days(400)
    fixed = list(links.folds(table, DIED))
    monkeypatch.setattr(links, "folds", lambda *_, **__: fixed)
    flipped = table.with_columns(pl.col(DIED) ^ (pl.col("patient") == "0"))
    before, after = (links.held_out_risks(PAPER, each) for each in (table, flipped))
    assert list(before[:2]) == list(after[:2])
    assert list(before) != list(after)


def test_the_bundled_file_is_the_published_model_with_links_for_its_own_cohort_alone():
    served = MORTALITY.load(None)
    assert replace(served, version=PUBLISHED.version, links=()) == PUBLISHED
    assert [(link.group, link.calibrated) for link in served.links] == [((), False)]
