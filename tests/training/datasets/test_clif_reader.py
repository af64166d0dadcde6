"""CLIF: small synthetic tables, and the open demo beside the MIMIC-IV tables."""

import csv
from datetime import UTC, datetime, timedelta, timezone

import pytest

from scoring.assessment import Basis
from scoring.chart import AdmissionType, CodeStatus, Source
from scoring.errors import InputError
from scoring.features import day_features
from scoring.variables import Variable
from tests.training.demos import demo_cases
from training.datasets import read_cases

START = datetime(2024, 3, 1, 8, tzinfo=UTC)
HEADINGS = {
    "patient": "patient_id sex_category race_category ethnicity_category death_dttm",
    "hospitalization": """hospitalization_id patient_id admission_dttm discharge_dttm
        discharge_category age_at_admission admission_type_category hospitalization_joined_id""",
    "adt": "hospitalization_id in_dttm out_dttm location_category location_name",
    "vitals": "hospitalization_id recorded_dttm vital_category vital_value",
    "labs": """hospitalization_id lab_collect_dttm lab_category lab_value lab_value_numeric
        reference_unit lab_specimen_category""",
    "patient_assessments": """hospitalization_id recorded_dttm assessment_category numerical_value
        categorical_value text_value""",
    "respiratory_support": """hospitalization_id recorded_dttm device_category device_name
        mode_category mode_name fio2_set tidal_volume_set resp_rate_set peep_set
        pressure_support_set""",
    "medication_admin_continuous": """hospitalization_id admin_dttm med_category med_dose
        med_dose_unit mar_action_category med_route_category""",
    "code_status": "patient_id start_dttm code_status_category code_status_name",
    "hospital_diagnosis": "hospitalization_id diagnosis_code diagnosis_code_format",
}


def at(hours):
    return START + timedelta(hours=hours)


USUAL = {
    "patient": [("p", "Female", "White", "Non-Hispanic")],
    "hospitalization": [("h", "p", at(-5), at(200), "Home", 80, "ed")],
    "adt": [("h", at(-5), at(0), "ed", "ED"), ("h", at(0), at(72), "icu", "MICU")],
    "vitals": [("h", at(1), "heart_rate", 90)],
    "labs": [],
    "patient_assessments": [],
}


@pytest.fixture
def read(tmp_path):
    def read(separator=",", **tables):
        for name, rows in (USUAL | tables).items():
            headings = HEADINGS[name].split()
            with (tmp_path / f"clif_{name}.csv").open("w", newline="") as file:
                padded = ((*row, *[""] * (len(headings) - len(row))) for row in rows)
                csv.writer(file, delimiter=separator).writerows([headings, *padded])
        return list(read_cases(tmp_path))

    return read


def test_a_stay_and_what_its_tables_do_not_supply(read):
    [case] = read()
    stay = case.chart.stay
    assert (case.dataset, case.patient, case.unit, case.ethnicity) == ("CLIF", "p", "MICU", "White")
    assert (stay.start, stay.end, stay.age) == (START, None, 80)
    assert (stay.admission, case.icu_days) == (AdmissionType.UNPLANNED, 3)
    assert set(case.chart.unsupplied) == set(Source)


def test_a_later_day_has_its_own_rows_and_a_weight_and_an_order_from_long_before(read, tmp_path):
    read(
        vitals=[
            ("h", at(1), "weight_kg", 50),
            ("h", at(30), "heart_rate", 90),
            ("h", at(60), "heart_rate", 120),
        ],
        medication_admin_continuous=[("h", at(60), "norepinephrine", 10, "mcg/min", "start", "iv")],
        code_status=[("p", at(2), "DNR", "DNR")],
    )
    _, second, third = (day_features(case.chart) for case in read_cases(tmp_path, last_day=7))
    assert [day["heart_rate_mean"].value for day in (second, third)] == [90, 120]
    assert third["code_status_limited"].value == 1
    [infusion] = list(read_cases(tmp_path, last_day=3))[-1].chart.infusions
    assert infusion.rate_ug_kg_min == pytest.approx(0.2)


def test_letter_case_separators_and_offsets_change_nothing(read):
    [clean] = read()
    local = timezone(timedelta(hours=-6))
    adt = [("h", at(0).astimezone(local).isoformat(), at(72).replace(tzinfo=None), "ICU", "MICU")]
    assert read(";", adt=[(), *adt], vitals=[("h", at(1), " Heart_Rate", 90)]) == [clean]


