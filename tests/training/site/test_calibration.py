"""`icu-risk calibrate` on synthetic exports, and the comparison of its models with the served."""

import shutil
import stat
from datetime import date
from pathlib import Path

import msgspec
import polars as pl
import pytest
from pytest import approx

from fhir_mapping import Site
from scoring.assessor import NoNoteModel
from scoring.errors import InputError
from scoring.model_folder import BUNDLED, read_model
from scoring.models import load_assessor
from scoring.risks import MORTALITY, PROLONGED_STAY, RISKS
from tests.training.site.hospital import admissions, blocks, export, rows, run
from tests.training.studies.grace.test_grace_study import synthetic_cohort
from training.datasets import read_cases
from training.models.nomogram import PAPER, columns
from training.models.provenance import list_stays_seen
from training.models.served import Models
from training.site.calibration import calibrate
from training.site.refits import recalibrated
from training.site.sample import Sample
from training.tables.assessed import assessed_table
from training.tables.columns import DIED, NOTE_SCORE, STRUCTURED

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_figures")]

SERVED = Models.load(None, "none")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return export(tmp_path_factory.mktemp("data") / "2024.ndjson", admissions(450, 0, 300))


@pytest.fixture(scope="module")
def table(data):
    return assessed_table(read_cases(data, Site(unsupplied=[])), SERVED.assessor)


