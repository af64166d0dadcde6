"""Charts that once gave a confident wrong number, and their relatives, from FHIR to the scores."""

import pytest

from fhir_mapping.chart.issues import DropReason, MappingReport
from fhir_mapping.terminology.concepts import URLS
from scoring.assessment import Basis
from scoring.features import day_features
from scoring.plos.model import too_little_measured
from tests.resources import (
    ICD10,
    LOINC,
    SNOMED,
    assessment_of,
    at,
    blood_pressure,
    chart_of,
    coded,
    device,
    gcs,
    mode,
    observation,
    once,
    order,
    ordinary_day,
    period,
    procedure,
    quantity,
    ref,
    resource,
)

INTUBATION, EXTUBATION, TUBE, MASK = "112798008", "271280005", "1258985005", "428311008"
VENTILATED = procedure(TUBE, 7, status="in-progress")
CODE_STATUS = coded(SNOMED, "304251008")
SECOND = 1 / 3600


def used(name, *resources):
    return assessment_of(*resources).grace_icu.inputs[name]


def feature(name, *resources):
    found = day_features(chart_of(*ordinary_day(), *resources)).get(name)
    return found and found.value


@pytest.mark.parametrize(
    ("given", "lowest"),
    [
        ([VENTILATED, *gcs(12, 1, 1, total=3)], 3),
        ([VENTILATED, *gcs(9, 4, 1, 6), *gcs(12, 1, 1, total=3)], 3),
        ([*gcs(9, 4, 5, 6), *gcs(10, eye=2, total=7)], 7),
        (gcs(12, 1, 1, "No movement"), 3),
        (gcs(12, total="E1VTM1"), 3),
        (gcs(12, total="E2 V2 M4"), 8),
        (gcs(12, 1, 1, "No withdrawal to pain"), 3),
        ([VENTILATED, *gcs(12, 3, 1, 6, total=10)], 13),
        ([VENTILATED, *gcs(12, 3, 1, 6), *gcs(12 + 5 * SECOND, total=10)], 13),
        ([VENTILATED, *gcs(12, total=10), *gcs(12 + 240 * SECOND, 3, 1, 6)], 13),
        ([VENTILATED, *gcs(12, 3, 1, 6), *gcs(12.2, total=10)], 10),
        ([VENTILATED, *gcs(12, total="8T")], 8),
        ([VENTILATED, *gcs(12, 1, 0, 1, total=15)], 3),
        ([*gcs(12, total=15), *gcs(12 + 60 * SECOND, total=4)], 4),
        ([*gcs(12, eye=1), *gcs(12.01, verbal=1), *gcs(12.02, motor=2)], 4),
        (gcs(12, 4, 5, 6, total=9), 9),
        (gcs(12, eye=2, motor=4), 7),
        (gcs(12, eye=4), 15),
        ([*gcs(10, 3, 5, 5), *gcs(12, "Not assessed", "Not assessed", "Not assessed")], 13),
        ([observation("9269-2", valueQuantity={"value": "8", "unit": "score"})], 8),
    ],
)
def test_lowest_gcs(given, lowest):
    assert used("gcs", *given).value == lowest


def test_an_estimated_gcs_says_how_it_was_reached():
    estimated = used("gcs", VENTILATED, *gcs(10, motor=4), *gcs(12, 3, 1))
    assert estimated.basis is Basis.ESTIMATED
    assert estimated.method.startswith("eye 3 + motor 4 (carried forward) + verbal 2, estimated")


@pytest.mark.parametrize(
    ("given", "points"),
    [
        ([VENTILATED, *gcs(12, 1, 1, 1)], (0, 0)),
        ([VENTILATED, *gcs(12, total=3)], (0, 0)),
        ([VENTILATED, *gcs(5, total=9), *gcs(12, total=3)], (7, 3)),
        (gcs(12, 1, "Intubated", 1), (0, 0)),
        ([procedure(MASK, 7, 20), *gcs(12, 1, 1, 1)], (26, 4)),
        ([procedure(TUBE, -1, status="in-progress")], (None, None)),
    ],
)
def test_saps_ii_and_sofa_take_the_gcs_before_sedation(given, points):
    scores = assessment_of(*given)
    assert (scores.saps_ii.parts["gcs"], scores.sofa.parts["brain"]) == points


