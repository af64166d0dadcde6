"""Rows under a code that nobody has mapped: read, in doubt, or rightly passed over."""

import pytest

from fhir_mapping.site import Site
from fhir_mapping.terminology import names
from fhir_mapping.terminology.concepts import URLS, known_concepts
from scoring.assessment import Status
from scoring.builder import _READ_BY_NO_SCORE
from scoring.features import day_features
from scoring.variables import Variable
from tests import resources as r

LOCAL, MDC = "urn:example:flowsheet", URLS["mdc"][0]


def local(name, value, unit=None, hour=3, **fields):
    code = r.coded(LOCAL, f"id-{name}", name)
    return r.observation(code, value, unit, hour, **fields)


def readings(chart):
    return {str(v): [each.value for each in found] for v, found in chart.readings.items() if found}


def in_doubt(chart):
    return [row.concept for row in chart.unread]


@pytest.mark.parametrize(
    ("name", "value", "unit", "expected"),
    [
        ("Pulse", 88, None, {"heart_rate": [88]}),
        ("Heart Rate Monitored", 88, "bpm", {"heart_rate": [88]}),
        ("Resp", 22, None, {"respiratory_rate": [22]}),
        ("BP", "120/80", None, {"systolic": [120], "diastolic": [80]}),
        ("NUR RS ARTERIAL LINE MEAN PRESSURE 2", 70, "mmHg", {"map": [70]}),
        ("Art Line #2 Mean", 70, "mmHg", {"map": [70]}),
        ("ARTs", 82, "mmHg", {"systolic": [82]}),
        ("ARTd", 41, "mmHg", {"diastolic": [41]}),
        ("ARTm", 55, "mmHg", {"map": [55]}),
        ("IBPs", 82, "mmHg", {"systolic": [82]}),
        ("IBPd", 41, "mmHg", {"diastolic": [41]}),
        ("IBPm", 55, "mmHg", {"map": [55]}),
        ("Sats", 91, "%", {"spo2": [91]}),
        ("GCS Voice", 2, None, {"gcs_verbal": [2]}),
        ("G.C.S.", 5, None, {"gcs": [5]}),
        ("cLac", "９．５ mmol/L", None, {"lactate": [9.5]}),
        ("Temperature Oral", 98.6, None, {"temperature": [37]}),
        ("Height (cm)", 170, None, {"height": [170]}),
        ("POCT Glucose (Meter)", 180, "mg/dL", {"glucose": [180]}),
        ("Weight (kg)", 80, None, {"weight": [80]}),
        ("R CPN GLASGOW COMA SCALE SCORE", 7, None, {"gcs": [7]}),
        ("R CPN GLASGOW COMA SCALE BEST MOTOR RESPONSE", 6, None, {"gcs_motor": [6]}),
        ("GCS_TOTAL", "7", None, {"gcs": [7]}),
        ("Motor", "Obeys commands", None, {"gcs_motor": [6]}),
        ("Braden Scale - Activity", 2, None, {"braden_activity": [2]}),
        ("Activity", "Chairfast", None, {"braden_activity": [2]}),
        ("Lactic Acid Level", 36.032, "mg/dL", {"lactate": [4]}),
        ("K+, whole blood", 5.1, "mmol/L", {"potassium": [5.1]}),
        ("CO2", 18, "mmol/L", {"bicarbonate": [18]}),
        ("pO2, Arterial, POCT", 61, "mmHg", {"pao2": [61]}),
        ("Platelet Count-Blood", 90, "Thousands/uL", {"platelets": [90]}),
        ("Urine (mL)", 120, None, {"urine": [120]}),
        ("Output (mL)-Urethral Catheter Latex 14 Fr.", 120, "mL", {"urine": [120]}),
    ],
)
def test_a_certain_name_is_read(name, value, unit, expected):
    chart = r.chart_of(local(name, value, unit))
    assert (readings(chart), in_doubt(chart)) == (expected, [])


