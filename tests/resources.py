"""Small builders of synthetic FHIR resources, as dicts, and the way from them to a chart."""

import json
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count

from fhir_mapping import read_charts
from fhir_mapping.chart.build import build_chart
from fhir_mapping.r4.decoding import decode
from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from fhir_mapping.terminology.concepts import URLS
from scoring.assessor import NoNoteModel
from scoring.models import load_assessor

LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
UCUM, ICD10 = "http://unitsofmeasure.org", "http://hl7.org/fhir/sid/icd-10-cm"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
ROLE = "http://terminology.hl7.org/CodeSystem/v3-RoleCode"
ACT = "http://terminology.hl7.org/CodeSystem/v3-ActCode"
CATEGORY = "http://terminology.hl7.org/CodeSystem/observation-category"
START = datetime(2024, 3, 1, 8, tzinfo=UTC)

_ids = count(1)


def at(hours, start=START):
    """A FHIR time, in hours from ICU admission."""
    return (start + timedelta(hours=hours)).isoformat()


def period(start, end=None):
    return {"start": at(start)} | ({} if end is None else {"end": at(end)})


def coded(system, code, display=None):
    return {
        "coding": [{"system": system, "code": code} | ({"display": display} if display else {})]
    }


def ref(reference):
    return {"reference": reference}


def quantity(value, unit=None):
    return {"value": value} | ({"unit": unit, "system": UCUM, "code": unit} if unit else {})


def resource(kind, **fields):
    """About Patient/p1. A field given as None is left out."""
    fields = {"resourceType": kind, "id": f"r{next(_ids)}", "subject": ref("Patient/p1")} | fields
    return {name: value for name, value in fields.items() if value is not None}


def patient(**fields):
    usual = {"id": "p1", "subject": None, "gender": "female", "birthDate": "1944-01-15"}
    return resource("Patient", **usual | fields)


def location(location_id, role=None, **fields):
    types = [coded(ROLE, role)] if role else None
    return resource("Location", **{"id": location_id, "subject": None, "type": types} | fields)


def encounter(encounter_id, start, end=None, **fields):
    usual = {
        "id": encounter_id,
        "status": "in-progress" if end is None else "finished",
        "class": {"system": ACT, "code": "IMP"},
        "period": period(start, end),
    }
    return resource("Encounter", **usual | fields)


def icu_encounter(encounter_id="e1", start=0, end=None, **fields):
    return encounter(encounter_id, start, end, **{"type": [coded(SNOMED, "305351004")]} | fields)


def observation(code, value=None, unit=None, hour=1, **fields):
    """`code` is a LOINC code or a CodeableConcept; `value` a number, text or CodeableConcept."""
    usual = {
        "status": "final",
        "code": coded(LOINC, code) if isinstance(code, str) else code,
        "effectiveDateTime": at(hour),
    }
    if isinstance(value, str):
        usual["valueString"] = value
    elif isinstance(value, dict):
        usual["valueCodeableConcept"] = value
    elif value is not None:
        usual["valueQuantity"] = quantity(value, unit)
    return resource("Observation", **usual | fields)


def blood_pressure(systolic, diastolic, hour=1, **fields):
    parts = [
        {"code": coded(LOINC, code), "valueQuantity": quantity(value, "mm[Hg]")}
        for code, value in (("8480-6", systolic), ("8462-4", diastolic))
    ]
    return observation("85354-9", hour=hour, component=parts, **fields)


def vitals(hour=1):
    """The least that GRACE-ICU needs."""
    return [
        observation("8867-4", 90, "/min", hour),
        blood_pressure(120, 70, hour),
        observation("9279-1", 20, "/min", hour),
        observation("8310-5", 37, "Cel", hour),
        observation("9269-2", 14, "{score}", hour),
    ]


def bundle(*resources, **fields):
    entries = [{"resource": entry} for entry in resources]
    usual = {"resourceType": "Bundle", "type": "collection", "timestamp": at(24 * 365)}
    whole = usual | {"entry": entries} | fields
    return {name: value for name, value in whole.items() if value is not None}


def record_of(*resources, patient_id="p1"):
    record = Record(patient_id)
    record.add(decode(json.dumps(bundle(*resources)).encode()))
    return record


def chart_of(*resources, site=None, report=None):
    """The last stay's chart. A Patient and an ICU Encounter are supplied unless given.

    By default the site has declared its sources, so that what is not charted is absent.
    """
    given = {entry["resourceType"] for entry in resources}
    usual = [r for r in (patient(), icu_encounter()) if r["resourceType"] not in given]
    record, site = record_of(*usual, *resources), site or Site(unsupplied=())
    return build_chart(
        record, find_stays(record, site)[-1], site, report, START + timedelta(days=365)
    )


def read_records(paths, site, problems=None, **options):
    """Each patient's record in some files. Their problems are added to `problems`, as text."""
    report = (lambda problem: None) if problems is None else lambda p: problems.append(str(p))
    return (each.record for each in read_charts(paths, site, START, report, **options))


def ordinary_day():
    """A 24 h chart with enough for every score: GCS 15 at hour 6, and a risk of about 5 %."""
    signs = [row for hour in (1, 6, 12, 18, 23) for row in vitals(hour)[:-1]]
    tests = {"3094-0": 18, "6690-2": 9, "2823-3": 4, "2951-2": 140, "1963-8": 24, "777-3": 220}
    return [
        *signs,
        *(observation(code, value, hour=2) for code, value in tests.items()),
        observation("9269-2", 15, hour=6),
    ]


def assessment_of(*resources, entered=None, **options):
    """The scores of an ordinary day to which these resources are added, with no note model."""
    return _assessor().assess(chart_of(*ordinary_day(), *resources, **options), entered)


@cache
def _assessor():
    return load_assessor(None, NoNoteModel("it is turned off"))


def gcs(hour, eye=None, verbal=None, motor=None, total=None):
    """The rows of one assessment."""
    rows = {"9267-6": eye, "9270-0": verbal, "9268-4": motor, "9269-2": total}
    return [
        observation(code, value, hour=hour) for code, value in rows.items() if value is not None
    ]


def device(text, hour):
    return observation(coded(URLS["mimic-chart"][0], "226732"), text, hour=hour)


def mode(text, hour):
    return observation("20124-4", text, hour=hour)


def order(code, hour, **fields):
    """`code` is a CodeableConcept, or the order's name."""
    code = {"text": code} if isinstance(code, str) else code
    usual = {"status": "active", "intent": "order", "code": code, "authoredOn": at(hour)}
    return resource("ServiceRequest", **usual | fields)


def procedure(code, start, end=None, **fields):
    usual = {"status": "completed", "code": coded(SNOMED, code)}
    return resource("Procedure", **usual | {"performedPeriod": period(start, end)} | fields)


def once(code, hour, **fields):
    return procedure(code, hour, performedPeriod=None, performedDateTime=at(hour), **fields)
