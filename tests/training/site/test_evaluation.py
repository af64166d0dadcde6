"""`icu-risk evaluate` on a synthetic export and on the eICU demo, against separate calculations."""

import csv
import stat
from datetime import timedelta

import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from scoring.assessment import RiskScore
from scoring.grace.model import PUBLISHED
from scoring.risks import RISKS
from scoring.wording.figures import reaches
from tests.resources import START
from tests.training.demos import demo_cases
from tests.training.site.hospital import UNITS, admissions, blocks, export, rows, run
from training.datasets.case import ethnic_group
from training.models.served import Models
from training.reports.validation import Validation, WarningLevel
from training.reports.warning_levels import in_words, warning_blocks
from training.site.sample import Sample
from training.tables.assessed import assessed_table

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_figures")]

DEATH, LONG_STAY = (risk.outcome for risk in RISKS)
STAYS = list(admissions(240, 0, 60))
FEW = STAYS[:30]


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    data = export(folder / "export.ndjson", STAYS)
    level = {"ICU_RISK_CARDS__MORTALITY_WARNING": "0.25"}
    result = run("evaluate", data, "--out", folder, "--stays", folder / "stays.csv", **level)
    assert result.exit_code == 0, result.output
    return folder


def stay_rows(folder):
    with (folder / "stays.csv").open(newline="") as file:
        return {row["patient"]: row for row in csv.DictReader(file)}


def assert_warnings(row, pairs, level):
    warned = [event for event, risk in pairs if reaches(risk, level)]
    for column, count, total in (
        ("Warnings per 100 stays", len(warned), len(pairs)),
        ("Sensitivity, %", sum(warned), sum(event for event, _ in pairs)),
        ("PPV, %", sum(warned), len(warned)),
    ):
        shares = (
            [count / total, *proportion_confint(count, total, method="wilson")] if total else []
        )
        found = [value for value in row[column].values() if value is not None]
        assert found == approx([100 * share for share in shares], abs=1e-6)


def test_each_stay_has_a_row_with_its_outcomes_and_subgroups(evaluated):
    found = stay_rows(evaluated)
    assert stat.S_IMODE((evaluated / "stays.csv").stat().st_mode) == 0o600
    assert len(found) == len(STAYS)
    for stay in STAYS:
        row, died_in_icu = found[stay.name], stay.hospital_hours == stay.icu_hours
        assert (row["stay"], row["died_in_hospital"]) == (f"{stay.name}-icu", str(int(stay.died)))
        assert row["prolonged"] == ("" if died_in_icu else str(int(stay.icu_hours > 72)))
        assert row["plos_left_out"] == ("Died in ICU" if died_in_icu else "")
        assert (row["sex"], row["unit"]) == (stay.sex, UNITS[stay.unit])
        assert row["ethnicity"] == stay.race.split()[0]


def test_the_file_of_stays_holds_what_each_risk_and_comparator_is_made_from(evaluated):
    table = pl.read_csv(evaluated / "stays.csv")
    for row in table.iter_rows(named=True):
        assert PUBLISHED.nomogram.risk(row) == approx(row["grace_icu"])
        assert "braden" in row["assumed"].split()
    reported = rows(evaluated, DEATH, "Discrimination and calibration")["SAPS II"]["AUROC"]
    assert roc_auc_score(table["died_in_hospital"], table["saps_ii"]) == approx(reported["value"])
    assert {"hospital", "note_reason", "structured_risk", "sofa"} <= set(table.columns)


def test_outside_predictions_are_in_the_file_of_stays(tmp_path):
    (outside := tmp_path / "outside.csv").write_text(f"stay,theirs\n{FEW[0].name}-icu,0.25")
    assert listed(tmp_path, "--outside", outside)[FEW[0].name]["grace_icu:theirs"] == "0.25"


def test_warnings_and_subgroups_agree_with_a_plain_count(evaluated):
    risk = {name: float(row["grace_icu"]) for name, row in stay_rows(evaluated).items()}
    for label, row in rows(evaluated, DEATH, "Warnings, by level").items():
        assert_warnings(row, [(s.died, risk[s.name]) for s in STAYS], float(label[:-1]) / 100)
    warnings = rows(evaluated, DEATH, "Warnings at 25%")
    accuracy = rows(evaluated, DEATH, "Subgroups")
    for name, members in {
        "Sex: female": [s for s in STAYS if s.sex == "female"],
        "Unit: Surgical ICU": [s for s in STAYS if s.unit == "sicu"],
        "Race and ethnicity: Black": [s for s in STAYS if s.race.startswith("Black")],
        "Age 80 and over": [s for s in STAYS if s.born <= 1944],
    }.items():
        pairs = [(s.died, risk[s.name]) for s in members]
        assert_warnings(warnings[name], pairs, 0.25)
        events, risks = zip(*pairs, strict=True)
        assert accuracy[name]["AUROC"]["value"] == approx(roc_auc_score(events, risks))
        assert accuracy[name]["Observed / expected"]["value"] == approx(sum(events) / sum(risks))