@pytest.mark.parametrize("table", ["vitals", "adt", "hospitalization"])
def test_ids_that_pandas_wrote_as_decimals_lose_nothing(read, table):
    def with_id(rows, written):
        return [(written, *row[1:]) for row in rows]

    tables = {name: with_id(USUAL[name], "12345") for name in ("vitals", "adt", "hospitalization")}
    [clean] = read(**tables)
    assert day_features(clean.chart)["heart_rate_max"].value == 90
    assert read(**tables | {table: with_id(USUAL[table], "12345.0")}) == [clean]


def test_a_file_with_mixed_line_ends_a_line_of_spaces_and_n_a_is_read(read, tmp_path):
    clean = read()
    (tmp_path / "clif_patient.csv").write_bytes(
        HEADINGS["patient"].replace(" ", ",").encode()
        + b"\r\n  \np,Female,White,Non-Hispanic,n/a\n"
    )
    assert list(read_cases(tmp_path)) == clean


# From the mCIDE folder of the consortium's repository, on its 3.0 branch.
CLIF_3_DESTINATIONS = """home snf acute_irf hospice ltach ach group_home chemical_dependency ama
    assisted_living psychiatric shelter jail"""
RENAMED_DEVICES_AND_MODES = [
    (("High Flow NC",), ("hfnc",)),
    (("Face Mask",), ("face_mask",)),
    (("Trach Collar",), ("trach_collar",)),
    (("Trach Collar",), ("t_piece",)),
    (("Nasal Cannula",), ("nasal_cannula",)),
    (("Room Air",), ("room_air",)),
    (("", "", "Assist Control-Volume Control"), ("", "", "acvc")),
    (("", "", "Pressure Control"), ("", "", "pressure_control")),
    (("", "", "Pressure-Regulated Volume Control"), ("", "", "prvc")),
    (("", "", "Pressure Support/CPAP"), ("", "", "ps_or_cpap")),
    (("", "", "Volume Support"), ("", "", "volume_support")),
    (("", "", "Blow by"), ("", "", "blow_by")),
]


@pytest.mark.parametrize("names", RENAMED_DEVICES_AND_MODES, ids=lambda names: names[1][-1])
def test_clif_3s_devices_and_modes_are_read_as_those_of_2_1(read, names):
    [old], [new] = (read(respiratory_support=[("h", at(1), *each)]) for each in names)
    assert not new.chart.unread
    for feature in ("ventilation", "invasive_ventilation"):
        assert day_features(new.chart)[feature].value == day_features(old.chart)[feature].value


@pytest.mark.parametrize(
    ("race", "group"),
    [("black_or_african_american", "Black"), ("middle_eastern_or_north_african", "Other")],
)
def test_clif_3s_races(read, race, group):
    [case] = read(patient=[("p", "female", race, "non_hispanic")])
    assert case.ethnicity == group


@pytest.mark.parametrize(
    ("discharge", "left", "death", "died"),
    [
        ("Expired", at(200), "", True),
        ("Hospice", at(200), at(210), False),
        ("Missing", at(200), "", None),
        ("Missing", at(200), at(199), True),
        ("Other", at(200), at(900), False),
        ("Deceased?", at(200), "", None),
        ("Still Admitted", "", "", None),
        ("still_admitted", at(200), at(900), None),
        ("expired", at(200), "", True),
        *((place, at(200), "", False) for place in CLIF_3_DESTINATIONS.split()),
    ],
)
def test_survival_is_never_assumed(read, discharge, left, death, died):
    [case] = read(
        hospitalization=[("h", "p", at(-5), left, discharge, 80)],
        patient=[("p", "", "", "", death)],
    )
    assert (case.died_in_hospital, case.in_hospital) == (died, not left)


def test_a_transfer_between_a_systems_hospitals_is_one_admission(read):
    parts = [
        ("h", "p", at(-5), at(10), "Acute Care Hospital", 80, "ed", "joined"),
        ("h2", "p", at(11), at(200), "Expired", 80, "osh", "joined"),
    ]
    icus = [(0, 10, "h"), (11, 48, "h2"), (100, 200, "h2")]
    first, second = read(
        hospitalization=parts,
        adt=[(visit, at(start), at(end), "icu") for start, end, visit in icus],
        vitals=[("h2", at(12), "heart_rate", 130), ("h2", at(25), "heart_rate", 150)],
    )
    assert (first.icu_days, first.died_in_hospital, first.died_in_icu) == (2, True, False)
    assert day_features(first.chart)["heart_rate_max"].value == 130
    assert (second.chart.stay.first_in_admission, second.died_in_icu) == (False, True)


