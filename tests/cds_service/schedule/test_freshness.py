"""No number outlives the chart in silence: how soon each change reaches the list and the EHR."""

from contextlib import contextmanager
from datetime import timedelta
from itertools import count

import pytest
import requests

from scoring.chart import Section
from tests import resources as fhir
from tests.cds_service.schedule.hospital import (
    COMFORT_CARE,
    SUPPLIED,
    admitted,
    day_of,
    lactate,
    order,
    says,
    stamped,
    visit,
    watching,
)
from tests.fhir_mapping.live.test_long_histories import note
from tests.resources import START
from tests.vendors import Oracle
from tests.vendors.plain import Plain, error

pytestmark = pytest.mark.integration

_numbers = count()


class Bedside:
    """One patient, first scored at hour 24, with a lactate of 12 and a metastatic cancer."""

    def __init__(self, ehr, front, watch):
        self.ehr, self.front, self.watch = ehr, front, watch
        self.name = name = f"fresh-{next(_numbers)}"
        self.about = {"subject": fhir.ref(f"Patient/{name}")}
        self.lactate = lactate(name, 12)
        cancer = fhir.coded("http://hl7.org/fhir/sid/icd-10-cm", "C78.7")
        self.cancer = fhir.resource("Condition", code=cancer, recordedDate=fhir.at(1), **self.about)
        self.file([*admitted(name), self.lactate, self.cancer], 3)
        self.first = watch.at(24)[name].saved

    def file(self, resources, hour):
        self.ehr.load_as_dated(stamped(resources, hour))

    def delete(self, resource):
        requests.delete(f"{self.ehr.base}/{resource['resourceType']}/{resource['id']}", timeout=10)

    def day_one(self):
        return [each for each in self.watch.revisions(self.name) if each.assessment.day == 1][-1]

    def is_corrected(self):
        """Whether the risk has moved, in the store and in the EHR alike."""
        score = self.day_one().assessment.grace_icu
        [entry] = self.ehr.search(f"RiskAssessment?identifier={self.name}-icu.grace-icu")
        assert says(entry, score.risk, score.risk_range)
        return score.risk != self.first.assessment.grace_icu.risk


@contextmanager
def bedside(ehr, folder, **options):
    with Plain(ehr, **options) as front, watching(front, folder, site=SUPPLIED) as watch:
        front.clock = lambda: watch.now
        yield Bedside(ehr, front, watch)