def test_a_sedated_gcs_still_counts_towards_plos():
    eight = [row for row in ordinary_day() if row["code"] != coded(LOINC, "3094-0")]
    chart = chart_of(*eight, procedure(TUBE, -1, status="in-progress"))
    assert too_little_measured(day_features(chart)) is None


def details(*texts):
    return [{"text": text} for text in texts]


@pytest.mark.parametrize(
    ("given", "limited"),
    [
        ([order("Full code", 1), order("DNR/DNI per POLST", 5)], 1),
        ([order("Code Status", 5, orderDetail=details("DNR"))], 1),
        ([order("Code Status", 5, orderDetail=details("Partial"))], 1),
        ([order("Code Status", 5, orderDetail=details("Full code", "Verified by Dr Okafor"))], 0),
        ([order("Full code", 5, orderDetail=details("Do not intubate"))], 1),
        ([order("Admit to ICU", 0, orderDetail=details("Bed 4", "DNR"))], 1),
        ([observation(CODE_STATUS, "DNR - discussed with daughter")], 1),
        ([order("Endotracheal intubation", 5, doNotPerform=True)], 1),
        ([observation(CODE_STATUS, "Partial")], 1),
        ([observation(CODE_STATUS, "Full code (declines DNR)")], 0),
        ([order("DNR", 1), observation(CODE_STATUS, "Presumed Full", hour=5)], 0),
        ([observation(CODE_STATUS, "Blue band", hour=2), order("DNR", 5)], 1),
    ],
)
def test_code_status(given, limited):
    status = used("code_status", *given)
    assert (status.value, status.basis) == (limited, Basis.MEASURED)


@pytest.mark.parametrize(
    "name",
    [
        "Partial thromboplastin time",
        "Full liquid diet",
        "Limited echocardiogram",
        "Fluid resuscitation",
        "Intubation",
        "Palliative care consult",
        "Comfort bath",
    ],
)
def test_another_order_is_no_code_status(name):
    chart = chart_of(order(name, 3, orderDetail=details("Full", "Partial")), device("RA", 3))
    assert (chart.code_status, chart.unread) == ((), ())


def test_comfort_measures_in_words():
    assert chart_of(order("Comfort measures only per family", 20)).comfort_care


@pytest.mark.parametrize(
    ("given", "ventilated"),
    [
        ([mode("Optiflow", hour) for hour in (2, 6)], 0),
        ([device("CPAP refused", 2)], 0),
        ([device("IMV", 2)], 1),
        ([device("BiPAP", -12), device("BiPAP", -10), device("Room air", 1)], 0),
        ([device("BiPAP", -1), device("Room air", 2)], 1),
        ([device("BiPAP", 1), device("Room air", 10)], 1),
        ([once(INTUBATION, -4), *(device("Room air", hour) for hour in (1, 9, 17))], 0),
        ([once(INTUBATION, -4), *gcs(2, 4, 5, 6), *gcs(10, 4, 5, 6), *gcs(20, 4, 5, 6)], 0),
        ([once(INTUBATION, -4), *gcs(1, 2, 1, 4), *gcs(5, 4, 5, 6), *gcs(20, 4, 5, 6)], 1),
        ([once(INTUBATION, -4), once(EXTUBATION, 2), device("Room air", 3)], 1),
        ([once(INTUBATION, -4), mode("SIMV", 1), device("Room air", 3)], 1),
        ([once(INTUBATION, -4), device("Room air", 20)], 1),
        ([once(INTUBATION, -4), *gcs(2, 4, 5, 6), *gcs(4, 4, 5, 6), mode("SIMV", 8)], 1),
        ([procedure("243147009", 2, 9, category=coded(SNOMED, "40617009"))], 1),
        (
            [
                procedure("", 2, 9, category=coded(SNOMED, "40617009"))
                | {"code": coded("urn:x", "7")}
            ],
            1,
        ),
        ([procedure("", 2, 9) | {"code": {"text": "Invasive mechanical ventilation"}}], 1),
        ([procedure("426854004", 2, 9, category=coded(SNOMED, "40617009"))], 0),
    ],
)
def test_ventilation(given, ventilated):
    ventilation = used("ventilation", *given)
    assert ventilation.value == ventilated
    assert ventilation.basis is not Basis.UNREAD


