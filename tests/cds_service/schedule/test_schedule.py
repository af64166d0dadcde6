"""The schedule against a real FHIR server, hour by hour."""

import re
from datetime import timedelta

import pytest
import requests
from fhir.resources.R4B import get_fhir_model_class

from cds_service.runtime.logs import JsonFormatter
from cds_service.schedule import patient_job
from scoring.assessment import Status
from scoring.errors import InputError
from tests import resources as fhir
from tests.cds_service.schedule.hospital import (
    SUPPLIED,
    admitted,
    lactate,
    percent,
    result,
    visit,
    watching,
)
from tests.resources import SNOMED, START, coded, ref

pytestmark = pytest.mark.integration


def test_a_stay_is_scored_at_hour_24_and_written_once(ehr, watch_supplied):
    watch = watch_supplied
    ehr.load([*admitted("due"), *admitted("elsewhere", place="ward")])

    early = watch.at(23, 59)
    assert (list(early), early["due"].saved, watch.writes()) == (["due"], None, [])

    scored = watch.at(24)["due"].saved
    assert scored.scored_at == START + timedelta(hours=24)
    assert watch.writes() == ["POST", "POST"]
    written = watch.written("due")
    assert percent(written["grace-icu"]) == round(100 * scored.assessment.grace_icu.risk)
    assert percent(written["plos"]) == round(100 * scored.assessment.plos.risk)
    assert "Chart as read on 2024-03-02 08:00 UTC" in written["plos"]["note"][0]["text"]
    assert "Not calibrated for this hospital" in written["grace-icu"]["note"][0]["text"]
    get_fhir_model_class("RiskAssessment").model_validate(written["plos"])

    later = watch.at(30)["due"].saved
    assert (later.id, later.confirmed_at, watch.writes()) == (scored.id, watch.now, [])


def test_corrections_change_the_written_score_withdraw_it_and_bring_it_back(ehr, watch):
    ehr.load(admitted("late"))
    watch.at(24)
    first = watch.written("late")["grace-icu"]

    ehr.load([lactate("late", 9, hour=23)])
    assert watch.at(25)["late"].saved.revision == 2
    raised = watch.written("late")["grace-icu"]
    assert (raised["id"], raised["status"]) == (first["id"], "corrected")
    assert percent(raised) > percent(first)

    ehr.load(
        [
            visit(
                "late", priority=coded("http://terminology.hl7.org/CodeSystem/v3-ActPriority", "EL")
            )
        ]
    )
    assert watch.at(25, 20)["late"].saved.assessment.grace_icu.status is Status.INELIGIBLE
    withdrawn = watch.written("late")["grace-icu"]
    assert (withdrawn["status"], "prediction" in withdrawn) == ("entered-in-error", False)

    ehr.load([visit("late", start=1.5)])
    assert watch.at(25, 25)["late"].saved is None
    assert watch.written("late")["plos"]["status"] == "entered-in-error"
    watch.at(25, 30)
    assert percent(watch.written("late")["grace-icu"]) == percent(raised)


def test_a_stay_entered_in_error_leaves_the_ward_and_the_ehr(ehr, watch):
    ehr.load(admitted("mistaken"))
    watch.at(24)
    ehr.load([visit("mistaken", status="entered-in-error")])
    assert watch.at(24, 5) == {}
    assert {r["status"] for r in watch.written("mistaken").values()} == {"entered-in-error"}


def test_a_readmission_in_the_same_encounter_is_a_stay_of_its_own(ehr, watch):
    ehr.load(admitted("twice"))
    first = watch.at(24)["twice"].saved
    places = [visit("twice", *hours)["location"][0] for hours in ((0, 30), (40, None))]
    second_day = [r | {"id": f"{r['id']}-again"} for r in admitted("twice", 40)[2:]]
    ehr.load([visit("twice", location=places), *second_day])

    assert watch.at(41)["twice"].saved is None
    assert watch.at(64)["twice"].saved.assessment.plos.status is Status.SCORED
    written = ehr.search("RiskAssessment?patient=twice")
    assert [resource["status"] for resource in written] == ["final"] * 3
    with watch.store.read() as tx:
        assert first.id in {saved.id for saved in tx.assessments.last_of_each_stay()}


