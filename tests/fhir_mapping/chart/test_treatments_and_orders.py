import pytest

from fhir_mapping.chart.issues import DropReason, MappingReport
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.chart.medications import home_medications
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from fhir_mapping.terminology.concepts import URLS
from scoring.assessment import Basis
from scoring.chart import Airway, Section, Timing
from scoring.features import day_features
from tests.resources import (
    ICD10,
    LOINC,
    RXNORM,
    SNOMED,
    at,
    chart_of,
    coded,
    device,
    encounter,
    icu_encounter,
    observation,
    once,
    order,
    patient,
    period,
    procedure,
    quantity,
    record_of,
    ref,
    resource,
)

MIMIC = URLS["mimic-chart"][0]
DNR, FULL, CPR = (coded(SNOMED, code) for code in ("304253006", "304252001", "89666000"))
VENTILATOR, MASK, TUBE_IN, TUBE_OUT = "1258985005", "428311008", "112798008", "271280005"
EARLIER, NOW = ref("Encounter/old"), ref("Encounter/h")
VISITS = [
    encounter("old", -9000, -8900),
    encounter("h", -120),
    icu_encounter(partOf=NOW),
]


def value(name, *resources):
    found = day_features(chart_of(*VISITS, *resources)).get(name)
    return found and found.value


def consent(provision, **fields):
    usual = {
        "subject": None,
        "patient": ref("Patient/p1"),
        "status": "active",
        "dateTime": at(-900),
    }
    return resource("Consent", provision=provision, **usual | fields)


@pytest.mark.parametrize(
    ("given", "limited"),
    [
        ([order(DNR, -9000)], 1),
        ([order(DNR, -9000), order(FULL, 3)], 0),
        ([order(FULL, 3), order(DNR, 25)], 0),
        ([order({"text": "DNR/DNI"}, 1)], 1),
        ([order({"text": "DNR - OK to intubate"}, 1)], 1),
        ([order(coded(SNOMED, "304251008") | {"text": "DNR"}, 1)], 1),
        ([order(coded(LOINC, "81351-9", "DNR order"), 1)], None),
        ([order({"text": "Discuss DNR with family"}, 1)], None),
        ([order(DNR, 1, intent="proposal")], None),
        ([order(DNR, 1, status="draft")], None),
        ([order(DNR, 1, status="entered-in-error")], None),
        ([order(DNR, 1, status="revoked")], None),
        ([order(DNR, 1, status="revoked", occurrencePeriod=period(1, 9))], None),
        ([order(DNR, 1, status="revoked", occurrencePeriod=period(1, 90))], 1),
        ([order(DNR, 1, status="revoked", occurrencePeriod=period(1, 9000))], None),
        ([order(DNR, 1, status="revoked"), order(FULL, 60)], 1),
        ([order(DNR, -9000, status="completed")], None),
        ([order(DNR, 1, status="completed")], 1),
        ([order(CPR, 1)], None),
        ([order(CPR, 1, doNotPerform=True)], 1),
        ([order(DNR, 1, doNotPerform=True)], 1),
        ([order(coded(LOINC, "100822-6"), 1, orderDetail=[coded(LOINC, "LA33471-6")])], 1),
        ([consent(None, policyRule=DNR)], 1),
        ([order(coded(LOINC, "100822-6"), 1, doNotPerform=True)], 1),
        ([resource("Flag", status="active", code=DNR), order(FULL, -9000)], 1),
        ([resource("Flag", status="active", code=DNR), order(FULL, -100)], 0),
        ([consent({"type": "deny", "code": [CPR]})], 1),
        ([consent({"type": "deny", "code": [FULL]})], 1),
        ([consent({"type": "permit", "code": [CPR]})], 0),
        ([consent({"type": "permit", "code": [DNR]})], 1),
        ([consent({"type": "deny", "code": [DNR]})], None),
        ([consent({"type": "permit", "provision": [{"code": [CPR]}]})], 1),
        ([consent({"type": "deny", "code": [CPR], "period": period(-900, -800)})], None),
        ([consent({"type": "deny", "code": [CPR]}, status="rejected")], None),
        ([consent({"type": "deny"}, category=[coded(URLS["consent-category"][0], "dnr")])], 1),
        ([consent({"type": "deny"})], None),
        ([resource("Flag", status="active", code=DNR)], 1),
        ([resource("Flag", status="inactive", code=DNR)], None),
        ([observation(coded(SNOMED, "304251008"), DNR, hour=-100)], 1),
        ([observation(coded(SNOMED, "304251008"), DNR, hour=-8990, encounter=EARLIER)], None),
        ([observation(coded("urn:x", "cs"), DNR)], 1),
        ([observation(coded("urn:x", "cs"), coded(SNOMED, "133918004"))], 1),
        ([observation(coded("urn:x", "plan"), coded(SNOMED, "385763009"))], None),
        ([observation(DNR, valueBoolean=False)], None),
        ([observation("81351-9", coded(LOINC, "LA33-6"), hour=-9000)], 1),
        ([observation("81351-9", valueBoolean=False)], 0),
        ([observation("100822-6", coded(LOINC, "LA33471-6"))], 1),
        ([observation("75787-2", "No")], 1),
        ([observation(coded(MIMIC, "223758"), "DNR / DNI")], 1),
        ([observation(coded(MIMIC, "223758"), "DNR / DNI", hour=-25)], None),
        ([observation(coded(MIMIC, "223758"), "Not DNR")], 0),
    ],
)
def test_code_status_at_hour_24(given, limited):
    assert value("code_status_limited", *given) == limited


