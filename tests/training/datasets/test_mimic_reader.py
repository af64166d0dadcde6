import shutil
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from scoring.chart import Section
from scoring.features import AUTHORS, SERVED
from tests.parts import open_data
from tests.training.datasets.synthetic_tables import hour, values, write_mimic_iii, write_mimic_iv
from tests.training.demos import demo_cases, demo_table
from training.datasets import read_cases

SUMMARY = """Synthetic discharge summary

Chief Complaint:
Fever, "rigors"

History of Present Illness:
Two days of cough.

Past Medical History:
Asthma

Physical Exam:
Crackles at the right base.

Brief Hospital Course:
She died on day 9.

Medications on Admission:
Albuterol

Discharge Disposition:
Expired
"""


def test_carevue_items(tmp_path):
    folder = write_mimic_iii(
        tmp_path,
        CHARTEVENTS=[
            (1, 211, hour(1), "90", 90),
            (1, 211, hour(2), "190", 190, 1),
            (1, 211, hour(24.1), "180", 180),
            (1, 678, hour(1), "100.4", 100.4),
            (1, 184, hour(1), "1 No Response", 1),
            (1, 454, hour(1), "4 Flex-withdraws", 4),
            (1, 723, hour(1), "1.0 ET/Trach", 1),
            (1, 87, hour(1), "11", 11),
            (1, 31, hour(1), "Bedrest"),
            (1, 128, hour(1), "Do Not Resuscita"),
            (1, 190, hour(1), ".5", 0.5),
            (1, 720, hour(1), "Assist Control"),
            (1, 720, hour(5), "CPAP+PS"),
            (1, 640, hour(6), "Extubated"),
            (1, 152, hour(6), "IHD"),
            (1, 762, hour(0), "80", 80),
        ],
        LABEVENTS=[
            (1, 50800, hour(2), "ART"),
            (1, 50821, hour(2), "100", 100),
            (1, 50800, hour(3), "VEN"),
            (1, 50821, hour(3), "30", 30),
        ],
        OUTPUTEVENTS=[(1, 40056, hour(4), 50), (1, 40057, hour(4), 50), (1, 40055, hour(5), 9, 1)],
        INPUTEVENTS_CV=[
            (1, 30047, hour(20), 16, "mcgmin"),
            (1, 30047, hour(22), "", "", "Stopped"),
        ],
        INPUTEVENTS_MV=[(1, 221662, hour(1), hour(9), "Rewritten", 5, "mcg/kg/min")],
    )
    [case] = read_cases(folder)
    expected = {
        "age": 69,
        "heart_rate_max": 90,
        "temperature_mean": 38,
        "gcs_min": 6,
        "braden_min": 11,
        "bedbound": 1,
        "code_status_limited": 1,
        "invasive_pf_ratio_min": 200,
        "ventilation_at_24h": 0,
        "crrt": 0,
        "urine_ml": 100,
        "norepinephrine_rate_max": 0.2,
        "vasopressor_at_24h": 0,
        "dopamine": 0,
    }
    assert expected.items() <= values(case).items()
    assert values(case, AUTHORS)["gcs_min"] == 15
    assert (case.dataset, case.icu_days, case.chart.stay.end) == ("MIMIC-III", 4, None)


def test_mimic_iii_hides_ages_over_89(tmp_path):
    [case] = read_cases(write_mimic_iii(tmp_path, PATIENTS=[(1, "1850-06-01 00:00:00", "M")]))
    assert case.chart.stay.age == 91


def test_mimic_iv_texts_diagnoses_and_outcome(tmp_path):
    folder = write_mimic_iv(
        tmp_path,
        icustays=[(100, 10, hour(0), hour(20)), (101, 10, hour(25), hour(96))],
        admissions=[
            (9, 1, hour(-900), hour(-800), "URGENT", 0),
            (10, 1, hour(-3), hour(300), "SURGICAL SAME DAY ADMISSION", 1, hour(300), "ASIAN"),
            (11, 1, hour(900), hour(990), "URGENT", 0),
        ],
        services=[(10, hour(5), "MED"), (10, hour(-3), "CSURG")],
        diagnoses_icd=[(9, "4280", 9), (10, "C787", 10), (11, "B20", 10)],
        chartevents=[
            (1, 220739, hour(1), "To Speech", 3),
            (1, 223901, hour(1), "Obeys Commands", 6),
            (1, 223900, hour(1), "No Response-ETT", 1),
            (1, 223758, hour(1), "DNR / DNI"),
            (1, 223758, hour(30), "Comfort measures only"),
            (1, 224084, hour(1), "Chair"),
        ],
        labevents=[(1, 51265, hour(1), "<20", "", 7)],
        procedureevents=[(1, 225802, hour(-60), hour(2), "FinishedRunning")],
    )
    [case] = read_cases(folder)
    expected = {
        "age": 71,
        "elective": 1,
        "surgical": 1,
        "gcs_min": 13,
        "code_status_limited": 1,
        "bedbound": 0,
        "platelets_min": 19.99,
        "crrt": 1,
        "charlson_diseases": 1,
    }
    assert expected.items() <= values(case).items()
    assert values(case, AUTHORS)["charlson_diseases"] == 7
    assert not case.chart.comfort_care
    assert (case.icu_days, case.died_in_hospital, case.died_in_icu) == (4, True, False)
    assert (case.year, case.ethnicity) == (2017, "Asian")