@pytest.mark.parametrize("name", ["PEEPtot", "PEEPset"])
def test_a_ventilators_own_label_is_read_as_peep(name):
    assert names.matches(name) == names.matches("PEEP") != ()


@pytest.mark.parametrize(
    ("name", "value", "unit", "concept"),
    [
        ("Lactate, Radiometer", 9, "mmol/L", "lactate"),
        ("Lactate", 9, None, "lactate"),
        ("Lactate", "clotted", None, "lactate"),
        ("WBC", 25, None, "wbc"),
        ("pO2", 55, "mmHg", "pao2"),
        ("MAP", 14, None, "map"),
        ("Prehospital GCS", 4, None, "gcs"),
        ("Coma Scale Total", 4, None, "gcs"),
        ("GCS talking", 2, None, "gcs"),
        ("NEWS2 GCS", 5, None, "gcs"),
        ("NEWS2 respiratory rate", 40, "/min", "respiratory_rate"),
        ("Sepsis score, lactate", 9, "mmol/L", "lactate"),
        ("Line 2 mean", 55, "mmHg", "map"),
        ("Plateau Pressure", 24, "cm[H2O]", "ventilator_setting"),
        ("Ventilator Activity", "Ongoing", None, "ventilator_mode"),
        ("Motor", 5, None, "gcs_motor"),
        ("Nutritional adequacy", 2, None, "braden_nutrition"),
        ("Pressure Ulcer Risk Score", 12, None, "braden"),
        ("Cath bag emptied", 400, "mL", "urine"),
        ("Activity", 7, None, "activity"),
        ("Urine this shift", 400, "mL", "urine"),
        ("Tubing", "Endotracheal tube", None, "oxygen_device"),
        ("Resp Supp Modality", "AC", None, "ventilator_mode"),
        ("Vent Rate", 14, "/min", "ventilator_setting"),
        ("Row 17", "SIMV", None, "oxygen_device"),
    ],
)
def test_a_likely_name_leaves_a_doubt(name, value, unit, concept):
    chart = r.chart_of(local(name, value, unit))
    assert (readings(chart), in_doubt(chart)) == ({}, [concept])


@pytest.mark.parametrize(
    ("name", "value", "unit"),
    [
        ("Temp (Tube)", 37, "Cel"),
        ("PAPs", 40, "mmHg"),
        ("Arts and crafts", "Declined", None),
        ("GCS assessment required?", "Yes", None),
        ("Skin temperature", 31, "Cel"),
        ("Temp Source", "Oral", None),
        ("Pulse", "Thready", None),
        ("MEWS respiratory rate score", 2, None),
        ("Sepsis score, lactate", 1, None),
        ("VTE risk score", 4, None),
        ("Mean corpuscular volume", 88, "fL"),
        ("Pulse pressure", 40, "mmHg"),
        ("Fetal heart rate", 140, "/min"),
        ("Heart rate alarm, high", 130, "/min"),
        ("PA systolic", 40, "mmHg"),
        ("RT RS VENT PRESSURES MAP", 12, None),
        ("MAP", 12, "cm[H2O]"),
        ("CO2", 35, "mmHg"),
        ("Sodium, urine", 100, "mmol/L"),
        ("WBC", 25, "/[HPF]"),
        ("Venous pO2", 40, "mmHg"),
        ("Lactate dehydrogenase", 40, "U/L"),
        ("Bilirubin, direct", 2, "mg/dL"),
        ("Hemoglobin A1c", 7, "%"),
        ("RUE Motor Response", "Follows commands", None),
        ("Motor power, grip", 4, None),
        ("Urine Occurrence", 1, None),
        ("Bladder scan volume", 300, "mL"),
        ("Comfort Measures", "Repositioned", None),
        ("Device", "None", None),
        ("IV site", "AC", None),
        ("Respiratory pattern", "Spontaneous", None),
    ],
)
def test_something_else_is_passed_over(name, value, unit):
    assert r.chart_of(local(name, value, unit)) == r.chart_of()


