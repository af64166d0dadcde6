from datetime import datetime

import pytest

from fhir_mapping.chart.issues import DropReason, MappingReport
from fhir_mapping.site import Site
from fhir_mapping.terminology import table
from fhir_mapping.terminology.concepts import URLS
from scoring.features import day_features
from scoring.variables import Variable
from tests.resources import (
    CATEGORY,
    LOINC,
    SNOMED,
    at,
    blood_pressure,
    chart_of,
    coded,
    encounter,
    icu_encounter,
    observation,
    period,
    ref,
    resource,
)

LAB = URLS["mimic-lab"][0]


def read(*resources, site=None):
    """The values that were kept, by variable, and why the others were not."""
    report = MappingReport()
    chart = chart_of(*resources, site=site, report=report)
    assert chart.unreadable is None
    kept = {variable: [r.value for r in found] for variable, found in chart.readings.items()}
    return kept, [dropped.why for dropped in report.dropped]


def feature(name, *resources):
    found = day_features(chart_of(*resources)).get(name)
    return found and found.value


@pytest.mark.parametrize(
    ("code", "value", "unit", "variable", "expected"),
    [
        ("8310-5", 100.4, "[degF]", "temperature", 38),
        ("8310-5", 100.4, "°F", "temperature", 38),
        ("8310-5", 100.4, None, "temperature", 38),
        ("8310-5", 38, "deg C", "temperature", 38),
        ("8867-4", 80, "{beats}/min", "heart_rate", 80),
        ("2524-7", 18.016, "mg/dL", "lactate", 2),
        ("14118-4", 18.016, None, "lactate", 2),
        ("2519-7", 8, "mmol/L", "lactate", 8),
        ("22664-7", 10, "mmol/L", "bun", 28.01),
        ("14937-7", 10, "mmol/L", "bun", 28.01),
        ("3091-6", 60, "mg/dL", "bun", 27.984),
        ("3094-0", 60, "mg/dL", "bun", 60),
        ("14682-9", 176.8, "µmol/L", "creatinine", 2),
        ("2160-0", 176.8, "umol/L", "creatinine", 2),
        ("14631-6", 34.2, "umol/l", "bilirubin", 2),
        ("2703-7", 10, "kPa", "pao2", 75.0062),
        ("718-7", 95, "g/L", "hemoglobin", 9.5),
        ("71833-8", 0.31, "L/L", "hematocrit", 31),
        ("6690-2", 12.5, "x10^9/L", "wbc", 12.5),
        ("6690-2", 12.5, "10³/µL", "wbc", 12.5),
        ("6690-2", 12.5, "x10E3/uL", "wbc", 12.5),
        ("6690-2", 400, "/uL", "wbc", 0.4),
        ("29463-7", 220, "[lb_av]", "weight", 99.7903),
        ("3150-0", 0.4, None, "fio2", 40),
        ("3150-0", 40, "%", "fio2", 40),
        ("2524-7", "2.4", None, "lactate", 2.4),
        ("2524-7", "2,4 mmol/L", None, "lactate", 2.4),
        ("2524-7", "> 15", None, "lactate", 15),
        ("777-3", "<20", None, "platelets", 19.99),
        ("9269-2", "7/15", None, "gcs", 7),
        ("9267-6", coded(LOINC, "LA6555-2"), None, "gcs_eye", 3),
        ("9268-4", {"text": "Abnormal flexion"}, None, "gcs_motor", 3),
        ("9268-4", "4-->(M4) withdraws from pain", None, "gcs_motor", 4),
        ("9270-0", "Disoriented", None, "gcs_verbal", 4),
        ("9270-0", "No Response-ETT", None, "gcs_verbal", 0),
        ("9270-0", "1.0 ET/Trach", None, "gcs_verbal", 0),
        ("38223-4", coded(LOINC, "LA6742-6"), None, "braden_activity", 1),
        ("38226-7", "3. no apparent problem", None, "braden_friction", 3),
        ("38225-9", "Probably inadequate", None, "braden_nutrition", 2),
    ],
)
def test_value_is_converted(code, value, unit, variable, expected):
    assert read(observation(code, value, unit)) == ({variable: [expected]}, [])


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (observation("8310-5", 98.6, "Cel"), DropReason.IMPLAUSIBLE),
        (observation("3150-0", 4), DropReason.IMPLAUSIBLE),
        (observation("3150-0", 40, "L/min"), DropReason.UNKNOWN_UNIT),
        (observation("2524-7", 2, "furlongs"), DropReason.UNKNOWN_UNIT),
        (observation("2703-7", 30), DropReason.NO_UNIT),
        (observation("29463-7", 150), DropReason.NO_UNIT),
        (observation("9187-6", "1,200"), DropReason.NOT_UNDERSTOOD),
        (observation("2524-7", "haemolysed"), DropReason.NOT_UNDERSTOOD),
        (observation("9269-2", "3-8"), DropReason.NOT_UNDERSTOOD),
        (
            observation("9269-2", valueQuantity={"value": 8, "comparator": "<"}),
            DropReason.NOT_UNDERSTOOD,
        ),
        (
            observation("2524-7", valueQuantity={"value": 9, "unit": "mg/dL", "code": "mmol/L"}),
            DropReason.UNKNOWN_UNIT,
        ),
        (observation("2524-7", 9, status="entered-in-error"), DropReason.RETRACTED),
        (observation("2524-7", 9, status="cancelled"), DropReason.RETRACTED),
        (observation("2524-7", 9, effectiveDateTime=None), DropReason.NO_TIME),
        (observation("2524-7", 9, effectiveDateTime="2024-03-02"), DropReason.DATE_ONLY),
        (observation("2524-7", 9, effectiveDateTime="2024-03"), DropReason.DATE_ONLY),
        (observation("11556-8", 40, "mm[Hg]"), DropReason.NOT_ARTERIAL),
        (
            observation("2708-6", 91, "%", category=[coded(CATEGORY, "laboratory")]),
            DropReason.LABORATORY_SATURATION,
        ),
        (
            observation(
                {"coding": [{"system": LOINC, "code": c} for c in ("8867-4", "9279-1")]}, 40
            ),
            DropReason.CONFLICTING_CODES,
        ),
    ],
)
def test_value_is_dropped_and_reported(given, why):
    assert read(given) == ({}, [why])


