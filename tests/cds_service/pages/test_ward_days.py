"""The ward list as stays go on: the latest scores, their trend, their order and their age."""

from datetime import UTC, datetime, timedelta

import lxml.html
import pytest

from cds_service.reports.ward import ward_row
from cds_service.reports.ward_table import WARD_COLUMNS, as_record
from scoring import summary
from scoring.wording import figures
from tests.cds_service.pages.hospital import SICK, text_of
from tests.cds_service.pages.ward_rows import STATUS, exported, names, stay_for

SHOCK = SICK | {"map": 50, "platelets": 40, "creatinine": 4, "bilirubin": 3}


def cell(page, kind, place=1):
    return text_of(page, f"(//tbody/tr[1]/td[contains(@class, '{kind}')])[{place}]")


def test_a_row_has_the_icu_day_the_latest_risk_with_its_trend_and_todays_sofa(hospital):
    first, second, third = stay_for(hospital, 80, {}, {"gcs": 12}, SHOCK)
    page, row = hospital.launch(), exported(hospital)["p1"]
    risks = [each.assessment.grace_icu.risk for each in (first, third)]
    earlier, latest = map(figures.percent, risks)
    assert cell(page, "when").startswith("Day 4 Scores for day 3, read")
    assert cell(page, "risk").startswith(f"{latest} High")
    assert f"{earlier} on day 1" in cell(page, "risk")
    sofa = [each.assessment.sofa.points for each in (second, third)]
    assert cell(page, "sofa") == f"{sofa[1]} was {sofa[0]} on day 2"
    [points] = lxml.html.fromstring(page.text).xpath("//td[contains(@class, 'risk')]//@points")
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert len(heights) == 3 and heights == sorted(heights, reverse=True)
    assert f"/assessments/{third.id}" in page.text
    assert [row[name] for name in ("icu_day", "day", "grace_icu_day", "sofa_day")] == list("4333")
    assert [float(row[f"grace_icu_{name}"]) for name in ("day_1_risk", "risk")] == [
        round(risk, 4) for risk in risks
    ]
    assert (row["gcs"], int(row["sofa_points"])) == ("6.0", sofa[1])
    assert int(row["saps_ii_points"]) == first.assessment.saps_ii.points


def test_an_organ_that_is_no_longer_measured_does_not_pass_for_a_recovery(hospital):
    stay_for(hospital, 80, {"gcs": 6}, *[{"gcs": None, "platelets": 120}] * 2)
    page = hospital.launch()
    assert "may be higher: brain not scored" in cell(page, "sofa")
    assert not lxml.html.fromstring(page.text).xpath("//td[contains(@class, 'sofa')]//@points")
    assert "brain not scored" in exported(hospital)["p1"]["sofa_remark"]


def test_a_rising_sofa_keeps_its_trend_when_an_organ_is_no_longer_measured(hospital):
    stay_for(hospital, 50, {"gcs": 12}, SHOCK | {"gcs": None})
    page = hospital.launch()
    assert "may be higher" not in cell(page, "sofa")
    assert lxml.html.fromstring(page.text).xpath("//td[contains(@class, 'sofa')]//@points")


def test_a_patient_of_52_in_shock_is_above_one_at_low_risk_and_below_a_sicker_one(hospital):
    stay_for(hospital, 30, {}, name="Well")
    stay_for(hospital, 30, SHOCK, name="Young", age=52)
    stay_for(hospital, 30, SHOCK | {"lactate": 20, "gcs": 3}, name="Sickest", age=90)
    stay_for(hospital, 30, {}, name="Fit", age=30)
    stay_for(hospital, 3, name="New")
    hospital.launch()
    assert names(hospital)[:2] == ["Sickest", "Young"] and names(hospital)[-1] == "New"
    assert names(hospital, "?sort=grace_icu")[:2] == ["Sickest", "Well"]
    assert names(hospital, "?sort=sofa")[:2] == ["Sickest", "Young"]