def test_later_comfort_measures_withhold_cards_and_change_no_score():
    comfort = chart_of(order(coded(SNOMED, "133918004"), 60))
    assert comfort.comfort_care
    assert comfort.digest() == chart_of().digest()


def test_ohios_comfort_care_arrest_is_a_limit_and_not_comfort_care():
    chart = chart_of(order({"text": "DNR Comfort Care Arrest (DNRCC-A)"}, 1))
    assert (day_features(chart)["code_status_limited"].value, chart.comfort_care) == (1, False)


def peep(hour, level=5):
    return observation("20077-4", level, "cm[H2O]", hour=hour)


@pytest.mark.parametrize(
    ("given", "on_day_one", "at_hour_24"),
    [
        ([procedure(VENTILATOR, 2, 9)], 1, 0),
        ([procedure(VENTILATOR, 25, 40)], 0, 0),
        ([procedure(VENTILATOR, -100, status="in-progress")], 1, 1),
        ([once(VENTILATOR, -100, status="in-progress")], 1, 1),
        ([procedure(VENTILATOR, -3)], 1, 1),
        ([procedure(VENTILATOR, -9000)], 0, 0),
        ([once(VENTILATOR, -9000)], 0, 0),
        ([once(VENTILATOR, 3)], 1, 0),
        ([procedure(VENTILATOR, -8990, status="in-progress", encounter=EARLIER)], 0, 0),
        ([procedure(VENTILATOR, 2, 9, status="not-done")], 0, 0),
        ([once(TUBE_IN, -2)], 1, 1),
        ([once(TUBE_IN, -2), once(TUBE_OUT, 8)], 1, 0),
        ([once(TUBE_IN, -6), once(TUBE_OUT, -1)], 0, 0),
        ([once(TUBE_IN, -6), device("Nasal cannula", -1)], 0, 0),
        ([once(TUBE_IN, 1), procedure(VENTILATOR, 1, 9)], 1, 0),
        ([once(TUBE_IN, -110)], 0, 0),
        ([once(TUBE_IN, -20), once(TUBE_OUT, -20)], 0, 0),
        ([procedure(MASK, -110)], 0, 0),
        ([observation(coded(SNOMED, VENTILATOR), "weaned", hour=hour) for hour in (1, 4)], 0, 0),
        ([observation(coded(SNOMED, VENTILATOR), "Yes", hour=hour) for hour in (1, 4)], 1, 0),
        ([device("Endotracheal tube", 15), device("Endotracheal tube ", 22)], 1, 1),
        ([device("High flow nasal cannula", 1), device("High flow nasal cannula", 4)], 0, 0),
        ([peep(1), peep(4)], 1, 0),
        ([peep(1)], 0, 0),
        ([observation("20124-4", "Assist control")], 1, 0),
        ([observation(coded(SNOMED, "419991009"), hour=22)], 1, 1),
        ([peep(1, "N/A"), peep(4, "N/A")], 0, 0),
        ([observation("20124-4", "Room air", hour=hour) for hour in (1, 4)], 0, 0),
        (
            [
                observation(
                    "20124-4", "SIMV", effectiveDateTime=None, effectivePeriod=period(-9, 40)
                )
            ],
            1,
            1,
        ),
        ([peep(1, 0), peep(4, 0)], 0, 0),
        ([observation("20124-4", "Standby", hour=hour) for hour in (1, 4)], 0, 0),
        (
            [
                resource("Device", id="d", type=coded(SNOMED, "129121000")),
                resource(
                    "DeviceUseStatement",
                    status="active",
                    device=ref("Device/d"),
                    timingPeriod=period(-9000),
                ),
            ],
            1,
            1,
        ),
    ],
)
def test_ventilation(given, on_day_one, at_hour_24):
    found = value("ventilation", *given), value("ventilation_at_24h", *given)
    assert found == (on_day_one, at_hour_24)