NEAR_MISSES = [
    (row["is_not"].split(), URLS[row["system"]][0], code)
    for row in table("near_misses.csv")
    for code in row["codes"].split()
]


@pytest.mark.parametrize(("is_not", "system", "code"), NEAR_MISSES, ids=[n[2] for n in NEAR_MISSES])
def test_near_miss_feeds_nothing(is_not, system, code):
    near = coded(system, code)
    chart = chart_of(
        *(observation(near, value) for value in (3, 37, 120, "Do not resuscitate", "Bedrest")),
        resource("Procedure", status="in-progress", code=near, performedPeriod=period(1)),
        resource("ServiceRequest", status="active", intent="order", code=near),
    )
    assert not (chart.readings or chart.ventilation or chart.crrt)
    assert not (chart.code_status or chart.activity)
    codes = Site().codes
    assert codes.concepts[system, code].name not in is_not


def test_near_miss_overrules_a_general_code_beside_it():
    pulmonary = {"coding": [{"system": LOINC, "code": c} for c in ("8480-6", "8440-0")]}
    assert read(observation(pulmonary, 40, "mm[Hg]")) == ({}, [])


def test_code_matches_in_any_coding_but_only_in_its_system():
    local = {"system": "urn:oid:1.2.840.114350.1", "code": "8867-4"}
    both = {"coding": [local, {"system": LOINC, "code": "9279-1"}]}
    kept, _ = read(observation({"coding": [local]}, 80), observation(both, 20))
    assert kept == {"respiratory_rate": [20]}