def test_moves_comfort_care_discharge_and_death_reach_the_ward(ehr, watch):
    ehr.load([r for name in ("moved", "comfort", "home", "died") for r in admitted(name)])
    before = watch.at(24)
    order = fhir.resource(
        "ServiceRequest",
        subject=ref("Patient/comfort"),
        status="active",
        intent="order",
        code=coded(SNOMED, "133918004"),
        authoredOn=fhir.at(29),
    )
    died = fhir.patient(id="died", deceasedDateTime=fhir.at(29))
    ehr.load([visit("moved", place="sicu"), order, visit("home", end=29), died])

    after = watch.at(30)
    assert {name: (bed.stay.unit, bed.comfort_care) for name, bed in after.items()} == {
        "moved": ("Surgical ICU", False),
        "comfort": ("Medical ICU", True),
    }
    assert all(bed.saved.id == before[name].saved.id for name, bed in after.items())

    watch.at(53)
    ehr.load([lactate("home", 9)])
    watch.at(100)
    assert len(watch.revisions("home")) == 1, "by then a finished stay is left alone"


def test_nothing_is_written_for_a_patient_on_comfort_measures(ehr, watch):
    flag = fhir.resource(
        "Flag", subject=ref("Patient/palliative"), status="active", code=coded(SNOMED, "133918004")
    )
    ehr.load([*admitted("palliative"), flag])
    assert watch.at(24)["palliative"].comfort_care
    assert watch.written("palliative") == {}


def test_after_downtime_even_stays_that_came_and_went_are_scored(ehr, watch):
    ehr.load([*admitted("seen"), *admitted("long-ago", start=-200, end=-150)])
    watch.at(1)
    ehr.load([visit("seen", end=40), *admitted("unseen", 10, 50), *admitted("present", 20)])

    assert list(watch.at(120)) == ["present"]
    scored = [p for p in ("seen", "unseen", "present", "long-ago") if watch.written(p)]
    assert scored == ["seen", "unseen", "present"]


def test_an_outage_is_retried_with_back_off_and_replaces_no_score(ehr, watch, monkeypatch):
    monkeypatch.setattr("fhir_mapping.client.transport.BACK_OFF_SECONDS", ())
    ehr.load([*admitted("scored"), *admitted("waiting", start=1)])
    scored = watch.at(24)["scored"].saved
    ehr.stop()
    try:
        waits = []
        for minutes in range(0, 30, 5):
            ward = watch.at(25, minutes)
            waits.append((watch.failing()["waiting"].due_at - watch.now).total_seconds())
    finally:
        ehr.resume()
    assert waits == [20, 40, 80, 160, 240, 240]
    assert (ward["scored"].saved, ward["waiting"].saved) == (scored, None)
    assert "could not be reached" in ward["scored"].problem

    ward = watch.at(25, 29)
    assert ward["waiting"].saved.assessment.plos.status is Status.SCORED
    assert (ward["scored"].problem, watch.failing()) == (None, {})


def test_a_partial_read_is_neither_written_nor_put_in_a_scores_place(ehr, watch):
    ehr.load([*admitted("spoilt"), *admitted("never"), lactate("never", 9, valueInteger="nine")])
    ward = watch.at(24)
    assert ward["never"].saved.assessment.grace_icu.status is Status.UNAVAILABLE
    assert watch.written("never") == {}

    watch.writes()
    ehr.load([lactate("spoilt", 9, valueInteger="nine")])
    after = watch.at(25)["spoilt"]
    assert (after.saved, watch.writes()) == (ward["spoilt"].saved, [])
    assert "Observation/spoilt" in after.problem


def test_one_bad_patient_does_not_stop_the_ward_or_reach_the_log(ehr, watch, monkeypatch, caplog):
    def current_stay(stays, *arguments, real=patient_job.current_stay):
        assert all(stay.patient != "odd" for stay in stays)
        return real(stays, *arguments)

    monkeypatch.setattr(patient_job, "current_stay", current_stay)
    untimed = visit("untimed", location=[{"location": ref("Location/micu")}])
    ehr.load([*admitted("odd"), *admitted("sound"), visit("nobody"), *admitted("untimed"), untimed])
    assert list(watch.at(24)) == ["sound"]
    assert watch.failing().keys() == {"odd", "nobody", "untimed"}
    logged = [JsonFormatter().format(record) for record in caplog.records]
    assert len(logged) == 3
    assert not re.search("odd|nobody|untimed", "".join(logged))