def test_on_day_13_no_long_stay_is_estimated_and_an_old_risk_says_so_and_does_not_rank(hospital):
    days = stay_for(hospital, 12 * 24 + 2, *[SHOCK] * 7, *[{}] * 5, name="Long")
    stay_for(hospital, 30, {"gcs": 12}, name="Recent")
    page = hospital.launch()
    assert names(hospital) == names(hospital, "?sort=plos") == ["Recent", "Long"]
    page, row = hospital.browser.get("/ward?sort=patient"), exported(hospital)["long"]
    assert cell(page, "when").startswith("Day 13 Scores for day 12")
    assert "as of day 7, read 5 days ago" in cell(page, "risk")
    assert cell(page, "risk", 2) == ""
    assert row["plos_risk"] == row["plos_shown"] == row["plos_day_1_risk"] == ""
    assert (row["plos_status"], row["grace_icu_day"], row["sofa_day"]) == ("ineligible", "7", "12")
    assert float(row["grace_icu_risk"]) == round(days[6].assessment.grace_icu.risk, 4)


@pytest.mark.parametrize(("hours", "is_shown"), [(71.9, True), (72.1, False)])
@pytest.mark.parametrize("as_row", [summary.as_row, summary.as_json])
def test_batch_drops_a_long_stay_estimate_when_it_is_settled(hospital, hours, is_shown, as_row):
    stay_for(hospital, hours, {}, {})
    service = hospital.service
    with service.store.read() as tx:
        [bed] = tx.ward.beds(hospital.server)
    record = as_record(ward_row(bed, service.assessor, service.settings.cards, tx.now), as_row)
    risk = record["plos"].get("risk") if "plos" in record else record["plos_risk"]
    assert (risk is not None, bool(record["plos_shown"])) == (is_shown, is_shown)


def test_no_time_in_a_row_is_later_than_the_read_that_gave_its_numbers(hospital):
    first, second = stay_for(hospital, 52, {}, SICK)
    page, row = hospital.launch(), exported(hospital)["p1"]

    def read(name):
        return datetime.fromisoformat(row[name])

    assert "Scores for day 2, read 4 h ago" in cell(page, "when")
    assert "as of day 1, read 28 h ago" in cell(page, "risk", 2)
    assert read("grace_icu_read_at") == second.confirmed_at.replace(microsecond=0)
    assert read("checked_at") == read("plos_read_at") == first.confirmed_at.replace(microsecond=0)
    assert read("checked_at") < datetime.now(UTC) - timedelta(hours=27)


@pytest.mark.parametrize("hours", [31, 50])
def test_a_day_whose_read_is_overdue_is_marked_though_the_patient_was_just_checked(hospital, hours):
    stay_for(hospital, hours, {}, read_late=False)
    hospital.take_census("p1")
    page = hospital.launch()
    assert "Scores for day 1" in cell(page, "when") and "May be out of date" in cell(page, "when")
    assert "the scores of 1 patient are not being updated" in text_of(page, STATUS)


def test_a_day_with_too_little_data_leaves_the_last_estimate_with_its_own_day(hospital):
    first, _ = stay_for(hospital, 50, SICK, {"gcs": None})
    page = hospital.launch()
    assert cell(page, "risk").startswith(figures.percent(first.assessment.grace_icu.risk))
    assert "as of day 1" in cell(page, "risk") and "Scores for day 2" in cell(page, "when")
    assert "day 2 has no GCS" in cell(page, "risk")


def test_an_unread_code_status_hides_every_days_numbers_and_is_quoted_once(hospital):
    stay_for(hospital, 50, SICK, SICK, unread_code_status='the code status is "Category B"')
    page, row = hospital.launch(), exported(hospital)["p1"]
    said = text_of(page, "//tbody")
    assert "%" not in said and "polyline" not in page.text
    assert (said.count("Category B"), said.count("Not understood")) == (1, 3)
    assert row["grace_icu_day_1_risk"] == row["sofa_points"] == row["saps_ii_points"] == ""


def test_the_table_starts_with_who_and_where():
    assert list(WARD_COLUMNS)[:5] == ["patient", "name", "record_number", "unit", "bed"]
