import pytest

from scoring.assessment import Status
from scoring.chart import AdmissionType, Airway, Diagnosis, Drug, Infusion, Timing
from scoring.diagnoses import Terminology, categories
from scoring.features import charlson, day_features
from scoring.severity import saps_ii, sofa
from scoring.ventilation import ChartedAs, VentilationFact
from tests.charts import at, builder, stay


def parts(score, chart):
    return score.score(day_features(chart.build())).parts


@pytest.mark.parametrize(
    ("variable", "points_by_value"),
    [
        ("bun", {27.9: 0, 28: 6, 83.5: 6, 84: 10}),
        ("heart_rate", {39: 11, 40: 2, 69.5: 2, 70: 0, 119: 0, 120: 4, 160: 7}),
        ("systolic", {69: 13, 70: 5, 99: 5, 100: 0, 199: 0, 200: 2}),
        ("temperature", {38.9: 0, 39: 3}),
        ("urine", {499: 11, 500: 4, 999: 4, 1000: 0}),
        ("wbc", {0.9: 12, 1: 0, 19.9: 0, 20: 3}),
        ("potassium", {2.9: 3, 3: 0, 4.9: 0, 5: 3}),
        ("sodium", {124: 5, 125: 0, 144: 0, 145: 1}),
        ("bicarbonate", {14: 6, 15: 3, 19: 3, 20: 0}),
        ("bilirubin", {3.9: 0, 4: 4, 5.9: 4, 6: 9}),
        ("gcs", {5: 26, 6: 13, 8: 13, 9: 7, 10: 7, 11: 5, 13: 5, 14: 0}),
    ],
)
def test_saps_ii_bands_have_no_gaps(variable, points_by_value):
    scored = {v: parts(saps_ii, builder(**{variable: v}))[variable] for v in points_by_value}
    assert scored == points_by_value


def test_saps_ii_of_a_whole_patient():
    chart = builder(
        stay(age=75, surgical=True, admission=AdmissionType.UNPLANNED),
        heart_rate={1: 38, 2: 165},
        systolic={-1: 60, 3: 95},
        pao2=90,
        fio2=60,
    )
    chart.ventilation.append(VentilationFact(ChartedAs.PERIOD, at(0), Airway.NON_INVASIVE, "P/1"))
    for code in ("C78.7", "C91.10"):
        chart.diagnoses.append(Diagnosis(categories(Terminology.ICD10, code), Timing.HISTORY, code))
    assert saps_ii.score(day_features(chart.build())).points == 16 + 11 + 5 + 9 + 10 + 8


def test_saps_ii_mortality_is_about_a_half_at_52_points():
    assert saps_ii.mortality(52) == pytest.approx(0.507, abs=0.001)


@pytest.mark.parametrize(
    ("pao2", "airway", "points"),
    [
        (200, None, 0),
        (190, Airway.INVASIVE, 1),
        (140, Airway.INVASIVE, 2),
        (90, None, 2),
        (90, Airway.NON_INVASIVE, 2),
        (90, Airway.INVASIVE, 3),
        (49, Airway.INVASIVE, 4),
    ],
)
def test_sofa_respiration(pao2, airway, points):
    chart = builder(pao2=pao2, fio2=50)
    if airway:
        chart.ventilation.append(VentilationFact(ChartedAs.PERIOD, at(0), airway, "P/1"))
    assert parts(sofa, chart)["respiration"] == points


@pytest.mark.parametrize(
    ("drug", "rate", "points"),
    [
        (Drug.VASOPRESSIN, None, 1),
        (Drug.DOBUTAMINE, 20, 2),
        (Drug.DOPAMINE, 5, 2),
        (Drug.DOPAMINE, 15, 3),
        (Drug.DOPAMINE, 15.1, 4),
        (Drug.NOREPINEPHRINE, None, 3),
        (Drug.NOREPINEPHRINE, 0.1, 3),
        (Drug.EPINEPHRINE, 0.11, 4),
    ],
)
def test_sofa_circulation(drug, rate, points):
    chart = builder(map=65)
    chart.infusions.append(Infusion(drug=drug, rate_ug_kg_min=rate, start=at(1), source="M/1"))
    assert parts(sofa, chart)["circulation"] == points


def test_sofa_of_a_whole_patient():
    chart = builder(platelets=49, bilirubin=1.2, gcs=12, creatinine=1.3, urine=450)
    assert sofa.score(day_features(chart.build())).points == 3 + 1 + 2 + 3


@pytest.mark.parametrize("score", [saps_ii, sofa])
def test_an_empty_chart_has_no_severity_score(score):
    assert score.score(day_features(builder().build())).status is Status.INSUFFICIENT_DATA


@pytest.mark.parametrize(
    ("terminology", "codes", "points"),
    [
        (Terminology.ICD10, ["I50.9", "i509", "J44.1"], 2),
        (Terminology.ICD10, ["E11.9", "E11.22"], 2),
        (Terminology.ICD10, ["C34.90", "C78.7", "K70.30", "K72.90"], 9),
        (Terminology.ICD10, ["I10", "428.0"], 0),
        (Terminology.ICD9, ["404.03"], 3),
        (Terminology.SNOMED, ["84114007"], 1),
        (Terminology.SNOMED, ["841140071"], 0),
    ],
)
def test_charlson_diseases(terminology, codes, points):
    found = {category for code in codes for category in categories(terminology, code)}
    assert sum(charlson.points_by_disease(found).values()) == points


def test_charlson_uses_the_authors_age_points():
    ages = (40, 41, 50, 51, 60, 61, 70, 71, 99)
    assert [charlson.age_points(age) for age in ages] == [0, 1, 1, 2, 2, 3, 3, 4, 4]
