import polars as pl
import pytest

from scoring import eligibility
from scoring.features import day_features
from scoring.plos.model import too_little_measured
from tests.training.demos import demo_cases, demo_table
from training.tables import cohorts
from training.tables.table_one import grace_icu_table, plos_table

TYPICAL = {
    "dataset": "synthetic",
    "readable": True,
    "age": 70,
    "readmission": 0,
    "exclusions": [],
    "elective": 0,
    "grace_scorable": True,
    "map_mean": 80,
    "spo2_min": 90,
    "note": {"past medical history": "asthma"},
    "died_in_hospital": False,
    "died_in_icu": False,
    "icu_days": 2,
    "saps_ii_measured": 10,
}


def stays(*changes):
    rows = [
        TYPICAL | {"stay": str(n), "patient": str(n), "admission": str(n)} | change
        for n, change in enumerate(changes)
    ]
    return pl.DataFrame(
        rows, schema_overrides={"exclusions": pl.List(pl.String)}, infer_schema_length=None
    )


def test_each_grace_icu_rule_excludes_its_own_stay():
    table = stays(
        {"age": 65, "elective": None},
        {"readable": False},
        {"exclusions": [eligibility.UNDER_65.cause.value]},
        {"exclusions": [eligibility.READMISSION.cause.value]},
        {"exclusions": [eligibility.ENDED_ON_DAY_ONE.cause.value]},
        {"exclusions": [eligibility.ELECTIVE.cause.value]},
        {"grace_scorable": False},
        {"spo2_min": None},
        {"note": None},
        {"died_in_hospital": None},
    )
    cohort = cohorts.select(table, cohorts.GRACE_ICU)
    assert [(s.excluded, s.remaining) for s in cohort.flow] == [
        (0, 10),
        *((1, remaining) for remaining in range(9, 0, -1)),
    ]
    assert cohort.table["stay"].to_list() == ["0"]


def test_past_history_is_not_asked_of_data_without_notes():
    table = stays({}, {"dataset": "other", "note": None})
    assert len(cohorts.select(table, cohorts.GRACE_ICU).table) == 2


def test_the_plos_paper_keeps_short_stays_and_draws_one_of_an_admission():
    table = stays(
        {
            "exclusions": [eligibility.ENDED_ON_DAY_ONE.cause.value],
            "icu_days": 0.5,
            "saps_ii_measured": 7,
            "age": 90,
        },
        {"age": 91},
        {"saps_ii_measured": 6},
        {"icu_days": 200},
        {"died_in_icu": True},
        *[{"admission": "shared"}] * 100,
    )
    assert len(cohorts.select(table, cohorts.PLOS_PAPER_EXTERNAL).table) == 101
    kept, reversed_ = (cohorts.select(t, cohorts.PLOS_PAPER).table for t in (table, table[::-1]))
    assert kept["admission"].to_list() == ["0", "shared"]
    assert set(kept["stay"]) == set(reversed_["stay"])


@pytest.mark.integration
def test_the_served_plos_cohort_is_whom_the_service_scores():
    scored = {
        case.stay
        for case in demo_cases("eicu-demo")
        if case.died_in_icu is False
        and not eligibility.exclusion_reason(case.chart)
        and not too_little_measured(day_features(case.chart))
    }
    assert len(scored) > 1000
    assert set(cohorts.select(demo_table("eicu-demo"), cohorts.PLOS_SERVED).table["stay"]) == scored


def test_table_one_by_outcome_with_shares_of_those_known():
    table = stays(
        {"age": 70, "female": 1},
        {"age": 80, "female": 0},
        {"age": 90, "female": None, "died_in_hospital": True},
    ).with_columns(ethnicity=pl.lit("White"), prolonged=pl.lit(False))
    rows = {label: cells for label, *cells in grace_icu_table(table).rows()}
    assert rows["Age, years, median (IQR)"] == ["80 (75–85)", "75 (72–78)", "90 (90–90)", "0.667"]
    assert rows["Female, n (%)"] == ["1 (50.0%)", "1 (50.0%)", "–", "–"]
    assert plos_table(table).row(2)[:2] == ("Age, years, mean ± SD", "80.0 ± 10.0")


def test_table_one_gives_the_p_value_of_fisher_s_tea_tasting():
    """Three of four against one of four: P is 34/70."""
    cups = zip([1, 1, 1, 0, 1, 0, 0, 0], [True] * 4 + [False] * 4, strict=True)
    table = stays(*({"female": female, "died_in_hospital": died} for female, died in cups))
    rows = grace_icu_table(table.with_columns(ethnicity=pl.lit("White"))).rows()
    assert {row[0]: row[-1] for row in rows}["Female, n (%)"] == "0.486"


@pytest.mark.parametrize(
    ("development", "kept"),
    [
        ("eICU", [2005, 2010, 2009, 2015]),
        ("MIMIC-IV", [2005, 2009, 2015]),
        ("MIMIC-III", [2005, 2010, 2015]),
    ],
)
def test_the_years_that_both_mimics_hold_come_from_the_one_that_is_learned_from(development, kept):
    stays = pl.DataFrame(
        {"dataset": ["MIMIC-III"] * 2 + ["MIMIC-IV"] * 2, "year": [2005, 2010, 2009, 2015]}
    )
    rules = cohorts.apart_from(pl.DataFrame({"dataset": [development]}))
    assert cohorts.select(stays, rules).table["year"].to_list() == kept
