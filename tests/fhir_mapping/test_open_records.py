"""The real MIMIC-IV demo on FHIR, and the public samples, under default settings."""

import gzip
import json
import re
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import chain
from statistics import fmean

import pytest

from fhir_mapping.chart.build import build_chart
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays, stay_issues
from scoring.assessment import Status
from scoring.assessor import NoNoteModel
from scoring.builder import CONTRADICTED
from scoring.errors import InputError
from scoring.features import day_features
from scoring.models import load_assessor
from tests.parts import open_data
from tests.resources import read_records

pytestmark = pytest.mark.integration

SITE = Site()
HOUR = timedelta(hours=1)
# mimic-code's items and limits, with the emergency department's LOINC codes.
VITALS = {
    "heart_rate": ({"220045", "8867-4"}, 0, 300),
    "respiratory_rate": ({"220210", "224690", "9279-1"}, 0, 70),
    "systolic": ({"220050", "220179", "225309", "224167", "227243", "8480-6"}, 0, 400),
    "temperature": ({"223761", "223762", "8310-5"}, 10, 50),
}


def raw(name, containing=b""):
    with gzip.open(open_data("mimic-iv-fhir-demo") / "fhir" / f"Mimic{name}.ndjson.gz") as file:
        yield from map(json.loads, filter(re.compile(containing).search, file))


def span(encounter):
    return tuple(datetime.fromisoformat(encounter["period"][edge]) for edge in ("start", "end"))


@pytest.fixture(scope="module")
def charts():
    problems, found = [], []
    for record in read_records([open_data("mimic-iv-fhir-demo") / "fhir"], SITE, problems):
        problems += stay_issues(record, SITE)
        found += [build_chart(record, stay, SITE) for stay in find_stays(record, SITE)]
    assert problems == []
    return found


@pytest.fixture(scope="module")
def assessments(charts):
    assessor = load_assessor(None, NoNoteModel("none is set"))
    return [assessor.assess(chart) for chart in charts]


def test_140_icu_encounters_make_136_stays(charts):
    encounters = list(raw("EncounterICU"))
    assert (len(encounters), len(charts)) == (140, 136)
    for encounter in encounters:
        start, end = span(encounter)
        [stay] = [
            chart.stay
            for chart in charts
            if encounter["id"] in chart.stay.encounters
            and chart.stay.start <= start <= chart.stay.end
        ]
        assert end <= stay.end


def test_most_stays_are_scored(assessments):
    assert sum(found.plos.status is Status.SCORED for found in assessments) >= 100
    assert sum(found.grace_icu.status is Status.SCORED for found in assessments) >= 38


def test_every_reason_for_no_score_is_true(assessments):
    icu = {encounter["id"]: encounter for encounter in raw("EncounterICU")}
    admissions = {f"Encounter/{encounter['id']}": encounter for encounter in raw("Encounter")}
    born = {person["id"]: person["birthDate"] for person in raw("Patient")}
    for found in assessments:
        own = icu[found.stay.encounter]
        start, admission = span(own)[0], admissions[own["partOf"]["reference"]]
        siblings = sorted(span(other) for other in icu.values() if other["partOf"] == own["partOf"])
        end = start
        for began, ended in siblings:
            end = ended if start <= began < end + 6 * HOUR else end
        birth = born[found.stay.patient]
        truths = {
            "the ICU stay ended within 24 h": end - start < 24 * HOUR,
            "under 65": f"{int(birth[:4]) + 65}{birth[4:]}" > own["period"]["start"][:10],
            "an elective admission": admission["priority"]["coding"][0]["code"] == "EL"
            or admission["class"]["code"] == "SS",
            "not the first ICU stay of this admission": siblings[0][0] < start,
        }
        if found.grace_icu.status is Status.SCORED:
            assert not any(truths.values())
        else:
            assert truths[found.grace_icu.reason]
        assert found.plos.status is Status.SCORED or truths[found.plos.reason]


def test_vital_signs_agree_with_a_separate_calculation(charts):
    measured = defaultdict(set)
    wanted = "|".join(f'"{code}"' for codes, _, _ in VITALS.values() for code in codes).encode()
    for row in chain(raw("ObservationChartevents", wanted), raw("ObservationVitalSignsED")):
        for part in (row, *row.get("component", ())):
            code, given = part["code"]["coding"][0]["code"], part.get("valueQuantity")
            for name, (codes, low, high) in VITALS.items():
                if given and code in codes:
                    value = (given["value"] - 32) / 1.8 if "F" in given["code"] else given["value"]
                    if low < value < high:
                        time = datetime.fromisoformat(row["effectiveDateTime"])
                        measured[row["subject"]["reference"], name].add((time, round(value, 4)))
    compared = 0
    for chart in charts:
        features, start = day_features(chart), chart.stay.start
        for name in VITALS:
            rows = measured[f"Patient/{chart.stay.patient}", name]
            if any((row.concept, row.why) == (name, CONTRADICTED) for row in chart.dropped):
                continue
            if day := [value for time, value in rows if -6 * HOUR <= time - start <= 24 * HOUR]:
                assert features[f"{name}_mean"].value == pytest.approx(fmean(day))
                compared += 1
            else:
                assert f"{name}_mean" not in features
    assert compared > 500


def test_syntheas_icu_stays_are_found_and_no_others():
    synthea, problems = open_data("samples") / "synthea", []
    found = {
        record.patient_id: build_chart(record, stay, SITE)
        for record in read_records([synthea], SITE, problems)
        for stay in find_stays(record, SITE)
    }
    assert set(found) == {path.name.split(".")[0] for path in (synthea / "bundles-icu").iterdir()}
    assert sum(bool(chart.ventilation) for chart in found.values()) == 4
    assert problems == []


def test_every_sample_is_read_or_refused_in_one_line():
    samples, refused = open_data("samples"), set()
    paths = [path for path in samples.rglob("*") if path.is_file()]
    for path in (path for path in paths if not path.parent.name.startswith("bundles-i")):
        problems = []
        try:
            for record in read_records([path], SITE, problems, keep_unmapped=True):
                for stay in find_stays(record, SITE):
                    build_chart(record, stay, SITE)
        except InputError as error:
            assert str(error).startswith(str(path))
            refused.add(path)
        assert not any("cannot be read" in problem for problem in problems), problems
    examples = set(samples.glob("hl7-examples/*/*.json"))
    assert len(examples) > 400
    assert {path.name for path in refused & examples} <= {"package.json"}