def test_blood_pressure_in_any_shape_gives_the_same_mean():
    panel, lone = blood_pressure(100, 60), observation("8480-6", 100, "mm[Hg]")
    written = observation("85354-9", "100/60")
    later = blood_pressure(140, 60, hour=2)
    assert [feature("systolic_mean", o, later) for o in (panel, lone, written)] == [120] * 3


def test_panel_lends_its_time_to_members():
    eye = observation("9267-6", 3, effectiveDateTime=None)
    verbal = observation("9270-0", 4, id="v", subject=None, effectiveDateTime=None)
    motor = observation("9268-4", valueInteger=5)
    members = [ref(f"Observation/{eye['id']}"), ref("#v"), ref(f"Observation/{motor['id']}")]
    panel = observation("35088-4", hasMember=members, contained=[verbal])
    assert feature("gcs_min", panel, eye, motor) == 12


def test_gcs_part_is_carried_forward_never_back():
    parts = [("9268-4", 3, 2), ("9267-6", 2, 3), ("9270-0", 2, 3), ("9268-4", 6, 4)]
    assert feature("gcs_first", *(observation(c, v, hour=h) for c, v, h in parts)) == 7


def test_data_counts_whichever_encounter_it_hangs_on():
    stay = [encounter("h", -5), icu_encounter(partOf=ref("Encounter/h"))]
    homes = [ref("Encounter/e1"), ref("Encounter/h"), None]
    given = [observation("2524-7", n, hour=n, encounter=e) for n, e in enumerate(homes, 1)]
    assert read(*stay, *given)[0] == {"lactate": [1, 2, 3]}


@pytest.mark.parametrize(
    "timing",
    [
        {"effectiveInstant": "2024-03-02T03:00:00.000-05:00"},
        {"effectivePeriod": period(23, 24)},
        {"effectiveDateTime": "2024-03-02T08:00:00Z"},
        {"effectiveDateTime": "2024-03-01"},
        {"issued": at(2)},
    ],
)
def test_time_in_any_form(timing):
    given = observation("2524-7", 3, **{"effectiveDateTime": None} | timing)
    assert feature("lactate_max", given) == 3


def test_nothing_after_hour_24_counts():
    late = observation("2524-7", 9, effectiveDateTime="2024-03-02T03:00:01-05:00")
    crossing = observation("2524-7", 8, effectiveDateTime=None, effectivePeriod=period(23, 25))
    assert read(late, crossing) == ({}, [])


def test_day_one_is_24_hours_across_a_clock_change():
    stay = icu_encounter(period={"start": "2024-03-09T12:00:00"})
    times = ["2024-03-10T13:00:00", "2024-03-10T13:01:00"]
    given = [observation("2524-7", n, effectiveDateTime=time) for n, time in enumerate(times, 1)]
    chart = chart_of(stay, *given, site=Site(time_zone="America/New_York"))
    assert chart.stay.due == datetime.fromisoformat("2024-03-10T17:00:00Z")
    assert [reading.value for reading in chart.readings[Variable.LACTATE]] == [1]


def test_time_with_no_zone_is_never_guessed():
    near = observation("2524-7", 9, effectiveDateTime="2024-03-02T07:00:00")
    assert "site.time_zone" in chart_of(near).unreadable
    assert read(observation("2524-7", 9, effectiveDateTime="2021-03-02T07:00:00")) == ({}, [])


def test_correction_replaces_its_original():
    original = observation("2524-7", 21, status="final")
    first = observation("2524-7", 12, status="corrected", issued=at(2))
    second = observation("2524-7", 2.1, status="corrected", issued=at(30))
    assert read(second, original, first) == ({"lactate": [2.1]}, [DropReason.REPLACED] * 2)