def setting(code, value, hours=(2, 6, 10)):
    return [observation(code, value, hour=hour) for hour in hours]


def mode_over(text, start, end):
    return mode(text, start) | {"effectiveDateTime": None, "effectivePeriod": period(start, end)}


PEEP, VOLUME = setting("20077-4", 5), setting("20112-9", 450)
TRACHEOSTOMY = procedure("129121000", -900, status="in-progress")


@pytest.mark.parametrize(
    ("given", "respiration"),
    [
        ([device("Trach to vent", 7)], 4),
        ([once(INTUBATION, 1), mode("BIPAP", 3), mode("BIPAP", 9)], 4),
        ([device("Endotracheal tube", 1), mode("BIPAP", 3), mode("BIPAP", 9)], 4),
        ([once(INTUBATION, 1), mode_over("BIPAP", 3, 12)], 4),
        ([device("Tracheostomy tube", 7), mode("CPAP", 7.02)], 4),
        ([mode("SIMV", 6.98), device("Tracheostomy tube", 7)], 4),
        ([TRACHEOSTOMY, mode("BIPAP", 7)], 4),
        ([mode("BIPAP", 1), mode("SIMV", 5), mode("CPAP", 9)], 4),
        ([mode("PSV", 7)], 4),
        ([*PEEP, *VOLUME], 4),
        ([device("BiPAP mask", 7), mode("PSV", 7)], 2),
        ([device("BiPAP mask", 3), mode("PSV", 5), mode("PSV", 9)], 2),
        ([procedure(MASK, 1, 20), mode("PSV", 7)], 2),
        ([procedure(MASK, 1, 20), mode_over("PSV", 3, 12)], 2),
        ([mode("PSV", 6), procedure(MASK, 6.5, 20)], 2),
        ([mode("BIPAP", 7)], 2),
        ([mode("BIPAP", 7), device("Endotracheal tube", 10)], 2),
        ([device("Trach collar", 7)], 2),
        (PEEP, 2),
        ([device("Nasal cannula", 0), *PEEP, *VOLUME], 2),
    ],
)
def test_the_airway_decides_the_route(given, respiration):
    gas = observation("2703-7", 90, "mm[Hg]", hour=8), observation("3150-0", 100, "%", hour=8)
    given = [{key: value for key, value in row.items() if value is not None} for row in given]
    assert assessment_of(*gas, *given).sofa.parts["respiration"] == respiration


ATRIA = ["60996-6", "60998-2", "60997-4", "8400-4", "60988-3", "60989-1", "75933-2", "8399-8"]
VENTRICLES = ["8432-7", "8377-4", "8406-1", "8430-1", "8375-8", "8404-6"]


@pytest.mark.parametrize("chamber", ATRIA + VENTRICLES)
def test_a_pressure_in_the_heart_is_not_systemic(chamber):
    both = {"coding": [{"system": LOINC, "code": code} for code in ("8480-6", chamber)]}
    component = {"code": both, "valueQuantity": quantity(45, "mm[Hg]")}
    member = observation("8480-6", 45, "mm[Hg]")
    given = (
        observation("85354-9", component=[component]),
        blood_pressure(45, 35) | {"code": coded(LOINC, chamber)},
        observation(chamber, hasMember=[ref(f"Observation/{member['id']}")]),
    )
    assert used("shock_index", member, *given).value == 0.75


