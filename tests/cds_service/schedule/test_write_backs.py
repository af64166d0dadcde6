"""What may be written to the EHR, and the record of what was."""

from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest

from cds_service.schedule import scheduler
from cds_service.store import SITE
from fhir_mapping.client.memory import memory_of
from fhir_mapping.client.profile import Vendor
from fhir_mapping.write_back.entries import VENDOR_RULES
from scoring.assessor import NoNoteModel
from tests import resources as fhir
from tests.cds_service.schedule.hospital import (
    COMFORT_CARE,
    admitted,
    lactate,
    order,
    percent,
    visit,
    watching,
)
from tests.vendors.plain import Plain, Reply, error

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("stage", "written"),
    [
        ({"mode": "silent"}, [[], []]),
        ({"mode": "pilot", "pilot": {"units": ["Surgical ICU"]}}, [[], ["grace-icu", "plos"]]),
        ({"mode": "pilot", "pilot": {"risks": ["plos"]}}, [["plos"], ["plos"]]),
        ({"mode": "pilot", "pilot": {"users": ["Practitioner/7"]}}, [[], []]),
    ],
    ids=["silent", "unit", "risk", "user"],
)
def test_only_what_may_be_shown_is_written_and_the_rest_on_going_live(
    ehr, tmp_path, request, stage, written
):
    medical, surgical = patients = [f"{request.node.callspec.id}-{unit}" for unit in "ms"]
    ehr.load([*admitted(medical), *admitted(surgical, place="sicu")])
    with watching(ehr, tmp_path, **stage) as watch:
        assert all(bed.saved for bed in watch.at(100).values())
        assert [sorted(watch.written(patient)) for patient in patients] == written
    with watching(ehr, tmp_path) as watch:
        watch.at(101)
        assert [len(watch.written(patient)) for patient in patients] == [2, 2]


def test_going_silent_stops_corrections_and_withdrawals_too(ehr, tmp_path):
    ehr.load([*admitted("changed"), *admitted("struck")])
    with watching(ehr, tmp_path) as watch:
        watch.at(24)
    ehr.load([lactate("changed", 9), visit("struck", status="entered-in-error")])
    with watching(ehr, tmp_path, mode="silent") as watch:
        watch.writes()
        assert (watch.at(25)["changed"].saved.revision, watch.writes()) == (2, [])


def test_each_write_is_audited_and_labelled(ehr, tmp_path):
    system = "http://terminology.hl7.org/CodeSystem/v3-Confidentiality"
    ehr.load(admitted("audited"))
    with watching(ehr, tmp_path, labels=[f"{system}|R"]) as watch:
        saved = watch.at(24)["audited"].saved
        watch.at(25)
        ehr.load([visit("audited", status="entered-in-error")])
        watch.at(26)
        with watch.store.read() as tx:
            trail = list(tx.audit.trail("audited"))
        written = watch.written("audited").values()
    assert [(entry.detail, entry.assessment_id) for entry in trail] == [
        ("created RiskAssessment for grace_icu", saved.id),
        ("created RiskAssessment for plos", saved.id),
        ("withdrawn RiskAssessment for grace_icu", None),
        ("withdrawn RiskAssessment for plos", None),
    ]
    assert {(entry.tenant, entry.action) for entry in trail} == {(SITE, "write-back")}
    assert [r["meta"]["security"] for r in written] == [[{"system": system, "code": "R"}]] * 2


def test_a_change_of_note_model_that_moves_no_number_corrects_nothing(ehr, watch):
    ehr.load(admitted("same"))
    watch.at(24)
    watch.writes()
    another = NoNoteModel("another model", version="another")
    watch.service.assessor = replace(watch.service.assessor, notes=another)
    assert (watch.at(25)["same"].saved.revision, watch.writes()) == (2, [])


