"""A row that is used is understood whole: no element changes its meaning unnoticed."""

import json

import pytest

from fhir_mapping import read_charts
from fhir_mapping.site import Site
from fhir_mapping.stays.find import StayIssueCause, find_stays, stay_issues
from scoring.features import day_features
from tests import resources as r
from tests.resources import SNOMED, assessment_of, at, chart_of, coded, observation, ref, resource

MODIFIED = {"modifierExtension": [{"url": "urn:example:meaning", "valueBoolean": True}]}
UNTIMED = {"effectiveDateTime": None}
ERROR = {"status": "entered-in-error"}
DNR = coded(SNOMED, "304253006")


def lactate(value, **fields):
    return observation("2524-7", value, "mmol/L", **fields)


def feature(name, *resources):
    found = day_features(chart_of(*resources)).get(name)
    return found and found.value


def unread(*resources):
    return {row.concept for row in chart_of(*resources).unread if row.resource}


def specimen(**fields):
    return resource("Specimen", id="s", **fields)


def given(hour=2, **fields):
    usual = {"status": "completed", "medicationCodeableConcept": {"text": "Norepinephrine"}}
    return resource("MedicationAdministration", **usual | {"effectiveDateTime": at(hour)} | fields)


def circulation(*resources):
    sofa = assessment_of(observation("29463-7", 80, "kg"), *resources).sofa
    return sofa.parts["circulation"], any(
        row.concept == "norepinephrine" for row in (sofa.doubt.unread if sofa.doubt else ())
    )


@pytest.mark.parametrize(
    "rows",
    [
        [lactate(9, **MODIFIED)],
        [lactate(9, implicitRules="urn:example:rules")],
        [observation("24338-6", component=[lactate(9, **MODIFIED)])],
        [lactate(9, id="m"), observation("24338-6", hasMember=[ref("Observation/m")], **MODIFIED)],
        [lactate(9, specimen=ref("Specimen/s")), specimen(**MODIFIED)],
        [lactate(9, specimen=ref("Specimen/s")), specimen(status="unsatisfactory")],
        [lactate(9, effectiveTiming={"event": [at(2)]}, **UNTIMED)],
        [lactate(9, focus=[{"display": "Donor"}])],
        [lactate(9, encounter=ref("Encounter/e1"), **UNTIMED)],
        [lactate(None, interpretation=[coded("urn:x", "HH")])],
        [lactate(None, valueTime="09:00:00")],
    ],
)
def test_a_lactate_that_is_not_understood_whole_is_in_doubt(rows):
    grace, plain = assessment_of(*rows).grace_icu, assessment_of().grace_icu
    assert grace.risk == plain.risk
    assert grace.doubt.high > assessment_of(lactate(9)).grace_icu.risk
    assert "lactate" in unread(*rows)


@pytest.mark.parametrize(
    ("entry", "concept"),
    [
        (r.procedure("40617009", 1, 9, **MODIFIED), "airway"),
        (r.once("112798008", 1, outcome=coded(SNOMED, "385671000", "Unsuccessful")), "airway"),
        (r.device("Endotracheal tube", 3) | MODIFIED, "airway"),
        (given(dosage={"rateQuantity": r.quantity(0.3, "ug/kg/min")} | MODIFIED), "norepinephrine"),
        (given(effectiveDateTime=None, context=ref("Encounter/e1")), "norepinephrine"),
        (resource("Condition", code=coded(r.ICD10, "C78.7"), **MODIFIED), "diagnosis"),
        (r.order(DNR, 2, **MODIFIED), "code_status"),
        (r.order(DNR, 2, asNeededBoolean=True), "code_status"),
    ],
)
def test_the_same_holds_for_every_kind_of_entry(entry, concept):
    chart = chart_of(entry)
    assert concept in unread(entry)
    assert not (chart.ventilation or chart.infusions or chart.diagnoses)


@pytest.mark.parametrize(
    "entry",
    [
        r.once("112798008", 1, outcome=coded(SNOMED, "385669000")),
        r.order(DNR, 2, asNeededBoolean=False),
        r.order("Chest X-ray", 2, **MODIFIED),
        lactate(9, hour=40, **MODIFIED),
        lactate(9, focus=[ref("Patient/p1")]),
        lactate(9, encounter=ref("Encounter/another"), **UNTIMED),
        resource("Condition", code=coded(r.ICD10, "I10"), **MODIFIED),
    ],
)
def test_what_cannot_matter_leaves_no_doubt(entry):
    assert unread(entry) == set()


def test_a_patient_or_a_stay_that_is_not_understood_whole_is_not_scored():
    assert "Patient.modifierExtension" in chart_of(r.patient(**MODIFIED)).unreadable
    record = r.record_of(r.patient(), r.icu_encounter(**MODIFIED))
    assert find_stays(record, Site()) == []
    [issue] = stay_issues(record, Site())
    assert (issue.cause, "modifierExtension" in issue.message) == (StayIssueCause.UNTIMED, True)