@pytest.mark.parametrize(
    ("code", "value", "unit", "specimen", "why"),
    [
        ("2524-7", 9, "mmol/L", coded(SNOMED, "258450006"), DropReason.NOT_BLOOD),
        ("2524-7", 9, "mmol/L", {"text": "Pleural fluid"}, DropReason.NOT_BLOOD),
        ("2160-0", 25, "mg/dL", {"text": "Urine"}, DropReason.NOT_BLOOD),
        ("2703-7", 35, "mm[Hg]", {"text": "Venous blood"}, DropReason.NOT_ARTERIAL),
        ("2019-8", 75, "mm[Hg]", {"text": "Mixed venous"}, DropReason.NOT_ARTERIAL),
        ("2524-7", 9, "mmol/L", {"text": "Venous blood"}, None),
        ("2703-7", 60, "mm[Hg]", {"text": "Tube 3"}, None),
    ],
)
def test_a_specimen_overrules_the_code(code, value, unit, specimen, why):
    report, result = MappingReport(), observation(code, value, unit, specimen=ref("Specimen/s"))
    chart = chart_of(result, resource("Specimen", id="s", type=specimen), report=report)
    assert bool(chart.readings) == (why is None)
    assert (
        [row.why for row in chart.dropped] == [d.why for d in report.dropped] == [why] * bool(why)
    )


@pytest.mark.parametrize(
    "written", ["8.4 H", "8.4H", "8.4 (HH)", "8.4*", "8,4 mmol/L H", "8.4 critical high", ">8.4 H"]
)
def test_a_flagged_result_is_read(written):
    lactate = used("lactate", observation("2524-7", 1.5), observation("2524-7", written, hour=3))
    assert (lactate.value, lactate.basis) == (8.4, Basis.MEASURED)


def test_a_flag_is_not_taken_for_litres_nor_litres_for_a_flag():
    assert feature("urine_ml", observation("9187-6", "1.5 L")) == 1500
    assert feature("potassium_min", observation("2823-3", "2.7 L")) == 2.7


@pytest.mark.parametrize(
    ("code", "comparator", "bound", "kept"),
    [
        ("2823-3", "<", 10, None),
        ("2823-3", ">", 2, None),
        ("2823-3", ">", 10, 10),
        ("2823-3", "<", 3, 2.99),
        ("2524-7", "<", 10, None),
        ("2524-7", ">", 1, None),
        ("2524-7", "<=", 0.5, 0.5),
        ("777-3", ">", 10, None),
        ("777-3", "ad", 10, None),
    ],
)
def test_a_bound_counts_only_if_it_settles_which_side_is_meant(code, comparator, bound, kept):
    chart = chart_of(observation(code, valueQuantity={"value": bound, "comparator": comparator}))
    values = [reading.value for readings in chart.readings.values() for reading in readings]
    texts = [row.text for row in chart.unread]
    assert (values, texts) == (([kept], []) if kept else ([], [f"{comparator}{bound}"]))


def temperature(value, hour):
    return observation("8310-5", value, "Cel", hour)


@pytest.mark.parametrize(
    "artefact",
    [
        temperature(22, 9),
        temperature(22, 0.5),
        temperature(28, 23.5),
        temperature(47, 9),
        blood_pressure(3, 2, 9),
        blood_pressure(300, 298, 9),
        blood_pressure(55, 54, 9),
        observation("85354-9", "3/2", hour=9),
        observation("8867-4", 3, "/min", 9),
    ],
)
def test_an_impossible_reading_between_normal_ones_is_dropped_and_reported(artefact):
    report, ordinary = MappingReport(), assessment_of()
    scores = assessment_of(artefact, report=report)
    assert (scores.grace_icu.risk, scores.saps_ii) == (ordinary.grace_icu.risk, ordinary.saps_ii)
    assert {row.resource for row in scores.dropped} == {f"Observation/{artefact['id']}"}
    assert {dropped.why for dropped in report.dropped} == {DropReason.CONTRADICTED}