@pytest.mark.parametrize("kind", ["RiskAssessment", "Observation"])
def test_a_range_that_crosses_the_warning_level_is_written_only_as_a_range(ehr, tmp_path, kind):
    patient = f"range-{kind}"
    ehr.load([*admitted(patient), lactate(patient, "see the paper slip")])
    with watching(ehr, tmp_path, write_back=kind) as watch:
        score = watch.at(24)[patient].saved.assessment.grace_icu
        entry = watch.written(patient, kind)["grace-icu"]
        [value] = entry.get("prediction", [entry])
        assert not {"probabilityDecimal", "valueQuantity"} & value.keys()
        ends = value.get("probabilityRange") or value["valueRange"]
        assert [ends[end]["value"] for end in ("low", "high")] == [
            round(100 * end) for end in score.risk_range
        ]
        watch.writes()
        watch.at(49)
        assert "PUT" not in watch.writes()


def test_the_remarks_say_what_was_not_understood(ehr, watch):
    ehr.load(admitted("clotted"))
    watch.at(24)
    ehr.load([lactate("clotted", "see the paper slip")])
    watch.at(25)
    [note] = watch.written("clotted")["grace-icu"]["note"]
    assert "Not understood" in note["text"]
    assert "see the paper slip" in note["text"]


def test_an_entry_is_kept_correct_after_a_move_out_of_the_pilots_units(ehr, tmp_path):
    ehr.load(admitted("moved", place="sicu"))
    with watching(ehr, tmp_path, mode="pilot", pilot={"units": ["Surgical ICU"]}) as watch:
        watch.at(24)
        first = percent(watch.written("moved")["grace-icu"])
        ehr.load([visit("moved"), lactate("moved", 9)])
        watch.at(25)
        assert percent(watch.written("moved")["grace-icu"]) > first


def test_a_refused_write_neither_hides_comfort_care_nor_costs_day_one_every_few_minutes(
    ehr, tmp_path, monkeypatch
):
    monkeypatch.setattr(scheduler, "LAST_TRY", 1)
    ehr.load([*admitted("denied"), *admitted("early", 20), order("early", COMFORT_CARE, 21)])
    with Plain(ehr) as front, watching(front, tmp_path) as watch:
        front.spoil = lambda request, reply: (
            error(403, "forbidden") if request.path == "RiskAssessment" else reply
        )
        assert watch.at(24)["early"].comfort_care
        watch.at(24, 1)
        assert watch.failing()["denied"].due_at - watch.now == timedelta(hours=1)


def test_locations_that_cannot_be_read_take_back_no_entry(ehr, tmp_path):
    typed = {"type": [fhir.coded(fhir.SNOMED, "305351004")], "id": "hidden-old"}
    ehr.load([*admitted("hidden"), visit("hidden", -900, -800) | typed])
    (census := tmp_path / "census.csv").write_text("patient_id\nhidden")
    with Plain(ehr) as front, watching(front, tmp_path, str(census)) as watch:
        watch.at(24)
        memory_of(front.base).locations().clear()
        front.spoil = lambda request, reply: (
            Reply(404, b"<html>") if request.path.startswith("Location") else reply
        )
        assert "Location" in watch.at(25)["hidden"].problem
    assert {each["status"] for each in ehr.search("RiskAssessment?patient=Patient/hidden")} == {
        "final"
    }


def test_a_corrected_start_leaves_no_number_at_the_old_time_in_a_flowsheet(ehr, tmp_path):
    ehr.load(admitted("redated"))
    with (
        watching(ehr, tmp_path, write_back="Observation") as watch,
        patch.dict(VENDOR_RULES, {None: VENDOR_RULES[Vendor.ORACLE]}),
    ):
        watch.at(24)
        ehr.load([visit("redated", -8)])
        watch.at(25)
    entries = ehr.search("Observation?patient=Patient/redated&code=grace-icu")
    in_order = sorted(entries, key=lambda entry: entry["effectiveDateTime"])
    assert [entry.get("valueString") == "Withdrawn" for entry in in_order] == [False, True]


@pytest.mark.parametrize(("labels", "codes"), [(None, ["NOPAT"]), ([], [])])
def test_entries_are_kept_from_the_portal_unless_the_site_says_otherwise(
    ehr, tmp_path, labels, codes
):
    ehr.load(admitted(patient := f"labelled-{len(codes)}"))
    with watching(ehr, tmp_path, labels=labels) as watch:
        watch.at(24)
        written = watch.written(patient).values()
    assert [[c["code"] for c in r["meta"].get("security", [])] for r in written] == [codes] * 2