def test_named_rows_count_beside_coded_ones():
    coded = [r.observation("2524-7", 1.5, "mmol/L"), r.observation("9269-2", 14)]
    named = [
        r.observation({"text": "Lactate"}, 9, "mmol/L", hour=8),
        r.observation({"text": "Glasgow Coma Scale"}, 4, hour=8),
    ]
    inputs = r.assessment_of(*coded, *named).grace_icu.inputs
    assert (inputs["lactate"].value, inputs["gcs"].value) == (9, 4)


def test_the_chart_records_what_it_read_by_name():
    rows = [local("Pulse", 88, hour=hour) for hour in (2, 3)] + [local("Prehospital GCS", 4)]
    chart = r.chart_of(*r.vitals(), *rows)
    assert [(each.label, each.name) for each in chart.read_by_name] == [("Heart rate", "Pulse")]


def test_a_doubt_covers_the_value_and_ends_once_the_row_is_mapped_or_ignored(tmp_path):
    row = local("Lactate, Radiometer", 9, "mmol/L")
    risks = {}
    for concept in ("lactate", "ignore"):
        (path := tmp_path / "map.csv").write_text(
            f'system,code,concept\n{LOCAL},"id-Lactate, Radiometer",{concept}'
        )
        assessment = r.assessment_of(row, site=Site(code_map=path))
        assert "lactate" not in in_doubt(assessment)
        risks[concept] = assessment.grace_icu.risk
    doubt = r.assessment_of(row).grace_icu.doubt
    assert doubt.low <= risks["ignore"] < risks["lactate"] <= doubt.high


def test_the_range_of_many_doubtful_volumes_holds_a_normal_urine_output():
    def day(name):
        return r.assessment_of(*(local(name, 70, "mL", hour) for hour in range(1, 25)))

    doubt = day("Cath bag emptied").plos.doubt
    assert doubt.low - 1e-9 <= day("Urine output").plos.risk <= doubt.high


@pytest.mark.parametrize(
    ("site", "doubts"), [({"text": "RA"}, ["systolic"]), (r.coded(r.SNOMED, "45341000"), [])]
)
def test_a_pressure_in_what_may_be_the_heart_or_lung_is_not_read(site, doubts):
    chart = r.chart_of(local("Systolic", 40, "mmHg", bodySite=site))
    assert (readings(chart), in_doubt(chart)) == ({}, doubts)


def test_activity_alone_may_be_the_subscale_or_a_mobility_level():
    chart = r.chart_of(local("Activity", 2))
    assert (readings(chart), in_doubt(chart)) == ({}, ["activity", "braden_activity"])


def test_of_two_rows_named_like_one_subscale_neither_is_read():
    chart = r.chart_of(local("Mobility", 3), local("Mobility score", 1), local("Braden", 17))
    assert readings(chart) == {"braden": [17]}
    assert "activity" in in_doubt(chart)


def test_activity_beside_a_braden_score_is_its_subscale():
    chart = r.chart_of(local("Activity", 3), local("Braden Scale Score", 17))
    assert readings(chart) == {"braden": [17], "braden_activity": [3]}
    assert (chart.activity, chart.unread) == ((), ())


@pytest.mark.parametrize(("panel", "expected"), [("NIBP", {"systolic": [40]}), ("PA Pressure", {})])
def test_a_component_is_named_with_its_panel(panel, expected):
    part = {"code": {"text": "Systolic"}, "valueQuantity": r.quantity(40, "mm[Hg]")}
    assert readings(r.chart_of(local(panel, None, component=[part]))) == expected


def test_a_laboratorys_volume_of_urine_is_no_output():
    row = local("Volume Urine", 1500, "mL", category=[r.coded(r.CATEGORY, "laboratory")])
    assert r.chart_of(row) == r.chart_of()


def test_a_named_test_of_another_specimen_is_left_out():
    urine = r.resource("Specimen", id="s1", type={"text": "Urine"})
    row = local("Creatinine", 12, "mg/dL", specimen=r.ref("Specimen/s1"))
    assert readings(r.chart_of(urine, row)) == {}


