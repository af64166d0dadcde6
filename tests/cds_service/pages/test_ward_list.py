import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from cds_service.store.jobs import JobKind
from tests.cds_service.pages.hospital import SICK, hospital_in, minutes_later, text_of
from tests.cds_service.pages.ward_rows import (
    SHEET,
    STATUS,
    day_of,
    exported,
    hours_in,
    listed,
    names,
)

CAUSES = "//*[@id='causes']"


def chart_of(about=None, **readings):
    """Day 1 of a patient who is at hour 26."""
    return day_of(hours_in(26, **{"patient": "p1"} | (about or {})), 1, readings)


@pytest.fixture
def ward(hospital):
    def about(name, unit, **more):
        return {"patient": name.lower(), "name": name, "unit": unit, **more}

    hospital.admit(chart_of(about("Well", "East")))
    hospital.admit(chart_of(about("Sick", "West"), **SICK))
    hospital.admit(chart_of(about("Gap", "West"), gcs=None))
    recently = datetime.now(UTC) - timedelta(hours=17)
    hospital.admit(chart_of(about("New", "East", start=recently)), scored=False)
    hospital.launch()
    return hospital


def test_each_stay_has_its_risks_or_the_reason_for_none(ward):
    page = ward.browser.get("/ward")
    sick, well, gap, new = (
        text_of(page, f"//tbody/tr[contains(th, '{name}')]")
        for name in ("Sick", "Well", "Gap", "New")
    )
    assert "High" in sick
    assert "High" not in well
    assert "lactate" not in well and "lactate" in exported(ward)["well"]["gaps"]
    assert "Day 1 Scores due in 7 h Too early" in new
    assert "Too little data day 1 has no GCS" in gap
    assert 'href="/source-attributes"' in page.text


def test_the_list_sorts_with_missing_risks_last_and_filters_by_unit(ward):
    assert names(ward, "?sort=grace_icu")[:2] == ["Sick", "Well"]
    assert names(ward, "?sort=grace_icu&order=up")[:2] == ["Well", "Sick"]
    assert names(ward, "?sort=patient") == ["Gap", "New", "Sick", "Well"]
    assert names(ward, "?sort=due")[0] == "New"
    assert names(ward, "?unit=West") == ["Sick", "Gap"]
    assert ward.browser.get("/ward?sort=colour").status_code == 400


def test_the_export_has_the_same_rows_and_is_audited(ward):
    rows = exported(ward, "?unit=West")
    with ward.service.store.read() as tx:
        (saved,) = tx.assessments.of_patient("sick")
    assert list(rows) == ["sick", "gap"]
    assert float(rows["sick"]["grace_icu_risk"]) == round(saved.assessment.grace_icu.risk, 4)
    assert (rows["gap"]["grace_icu_status"], rows["gap"]["grace_icu_risk"]) == (
        "insufficient-data",
        "",
    )
    assert {p for _, action, p in ward.trail() if action == "ward-export"} == {"sick", "gap"}


@pytest.mark.parametrize("searches", [True, False])
def test_a_user_sees_only_those_whom_their_token_can_read_now(ward, searches):
    ward.ehr.searches = searches
    assert len(names(ward)) == 4
    assert ward.ehr.reads == (0 if searches else 4)
    with ward.service.store.read() as tx:
        (saved,) = tx.assessments.of_patient("sick")
    assert ward.browser.get(f"/assessments/{saved.id}").status_code == 200
    ward.ehr.may_read.remove("sick")
    assert "Sick" not in names(ward)
    assert "sick" not in exported(ward)
    assert "1 more that the EHR does not let you see" in text_of(ward.browser.get("/ward"))
    assert ward.browser.get(f"/assessments/{saved.id}").status_code == 403


def test_what_a_caller_sent_is_not_on_the_ward(ward):
    ward.ehr.may_read.add("carded")
    saved = ward.assess(chart_of({"patient": "carded"}), server=ward.server)
    assert "carded" not in exported(ward)
    assert ward.browser.get(f"/assessments/{saved.id}").status_code == 403


def test_in_an_outage_the_list_has_those_already_allowed_and_says_so(ward):
    ward.take_census()
    ward.ehr.may_read.remove("gap")
    assert len(names(ward)) == 3
    later = ward.admit(chart_of({"patient": "later", "name": "Later"}))
    ward.ehr.down = True
    page = ward.browser.get("/ward")
    assert sorted(listed(page)) == ["New", "Sick", "Well"]
    for said in (
        text_of(page, STATUS),
        text_of(page, SHEET),
        exported(ward)["sick"]["list_status"],
    ):
        assert "may be out of date: the EHR is not answering" in said
        assert "1 more that the EHR does not let you see" in said
        assert "1 patient for whom your access could not be checked" in said
    with ward.service.store.read() as tx:
        (sick,) = tx.assessments.of_patient("sick")
    assert (ward.view(sick).status_code, ward.view(later).status_code) == (200, 503)
    assert "Sign out" in ward.view(later).text