@pytest.fixture(scope="module")
def models(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    result = run("calibrate", data, "--out", folder)
    assert result.exit_code == 0, result.output
    return folder


def calibrated(table, folder, served=SERVED):
    report = calibrate(
        Sample("site", table, dict.fromkeys(RISKS, 0.3), 40), served, folder, date(2025, 1, 1)
    )
    said = " ".join(getattr(block, "text", "") for block in report.sections[0].blocks)
    return load_assessor(folder, NoNoteModel("off")), said


def test_recalibration_recovers_a_known_intercept_slope_and_note_weight():
    def local_log_odds(table):
        points = PAPER.points(columns(table, STRUCTURED))
        return -5 + 0.04 * points + 0.2 * table[NOTE_SCORE].to_numpy()

    found = recalibrated(PAPER, synthetic_cohort(60_000, local_log_odds), intercept_only=False)
    assert (found.intercept, found.slope) == approx((-5, 0.04), rel=0.06)
    assert found.terms["note_score"].weight == approx(0.2 / 0.04, rel=0.1)
    assert all(found.terms[name] == PAPER.terms[name] for name in STRUCTURED)


@pytest.mark.parametrize("intercept_only", [False, True])
def test_a_handful_of_notes_earns_no_weight(intercept_only):
    three_who_died = pl.col(DIED) & (pl.col(DIED).cum_sum() <= 3)
    cohort = synthetic_cohort(2000).with_columns((1.5 + three_who_died * 0.5).alias(NOTE_SCORE))
    assert recalibrated(PAPER, cohort, intercept_only).terms["note_score"].weight == 0


def test_a_new_intercept_leaves_the_weight_of_notes_that_were_seen():
    found = recalibrated(PAPER, synthetic_cohort(2000), intercept_only=True)
    assert (found.terms, found.slope) == (PAPER.terms, PAPER.slope)


def test_held_out_risks_are_calibrated_after_and_not_before(models):
    for risk in RISKS:
        file = read_model(models / risk.file, msgspec.Raw)
        made, held_out = file.provenance, file.accuracy.cohort
        reported = rows(models, "Summary", risk.model)
        assert reported["Before"]["Observed / expected"]["low"] > 1.1
        assert held_out.oe_ratio.value == approx(1, abs=0.03)
        warned = rows(models, risk.model, f"Warnings at {risk.warning_level:.0%}")["All"]
        recorded = file.accuracy.warnings_near(risk.warning_level)
        assert (held_out.stays, held_out.events) == (warned["Stays"], warned["Events"])
        assert (recorded.warned, recorded.caught) == (warned["Warned"], warned["Events found"])
        assert len(file.accuracy.weakest) == 3
        assert (made["updated"], made["admitted"][0]) == ("intercept and slope", "2024-03-01")
    assessor = load_assessor(models, NoNoteModel("off"))
    assert assessor.grace_icu.calibrated
    assert assessor.plos.calibrated


def test_with_few_events_only_the_intercept_moves(table, tmp_path):
    few = table.head(240)
    assert 50 <= few[DIED].sum() < 100
    model = calibrated(few, tmp_path)[0].grace_icu
    assert model.nomogram.slope == PAPER.slope
    assert all(model.nomogram.terms[name] == PAPER.terms[name] for name in STRUCTURED)
    inputs = columns(few, list(PAPER.terms))
    risks = pl.Series(model.nomogram.log_odds(inputs)).exp()
    assert (risks / (1 + risks)).sum() == approx(few[DIED].sum(), rel=1e-3)


def test_a_wrong_slope_that_few_events_cannot_mend_is_not_called_calibrated(table, tmp_path):
    steep = table.head(240).with_columns(
        (pl.col("grace_icu").rank() + pl.int_range(pl.len()) % 60 > 195).alias(DIED)
    )
    assessor, said = calibrated(steep, tmp_path)
    assert not assessor.grace_icu.calibrated
    assert "still not extreme enough" in said


def test_a_model_that_is_right_on_average_but_not_of_late_is_not_called_calibrated(table, tmp_path):
    last_month = pl.col("admitted").dt.month() == 12
    broken = table.with_columns(pl.col(DIED) | (last_month & (pl.col("grace_icu") > 0.07)))
    assessor, said = calibrated(broken, tmp_path)
    assert (assessor.grace_icu.calibrated, assessor.plos.calibrated) == (False, True)
    assert "does not fit the latest stays. In 2024-12" in said


@pytest.mark.parametrize("dates", [None, pl.col("admitted").dt.offset_by("150y")])
def test_a_research_database_calibrates_no_hospital(table, tmp_path, dates):
    hidden = table.with_columns(admitted=pl.lit(None, pl.Date) if dates is None else dates)
    assessor, said = calibrated(hidden, tmp_path)
    assert not assessor.grace_icu.calibrated
    assert not assessor.plos.calibrated
    assert "a research database is not this hospital" in said


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda outcome: outcome.shuffle(1), "does not discriminate"),
        (lambda outcome: ~outcome, "does not discriminate"),
        (lambda outcome: outcome & (outcome.cum_sum() < 40), "too few events"),
        (lambda outcome: pl.when(outcome | (outcome.cum_sum() % 2 == 0)).then(outcome), "unknown"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(table, tmp_path, change, cause):
    changed = table.with_columns(change(pl.col(name)) for name in (DIED, "prolonged"))
    with pytest.raises(InputError, match=f"GRACE-ICU was not .*{cause}.*\npLOS was not .*{cause}"):
        calibrated(changed, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_few_unknown_outcomes_are_refused_if_they_hide_deaths(table):
    def bias(hidden):
        some = table.with_columns(pl.when(~hidden).then(DIED))
        assert 25 < some[DIED].null_count() < 0.1 * len(some)
        return Sample("site", some, {}, 20).bias_from_unknown(RISKS[0])

    assert "their mean risk is" in bias(pl.col(DIED) & (pl.col(DIED).cum_sum() % 4 == 0))
    assert bias(pl.int_range(pl.len()) % 13 == 0) is None


def test_a_model_that_is_refused_stays_as_it_was_served(models, table, tmp_path):
    nobody_died = table.with_columns(died_in_hospital=False)
    _, said = calibrated(nobody_died, tmp_path, Models.load(models, "none"))
    assert said.startswith("GRACE-ICU was not recalibrated")
    listing = "grace_icu.calibration-stays"
    assert stat.S_IMODE((tmp_path / listing).stat().st_mode) == 0o600
    for file, same in ((MORTALITY.file, True), (listing, True), (PROLONGED_STAY.file, False)):
        assert ((tmp_path / file).read_bytes() == (models / file).read_bytes()) is same


def test_a_model_is_not_calibrated_on_the_stays_that_it_was_trained_on(table, tmp_path):
    (trained := tmp_path / "trained").mkdir()
    list_stays_seen(Path(shutil.copy(BUNDLED / PROLONGED_STAY.file, trained)), table["digest"])
    few = table.head(240).with_columns(died_in_hospital=False)
    for served, out in ((trained, tmp_path / "once"), (tmp_path / "once", tmp_path / "twice")):
        assessor, said = calibrated(few, out, Models.load(served, "none"))
        assert not assessor.plos.calibrated
        assert "was trained on some of these stays" in said


def test_a_folder_that_holds_a_model_is_never_overwritten(data, models):
    assert "already holds a grace_icu.json" in run("calibrate", data, "--out", models).said


def test_overlap_is_judged_by_stays(models, table):
    served = Models.load(models, "none")
    [caution] = served.cautions(RISKS[0], table.head(30))
    assert "fitted on 30 of these 30 stays" in caution.text
    assert table["digest"][0] not in (models / MORTALITY.file).read_text()


def test_mimic_is_known_by_its_dates_in_any_format(table):
    shifted = table.with_columns(pl.col("admitted").dt.offset_by("150y"))
    [caution] = SERVED.cautions(RISKS[0], shifted)
    assert "GRACE-ICU was fitted on MIMIC-IV data" in caution.text


def test_a_new_model_is_compared_with_the_served_one_on_later_stays(models, tmp_path):
    later = export(tmp_path / "2025.ndjson", admissions(250, 365, 100))  # the same ids again
    result = run("evaluate", later, "--compare", models, "--out", tmp_path)

    assert "The new GRACE-ICU is better than the served one" in result.said
    assert not [block for block in blocks(tmp_path, "Summary") if block["type"] == "Caution"]
    changes = rows(tmp_path, "The new GRACE-ICU", "Whose warning would change")
    warnings = rows(tmp_path, "The new GRACE-ICU", "Each model's warnings at 30%")
    assert sum(row["Stays"] for row in changes.values()) == 250
    assert warnings["New"]["Warned"] - warnings["Served"]["Warned"] == (
        changes["Newly warned"]["Stays"] - changes["No longer warned"]["Stays"]
    )


def test_with_no_note_model_the_note_is_not_judged(models):
    detail = blocks(models, "Summary")[0]["detail"]
    assert "No note model ran" in detail
    assert "not shown to add" not in detail
