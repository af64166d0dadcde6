import polars as pl
import pytest

from scoring.chart import DAY, AdmissionType, Section, Source
from tests.parts import open_data
from tests.training.datasets.synthetic_tables import EICU, unit, values, write_tables
from tests.training.demos import demo_cases, demo_table
from training.datasets import read_cases

HISTORY = "notes/Progress Notes/Past History/Organ Systems/"
EXAM = "notes/Progress Notes/Physical Exam/Physical Exam/"
OUTPUT = "flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|"
APACHE = "admission diagnosis|All Diagnosis|"
VENTILATED = "Ventilated - with daily extubation evaluation"


@pytest.fixture
def read(tmp_path):
    def read(patient=None, **rows):
        return list(read_cases(write_tables(tmp_path, EICU, patient=patient or [unit()], **rows)))

    return read


def test_transfers_are_joined_and_step_down_units_are_not_icu(read):
    first, second = read(
        [
            unit(1, minutes=600),
            unit(2, admission=1, visit=2, kind="transfer", at=700, minutes=2180),
            unit(3, admission=1, visit=3, kind="stepdown/other", at=2880, minutes=360),
            unit(
                4, admission=1, visit=4, kind="readmit", at=3240, minutes=720, unit_status="Expired"
            ),
        ],
        lab=[(2, 740, 740, "lactate", 3), (2, 741, 741, "lactate", 9)],
    )
    assert (first.stay, first.icu_days, first.died_in_icu) == ("1", 2, False)
    assert (second.stay, second.icu_days, second.died_in_icu) == ("4", 0.5, True)
    assert (values(first)["readmission"], values(second)["readmission"]) == (0, 1)
    assert values(first)["lactate_max"] == 3
    assert second.chart.stay.ended_on_day_one


def test_what_happens_after_hour_24_leaves_no_trace(read):
    day = {
        "carePlanGeneral": [(1, 10, "Ventilation", VENTILATED)],
        "diagnosis": [(1, 10, "pulmonary|infections|pneumonia", "486")],
    }
    [plain] = read(**day)
    day["carePlanGeneral"] += [
        (1, 1441, "Care Limitation", "Comfort measures only"),
        (1, 1441, "Ventilation", "Spontaneous - adequate"),
    ]
    late, _ = read(
        [
            unit(minutes=1500, hospital_status="Expired"),
            unit(2, admission=1, visit=2, kind="readmit", at=9000),
        ],
        **day,
        lab=[(1, 1400, 1441, "lactate", 9), (2, -8900, -8900, "lactate", 8)],
        nurseCharting=[(1, 60, 1441, "Heart Rate", "Heart Rate", 150)],
        pastHistory=[(1, 0, 1441, f"{HISTORY}Neurologic/Dementia/dementia", "dementia")],
        admissionDx=[(1, 1441, "admission diagnosis|Elective|Yes", "Yes")],
        admissionDrug=[(1, 1441, "MORPHINE")],
    )
    assert late.died_in_hospital
    assert late.chart == plain.chart


def test_a_later_day_has_its_own_rows_what_still_stands_and_the_admission_s_note(tmp_path):
    folder = write_tables(
        tmp_path,
        EICU,
        patient=[unit(minutes=4 * 1440 - 1)],
        lab=[
            (1, 60, 60, "lactate", 2),
            (1, 1500, 1500, "lactate", 4),
            (1, 1600, 2881, "lactate", 9),
        ],
        carePlanGeneral=[(1, 10, "Care Limitation", "Do not resuscitate")],
        diagnosis=[(1, 10, "a|b|pneumonia", "486"), (1, 3000, "a|b|heart failure", "428.0")],
        vitalPeriodic=[(1, 3000, 88)],
    )
    days = list(read_cases(folder, last_day=7))
    assert days[0] == next(read_cases(folder))
    assert [values(day).get("lactate_max") for day in days] == [2, 4, None]
    assert [values(day)["charlson_diseases"] for day in days] == [0, 0, 1]
    assert (values(days[2])["code_status_limited"], values(days[2])["heart_rate_mean"]) == (1, 88)
    assert days[2].chart.note == days[0].chart.note