def numbered(value, **fields):
    return lactate(value, identifier=[{"system": "urn:example:lab", "value": "7"}], **fields)


def written(hour):
    return {"meta": {"lastUpdated": at(hour)}}


@pytest.mark.parametrize(
    ("rows", "highest", "in_doubt"),
    [
        ([numbered(14), numbered(14, **ERROR)], None, False),
        ([numbered(14, **ERROR), numbered(14)], None, False),
        ([numbered(14), numbered(14, **ERROR), numbered(1.4)], 1.4, False),
        ([numbered(14, hour=5), numbered(14, **ERROR)], 14, False),
        ([numbered(14, **written(5)), numbered(14, **ERROR, **written(4))], 14, False),
        ([numbered(14), numbered(14, **ERROR) | {"code": coded(r.LOINC, "2823-3")}], 14, False),
        ([numbered(14), numbered(None, **ERROR)], None, True),
        ([numbered(14), numbered(None, **ERROR, **UNTIMED) | {"code": {}}], None, True),
    ],
)
def test_a_retraction_under_a_new_id_withdraws_its_twin(tmp_path, rows, highest, in_doubt):
    everything = [r.patient(), r.icu_encounter(end=50), *rows]
    (tmp_path / "export.ndjson").write_text("\n".join(map(json.dumps, everything)))
    [[chart]] = read_charts(tmp_path, Site(), r.START)
    found = day_features(chart).get("lactate_max")
    assert (found and found.value) == highest
    assert any(row.concept == "lactate" for row in chart.unread) == in_doubt


def test_an_order_is_withdrawn_in_the_same_way():
    order = r.order(DNR, 2, identifier=[{"value": "7"}])
    assert chart_of(order, order | {"id": "again"} | ERROR).code_status == ()


def test_what_a_history_shows_deleted_is_not_read():
    history = r.bundle(r.patient(), r.icu_encounter(end=50), lactate(9, id="7"), type="history")
    history["entry"].insert(0, {"request": {"method": "DELETE", "url": "Observation/7"}})
    [[chart]] = read_charts(history, Site(), r.START)
    assert chart.readings == {}


@pytest.mark.parametrize(
    ("fields", "lowest", "in_doubt"),
    [
        ({"bodySite": coded(SNOMED, "81040000")}, None, False),
        ({"bodySite": {"text": "Pulmonary artery"}}, None, False),
        ({"method": {"text": "Swan-Ganz catheter"}}, None, False),
        ({"focus": [ref("Patient/newborn")]}, None, False),
        ({"focus": [ref("RelatedPerson/p1")]}, None, False),
        ({"focus": [ref("Device/pump")]}, None, True),
        ({"bodySite": coded("urn:example:sites", "17")}, None, True),
        ({"bodySite": coded(SNOMED, "368208006")}, 60, False),
        ({"bodySite": {"text": "Right radial artery"}, "method": {"text": "Invasive"}}, 60, False),
    ],
)
def test_a_pressure_is_the_patients_and_systemic(fields, lowest, in_doubt):
    for row in (r.blood_pressure(60, 30, **fields), observation("8480-6", 60, "mm[Hg]", **fields)):
        assert (feature("systolic_min", row), "systolic" in unread(row)) == (lowest, in_doubt)


def test_a_site_maps_its_own_body_sites(tmp_path):
    (tmp_path / "map.csv").write_text("system,code,concept\nurn:example:sites,17,blood_pressure")
    row = r.blood_pressure(60, 30, bodySite=coded("urn:example:sites", "17"))
    chart = chart_of(row, site=Site(code_map=tmp_path / "map.csv"))
    assert day_features(chart)["systolic_min"].value == 60


def test_a_skin_temperature_is_no_body_temperature():
    skin = {"system": "urn:iso:std:iso:11073:10101", "code": "150388"}
    both = {"coding": [*coded(r.LOINC, "8310-5")["coding"], skin]}
    assert feature("temperature_min", observation(both, 33, "Cel")) is None
    for site, lowest in (("Skin", None), ("Great toe", None), ("Pulmonary artery", 33)):
        row = observation("8310-5", 33, "Cel", bodySite={"text": site})
        assert feature("temperature_min", row) == lowest


@pytest.mark.parametrize(
    ("fields", "highest"),
    [
        ({"collection": {"collectedDateTime": at(3)}}, 8),
        ({"collection": {"collectedPeriod": r.period(3, 3.1)}}, 8),
        ({"receivedTime": at(3)}, 8),
        ({"collection": {"collectedDateTime": at(30)}}, None),
    ],
)
@pytest.mark.parametrize("issued", [None, at(31)])
def test_a_result_is_timed_by_its_specimen(fields, highest, issued):
    row = lactate(8, specimen=ref("Specimen/s"), issued=issued, **UNTIMED)
    assert feature("lactate_max", row, specimen(**fields)) == highest


def test_an_untimed_gcs_of_this_stay_may_be_the_lowest():
    row = observation("9269-2", 3, encounter=ref("Encounter/e1"), **UNTIMED)
    assert assessment_of(row).grace_icu.status == "insufficient-data"