@pytest.mark.parametrize(
    ("write", "notes"),
    [
        (write_mimic_iv, {"discharge": [(10, "DS", SUMMARY)]}),
        (
            write_mimic_iii,
            {
                "NOTEEVENTS": [
                    (10, "Discharge summary", "Report", SUMMARY),
                    (10, "Discharge summary", "Addendum", SUMMARY.replace("Asthma", "Arrest")),
                    (10, "Discharge summary", "Report", SUMMARY.replace("Asthma", "AIDS"), 1),
                    (10, "Nursing", "Report", SUMMARY.replace("Asthma", "Agitated")),
                ]
            },
        ),
    ],
)
def test_only_the_admission_sections_of_a_discharge_summary_are_taken(tmp_path, write, notes):
    [case] = read_cases(write(tmp_path, **notes))
    assert case.chart.note.sections == {
        Section.CHIEF_COMPLAINT: 'Fever, "rigors"',
        Section.PRESENT_ILLNESS: "Two days of cough.",
        Section.MEDICATIONS: "Albuterol",
        Section.PAST_HISTORY: "Asthma",
        Section.PHYSICAL_EXAM: "Crackles at the right base.",
    }


@pytest.mark.integration
def test_both_charting_systems_of_the_mimic_iii_demo_give_every_input():
    stays = demo_table("mimic-iii-demo").filter(pl.col("icu_days") >= 1)
    for year in (2005, 2010):
        era = stays.filter(year=year)
        assert len(era) > 40
        for name in ("grace_gcs", "braden_min", "bedbound", "urine_ml", "bun_max", "weight_min"):
            assert era[name].count() > 0.8 * len(era), name
        for name in ("ventilation", "vasopressor", "code_status_limited"):
            assert 0.1 < era[name].mean() < 0.6, name


@pytest.fixture(scope="module")
def from_tables(tmp_path_factory):
    """The demo in MIMIC-IV's real layout, its chartevents made from the parquet file."""
    demo, folder = open_data("mimic-iv-demo"), tmp_path_factory.mktemp("mimic-iv")
    for module in ("hosp", "icu"):
        shutil.copytree(demo / module, folder / module, copy_function=shutil.copyfile)
        (folder / module).chmod(0o700)
    parts = pl.col("code").str.split("//")
    (
        pl.scan_parquet(demo / "meds_events.parquet")
        .filter(pl.col("code").str.contains(r"^LAB//22\d{4}//"))
        .select(
            "subject_id",
            charttime="time",
            itemid=parts.list[1],
            value="value",
            valuenum="value",
            valueuom=parts.list[2],
        )
        .sink_csv(folder / "icu" / "chartevents.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    )
    return list(read_cases(folder, last_day=2))


@pytest.fixture(scope="module")
def from_fhir(tmp_path_factory):
    """Without the files made from MIMIC-IV-ED, which is another database."""
    folder = tmp_path_factory.mktemp("mimic-iv-fhir")
    for path in (open_data("mimic-iv-fhir-demo") / "fhir").iterdir():
        if "ED." not in path.name:
            (folder / path.name).symlink_to(path.resolve())
    return list(read_cases(folder, last_day=2))


def clocks_change(chart):
    """FHIR's times change to and from summer time, and the tables' do not."""
    ends = (chart.stay.start, chart.window.end)
    return len({time.replace(tzinfo=ZoneInfo("America/New_York")).utcoffset() for time in ends}) > 1


def in_order(cases):
    return sorted(cases, key=lambda case: (case.chart.stay.start, case.chart.day))


@pytest.mark.parametrize("conventions", [SERVED, AUTHORS])
@pytest.mark.integration
def test_every_day_has_the_same_features_from_tables_as_from_fhir(
    from_tables, from_fhir, conventions
):
    assert [sum(c.chart.day == day for c in from_tables) for day in (1, 2)] == [136, 72]
    assert sum(len(values(case)) for case in from_tables) > 136 * 200
    for tables, fhir in zip(in_order(from_tables), in_order(from_fhir), strict=True):
        if tables.chart.day == 1 or not clocks_change(tables.chart):
            assert values(tables, conventions) == values(fhir, conventions), tables.stay


@pytest.mark.integration
def test_every_stay_has_the_same_outcome_from_tables_as_from_fhir(from_tables, from_fhir):
    for tables, fhir in zip(in_order(from_tables), in_order(from_fhir), strict=True):
        assert tables.died_in_hospital == fhir.died_in_hospital
        assert tables.died_in_icu == fhir.died_in_icu
        if not tables.died_in_icu:  # FHIR's times change to summer time, and the tables' do not
            assert tables.icu_days == pytest.approx(fhir.icu_days, abs=1.01 / 24)


@pytest.mark.integration
def test_the_parquet_file_stands_in_for_chartevents(from_tables):
    day_one = [values(case) for case in from_tables if case.chart.day == 1]
    assert list(map(values, demo_cases("mimic-iv-demo"))) == day_one


@pytest.mark.integration
def test_every_stay_names_its_icu(from_tables):
    units = {case.unit for case in from_tables}
    assert "Medical Intensive Care Unit (MICU)" in units
    assert "" not in units