def test_laboratory_results_go_by_their_unit_specimen_and_words(read):
    [case] = read(
        labs=[
            ("h", at(1), "lactate", "18", 18, "mg/dL"),
            ("h", at(2), "lactate", "8.4 H", "", "mmol/L", "blood/plasma/serum"),
            ("h", at(3), "lactate", "12", 12, "mmol/L", "csf"),
            ("h", at(4), "lactate", "see the paper slip", "", "mmol/L"),
            ("h", at(1), "potassium", "<10", 10, "mmol/L"),
            ("h", at(1), "inr", "1.4", 1.4, "(no units)"),
        ]
    )
    values = {v: [round(r.value, 1) for r in found] for v, found in case.chart.readings.items()}
    assert values == {"heart_rate": [90], "lactate": [2, 8.4], "inr": [1.4]}
    assert any("see the paper slip" in row.text for row in case.chart.unread)


def test_a_full_width_number_is_read(read):
    [case] = read(
        vitals=[("h", at(1), "temp_c", "３８．５")],
        labs=[("h", at(1), "lactate", "８．４", "", "mmol/L")],
    )
    values = {v: [r.value for r in found] for v, found in case.chart.readings.items()}
    assert values == {"temperature": [38.5], "lactate": [8.4]}


def test_a_full_width_number_in_a_column_of_numbers_is_named(read):
    with pytest.raises(InputError, match='numerical_value holds "７"'):
        read(patient_assessments=[("h", at(1), "gcs_total", "７")])


def test_the_total_of_15_that_stands_for_intubated_is_not_taken_for_a_normal_gcs(read):
    charted = {"gcs_eye": 1, "gcs_verbal": 0, "gcs_motor": 1, "gcs_total": 15}
    [case] = read(patient_assessments=[("h", at(2), *row) for row in charted.items()])
    features = day_features(case.chart)
    assert (features["gcs_min"].value, features["gcs_max"].value) == (3, 3)
    assert features["gcs_min"].basis is Basis.ESTIMATED


@pytest.mark.parametrize(
    ("device", "ventilated", "invasive", "unread"),
    [
        (("IMV", "Vent 7"), 1, 1, []),
        (("NIPPV", "", "Pressure Support/CPAP"), 1, 0, []),
        (("High Flow NC", "Optiflow"), 0, 0, []),
        (("Other", "Endotracheal tube"), 1, 1, []),
        (("Other", "Device 7"), 0, 0, ["Device 7"] * 2),
    ],
)
def test_a_devices_category_decides_or_else_its_name(read, device, ventilated, invasive, unread):
    [case] = read(respiratory_support=[("h", at(hour), *device) for hour in (1, 5)])
    features = day_features(case.chart)
    assert features["ventilation"].value == ventilated
    assert features["invasive_ventilation"].value == invasive
    assert [row.text for row in case.chart.unread] == unread


@pytest.mark.parametrize(
    ("category", "name", "hour", "statuses"),
    [
        ("Presume Full", "", 1, [CodeStatus.FULL]),
        ("presume_full", "", 1, [CodeStatus.FULL]),
        ("dnr_or_dni", "Category B", 1, [CodeStatus.LIMITED]),
        ("dnar_or_dni", "", 1, [CodeStatus.LIMITED]),
        ("UDNR", "Unilat DNR", 1, [CodeStatus.LIMITED]),
        ("AND", "No CPR", 1, [CodeStatus.LIMITED]),
        ("AND", "Comfort Measures Only", 1, [CodeStatus.COMFORT]),
        ("Other", "Partial", 1, [CodeStatus.LIMITED]),
        ("Other", "Category B", 1, [CodeStatus.UNREAD]),
        ("AND", "Comfort Measures Only", 25, []),
        ("DNR", "DNR", -2000, []),
    ],
)
def test_code_status(read, category, name, hour, statuses):
    [case] = read(code_status=[("p", at(hour), category, name)])
    assert [entry.status for entry in case.chart.code_status] == statuses
    assert case.chart.comfort_care == (statuses == [CodeStatus.COMFORT])


def test_an_infusion_runs_until_it_is_stopped(read):
    [case] = read(
        vitals=[("h", at(-3), "weight_kg", 50)],
        medication_admin_continuous=[
            ("h", at(1), "norepinephrine", 10, "mcg/min", "start", "iv"),
            ("h", at(20), "norepinephrine", 10, "mcg/min", "stop", "iv"),
            ("h", at(2), "epinephrine", 1, "mcg/kg/min", "start", "inhaled"),
        ],
    )
    [infusion] = case.chart.infusions
    assert (infusion.start, infusion.end, infusion.rate_ug_kg_min) == (at(1), at(20), 0.2)