def test_correction_leaves_another_instrument_alone():
    cuff, line = observation("76534-7", 110), observation("76215-3", 90, status="amended")
    assert read(cuff, line)[0] == {"systolic": [90, 110]}


@pytest.mark.parametrize("order", [1, -1])
def test_newest_version_wins_in_any_order(order):
    versions = [observation("2524-7", v, id="x", meta={"versionId": str(v)}) for v in (9, 10)]
    assert read(*versions[::order])[0] == {"lactate": [10]}
    copies = [observation("2524-7", 9, id="x", status=s) for s in ("final", "entered-in-error")]
    assert read(*copies[::order])[0] == {}


@pytest.mark.parametrize("subject", ["Patient/p2", "Patient/p11", "Group/p1", "urn:uuid:p2", ""])
def test_someone_elses_data_is_never_used(subject):
    assert read(observation("2524-7", 9, subject=ref(subject))) == ({}, [])


@pytest.mark.parametrize(("sample", "kept"), [("ART.", {"pao2": [80]}), ("VEN.", {})])
def test_gas_is_arterial_by_the_row_on_its_specimen(sample, kept):
    gas = observation(coded(LAB, "50821"), 80, specimen=ref("Specimen/1"))
    kind = observation(coded(LAB, "52033"), sample, specimen=ref("Specimen/1"))
    other = observation(coded(LAB, "52033"), "ART.", specimen=ref("Specimen/2"))
    assert read(gas, kind, other)[0] == kept


def test_gas_is_arterial_by_its_specimen_and_pairs_with_fio2():
    specimen = resource("Specimen", id="s", type=coded(SNOMED, "122552005"))
    gas = observation("11556-8", 80, "mm[Hg]", hour=3, specimen=ref("Specimen/s"))
    assert feature("pf_ratio_min", specimen, gas, observation("3150-0", 0.5)) == 160


def urine(volume, start, end):
    timing = {"effectiveDateTime": None, "effectivePeriod": period(start, end)}
    return observation("9187-6", volume, "mL", **timing)


@pytest.mark.parametrize(
    "totals",
    [
        [],
        [observation("9192-6", 300, "mL", hour=23)],
        [urine(300, 0, 3)],
        [urine(200, 0, 2), urine(300, 0, 3)],
        [urine(2000, -21, 3)],
        [urine(900, 24, 30)],
        [observation(coded(LOINC, "9187-6", "Cumulative urine"), 300, "mL", hour=3)],
    ],
)
def test_urine_totals_do_not_count_twice(totals):
    hourly = [observation("9187-6", 100, "mL", hour=hour) for hour in (1, 2, 3)]
    assert feature("urine_ml", *hourly, *totals) == 300


def test_urine_from_two_drains_and_adjoining_periods_adds_up():
    drains = [observation(coded(URLS["mimic-item"][0], c), 50, "ml") for c in ("226564", "226565")]
    assert feature("urine_ml", *drains, urine(70, 1, 2), urine(70, 2, 3)) == 240


def test_activity_from_a_finding_a_word_or_a_mobility_level():
    chart = URLS["mimic-chart"][0]
    assert feature("bedbound", observation(coded(SNOMED, "160685001"))) == 1
    assert feature("bedbound", observation(coded(chart, "224084"), "Bed as Chair")) == 0
    assert feature("bedbound", observation(coded(chart, "229321"), 2)) == 1
    assert feature("bedbound", observation(coded(chart, "224084"), "Unable to walk")) is None


@pytest.mark.parametrize("as_component", [False, True])
def test_a_verbal_response_that_is_absent_is_estimated_not_taken_as_normal(as_component):
    absent = {"code": coded(LOINC, "9270-0"), "dataAbsentReason": coded("urn:x", "not-applicable")}
    verbal = (
        observation("35088-4", component=[absent]) if as_component else observation("") | absent
    )
    chart = chart_of(observation("9267-6", 1), observation("9268-4", 1), verbal)
    assert day_features(chart)["gcs_min"].value == 3
