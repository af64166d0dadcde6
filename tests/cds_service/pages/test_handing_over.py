"""A tablet in a family's hands leads to nothing but the view for that family."""

import pytest
from msgspec.structs import replace

from scoring.grace.model import PUBLISHED
from tests.cds_service.pages.hospital import chart_of, text_of

WAYS_OUT = "//body//a | //body//form"


@pytest.fixture(autouse=True)
def calibrated(hospital):
    model = replace(PUBLISHED, calibrated=True)
    hospital.service.assessor = hospital.service.assessor.with_models(grace_icu=model)


def test_only_the_family_view_opens_until_the_user_launches_again(hospital):
    theirs, other = (hospital.admit(chart_of({"patient": each})) for each in ("p1", "p2"))
    hospital.launch()
    family = f"/assessments/{theirs.id}/family"
    closed = ["/ward", "/ward.csv", f"/assessments/{other.id}/family"]
    closed += [f"/assessments/{s.id}{view}" for s in (theirs, other) for view in ("", "/sources")]
    for page in (hospital.browser.get(family), hospital.refresh(family)):
        assert (page.status_code, text_of(page, WAYS_OUT)) == (200, "")
    assert {hospital.browser.get(path).status_code for path in closed} == {403}
    assert text_of(hospital.view(other), WAYS_OUT) == ""
    assert "locked when the view for a family" in text_of(hospital.view(other))
    hospital.launch(patient="p1")
    assert hospital.refresh(family).status_code == 403
    assert {hospital.browser.get(path).status_code for path in closed[:2] + closed[3:]} == {200}


def test_the_links_in_the_browsers_history_unlock_nothing(hospital):
    saved = [hospital.assess(chart_of({"patient": each})) for each in ("p1", "p2")]
    links = [hospital.link(each) for each in saved]
    assert [hospital.browser.get(link).status_code for link in links] == [200, 200]
    assert hospital.view(saved[0], "/family").status_code == 200
    assert [hospital.browser.get(link).status_code for link in links] == [403, 403]
    assert hospital.view(saved[1]).status_code == 403
    assert hospital.browser.get(hospital.link(saved[0])).status_code == 200
    assert hospital.view(saved[1]).status_code == 200


def test_a_family_view_that_closes_offers_no_way_on(hospital):
    saved = hospital.admit(chart_of())
    hospital.launch()
    hospital.view(saved, "/family")
    hospital.admit(chart_of({"deceased": True}))
    page = hospital.refresh(f"/assessments/{saved.id}/family")
    assert (page.status_code, text_of(page, WAYS_OUT)) == (404, "")