def test_only_earlier_admissions_diagnoses_are_comorbidities(read):
    visits = {"old": -900, "h": -5, "later": 900}
    codes = [("old", "428.0", "ICD9CM"), ("h", "C78.0", "ICD10CM"), ("later", "K72.1", "ICD10CM")]
    [case] = read(
        hospitalization=[(v, "p", at(t), at(t + 200), "Home", 80) for v, t in visits.items()],
        hospital_diagnosis=codes,
    )
    assert day_features(case.chart)["charlson_diseases"].value == 1


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"adt": [("h", at(0), at(9), "ward")]}, "no row whose location_category is icu"),
        ({"adt": [("h", "", at(9), "icu")]}, "a row with no in_dttm"),
        ({"adt": [("h", "3/1/24 8:00", at(9), "icu")]}, 'in_dttm holds "3/1/24 8:00"'),
        ({"adt": [("x", at(0), at(9), "icu")]}, "no row for hospitalization x"),
        ({"vitals": [("0h", at(1), "sbp", 90)]}, 'vitals.csv: no hospitalization_id, such as "0h"'),
        ({"vitals": [("1.2E+11", at(1), "sbp", 90)]}, "an id saved as a number"),
        ({"patient": []}, "no row for patient p"),
    ],
)
def test_a_table_that_cannot_be_right_is_named(read, tables, cause):
    with pytest.raises(InputError, match=cause):
        read(**tables)


CLIF_IS_LATER_BY = timedelta(hours=5)
AGREEMENT = {
    "heart_rate_mean": (114, 0),
    "systolic_mean": (114, 0),
    "temperature_mean": (114, 0.05),
    "respiratory_rate_mean": (113, 1),
    "braden_min": (114, 0),
    "charlson_diseases": (114, 0),
    "vasopressor": (114, 0),
    "gcs_min": (114, 0),
    "ventilation": (111, 0),
    "lactate_max": (95, 0),
    "surgical": (88, 0),
}
"""How many stays agree on each feature, and to within how much. docs/data.md has the reasons."""


@pytest.fixture(scope="module")
def demos():
    """MIMIC-IV's stays and CLIF's, each by admission and start."""
    return [
        {(case.admission, case.chart.stay.start - shift): case for case in demo_cases(name)}
        for name, shift in (("mimic-iv-demo", timedelta()), ("clif-demo", CLIF_IS_LATER_BY))
    ]


@pytest.fixture(scope="module")
def pairs(demos):
    """The stays that both have, and that lasted a day."""
    mimic, clif = demos
    shared = sorted(mimic.keys() & clif.keys())
    return [(mimic[k], clif[k]) for k in shared if not mimic[k].chart.stay.ended_on_day_one]


def readings(case, variable):
    found = case.chart.readings.get(variable, ())
    return {(reading.time - case.chart.stay.start, reading.value) for reading in found}


@pytest.mark.slow
def test_the_demos_have_the_same_stays_and_outcomes(demos):
    mimic, clif = demos
    shared = mimic.keys() & clif.keys()
    assert (len(mimic), len(clif), len(shared)) == (136, 141, 134)
    for outcome, differences in (("died_in_hospital", 0), ("died_in_icu", 0), ("icu_days", 1)):
        differs = (getattr(mimic[k], outcome) != getattr(clif[k], outcome) for k in shared)
        assert sum(differs) == differences
    assert {clif[k].chart.stay.age - mimic[k].chart.stay.age for k in shared} == {0, 1}


@pytest.mark.slow
def test_each_reading_is_the_same_or_differs_in_a_known_way(pairs):
    same = ("heart_rate", "systolic", "diastolic", "map", "spo2", "braden_activity")
    fewer = ("respiratory_rate", "fio2", "glucose", "bicarbonate")
    lost_before_icu = ("lactate", "sodium", "potassium", "bun", "creatinine", "bilirubin", "wbc")
    for mimic, clif in pairs:
        for name in same:
            assert readings(clif, name) == readings(mimic, name)
        for name in (*fewer, *lost_before_icu):
            assert readings(clif, name) <= readings(mimic, name)
        for name in lost_before_icu:
            lost = readings(mimic, name) - readings(clif, name)
            assert all(time <= timedelta() for time, _ in lost)
        lost = readings(mimic, Variable.PAO2) - readings(clif, Variable.PAO2)
        assert all(time <= timedelta() for time, _ in lost)


@pytest.mark.slow
def test_the_inputs_agree_as_often_as_the_documentation_says(pairs):
    features = [[day_features(case.chart) for case in pair] for pair in pairs]

    def agreeing(name, within):
        values = ([each[name].value if name in each else -1 for each in pair] for pair in features)
        return sum(abs(mimic - clif) <= within for mimic, clif in values)

    counts = {name: agreeing(name, within) for name, (_, within) in AGREEMENT.items()}
    assert (len(pairs), counts) == (114, {name: count for name, (count, _) in AGREEMENT.items()})