def test_settings_do_not_turn_a_mask_into_a_tube():
    chart = chart_of(procedure(MASK, 0, 9), peep(1), peep(4))
    assert {episode.airway for episode in chart.ventilation} == {Airway.NON_INVASIVE}


def test_absent_source_is_assumed_unless_the_site_says_it_is_unknown():
    assert day_features(chart_of(site=Site()))["ventilation"].basis is Basis.ASSUMED
    assert "ventilation" not in day_features(chart_of(site=Site(unsupplied=["ventilation"])))


def test_crrt():
    assert value("crrt", procedure("714749008", -5, status="in-progress")) == 1


def infusion(name, rate, unit, hour=2, **fields):
    usual = {
        "status": "completed",
        "medicationCodeableConcept": name if isinstance(name, dict) else {"text": name},
        "effectiveDateTime": at(hour),
        "dosage": {"rateQuantity": quantity(rate, unit)} if unit else None,
    }
    return resource("MedicationAdministration", **usual | fields)


@pytest.mark.parametrize(
    ("given", "rate"),
    [
        (infusion(coded(RXNORM, "7512"), 0.1, "ug/kg/min"), 0.1),
        (infusion("Levophed 4 mg/250 mL", 8, "mcg/min"), 0.1),
        (infusion("Noradrenaline", 0.48, "mg/h"), 0.1),
        (infusion("Norepinephrine", 30, "mL/h"), None),
        (
            infusion(
                "Norepinephrine",
                None,
                None,
                dosage={"dose": quantity(0.2, "mcg/kg/min"), "rateQuantity": quantity(30, "mL/h")},
            ),
            0.2,
        ),
        (infusion("Norepinephrine", 30, "ug/kg/min"), None),
        (
            infusion(
                "",
                0.1,
                "ug/kg/min",
                medicationCodeableConcept=None,
                medicationReference=ref("#m"),
                contained=[resource("Medication", id="m", code=coded(RXNORM, "7512"))],
            ),
            0.1,
        ),
    ],
)
def test_vasopressor_rate(given, rate):
    weight = observation("29463-7", 80, "kg")
    assert value("norepinephrine", given, weight) == 1
    assert value("norepinephrine_rate_max", given, weight) == rate
    assert value("epinephrine", given, weight) == 0


@pytest.mark.parametrize(
    "given",
    [
        infusion("Epinephrine 1 mg", None, None),
        infusion("Epinephrine", None, None, dosage={"dose": quantity(10, "ug/kg")}),
        infusion("Bupivacaine-epinephrine", 8, "mL/h"),
        infusion("Phenylephrine 2.5 % Ophth Soln", None, None, status="in-progress"),
        infusion("Norepinephrine", 0.1, "ug/kg/min", status="not-done"),
        infusion("Norepinephrine", 0, "ug/kg/min"),
    ],
)
def test_not_a_vasopressor_infusion(given):
    assert value("vasopressor", given) == 0


def test_rate_entry_lasts_until_the_next():
    running, off = (infusion("Dopamine", r, "ug/kg/min", hour=h) for r, h in ((5, 21), (0, 23)))
    assert value("vasopressor_at_24h", running) == 1
    assert value("vasopressor_at_24h", running, off) == 0


def condition(code=None, category=None, **fields):
    kinds = [coded("http://terminology.hl7.org/CodeSystem/condition-category", category)]
    return resource(
        "Condition", code=code or coded(ICD10, "I50.9"), category=category and kinds, **fields
    )


