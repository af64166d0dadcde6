"""Signing in and out, and what becomes of a page that is left open."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from scoring.grace.model import PUBLISHED
from tests.browser.busy_ward import served, sign_in
from tests.browser.chromium import violations
from tests.cds_service.pages.hospital import SICK, chart_of

pytestmark = pytest.mark.integration

NAME = "<script>document.title = 'ran'</script>"


@pytest.fixture
def hospital(tmp_path):
    with served(tmp_path) as hospital:
        yield hospital


def test_a_smart_launch_completes_across_two_sites_and_sign_out_ends_it(page, hospital):
    hospital.admit(chart_of({"name": NAME}))
    page.goto(hospital.url)
    assert violations(page) == []
    page.get_by_role("link", name="Sign in with your EHR").click()
    page.get_by_role("link", name=NAME).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    expect(page).to_have_title("ICU risk · icu-risk")

    explanation, other_tab = page.url, page.context.new_page()
    other_tab.goto(f"{hospital.url}/ward")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("You are signed out")
    expect(other_tab.locator("body")).not_to_contain_text(NAME)
    assert page.goto(explanation).status == 403
    assert violations(page) == []


def test_the_last_users_tab_locks_for_the_next_user_even_if_it_cannot_refresh(page, hospital):
    hospital.admit(chart_of({"name": "Synthetic One", "bed": "ICU-04"}))
    sign_in(page, hospital)
    page.get_by_role("searchbox").fill("bed 4")
    expect(page.locator("#matches")).to_have_text("1 of 1")
    page.route("**/ward", lambda route: route.abort())
    hospital.ehr.user = "Practitioner/8"
    sign_in(page.context.new_page(), hospital)
    expect(page.get_by_role("heading", level=1)).to_have_text("This page is locked")
    assert "Synthetic" not in page.content()


def test_the_ward_refreshes_keeps_its_search_says_when_it_cannot_and_then_locks(page, hospital):
    hospital.admit(chart_of({"name": "Synthetic One"}))
    page.clock.install()
    sign_in(page, hospital)
    page.get_by_role("searchbox").fill("two")
    hospital.admit(chart_of({"patient": "p2", "name": "Synthetic Two"}))
    page.clock.fast_forward("01:01")
    expect(page.locator("#matches")).to_have_text("1 of 2")
    expect(page.locator("tbody tr:visible")).to_contain_text("Synthetic Two")

    page.context.set_offline(True)
    page.clock.fast_forward("01:01")
    expect(page.get_by_role("alert")).to_contain_text("Not up to date")
    page.clock.fast_forward("30:00")
    expect(page.get_by_role("heading", level=1)).to_have_text("This page is locked")
    assert "Synthetic" not in page.content()
    assert violations(page) == []


def test_an_open_page_learns_of_a_correction_and_of_a_death_and_keeps_what_was_typed(
    page, hospital
):
    service = hospital.service
    service.assessor = service.assessor.with_models(grace_icu=replace(PUBLISHED, calibrated=True))
    hospital.admit(chart_of({"name": "Synthetic One"}, **SICK))
    page.clock.install()
    sign_in(page, hospital)
    page.get_by_role("link", name="Synthetic One").click()
    page.get_by_label("Lowest GCS").fill("7")
    expect(page.get_by_role("link", name="For the family")).to_be_visible()
    hospital.admit(chart_of({"name": "Synthetic Corrected", "deceased": True}, **SICK))
    page.clock.fast_forward("01:01")
    expect(page.get_by_role("heading", level=1)).to_have_text("Synthetic Corrected")
    expect(page.get_by_role("link", name="For the family")).to_have_count(0)
    expect(page.get_by_label("Lowest GCS")).to_have_value("7")


def test_the_what_if_form_reads_a_comma_refuses_8t_and_back_works(page, hospital):
    page.goto(hospital.url + hospital.link(hospital.assess(chart_of())))
    page.get_by_label("Highest lactate").press_sequentially("2,5")
    page.get_by_role("button", name="Calculate").click()
    expect(page.locator(".what-if")).to_contain_text("(mmol/L): 2.5.")
    page.get_by_label("Lowest GCS").press_sequentially("8T")
    page.get_by_role("button", name="Calculate").click()
    expect(page.get_by_role("alert")).to_contain_text('not "8T"')
    page.go_back()
    expect(page.locator(".what-if")).to_contain_text("(mmol/L): 2.5.")
    page.go_back()
    expect(page.locator("#mortality")).to_contain_text("of 100 similar patients")


def test_a_second_launch_keeps_the_first_tab_and_a_family_view_locks_it_and_back(page, hospital):
    service = hospital.service
    service.assessor = service.assessor.with_models(grace_icu=replace(PUBLISHED, calibrated=True))
    for patient in ("One", "Two"):
        hospital.admit(chart_of({"patient": patient, "name": f"Synthetic {patient}"}))
    sign_in(page, hospital)
    page.get_by_role("link", name="Synthetic One").click()
    tablet = page.context.new_page()
    sign_in(tablet, hospital)
    tablet.get_by_role("link", name="Synthetic Two").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Synthetic One")

    tablet.get_by_role("link", name="For the family").click()
    expect(tablet.get_by_role("img", name="100 people")).to_be_visible()
    expect(tablet.get_by_role("link")).to_have_count(0)
    expect(page.locator("body")).not_to_contain_text("Synthetic One")
    for heading in ("This page cannot be shown", "Sign in to see the ward"):
        tablet.go_back()
        expect(tablet.get_by_role("heading", level=1)).to_have_text(heading)

    tablet.get_by_role("link", name="Sign in with your EHR").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Synthetic One")


def test_a_search_finds_a_bed_and_outlasts_the_choice_of_a_unit_or_an_order(page, hospital):
    beds = {"Ames": "1", "Bedford": "Bed 2", "Cole": "ICU2-04", "Dunn": "14", "Eze": "4A"}
    for name, bed in beds.items():
        unit = "East" if name == "Eze" else "ICU 2"
        hospital.admit(chart_of({"patient": name, "name": name, "bed": bed, "unit": unit}))
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, hospital)
    page.get_by_role("link", name="Patient").click()
    names = page.locator("tbody th a:visible")
    for typed, found in {
        "bed 2": ["Bedford"],
        "2": ["Bedford"],
        "bedf": ["Bedford"],
        "icu 2": ["Ames", "Bedford", "Cole", "Dunn"],
        "Bed 4a": ["Eze"],
        "east, bed 04": ["Eze"],
        "bed4": ["Cole", "Eze"],
    }.items():
        page.get_by_role("searchbox").fill(typed)
        expect(names).to_have_text(found)
    page.get_by_role("link", name="East").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("East")
    expect(page.get_by_role("searchbox")).to_have_value("bed4")
    expect(page.locator("#matches")).to_have_text("1 of 1")
    assert "bed4" not in page.url
    page.go_back()
    expect(names).to_have_text(["Cole", "Eze"])
    assert min(link.bounding_box()["height"] for link in page.locator("thead a").all()) >= 44


def test_an_open_what_if_is_greyed_with_its_page_when_that_is_superseded(page, hospital):
    saved = hospital.admit(chart_of(**SICK))
    page.clock.install()
    sign_in(page, hospital)
    page.goto(f"{hospital.url}/assessments/{saved.id}")
    page.get_by_label("Lowest GCS").fill("3")
    page.get_by_role("button", name="Calculate").click()
    tried, mark = page.locator(".what-if .figure"), page.get_by_text("No longer current")
    expect(tried).to_be_visible()
    expect(mark).to_be_hidden()
    hospital.admit(chart_of())
    page.clock.fast_forward("01:05")
    expect(mark).to_be_visible()
    grey = page.locator("#mortality .figure").evaluate("each => getComputedStyle(each).color")
    expect(tried).to_have_css("color", grey)