EDITS = {
    "retimed": lambda at: at.lactate | {"effectiveDateTime": fhir.at(27)},
    "recoded": lambda at: at.lactate | {"code": fhir.coded(fhir.LOINC, "2085-9")},
    "entered in error": lambda at: at.lactate | {"status": "entered-in-error"},
    "a late result": lambda at: lactate(at.name, 18, 23) | {"id": f"{at.name}-late"},
    "late ventilation": lambda at: fhir.procedure("40617009", 2, 20, **at.about),
    "a late DNR": lambda at: order(at.name, {"text": "DNR"}, 5),
    "a withdrawn diagnosis": lambda at: (
        at.cancer | {"verificationStatus": fhir.coded("", "entered-in-error")}
    ),
}
REMOVALS = {
    "a deleted result": lambda at: at.delete(at.lactate),
    "a deleted diagnosis": lambda at: at.delete(at.cancer),
    "moved to another patient": lambda at: at.file(
        [at.lactate | {"subject": fhir.ref("Patient/other")}], 28.5
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_what_last_updated_shows_is_corrected_within_an_hour(ehr, tmp_path, edit):
    with bedside(ehr, tmp_path) as at:
        at.watch.until(24.1)
        at.file([EDITS[edit](at)], 24.1)
        assert not at.is_corrected()
        at.watch.until(25.1)
        assert at.is_corrected()


@pytest.mark.parametrize("removal", REMOVALS)
def test_what_leaves_no_trace_is_corrected_within_six_hours(ehr, tmp_path, removal):
    with bedside(ehr, tmp_path) as at:
        REMOVALS[removal](at)
        assert at.watch.at(30)[at.name].saved.id != at.first.id
        assert at.is_corrected()


def test_oracle_health_is_asked_for_late_results_one_patient_at_a_time(ehr, tmp_path):
    icu_stay = [fhir.coded(fhir.SNOMED, "305351004")]
    names = ["oracle-late", "oracle-same"]
    ehr.load_as_dated(stamped([r for name in names for r in admitted(name, type=icu_stay)], 3))
    (census := tmp_path / "census.csv").write_text("\n".join(["patient_id", *names]))
    with Oracle(ehr) as front:
        server = front.settings(tmp_path, census=str(census))
        with watching(front, tmp_path, fhir_servers=[server]) as watch:
            watch.at(24)
            ehr.load_as_dated(
                stamped([lactate(names[0], 9), lactate(names[1], 9, hour=24.1)], 24.1)
            )
            ward = watch.until(25.1)
    assert [ward[name].saved.revision for name in names] == [2, 1]
    assert ward[names[1]].saved.confirmed_at == START + timedelta(hours=24)


def test_without_last_updated_each_day_is_read_every_six_hours_until_the_next_ends(ehr, tmp_path):
    with bedside(ehr, tmp_path, last_updated=False) as at:
        at.file([EDITS["late ventilation"](at)], 24.1)
        reads = {at.watch.at(hour)[at.name].saved.confirmed_at for hour in range(27, 63, 3)}
        assert sorted((time - START) / timedelta(hours=1) for time in reads) == [24, 30, 36, 42, 48]
        assert at.is_corrected()


@pytest.mark.parametrize("trails_by", [0.75, -1000], ids=["trailing", "one-stamp-far-ahead"])
def test_the_servers_stamps_need_not_agree_with_any_clock(ehr, tmp_path, trails_by):
    with bedside(ehr, tmp_path) as at:
        at.file(day_of(at.name, 1)[:1], 24.5 - trails_by)
        at.watch.until(28.5)
        at.file([EDITS["a late result"](at)], 28.5 - max(trails_by, 0))
        before = at.day_one()
        at.watch.until(29.5)
        assert at.day_one().assessment.grace_icu.risk > before.assessment.grace_icu.risk
        assert at.is_corrected()


def test_an_edit_that_the_hourly_search_missed_is_found_at_the_next_read(ehr, tmp_path):
    with bedside(ehr, tmp_path) as at:
        at.front.spoil = lambda request, reply: (
            error(400, "invalid") if "ge" in request.one("_lastUpdated", "")[:2] else reply
        )
        at.file([lactate(at.name, 2)], 24.1)
        at.watch.at(30)
        assert at.is_corrected()


def test_an_unchanged_day_is_counted_and_not_downloaded_again(ehr, tmp_path):
    with bedside(ehr, tmp_path) as at:
        at.front.log.clear()
        saved = at.watch.at(30)[at.name].saved
        dated = [each.path for each in at.front.log if "Observation?" in each.path]
        dated = [path for path in dated if "date=ge" in path]
    assert (saved.id, saved.confirmed_at) == (at.first.id, at.watch.now)
    assert dated and all("_count=1&" in path for path in dated)


@pytest.mark.parametrize("hour", [49, 121])
def test_a_closed_day_is_corrected_within_an_hour_where_last_updated_shows_it(ehr, tmp_path, hour):
    with bedside(ehr, tmp_path) as at:
        at.watch.at(hour)
        at.file([EDITS["entered in error"](at)], hour + 0.01)
        at.watch.until(hour + 1)
        assert at.is_corrected()


@pytest.mark.parametrize("discharge", [30, 130])
def test_else_it_says_when_it_was_read_and_is_read_a_day_after_discharge(ehr, tmp_path, discharge):
    with bedside(ehr, tmp_path, last_updated=False) as at:
        if discharge < 48:
            at.file([visit(at.name, end=discharge)], discharge)
        at.watch.at(48)
        at.file([EDITS["entered in error"](at)], 49)
        if discharge > 48:
            assert at.watch.at(121)[at.name].saved.confirmed_at == START + timedelta(hours=48)
            at.file([visit(at.name, end=discharge)], discharge)
            assert at.watch.at(discharge) == {}
        assert not at.is_corrected()
        at.watch.until(discharge + 24)
        assert at.is_corrected()
        at.front.log.clear()
        at.watch.at(discharge + 100)
        assert not [each for each in at.front.log if at.name in each.path]


def test_a_hook_that_sees_another_chart_has_the_scheduler_read_it_at_once(ehr, tmp_path):
    with bedside(ehr, tmp_path, last_updated=False) as at:
        at.file(day_of(at.name, 2, gcs=5, lactate_mmol_l=9), 36)
        before = at.watch.at(60)[at.name].days[-1]
        at.file([*day_of(at.name, 2), lactate(at.name, 1)], 60)
        at.watch.at(60, 5)
        at.watch.hook(at.name)
        after = at.watch.at(60, 5)[at.name].days[-1]
        assert after.assessment.grace_icu.risk < before.assessment.grace_icu.risk
        assert at.is_corrected()


def test_a_caller_who_always_sees_another_chart_costs_one_read_and_changes_nothing(ehr, tmp_path):
    with bedside(ehr, tmp_path) as at:
        nothing = {"conditions": {"resourceType": "Bundle", "type": "searchset"}}
        for minutes in (5, 10):
            at.watch.at(24, minutes)
            at.watch.hook(at.name, prefetch=nothing)
            saved = at.watch.at(24, minutes)[at.name].saved
        assert (saved.id, saved.confirmed_at) == (
            at.first.id,
            START + timedelta(hours=24, minutes=5),
        )


def test_a_hook_that_sees_a_death_takes_the_patient_off_the_list_at_once(ehr, tmp_path):
    with bedside(ehr, tmp_path, last_updated=False) as at:
        at.file([fhir.patient(id=at.name, deceasedBoolean=True)], 24)
        assert at.watch.at(24, 1)
        assert at.watch.hook(at.name) == []
        assert at.watch.at(24, 1) == {}


@pytest.mark.parametrize("last_updated", [True, False])
@pytest.mark.parametrize("news", ["death", "comfort care"])
def test_a_death_or_comfort_care_shows_within_the_hour(ehr, tmp_path, last_updated, news):
    with bedside(ehr, tmp_path, last_updated=last_updated) as at:
        at.file([lactate(at.name, 1, 24.5) | {"id": f"{at.name}-next"}], 24.5)
        at.watch.until(25)
        died = fhir.patient(id=at.name, deceasedBoolean=True)
        at.file([died if news == "death" else order(at.name, COMFORT_CARE, 25.01)], 25.01)
        ward = at.watch.until(26.01)
        assert ward == {} if news == "death" else ward[at.name].comfort_care
        if news == "death":  # with no time of death, no later day is taken for one in ICU
            at.watch.until(50)
            assert {each.assessment.day for each in at.watch.revisions(at.name)} == {1}


@pytest.mark.parametrize("is_charted", [True, False])
def test_the_wards_search_stands_in_for_a_check_only_if_it_shows_the_patient(
    ehr, tmp_path, is_charted
):
    """An empty answer may come from a server that does not take a list of patients."""
    with bedside(ehr, tmp_path) as at:
        if is_charted:
            at.file([lactate(at.name, 1, 24.5) | {"id": f"{at.name}-next"}], 24.5)
        at.front.log.clear()
        bed = at.watch.until(25)[at.name]
        was_read = any(each.path.endswith(f"Patient/{at.name}") for each in at.front.log)
    assert was_read is not is_charted
    assert at.watch.now - bed.checked_at < timedelta(minutes=5)


@pytest.mark.parametrize("edit", ["late ventilation", "a withdrawn diagnosis", "recoded"])
def test_day_one_is_still_on_show_on_day_three_and_is_corrected_within_an_hour(ehr, tmp_path, edit):
    with bedside(ehr, tmp_path) as at:
        at.watch.at(49)
        at.file([EDITS[edit](at)], 49.01)
        at.watch.until(50)
        assert at.is_corrected()


def test_home_medications_are_followed_only_for_a_note_that_does_not_list_them(ehr, tmp_path):
    def asked():
        return [each.path for each in at.front.log if "/MedicationStatement?" in each.path]

    with bedside(ehr, tmp_path) as at:
        at.watch.until(25)
        assert not asked()
        at.file([note("HPI: septic shock", 1, **at.about)], 25.1)
        at.watch.until(26.1)
        taken = {"status": "active", "medicationCodeableConcept": {"text": "Apixaban"}}
        at.file([fhir.resource("MedicationStatement", **taken, **at.about)], 26.1)
        at.watch.until(27.1)
        with at.watch.store.read() as tx:
            chart = tx.assessments.chart(at.day_one().id)
    assert "Apixaban" in chart.note.sections[Section.MEDICATIONS]
