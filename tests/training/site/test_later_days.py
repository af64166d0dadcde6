"""Later days and patients outside the paper's cohort, on a synthetic hospital's export."""

import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from scoring.assessment import Cause
from scoring.grace.model import GraceModel
from scoring.model_folder import read_model
from tests.training.site.hospital import admissions, blocks, export, rows, run
from training.reports import figures
from training.reports.report import Figure

pytestmark = pytest.mark.slow

OLD = list(admissions(260, 0, 300))
YOUNG = [stay._replace(born=1975) for stay in admissions(200, 0, 300, seed=1)]


@pytest.fixture(scope="module", autouse=True)
def no_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "draw", lambda title, *_, **__: Figure(title, "<svg/>"))
        yield


def calibrated(folder, stays, *options):
    data = export(folder / "export.ndjson", stays, daily=True)
    result = run("calibrate", data, "--out", folder, *options)
    assert result.exit_code == 0, result.output
    return read_model(folder / "grace_icu.json", GraceModel)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    calibrated(folder := tmp_path_factory.mktemp("models"), [*OLD, *YOUNG], "--daily")
    return folder


@pytest.fixture(scope="module")
def evaluated(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    options = ["--daily", "--out", folder, "--stays", folder / "stays.csv"]
    result = run("evaluate", models / "export.ndjson", *options, ICU_RISK_MODELS=str(models))
    assert result.exit_code == 0, result.output
    return folder


def test_the_served_links_are_right_on_average_on_each_day_and_in_each_group(evaluated):
    days = pl.read_csv(evaluated / "stays.csv").drop_nulls("grace_icu")
    totals = days.group_by("group", "day").agg(pl.sum("grace_icu", "died_in_hospital"))
    assert {("under 65", 1), (None, 1), (None, 2), (None, 3)} <= set(totals["group", "day"].rows())
    assert totals["grace_icu"].to_list() == approx(totals["died_in_hospital"].to_list(), rel=1e-3)


def test_each_day_s_figures_follow_from_the_file_of_stays(evaluated):
    days = pl.read_csv(evaluated / "stays.csv").filter(pl.col("group").is_null())
    third = days.filter(day=3).join(days.filter(day=1), "stay", suffix="_first")
    assert len(third) == sum(stay.icu_hours >= 72 for stay in OLD)
    latest, first = (
        roc_auc_score(third["died_in_hospital"], third[risk])
        for risk in ("grace_icu", "grace_icu_first")
    )
    row = rows(evaluated, "Later days", "By ICU day")["Day 3"]
    assert (row["AUROC"]["value"], row["Gain"]["value"]) == approx((latest, latest - first))


def test_other_patients_are_measured_apart_from_the_paper_s_cohort(evaluated):
    assert rows(evaluated, "Summary", "At a glance")["GRACE-ICU"]["Stays"] == len(OLD)
    young = rows(evaluated, "Outside the paper's cohort", "On day 1")["under 65"]
    assert young["Stays"] == len(YOUNG)


def test_the_file_records_each_link_s_held_out_figures(models):
    file = read_model(models / "grace_icu.json", GraceModel)
    assert {link.group for link in file.model.links} == {(), (Cause.UNDER_65,)}
    recorded = {group.name: group for group in file.accuracy.extensions}
    assert recorded["Day 1, under 65"].events == sum(stay.died for stay in YOUNG)
    assert recorded["Day 2"].stays == sum(stay.icu_hours >= 48 for stay in OLD)


def test_monitor_reports_by_day(models, tmp_path):
    data = export(tmp_path / "export.ndjson", OLD[:100], daily=True)
    run("monitor", data, "--daily", "--out", tmp_path, ICU_RISK_MODELS=str(models))
    stays = rows(tmp_path, "Later days", "By ICU day")["Day 2"]["Stays"]
    assert stays == sum(stay.icu_hours >= 48 for stay in OLD[:100])


@pytest.mark.parametrize(
    ("young", "cause"),
    [
        (YOUNG[:60], "too few events"),
        (
            [stay._replace(born=1975) for stay in admissions(200, 0, 300, seed=2, strength=0)],
            "does not discriminate",
        ),
    ],
)
def test_a_group_that_fails_a_guard_gets_no_link_and_later_days_need_asking_for(
    tmp_path, young, cause
):
    assert calibrated(tmp_path, [*OLD[:200], *young]).model.links == ()
    assert cause in rows(tmp_path, "Beyond the paper", "Links")["under 65"]["Result"]
    assert any("takes --daily" in block.get("text", "") for block in blocks(tmp_path, "Summary"))