@pytest.mark.parametrize(
    ("name", "value", "ventilated"),
    [
        ("O2 Device", "Ventilator", 1),
        ("Oxygen Therapy", "Nasal cannula", 0),
        ("Vent Mode", "PRVC", 1),
        ("Intubated", "Yes", 1),
    ],
)
def test_ventilation_is_read_by_name(name, value, ventilated):
    chart = r.chart_of(*(local(name, value, hour=hour) for hour in (3, 6)))
    assert (day_features(chart)["ventilation"].value, in_doubt(chart)) == (ventilated, [])


def test_high_flow_through_a_ventilator_is_not_taken_for_ventilation():
    chart = r.chart_of(r.device("High flow via ventilator", 3))
    assert (chart.ventilation, in_doubt(chart)) == ((), ["oxygen_device"])


def test_renal_replacement_is_read_by_name():
    code = {"text": "Continuous renal replacement therapy"}
    done = r.resource("Procedure", status="completed", code=code, performedPeriod=r.period(2, 9))
    assert len(r.chart_of(done).crrt) == len(r.chart_of(local("CRRT Mode", "CVVHDF")).crrt) == 1


@pytest.mark.parametrize(
    ("system", "code", "value", "unit", "expected"),
    [
        (MDC, "147842", 88, "/min", {"heart_rate": [88]}),
        (MDC, "150021", 95, "mm[Hg]", {"systolic": [95]}),
        (MDC, "150045", 40, "mm[Hg]", {}),
        (r.SNOMED, "8499008", 88, "/min", {"heart_rate": [88]}),
        (r.SNOMED, "1000731000000107", 176.8, "umol/L", {"creatinine": [2]}),
        (r.SNOMED, "1000951000000103", 10, "mmol/L", {"bun": [28.01]}),
        (r.LOINC, "6690-2", 21, "Thousands/uL", {"wbc": [21]}),
    ],
)
def test_device_and_uk_codes_are_read(system, code, value, unit, expected):
    assert readings(r.chart_of(r.observation(r.coded(system, code), value, unit))) == expected


def infusion(product):
    return r.resource(
        "MedicationAdministration",
        status="completed",
        medicationCodeableConcept=product,
        effectivePeriod=r.period(2, 12),
        dosage={"rateQuantity": r.quantity(0.3, "ug/kg/min")},
    )


@pytest.mark.parametrize(
    "product",
    [
        {"text": "Norepi gtt"},
        {"text": "LEVO drip"},
        {"text": "Noradrenaline 4mg/50mL"},
        r.coded(URLS["atc"][0], "C01CA03"),
        r.coded(r.RXNORM, "2475337"),
    ],
)
def test_norepinephrine_by_shorthand_or_product_code(product):
    usual = r.assessment_of().sofa.points
    assert r.assessment_of(infusion(product)).sofa.points == usual + 4


@pytest.mark.parametrize("name", ["Levofloxacin", "L-dopa", "Neo-Polycin", "Epi-pen", "Propofol"])
def test_other_drugs_are_no_vasopressors(name):
    chart = r.chart_of(infusion({"text": name}))
    assert (chart.infusions, chart.unread) == ((), ())


def test_an_infusion_with_only_an_unknown_code_may_be_a_vasopressor():
    assert in_doubt(r.chart_of(infusion(r.coded(r.RXNORM, "9999999")))) == ["vasopressor"]


def test_an_infusion_with_only_initials_may_be_a_vasopressor():
    assert in_doubt(r.chart_of(infusion({"text": "NA infusion"}))) == ["vasopressor"]


def test_a_likely_gcs_leaves_no_mortality_number():
    score = r.assessment_of(local("Prehospital GCS", 4, hour=12)).grace_icu
    assert score.status is Status.INSUFFICIENT_DATA
    assert "Prehospital GCS: 4" in score.reason


def test_every_named_concept_can_be_mapped_to():
    assert names._names().concepts.keys() <= known_concepts()


def test_every_variable_that_a_score_reads_has_names():
    assert set(Variable) - _READ_BY_NO_SCORE <= names._names().concepts.keys()