def test_a_patient_whose_record_is_gone_leaves_the_ward_and_is_let_go(ehr, watch, monkeypatch):
    monkeypatch.setattr(patient_job, "LAST_TRY", 1)
    ehr.load(admitted("merged"))
    watch.at(24)
    for address in ("Patient/merged", "Encounter/merged-icu"):
        requests.delete(f"{ehr.base}/{address}", timeout=10)
    assert (watch.at(24, 5), list(watch.failing())) == ({}, ["merged"])
    assert (watch.at(24, 7), watch.failing()) == ({}, {})
    assert {r["status"] for r in watch.written("merged").values()} == {"final"}


def test_a_new_store_finds_what_was_written_and_writes_nothing(ehr, tmp_path):
    ehr.load(admitted("again"))
    for folder, expected in (("first", ["POST", "POST"]), ("second", [])):
        with watching(ehr, tmp_path / folder) as watch:
            watch.writes()
            watch.at(24)
            assert watch.writes() == expected


def test_scores_as_observations_under_a_sites_own_code(ehr, tmp_path):
    ehr.load(admitted("rows"))
    schedule = {"write_back_codes": {"plos": "urn:example:flowsheet|4711"}}
    with watching(
        ehr, tmp_path, write_back="Observation", schedule=schedule, site=SUPPLIED
    ) as watch:
        scored = watch.at(24)["rows"].saved
        plos = watch.written("rows", "Observation")["plos"]
        assert plos["valueQuantity"]["value"] == round(100 * scored.assessment.plos.risk)
        assert [coding["code"] for coding in plos["code"]["coding"]] == ["4711", "plos"]
        watch.writes()
        assert (watch.at(25)["rows"].saved.id, watch.writes()) == (scored.id, [])

        # As a flowsheet would keep it: with none of our own marks.
        bare = {name: value for name, value in plos.items() if name not in ("identifier", "note")}
        bare |= {"code": coded("urn:example:flowsheet", "4711")}
        ehr.load([bare, result("rows", fhir.observation("9269-2", 3, "{score}"), "vital-signs")])
        watch.at(28)
        assert watch.writes() == ["PUT", "PUT"]


def test_a_code_that_is_read_as_an_input_is_never_written(ehr, tmp_path):
    (code_map := tmp_path / "map.csv").write_text(
        "system,code,concept\nurn:icu-risk:score,plos,spo2"
    )
    for settings in (
        {"schedule": {"write_back_codes": {"plos": "http://loinc.org|59408-5"}}},
        {"site": {"code_map": code_map}},
    ):
        with pytest.raises(InputError, match="read as spo2"), watching(ehr, tmp_path, **settings):
            pass


@pytest.mark.parametrize("kind", ["List", "Group", "file"])
def test_a_census_by_list_group_or_file(ehr, tmp_path, kind):
    listed, struck, unlisted = (f"{kind}-{name}" for name in ("listed", "struck", "unlisted"))
    entries = [
        {"item": ref(f"Encounter/{listed}-icu")},
        {"item": ref(f"Patient/{struck}"), "deleted": True},
    ]
    members = [
        {"entity": ref(f"Patient/{listed}")},
        {"entity": ref(f"Patient/{struck}"), "inactive": True},
    ]
    (file := tmp_path / "census.csv").write_text(
        f"ICU today\n\nBed;Patient ID\n1;Patient/{listed}\n2;\n"
    )
    ehr.load([r for patient in (listed, struck, unlisted) for r in admitted(patient)])
    ehr.load(
        [
            fhir.resource("List", id="icu", entry=entries),
            fhir.resource("Group", id="icu", member=members),
        ]
    )

    with watching(ehr, tmp_path, str(file) if kind == "file" else f"{kind}/icu") as watch:
        assert list(watch.at(23)) == [listed]
        file.unlink()
        requests.delete(f"{ehr.base}/{kind}/icu", timeout=10)
        assert watch.at(24)[listed].saved, "a broken census loses nobody"
        assert list(watch.failing()) == ["census"]


def test_retention_runs_by_itself(ehr, tmp_path):
    ehr.load(admitted("old"))
    with watching(ehr, tmp_path, write_back=None, retention_days=30) as watch:
        watch.at(24)
        ehr.load([visit("old", end=30)])
        watch.at(24 * 3)
        assert (len(watch.revisions("old")), watch.written("old")) == (1, {})
        watch.at(24 * 34)
        assert watch.revisions("old") == []