@pytest.mark.parametrize(
    ("given", "timing"),
    [
        (condition(category="problem-list-item"), Timing.HISTORY),
        (condition(category="encounter-diagnosis", encounter=EARLIER), Timing.HISTORY),
        (condition(recordedDate="2019"), Timing.HISTORY),
        (condition(recordedDate=at(3), onsetDateTime="2019-05"), Timing.HISTORY),
        (condition(recordedDate=at(3), encounter=NOW), Timing.DAY_ONE),
        (condition(recordedDate="2024-03-01"), Timing.DAY_ONE),
        (condition(category="encounter-diagnosis", encounter=NOW), Timing.DISCHARGE),
        (condition(recordedDate="2024-03-02"), None),
        (condition(recordedDate=at(25), onsetDateTime="2019"), None),
        (condition(onsetDateTime=at(25), category="problem-list-item"), None),
        (condition(encounter=ref("Encounter/later")), None),
        (condition(encounter=ref("Encounter/not-sent")), None),
        (condition(verificationStatus=coded("urn:x", "refuted")), None),
        (condition(verificationStatus=coded("urn:x", "entered-in-error")), None),
    ],
)
def test_condition_timing(given, timing):
    chart = chart_of(*VISITS, encounter("later", 2000, 2100), given)
    assert [diagnosis.timing for diagnosis in chart.diagnoses] == ([timing] if timing else [])


def test_a_diagnosis_that_may_have_been_known_on_day_one_is_reported():
    report, unsure = (
        MappingReport(),
        (condition(encounter=NOW), condition(recordedDate="2024-03-02")),
    )
    chart_of(*VISITS, *unsure, report=report)
    assert [dropped.why for dropped in report.dropped] == [
        DropReason.DISCHARGE_CODE,
        DropReason.DATE_ONLY,
    ]


@pytest.mark.parametrize(
    ("code", "points"),
    [
        (coded(URLS["icd9"][0], "428.0"), 1),
        (coded(URLS["icd10"][1], "C78.7"), 6),
        (coded(SNOMED, "157141000119108"), 2),
        (coded(SNOMED, "423121009"), 6),
        (coded(SNOMED, "162573006", "Suspected lung cancer"), 0),
        (coded("urn:local", "I50.9"), 0),
        ({"coding": coded(SNOMED, "236423003")["coding"] + coded(ICD10, "N17.9")["coding"]}, 0),
    ],
)
def test_charlson_from_each_terminology(code, points):
    assert value("charlson_diseases", condition(code)) == points


def medications(*resources):
    record = record_of(patient(), *VISITS, *resources)
    [stay] = find_stays(record, Site())
    note = home_medications(Mapper(record, stay, Site(), MappingReport()))
    return note.sections[Section.MEDICATIONS]


def medication(kind, name, status="active", **fields):
    return resource(kind, status=status, medicationCodeableConcept={"text": name}, **fields)


def test_home_medications_from_statements():
    kind = "MedicationStatement"
    found = medications(
        medication(kind, "Warfarin"),
        medication(kind, "aspirin", "unknown", context=NOW),
        medication(kind, "Old list", "unknown", context=EARLIER),
        medication(kind, "Stopped", "stopped"),
        medication(kind, "Ended", effectivePeriod=period(-9000, -8000)),
        medication(kind, "Begun here", effectivePeriod=period(-5)),
        medication(kind, "Told on day 2", dateAsserted=at(30)),
        medication("MedicationRequest", "Prescribed", authoredOn=at(-9000)),
    )
    assert found == "aspirin, Warfarin"


def test_home_medications_from_requests():
    kind = "MedicationRequest"
    found = medications(
        resource("Medication", id="m", code=coded(RXNORM, "6809", "Metformin")),
        resource(kind, status="active", authoredOn="2023", medicationReference=ref("Medication/m")),
        medication(kind, "Reported", reportedBoolean=True, authoredOn=at(2), encounter=NOW),
        medication(kind, "Ward order", authoredOn=at(2), encounter=NOW),
        medication(kind, "Old drip", authoredOn=at(-9000), category=[coded("urn:x", "inpatient")]),
        medication(kind, "Finished", "completed", authoredOn=at(-9000)),
    )
    assert found == "Metformin, Reported"