def test_an_empty_list_never_looks_fresh(hospital):
    def status():
        return text_of(hospital.browser.get("/ward"), STATUS)

    hospital.launch()
    assert "the scheduler has not run" in text_of(hospital.browser.get("/ward"), CAUSES)
    with hospital.service.store.write() as tx:
        tx.jobs.add(JobKind.CENSUS, hospital.server, tx.now)
    assert "not complete: no census has been read" in status()
    assert "Census read" not in status()
    hospital.take_census()
    assert "Nobody is listed" in status()
    with hospital.service.store.write() as tx:
        tx.jobs.sync_census(hospital.server, {"a": "in ICU", "b": "in ICU"}, tx.now)
    assert "2 patients still to be read" in status()
    assert "still to be read" in exported(hospital)[""]["list_status"]


def test_a_ward_whose_scheduler_has_stopped_says_so(ward):
    with ward.service.store.write(datetime.now(UTC) - timedelta(hours=1)) as tx:
        tx.jobs.add(JobKind.CENSUS, ward.server, tx.now)
    assert "the scheduler is not running" in text_of(ward.browser.get("/ward"), CAUSES)
    assert "the scheduler is not running" in exported(ward)["sick"]["list_status"]


def test_a_patient_who_could_never_be_read_is_not_silently_left_out(ward):
    ward.take_census("sick", "unread")
    with ward.service.store.write() as tx:
        while job := tx.jobs.claim([ward.server], tx.now, timedelta(minutes=1)):
            tx.jobs.fail(job, "the read failed", tx.now + timedelta(minutes=1))
    said = "1 patient whose record could not be read"
    assert said in text_of(ward.browser.get("/ward"), STATUS)
    assert said in exported(ward)["sick"]["list_status"]
    assert exported(ward)["sick"]["problem"] == "the read failed"
    assert "scores of 1 patient are not being updated" in exported(ward)["sick"]["list_status"]


def test_one_outage_is_one_banner_with_no_parsers_words(ward):
    ward.take_census("sick", "well", "unread")
    garbled = "the answer to a search is not valid JSON: JSON is malformed: invalid character"
    with ward.service.store.write(datetime.now(UTC) + timedelta(minutes=3)) as tx:
        while job := tx.jobs.claim([ward.server], tx.now, timedelta(minutes=1)):
            tx.jobs.fail(job, garbled, tx.now + timedelta(minutes=1))
    ward.ehr.down = True
    page = ward.browser.get("/ward")
    assert page.text.count('<p class="alert on-screen">') == 1
    assert text_of(page, STATUS).count("out of date") == 1
    assert "JSON" not in text_of(page, f"{STATUS} | {SHEET} | //table")
    assert text_of(page, CAUSES).count("malformed") == 1


def test_a_row_that_the_scheduler_has_neglected_is_marked_though_the_census_is_fresh(ward):
    ward.take_census()
    assert "out of date" not in text_of(ward.browser.get("/ward"))
    with ward.service.store.write(datetime.now(UTC) - timedelta(hours=2)) as tx:
        tx.ward.put(ward.server, *tx.ward.tracked(ward.server, "sick").values())
    page = ward.browser.get("/ward")
    assert "scores of 1 patient are not being updated" in text_of(page, SHEET)
    assert "May be out of date" in text_of(page, "//tbody/tr[1]")
    assert "overdue" in exported(ward)["sick"]["problem"]


def test_when_the_ehr_refuses_everyone_the_list_empties_at_once_and_warns(ward):
    ward.take_census()
    everyone, ward.ehr.may_read = ward.ehr.may_read, set()
    page = ward.refresh("/ward")
    assert listed(page) == []
    assert "Nobody is listed" in text_of(page, STATUS)
    ward.ehr.may_read = everyone
    assert len(listed(ward.refresh("/ward"))) == 4


def test_a_narrow_doubt_does_not_hide_that_gaps_could_reach_the_warning_level(hospital):
    chart = chart_of(braden=12, gcs=7, respiratory_rate=26)
    chart.add_unread("activity", None, "as tolerated", "Observation/9")
    hospital.admit(chart)
    said = text_of(hospital.launch(), "//tbody/tr/td[4]/*[@class='doubt']")
    low, high = map(int, re.fullmatch(r"could be (\d+)% to (\d+)%", said).groups())
    assert low < 30 <= high
    assert exported(hospital)["p1"]["grace_icu_remark"] == said