def test_an_order_is_timed_by_its_schedule():
    ended = {"repeat": {"boundsPeriod": r.period(2, 5)}}
    assert (
        assessment_of(r.order(DNR, 2, occurrenceTiming=ended)).grace_icu.inputs["code_status"].value
        == 0
    )


def bag(mg, ml, *others):
    def part(name, amount, per):
        strength = {"numerator": amount, "denominator": r.quantity(per, "mL")}
        return {"itemCodeableConcept": {"text": name}, "strength": strength}

    parts = [part("norepinephrine", r.quantity(mg, "mg"), ml)]
    parts += [part("Dextrose 5% in Water", r.quantity(volume, "mL"), volume) for volume in others]
    return {
        "contained": [{"resourceType": "Medication", "id": "m", "ingredient": parts}],
        "medicationCodeableConcept": None,
        "medicationReference": ref("#m"),
    }


PUMP = {"dose": r.quantity(250, "mL"), "rateQuantity": r.quantity(45, "mL/h")}
AMOUNT = {"dose": r.quantity(1.44, "mg")}


@pytest.mark.parametrize(
    "entry",
    [
        given(dosage={"text": "0.3 mcg/kg/min IV"}),
        given(dosage={"text": "24 µg/min (45 mL/hr)"}),
        given(dosage=PUMP, **bag(8, 250, 250)),
        given(dosage=AMOUNT, effectiveDateTime=None, effectivePeriod=r.period(2, 3)),
    ],
)
def test_a_rate_is_worked_out_from_wherever_it_is_kept(entry):
    [infusion] = chart_of(observation("29463-7", 80, "kg"), entry).infusions
    assert infusion.rate_ug_kg_min == 0.3
    assert circulation(entry) == (4, False)


@pytest.mark.parametrize(
    "entries",
    [
        [given(hour, dosage=AMOUNT) for hour in (2, 3, 4)],
        [given(dosage={"text": "0.05-0.5 mcg/kg/min, titrate to MAP"})],
        [given(dosage=AMOUNT | {"method": {"text": "Continuous infusion"}})],
        [given(dosage=PUMP, **bag(1, 1))],
        [given(dosage=PUMP, **bag(4, 4, 250))],
    ],
)
def test_an_infusion_whose_rate_is_not_certain_is_in_doubt(entries):
    assert circulation(*entries) == (3, True)


@pytest.mark.parametrize(
    "entries",
    [
        [given(dosage=AMOUNT)],
        [given(2 + n / 20, dosage=AMOUNT) for n in range(5)],
        [given(hour, dosage=AMOUNT | {"method": {"text": "IV push"}}) for hour in (2, 3, 4)],
    ],
)
def test_boluses_are_no_infusion(entries):
    assert circulation(*entries) == (0, False)


def urine(volume, start, end, **fields):
    return (
        observation("9187-6", volume, "mL", effectivePeriod=r.period(start, end), **UNTIMED)
        | fields
    )


def test_urine_over_a_period_that_crosses_the_end_of_the_day_is_shared_out():
    rows = [urine(180, 0, 3), urine(1440, 3, 27)]
    assert feature("urine_ml", *rows) == 1440
    assert (assessment_of(*rows).sofa.parts["kidney"], unread(*rows)) == (0, set())


def test_urine_for_a_few_hours_alone_leaves_the_day_in_doubt():
    assert unread(urine(180, 0, 3)) == {"urine"}


def test_a_days_total_outweighs_the_one_void_that_was_charted():
    rows = [observation("9187-6", 150, "mL", 5), observation("9192-6", 1800, "mL", 24)]
    assert assessment_of(*rows).saps_ii.parts["urine"] == 0


@pytest.mark.parametrize(
    "which",
    [
        lambda side: {"bodySite": {"text": f"{side} kidney"}},
        lambda side: {"focus": [ref(f"Device/{side}")]},
        lambda side: {"code": coded(r.LOINC, "9187-6") | {"text": f"{side} nephrostomy"}},
    ],
)
def test_two_drains_charted_at_the_same_times_both_count(which):
    sides = [which("Left"), which("Right")]
    assert feature("urine_ml", *(observation("9187-6", 50, "mL") | side for side in sides)) == 100
    assert feature("urine_ml", *(urine(400, 0, 24, **side) for side in sides)) == 800
    assert feature("urine_ml", urine(400, 0, 24), urine(300, 0, 24)) == 700


def test_an_export_keeps_the_infusions_that_show_a_vasopressor_would_be_seen():
    rate = {"rateQuantity": r.quantity(20, "ug/kg/min")}
    propofol = given(id="p", medicationCodeableConcept={"text": "Propofol"}, dosage=rate)
    export = r.bundle(r.patient(), r.icu_encounter(end=50), propofol)
    [[chart]] = read_charts(export, Site(), r.START)
    assert chart.confirmed == {"vasopressors": "MedicationAdministration/p"}
