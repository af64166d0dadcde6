"""The explanation of a stay that has lasted some days."""

import lxml.html
import pytest
from msgspec.structs import replace

from cds_service.store import SITE
from scoring.logistic import expit
from scoring.wording import figures as wording
from scoring.wording.text import EXTENSION
from tests.cds_service.pages.hospital import SICK, WITHOUT_SMART, text_of
from tests.cds_service.pages.later_days import day_of
from tests.cds_service.pages.test_explanation import MORTALITY, TRIAL, figures, swap

COURSE = "//*[@id='course']"


@pytest.fixture
def days(hospital):
    """A hook has read days 1 and 4, and the scheduler those between. Day 3 has no GCS."""
    links = tuple(
        replace(each, calibrated=True) for each in hospital.service.assessor.grace_icu.links
    )
    swap(hospital, grace_icu=replace(hospital.service.assessor.grace_icu, links=links))
    saved = {
        1: hospital.assess(day_of(1)),
        2: hospital.assess(day_of(2, gcs=12), SITE),
        3: hospital.assess(day_of(3, gcs=None, platelets=200), SITE),
        4: hospital.assess(day_of(4, **SICK, braden=11)),
    }
    hospital.browser.get(hospital.link(saved[4]))
    return saved


def percent(saved):
    return wording.percent(saved.assessment.grace_icu.risk)


def test_the_page_leads_with_the_latest_day_and_shows_every_day(hospital, days):
    page = hospital.view(days[4])
    said = text_of(page, MORTALITY)
    assert said.startswith(f"Risk of death in hospital ICU day 4 {percent(days[4])}")
    assert f"Up from {percent(days[1])} on day 1" in said
    assert EXTENSION in said
    assert f"SOFA {days[4].assessment.sofa.points} on day 4" in text_of(page, "//*[@id='patient']")
    expected = [percent(days[4]), "Day 3 has no GCS.", percent(days[2]), percent(days[1])]
    assert text_of(page, f"{COURSE}//tbody//td[1]") == " ".join(expected)
    assert text_of(page, f"{COURSE}//tbody//td[3]").count("min ago") == 4
    assert "brain" in text_of(page, f"{COURSE}//tbody/tr[2]/td[2]")
    assert "brain" not in text_of(page, f"{COURSE}//tbody/tr[1]/td[2]")
    plot = lxml.html.fromstring(page.text).xpath(f"{COURSE}//svg")[0]
    heights = [float(y[:-1]) for y in plot.xpath("circle[@class='reading']/@cy")]
    assert (len(heights), heights) == (3, sorted(heights, reverse=True))
    assert len(plot.xpath("line[@class='joins']")) == 1


@pytest.mark.parametrize("day", [1, 2, 4])
def test_each_day_has_its_own_arithmetic_and_sources(hospital, days, day):
    page = hospital.view(days[4], f"?day={day}")
    intercept, slope, total, *_ = figures(text_of(page, "//*[@id='points']/p[span]"))
    risk = days[day].assessment.grace_icu.risk
    assert expit(intercept + slope * total) == pytest.approx(risk, abs=0.001)
    assert ("An earlier day" in text_of(page)) == (day < 4)
    assert "mean 130" in text_of(page, "//*[@id='trends']") or day < 4
    sources = text_of(hospital.view(days[4], f"/sources?day={day}"))
    assert [n for n in days if f"Observation/heart_rate-{n}" in sources] == [day]


def test_a_day_with_no_number_takes_the_missing_value(hospital, days):
    charted = hospital.service.assessor.assess(day_of(3, gcs=5).build()).grace_icu
    assert "Day 3 has no GCS" in text_of(hospital.view(days[4], "?day=3"), MORTALITY)
    tried = hospital.browser.post(
        f"/assessments/{days[4].id}?day=3", data={"gcs_min": 5}, follow_redirects=True
    )
    assert text_of(tried, f"{TRIAL}/p") == wording.percent(charted.risk)


def test_the_long_stay_cards_link_opens_at_its_own_day(hospital, days):
    page = hospital.view(days[4], "?risk=plos")
    assert text_of(page, "//*[@id='estimates']/section[1]/h2").endswith("3 days ICU day 1")
    assert text_of(page, "//*[@id='stay-contributions']")


def test_an_open_page_moves_on_to_a_new_day(hospital, days):
    later = hospital.assess(day_of(5), SITE)
    assert f"ICU day 5 {percent(later)}" in text_of(hospital.view(days[4]), MORTALITY)


def test_no_day_comes_from_another_caller_server_or_model(hospital, days):
    hospital.assess(day_of(5), "another EHR", WITHOUT_SMART)
    hospital.assess(day_of(6), SITE, hospital.server)
    swap(hospital, grace_icu=replace(hospital.service.assessor.grace_icu, version="other"))
    hospital.assess(day_of(7), SITE)
    page = hospital.view(days[4], "?day=5")
    assert text_of(page, f"{COURSE}//tbody//th") == "Day 4 Day 3 Day 2 Day 1"
    assert "ICU day 4" in text_of(page, MORTALITY)


def test_a_family_is_shown_the_latest_day_and_never_one_that_is_overtaken(hospital, days):
    shown = text_of(hospital.view(days[4], "/family?day=1"))
    assert "whose day 4 in intensive care" in shown
    assert f"About {percent(days[4])[:-1]} die" in shown
    hospital.assess(day_of(8), SITE)
    hospital.browser.get(hospital.link(days[4]))
    assert "the last estimate is for day 4" in text_of(hospital.view(days[4], "/family"))