@pytest.mark.parametrize(
    ("given", "name", "extreme"),
    [
        ([blood_pressure(48, 25, 9)], "systolic_min", 48),
        ([blood_pressure(260, 140, 9)], "systolic_max", 260),
        ([blood_pressure(55, 30, 8.9), blood_pressure(25, 15, 9)], "systolic_min", 25),
        ([temperature(27, -5)], "temperature_min", 27),
        ([temperature(23, -5), temperature(27, -3)], "temperature_min", 23),
        ([temperature(41.8, 9)], "temperature_max", 41.8),
        ([observation("8867-4", 22, "/min", 9)], "heart_rate_min", 22),
    ],
)
def test_a_true_extreme_stays(given, name, extreme):
    assert feature(name, *given) == extreme


def irrigant(volume, hour):
    return observation(coded(URLS["mimic-item"][0], "227488"), volume, "mL", hour)


@pytest.mark.parametrize(
    ("drained", "bags", "passed"),
    [
        ({10: 1500}, {23: 3000}, None),
        ({10: 4000}, {23: 3000}, None),
        ({10: 1500, 23.5: 400}, {23: 3000}, None),
        ({10: 1500, 20: 3200}, {14: 3000}, 1700),
        ({10: 1500, 14: 3000}, {14.2: 3000}, 1500),
    ],
)
def test_urine_is_unknown_until_the_irrigant_has_drained(drained, bags, passed):
    urine = [observation("9187-6", volume, "mL", hour) for hour, volume in drained.items()]
    assert feature("urine_ml", *urine, *(irrigant(v, hour) for hour, v in bags.items())) == passed


def condition(code, verification=None, recorded=2):
    status = verification and coded("urn:verification", verification)
    return resource(
        "Condition", code=coded(ICD10, code), recordedDate=at(recorded), verificationStatus=status
    )


@pytest.mark.parametrize("verification", ["provisional", "unconfirmed"])
def test_a_suspected_diagnosis_is_a_presenting_problem_but_no_comorbidity(verification):
    given = [condition(code, verification) for code in ("C78.7", "A41.9")]
    given.append(condition("I50.9", verification, recorded=-9000))
    scores = assessment_of(*given)
    assert (scores.grace_icu.inputs["charlson"].value, scores.saps_ii.parts["chronic_disease"]) == (
        4,
        0,
    )
    assert feature("acute_sepsis", *given) == 1
    assert feature("acute_congestive_heart_failure", *given) is None


@pytest.mark.parametrize(
    ("code", "points"),
    [
        ("C7B.02", 6),
        ("C7A.00", 2),
        ("C4A.9", 2),
        ("C86.5", 2),
        ("E08.9", 1),
        ("E09.22", 2),
        ("K76.82", 3),
        ("I85.10", 3),
        ("G31.83", 1),
    ],
)
def test_a_code_newer_than_quans_lists_has_its_categorys_points(code, points):
    assert feature("charlson_diseases", condition(code)) == points


@pytest.mark.parametrize(
    ("code", "value", "unit", "name", "expected"),
    [
        *((code, 6, "mmol/L", "lactate_max", 6) for code in ("19239-3", "51829-0")),
        ("30241-4", 54.048, "mg/dL", "lactate_max", 6),
        ("71835-3", 0.6, None, "fio2_max", 60),
        ("8310-5", 313.15, "K", "temperature_max", 40),
    ],
)
def test_newer_codes_and_kelvin(code, value, unit, name, expected):
    assert feature(name, observation(code, value, unit)) == expected