@pytest.mark.parametrize("level", [0.07, 0.255, 0.3, 0.58, 0.6])
def test_a_stay_counts_as_warned_of_when_its_card_would_warn(level):
    lowest = WarningLevel(level).lowest
    assert reaches(lowest + 1e-9, level)
    assert not reaches(lowest - 1e-9, level)


def test_a_long_stay_is_also_measured_with_icu_deaths_kept_in(evaluated):
    risk = {name: float(row["plos"]) for name, row in stay_rows(evaluated).items()}
    alive = [s for s in STAYS if s.hospital_hours > s.icu_hours]
    assert len(alive) < len(STAYS)
    table = rows(evaluated, LONG_STAY, "With ICU deaths kept in")
    for name, stays in (("Left ICU alive", alive), ("ICU deaths kept in", STAYS)):
        assert_warnings(table[name], [(s.icu_hours > 72, risk[s.name]) for s in stays], 0.6)


def test_the_report_opens_with_a_verdict_and_its_figures_are_files(evaluated):
    assert blocks(evaluated, "Summary")[0]["text"].startswith("GRACE-ICU ranks patients usefully")
    page = (evaluated / "report.html").read_text(encoding="utf-8")
    assert "2024-03-01 to 2024-04-30" in page
    assert STAYS[7].name not in page + (evaluated / "report.json").read_text()
    assert len(list((evaluated / "figures").glob("*.svg"))) == page.count("data:image/svg") == 10


def test_the_file_of_stays_can_itself_be_evaluated(evaluated, tmp_path):
    options = ["--outcome", "prolonged", "--model", "plos", "--out", tmp_path]
    assert run("evaluate", evaluated / "stays.csv", *options[:2], *options[4:]).exit_code == 0
    assert "grace_icu (All stays)" in rows(tmp_path, "Summary", "At a glance")
    run("evaluate", evaluated / "stays.csv", *options)
    again = rows(tmp_path, "Summary", "At a glance")["plos (All stays)"]
    first = rows(evaluated, "Summary", "At a glance")["pLOS"]
    assert again["AUROC"]["value"] == approx(first["AUROC"]["value"])


def test_admissions_with_immature_follow_up_are_left_out(tmp_path):
    stays, now = list(admissions(300, 0, 40)), 41 * 24
    data = export(tmp_path / "month.ndjson", stays, now=now)
    run("evaluate", data, "--out", tmp_path, "--stays", tmp_path / "stays.csv")

    flow = rows(tmp_path, DEATH, "Who was left out")
    [immature] = [row["Stays"] for step, row in flow.items() if "not mature" in step]
    mature = stays[:-immature]
    assert sum(s.start + s.hospital_hours > now for s in mature) <= 0.05 * len(mature)
    assert sum(s.start + s.hospital_hours <= now for s in stays[-immature:]) > 20
    assert 100 < flow["In the cohort"]["Stays"] <= len(mature)


def listed(tmp_path, *options):
    data = export(tmp_path / "export.ndjson", FEW)
    result = run("evaluate", data, "--out", tmp_path, "--stays", tmp_path / "stays.csv", *options)
    return stay_rows(tmp_path) if (tmp_path / "stays.csv").exists() else result.said


def test_risks_that_are_mostly_in_doubt_open_the_report_with_a_caution(tmp_path):
    data = export(tmp_path / "export.ndjson", FEW)
    said = run("evaluate", data, "--out", tmp_path, ICU_RISK_SITE__UNSUPPLIED=None).said
    assert "pLOS is in doubt for 30 of 30 scored stays" in said


def test_a_model_that_scores_nobody_opens_the_report_with_the_cause(tmp_path):
    data = export(tmp_path / "export.ndjson", FEW)
    said = run(
        "evaluate", data, "--out", tmp_path, ICU_RISK_SITE__UNSUPPLIED='["ventilation"]'
    ).said
    assert "pLOS has no risk for 30 of 30 eligible stays" in said
    assert "does not supply ventilation" in said