def test_monitors_fill_only_the_hours_that_nurses_left_empty(read):
    [case] = read(
        nurseCharting=[(1, 60, 60, "Heart Rate", "Heart Rate", 80)],
        vitalPeriodic=[(1, 30, 200), (1, 65, 90), (1, 70, 250), (1, 75, 100), (1, 80, 0)],
    )
    assert [reading.value for reading in case.chart.readings["heart_rate"]] == [80, 100]


def test_measurements_are_read_in_each_of_their_spellings(read):
    [case] = read(
        [unit(age="> 89")],
        nurseCharting=[
            (1, 5, 5, "Best Eye Response", "Value", "3-->(E3) to speech"),
            (1, 5, 5, "Best Motor Response", "Value", "Localizes to noxious stimuli"),
            (1, 5, 5, "Best Verbal Response", "Value", "Trached or intubated"),
            (1, 9, 9, "Glasgow coma score", "GCS Total", "Unable to score due to medication"),
        ],
        physicalExam=[(1, 900, f"{EXAM}Neurologic/GCS/14", "14")],
        nurseAssessment=[
            (1, 5, 5, "Braden Scale", "Braden Score Total", "12"),
            (1, 5, 5, "Braden Scale", "Activity", "2. chairfast"),
            (1, 5, 5, "Braden Scale", "Friction & Shear", "3. no apparent problem"),
        ],
        lab=[
            (1, 20, 20, "Base Deficit", 4),
            (1, 20, 20, "total bilirubin", "", "<0.2"),
            (1, 20, 20, "paO2", 80),
        ],
        respiratoryCharting=[(1, 10, 10, "FiO2", "40%")],
        intakeOutput=[
            (1, 60, 60, f"{OUTPUT}Urine", "Urine", 300),
            (1, 90, 90, f"{OUTPUT}Foley cath", "Foley cath", 200),
            (1, 90, 90, f"{OUTPUT}Urine Count", "Urine Count", 1),
        ],
    )
    expected = {
        "age": 91,
        "gcs_first": 3 + 5 + 4,
        "gcs_last": 14,
        "braden_min": 12,
        "braden_activity_max": 2,
        "braden_friction_max": 3,
        "base_excess_min": -4,
        "bilirubin_max": 0.19,
        "pf_ratio_min": 200,
        "urine_ml": 500,
    }
    assert expected.items() <= values(case).items()


def test_ventilation_stands_until_contradicted(read):
    listed = "pulmonary|ventilation and oxygenation|"
    cases = read(
        [unit(number) for number in range(1, 7)],
        carePlanGeneral=[
            (1, 0, "Ventilation", VENTILATED),
            (2, 0, "Ventilation", VENTILATED),
            (3, 0, "Ventilation", "Non-invasive ventilation"),
            (6, 0, "Ventilation", "Spontaneous - adequate"),
        ],
        nurseCharting=[(2, 600, 600, "O2 Admin Device", "O2 Admin Device", "nasal cannula")],
        respiratoryCharting=[(s, t, t, "Vent Rate", 12) for s in (3, 5) for t in (900, 1400)],
        treatment=[(4, 10, f"{listed}mechanical ventilation"), (4, 500, "renal|medications")],
    )
    names = ("ventilation", "invasive_ventilation", "ventilation_at_24h")
    assert [[values(case)[name] for name in names] for case in cases] == [
        [1, 1, 1],
        [1, 1, 0],
        [1, 0, 1],
        [1, 1, 0],
        [1, 1, 1],
        [0, 0, 0],
    ]


def test_infusions_code_status_and_activity(read):
    pumped, listed = map(
        values,
        read(
            [unit(1), unit(2)],
            infusionDrug=[
                (1, 60, "Norepinephrine (mcg/min)", 16),
                (1, 1300, "Norepinephrine (mcg/min)", 8),
                (1, 1400, "Norepinephrine (mcg/min)", 0),
                (1, 60, "Dopamine (ml/hr)", 20),
            ],
            treatment=[
                (2, 5, "cardiovascular|shock|vasopressors|vasopressin"),
                (2, 5, "pulmonary|medications|bronchodilator|racemic epinephrine"),
                (2, 5, "renal|dialysis|C V V H D"),
            ],
            carePlanGeneral=[
                (1, -9000, "Care Limitation", "Do not resuscitate"),
                (2, 5, "Care Limitation", "No CPR"),
                (2, 90, "Care Limitation", "Full therapy"),
                (1, 5, "Activity", "Bedrest"),
                (2, 5, "Activity", "Bedrest"),
            ],
            nurseCare=[(2, 900, 900, "Activity", "chair")],
        ),
    )
    assert (pumped["norepinephrine_rate_max"], pumped["vasopressor_at_24h"]) == (0.2, 0)
    assert (pumped["dopamine"], pumped["epinephrine"]) == (1, 0)
    assert "dopamine_rate_max" not in pumped
    assert (listed["vasopressin"], listed["epinephrine"], listed["crrt"]) == (1, 0, 1)
    assert (pumped["code_status_limited"], listed["code_status_limited"]) == (1, 0)
    assert (pumped["bedbound"], listed["bedbound"]) == (1, 0)