def test_names_sort_by_family_name_whatever_the_accents_and_beds_by_number(hospital):
    people = ["Al Zane", "Zoe Émile", "Bo van Eyck", "Cy Østby", "Di abel", "Ed Park"]
    for number, name in enumerate(people):
        about = {"name": name, "family_name": name.partition(" ")[2], "bed": f"Bed {7 + number}"}
        hospital.admit(chart_of(about | {"patient": f"p{number}"}), scored=False)
    hospital.launch()
    assert names(hospital, "?sort=patient") == [people[n] for n in (4, 1, 3, 5, 2, 0)]
    assert names(hospital, "?sort=unit") == people


def test_a_bed_that_is_only_a_number_is_called_a_bed(hospital):
    saved = hospital.admit(chart_of({"unit": "East", "bed": "4"}))
    assert text_of(hospital.launch(), "//td[@class='bed']") == "Bed 4 East"
    assert "East, Bed 4" in text_of(hospital.view(saved))


def test_patients_on_comfort_measures_are_marked_and_come_last_by_risk(ward):
    ward.admit(chart_of({"patient": "c", "name": "Comfort"}, **SICK), comfort_care=True)
    early = {"patient": "e", "name": "Early", "start": datetime.now(UTC)}
    ward.admit(chart_of(early), scored=False, comfort_care=True)
    for query in ("", "?sort=plos&order=up"):
        assert names(ward, query)[-2:] == ["Comfort", "Early"]
    assert text_of(ward.browser.get("/ward")).count("Comfort measures") == 2


def test_the_export_has_the_screens_figures_and_the_sites_times(tmp_path):
    with hospital_in(tmp_path, site={"time_zone": "Asia/Tokyo"}) as hospital:
        saved = hospital.admit(chart_of({"bed": "Bed 3"}, **SICK))
        page, row = hospital.launch(), exported(hospital)["p1"]
    start, due = (datetime.fromisoformat(row[name]) for name in ("icu_start", "due"))
    assert (start, due) == (saved.stay.start.replace(microsecond=0), start + timedelta(days=1))
    assert start.utcoffset() == due.utcoffset() == timedelta(hours=9)
    assert row["checked_at"].endswith("+09:00")
    assert [row[name] for name in ("bed", "sofa_shown", "grace_icu_shown", "plos_shown")] == [
        text_of(page, f"//tbody//td[{place}]/strong") for place in (1, 3, 4, 5)
    ]


def test_a_pages_own_refresh_spares_the_ehr_and_audits_only_what_is_new(ward, monkeypatch):
    ward.ehr.searches = False
    before = ward.trail()
    ward.admit(chart_of({"patient": "later", "name": "Later"}))
    assert len(listed(ward.refresh("/ward"))) == 5
    assert ward.ehr.reads == 2
    assert ward.trail() == [*before, ("Practitioner/7", "ward", "later")]
    ward.ehr.may_read.remove("well")
    minutes_later(monkeypatch, 6)
    assert "Well" not in listed(ward.refresh("/ward"))


def test_a_row_with_no_number_is_not_exported_as_calibrated(ward):
    ward.admit(chart_of({"patient": "odd"}), unread_code_status="the code status is unread")
    assert exported(ward)["odd"]["calibrated"] == exported(ward)["new"]["calibrated"] == ""


def test_a_new_calibration_does_not_vouch_for_scores_made_before_it(ward):
    old = ward.service.assessor
    calibrated = {
        name: replace(getattr(old, name), calibrated=True) for name in ("grace_icu", "plos")
    }
    ward.service.assessor = old.with_models(**calibrated)
    assert "Not calibrated" in text_of(ward.browser.get("/ward"), STATUS)
    assert exported(ward)["sick"]["calibrated"].lower() == "false"


@pytest.mark.parametrize("name", ["=1+1", "<script>alert(1)</script>", '"><img src=x>'])
def test_formulas_and_tags_in_names_stay_text(ward, name):
    ward.admit(chart_of({"patient": "odd", "name": name, "unit": name, "record_number": name}))
    page, row = ward.browser.get("/ward"), exported(ward)["odd"]
    assert text_of(page).count(name) == 4
    assert not text_of(page, "//main//script/.. | //main//img/..")
    for column in ("name", "unit", "record_number"):
        assert row[column].lstrip("'") == name
        assert not row[column].startswith("=")