def test_a_damaged_export_is_refused(tmp_path):
    data = export(tmp_path / "export.ndjson", FEW)
    data.write_text(data.read_text()[:-40])
    assert "more may have been lost" in run("evaluate", data, "--out", tmp_path).said


def test_a_date_range_holds_both_its_days(tmp_path):
    found = listed(tmp_path, "--since", "2024-03-02", "--until", "2024-03-03")
    assert set(found) == {s.name for s in FEW if 16 <= s.start < 64}


def test_a_registry_s_outcomes_replace_the_source_s(tmp_path):
    lines = [
        f"9{n};{START + timedelta(hours=s.start):%d.%m.%Y};{'No' if s.died else 'Yes'};3,5"
        for n, s in enumerate(FEW[:-1])
    ]
    text = "\n".join(["Registry extract", "MRN;ICU admitted;Died in hospital;ICU days", *lines])
    (registry := tmp_path / "registry.csv").write_text(text)
    found = listed(tmp_path, "--outcomes", registry)
    assert [found[s.name]["died_in_hospital"] == "1" for s in FEW] == [
        *(not s.died for s in FEW[:-1]),
        FEW[-1].died,
    ]
    assert {found[s.name]["prolonged"] for s in FEW[:-1] if s.died} == {"1"}


def test_the_file_of_stays_never_replaces_a_file_that_is_read(tmp_path):
    (registry := tmp_path / "registry.csv").write_text(text := "mrn,died_in_hospital\n91,1")
    assert "would overwrite" in listed(tmp_path, "--outcomes", registry, "--stays", registry)
    assert registry.read_text() == text


def test_every_table_and_the_verdict_count_warnings_as_the_cards_give_them():
    stays = {
        "died": [1, 1, 0, 1],
        "risk": [0.9, 0.297, 0.5, 0.1],
        "comfort_care": ["yes"] + ["no"] * 3,
    }
    validation = Validation(pl.DataFrame(stays), "died", {"risk": ""}, warning=WarningLevel(0.3))
    own, by_level, _ = warning_blocks(validation)
    for row in (own.rows[0], next(row for row in by_level.rows if row["Level"] == "30%")):
        assert (row["Warned"], row["Events found"]) == (2, 1)
    assert "finds 1 of the 3 with the outcome; 50%" in in_words(validation)


@pytest.mark.parametrize(
    ("stated", "group"),
    [
        (("White", "Not Hispanic or Latino"), "White"),
        (("White", "Hispanic or Latino"), "Hispanic"),
        (("Unknown", "Non-Hispanic"), "Unknown"),
        (("Asian", "Not Hispanic, Latino/a, or Spanish origin"), "Asian"),
        (("Black", "No, not of Hispanic or Latino origin"), "Black"),
        (("White", "Non-Spanish; Non-Hispanic"), "White"),
        (
            ("Not Hispanic or Latino", "Other Pacific Islander"),
            "Native Hawaiian or Pacific Islander",
        ),
        (("Patient refused", "Not Latino"), "Unknown"),
        (("Native American", None), "American Indian or Alaska Native"),
    ],
)
def test_race_and_ethnicity_make_one_group(stated, group):
    assert ethnic_group(*stated) == group


def test_a_cohort_is_those_whom_the_service_scores():
    cases, served = demo_cases("eicu-demo")[::4], Models.load(None, "none")
    sample = Sample("eICU", assessed_table(cases, served.assessor), dict.fromkeys(RISKS, 0.3), 20)
    scores = [(case, served.assessor.assess(case.chart).risks) for case in cases]
    measured = (lambda case: case.died_in_hospital is not None), (lambda c: c.died_in_icu is False)
    for risk, has_outcome in zip(RISKS, measured, strict=True):
        assert dict(sample.cohort(risk).table["stay", risk.key].rows()) == {
            case.stay: risks[risk.key].risk
            for case, risks in scores
            if isinstance(risks[risk.key], RiskScore) and has_outcome(case)
        }
    assert sample.is_research_data
    assert sample.facts()["Patients"].endswith(f"in {len({c.hospital for c in cases})} hospitals")
    [caution] = served.cautions(RISKS[1], sample.table.filter(pl.col("plos") > 0))
    assert "pLOS was fitted on eICU data" in caution.text