def test_history_diagnoses_and_note(read):
    [case] = read(
        pastHistory=[
            (1, 5, 5, f"{HISTORY}Hematology/Oncology (R)/Cancer/Metastases/bone", "bone"),
            (1, 5, 5, "notes/Past History Obtain Options/Performed", "Performed"),
        ],
        diagnosis=[(1, 30, "renal|disorder of kidney|chronic kidney disease", "585.9, N18.9")],
        admissionDx=[(1, 5, f"{APACHE}Non-operative|Diagnosis|CV|Sepsis, GI", "Sepsis, GI")],
        admissionDrug=[(1, 5, "ASPIRIN   "), (1, 9, "ASPIRIN")],
        physicalExam=[
            (1, 5, f"{EXAM}Gastrointestinal/Bowel Sounds/decreased", "decreased"),
            (1, 5, f"{EXAM}Neurologic/GCS/Motor Score/6", "6"),
        ],
    )
    found = values(case)
    assert (found["charlson_diseases"], found["acute_sepsis"]) == (6 + 2, 1)
    assert "acute_metastatic_solid_tumor" not in found
    assert case.chart.stay.admission is AdmissionType.UNPLANNED
    assert case.chart.note.sections == {
        Section.CHIEF_COMPLAINT: "Sepsis, GI.",
        Section.PRESENT_ILLNESS: "chronic kidney disease.",
        Section.MEDICATIONS: "aspirin.",
        Section.PAST_HISTORY: "Metastases: bone.",
        Section.PHYSICAL_EXAM: "Bowel Sounds: decreased.",
    }


def test_a_source_is_unsupplied_for_a_whole_hospital_or_not_at_all(read):
    cases = read(
        [unit(1), unit(2), unit(3, hospital=2)],
        intakeOutput=[(1, 60, 60, f"{OUTPUT}Urine", "Urine", 300)],
    )
    assert [Source.URINE in case.chart.unsupplied for case in cases] == [False, False, True]


@pytest.mark.integration
def test_no_chart_of_the_demo_tells_when_a_longer_stay_ended():
    longer = [case.chart for case in demo_cases("eicu-demo") if case.icu_days >= 1]
    assert len(longer) > 1400
    for chart in longer:
        ends = [e.end for e in (chart.stay, *chart.ventilation, *chart.infusions, *chart.crrt)]
        assert all(end <= chart.stay.start + DAY for end in ends if end)


@pytest.mark.integration
def test_the_demo_agrees_with_apaches_own_record_of_day_one():
    def apache(table, *columns):
        file = pl.read_csv(open_data("eicu-demo") / f"{table}.csv.gz", infer_schema_length=None)
        return file.select(*columns, stay=pl.col("patientunitstayid").cast(pl.String))

    stays = (
        demo_table("eicu-demo")
        .filter(pl.col("icu_days") >= 1)
        .join(apache("apachePredVar", "oobventday1", "oobintubday1"), on="stay")
        .join(apache("apacheApsVar", "urine", "eyes", "motor", "verbal"), on="stay")
    )
    assert (stays["ventilation"] == stays["oobventday1"]).mean() > 0.95
    assert (stays["invasive_ventilation"] == stays["oobintubday1"]).mean() > 0.95
    urine = stays.filter(pl.col("urine") > 0)
    assert (urine["urine_ml"] / urine["urine"]).median() == pytest.approx(1, abs=0.1)
    gcs = pl.corr("gcs_min", pl.sum_horizontal("eyes", "motor", "verbal"))
    assert stays.filter(pl.col("eyes") > 0).select(gcs).item() > 0.8
    assert stays["apache_iva_mortality"].min() > 0
