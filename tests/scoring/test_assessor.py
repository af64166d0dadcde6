from dataclasses import dataclass

import msgspec
import pytest

from scoring.assessment import Assessment, Basis, Feature, NoteModelKind, NoteScore, Status
from scoring.assessor import NoNoteModel
from scoring.chart import AdmissionType, Note, Section, Source
from scoring.errors import InputError, NoteModelError
from scoring.grace.model import PUBLISHED
from scoring.model_folder import ModelFile, write_model
from scoring.models import load_assessor
from scoring.summary import COLUMNS, as_json, as_row
from tests.charts import NORMAL, at, builder, stay

NO_NOTES = NoNoteModel("none is set")
LABS = {"sodium": 140, "potassium": 4, "bicarbonate": 24, "bun": 15, "wbc": 8}


@dataclass
class BrokenNotes:
    version: str = "broken"

    def score(self, note):
        raise NoteModelError("the note model did not answer in time")


def assess(chart, notes=NO_NOTES, **options):
    return load_assessor(None, notes).assess(chart.build(), **options)


def test_the_papers_worked_example():
    inputs = {
        "shock_index": 0.63,
        "code_status": 0,
        "bedbound": 1,
        "ventilation": 1,
        "lactate": 5.1,
        "charlson": 10,
        "respiratory_rate": 20.6,
        "temperature": 36.6,
        "gcs": 15,
        "braden": 10,
    }
    features = {name: Feature(value) for name, value in inputs.items()}
    score = PUBLISHED.score(features, NoteScore(NoteModelKind.GRACE_ICU, 0, 0.018))
    assert round(score.points, 2) == 79.90
    assert round(score.risk, 3) == 0.085
    assert round(score.structured_risk, 2) == 0.20
    assert sum(used.points for used in score.inputs.values()) == pytest.approx(score.points)


def test_shock_index_is_a_ratio_of_means_and_inputs_are_rounded_as_the_authors_did():
    vitals = {"heart_rate": {1: 60, 2: 120}, "systolic": {1: 180, 2: 90}, "temperature": 36.66}
    inputs = assess(builder(**NORMAL | vitals)).grace_icu.inputs
    assert (inputs["shock_index"].value, inputs["temperature"].value) == (0.67, 36.7)


def test_what_is_not_found_is_assumed_and_never_a_driver():
    score = assess(builder(**NORMAL)).grace_icu
    assert {name: used.value for name, used in score.inputs.items() if used.basis.assumed} == {
        "note_score": 1.5,
        "code_status": 0,
        "bedbound": 1,
        "lactate": 0,
        "braden": 14,
    }
    assert score.drivers == ()
    assert score.risk_range[0] < score.risk < score.risk_range[1]


def test_a_high_lactate_outranks_normal_vitals():
    assert assess(builder(**NORMAL, lactate=6)).grace_icu.drivers == ("lactate",)


def test_bradens_activity_stands_in_for_activity():
    assert assess(builder(**NORMAL, braden_activity=3)).grace_icu.inputs["bedbound"].value == 0


def test_an_unsupplied_source_takes_its_expected_value():
    chart = builder(**NORMAL)
    chart.unsupplied.add(Source.VENTILATION)
    ventilation = assess(chart).grace_icu.inputs["ventilation"]
    assert ventilation.basis is Basis.EXPECTED
    assert 0 < ventilation.value < 1


@pytest.mark.parametrize(
    "fields", [{"age": 64}, {"admission": AdmissionType.ELECTIVE}, {"first_in_admission": False}]
)
def test_outside_the_papers_cohort_only_grace_icu_is_withheld(fields):
    result = assess(builder(stay(**fields), **NORMAL, **LABS))
    assert result.grace_icu.status is Status.INELIGIBLE
    assert {result.plos.status, result.saps_ii.status, result.sofa.status} == {Status.SCORED}


@pytest.mark.parametrize(
    ("fields", "now", "status"),
    [
        ({}, at(23.9), Status.TOO_EARLY),
        ({}, at(24), Status.SCORED),
        ({"end": at(72)}, at(5), Status.TOO_EARLY),
        ({"end": at(23)}, at(99), Status.INELIGIBLE),
        ({"age": 17}, at(99), Status.INELIGIBLE),
        ({"age": None}, at(99), Status.INSUFFICIENT_DATA),
    ],
)
def test_who_is_scored(fields, now, status):
    chart = builder(stay(**fields), **NORMAL, **LABS)
    chart.read_at = now or chart.read_at
    result = assess(chart)
    assert {result.grace_icu.status, result.plos.status, result.sofa.status} == {status}


def test_missing_vital_signs_are_named():
    score = assess(builder(heart_rate=80, systolic=120, temperature=20)).grace_icu
    assert score.status is Status.INSUFFICIENT_DATA
    assert score.reason == "day 1 has no respiratory rate, no plausible temperature, no GCS"


def test_an_entered_gcs_completes_the_scores():
    chart = builder(**{name: value for name, value in NORMAL.items() if name != "gcs"})
    result = assess(chart, entered={"gcs_min": 7})
    assert result.grace_icu.inputs["gcs"].basis is Basis.ENTERED
    assert (result.saps_ii.parts["gcs"], result.sofa.parts["brain"]) == (13, 3)


def test_a_partial_read_gives_no_number():
    chart = builder(**NORMAL, **LABS)
    chart.unreadable = "Conditions could not be read"
    result = as_json(assess(chart))
    for name in ("grace_icu", "plos", "saps_ii", "sofa"):
        assert result[name] == {
            "status": "unavailable",
            "reason": chart.unreadable,
            "cause": "read_failed",
        }


def test_a_note_that_fails_is_never_taken_for_no_note():
    slow, unfetched = builder(**NORMAL), builder(**NORMAL)
    slow.note = Note({Section.CHIEF_COMPLAINT: "dyspnoea"})
    unfetched.note_unreadable = "the note could not be fetched"
    for chart in (slow, unfetched):
        assert assess(chart, BrokenNotes()).grace_icu.status is Status.UNAVAILABLE
        assert assess(chart).grace_icu.note.model is NoteModelKind.NONE


def test_an_assessment_survives_json_and_fills_a_row():
    result = assess(builder(**NORMAL, **LABS, lactate=3))
    assert msgspec.json.decode(msgspec.json.encode(result), type=Assessment) == result
    row = as_row(result)
    assert list(row) == list(COLUMNS)
    assert (row["lactate"], row["grace_icu_status"]) == (3, "scored")


@pytest.mark.parametrize(
    ("file", "model", "complaint"),
    [
        ({"features": ["frailty"]}, {}, "does not make: frailty"),
        ({"format": 99}, {}, "needs a newer icu-risk"),
        ({}, {"note_version": "site-1234"}, "fitted with the note model site-1234"),
    ],
)
def test_a_model_folder_that_does_not_fit_is_refused(tmp_path, file, model, complaint):
    model = msgspec.structs.replace(PUBLISHED, **model)
    fields = {"features": [], "provenance": {}, "model": model} | file
    write_model(tmp_path / "grace_icu.json", ModelFile(**fields))
    with pytest.raises(InputError, match=complaint):
        load_assessor(tmp_path, NO_NOTES)
