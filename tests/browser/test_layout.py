"""A full ward on a phone, a tablet, a desk and paper, by day and by night."""

from io import BytesIO

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.browser.busy_ward import fill, served, sign_in
from tests.browser.chromium import violations

pytestmark = pytest.mark.integration

PHONE, TABLET, DESK = 390, 768, 1280
SPLIT_NUMBERS = r"""() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), split = [];
  for (let node; (node = texts.nextNode()); ) {
    if (node.parentElement.closest("code, svg")) continue;
    for (const number of node.data.matchAll(/[−+]?\d+([.:]\d+)?%?/g)) {
      const range = new Range();
      range.setStart(node, number.index);
      range.setEnd(node, number.index + number[0].length);
      const boxes = [...range.getClientRects()].filter((box) => box.width);
      const isSplit = (box) => box.top !== boxes[0].top || box.right > innerWidth;
      if (boxes.some(isSplit)) split.push(number[0]);
    }
  }
  return split;
}"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    with served(folder) as hospital:
        hospital.revisions = fill(hospital, folder)
        yield hospital


@pytest.mark.parametrize("view", ["ward", "models", "", "/sources", "/family"])
def test_nothing_scrolls_sideways_or_splits_a_number_and_axe_finds_nothing(busy, page, view):
    sign_in(page, busy)
    if view == "models":
        page.get_by_role("link", name="About the models").click()
        expect(page.get_by_role("heading", name="Source attributes")).to_be_attached()
    elif view != "ward":
        assert page.goto(f"{busy.url}/assessments/{busy.revisions[0].id}{view}").ok
    # Width decides the layout and the theme decides the colours, so axe need not try every pair.
    for width, scheme, media in [
        (PHONE, "dark", "screen"),
        (TABLET, "light", "screen"),
        (DESK, "dark", "screen"),
        (TABLET, "dark", "print"),
    ]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme, media=media)
        assert violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate(SPLIT_NUMBERS) == []
        ink = page.evaluate("getComputedStyle(document.body).color")
        assert (int(ink[4:].partition(",")[0]) > 128) == (scheme == "dark" and media == "screen")


def test_on_a_phone_the_risks_and_whose_they_are_stay_on_the_screen(busy, page):
    page.set_viewport_size({"width": PHONE, "height": 800})
    sign_in(page, busy)
    for cell in page.locator("tbody tr").first.locator(".score:visible").all():
        expect(cell).to_be_in_viewport(ratio=1)
        assert cell.bounding_box()["width"] > PHONE / 4
    page.goto(f"{busy.url}/assessments/{busy.revisions[0].id}#models")
    for words in ("Maria de los Ángeles", "E007654300", "Sign out"):
        expect(page.locator("header").get_by_text(words)).to_be_in_viewport()


def test_each_models_summary_fits_a_phone(busy, page):
    page.set_viewport_size({"width": PHONE, "height": 844})
    page.goto(f"{busy.url}/source-attributes")
    assert max(each.bounding_box()["height"] for each in page.locator(".model").all()) <= 844


def test_on_a_phone_an_outage_leaves_the_first_patient_in_view(busy, page, monkeypatch):
    page.set_viewport_size({"width": PHONE, "height": 800})
    sign_in(page, busy)
    monkeypatch.setattr(busy.ehr, "down", True)
    page.reload()
    expect(page.locator("main .alert")).to_contain_text(["the EHR is not answering"])
    assert page.locator("tbody tr").first.bounding_box()["y"] < 800 / 2
    assert min(link.bounding_box()["height"] for link in page.locator("thead a").all()) >= 44


def test_a_patient_is_found_at_once_and_the_headings_stay_in_view(busy, page):
    sign_in(page, busy)
    rows = page.locator("tbody tr:visible")
    rows.last.scroll_into_view_if_needed()
    expect(page.get_by_role("link", name="Death in hospital")).to_be_in_viewport()
    for typed, count in [
        ("oxample ZOË", 4),
        ("7654342", 1),
        ("o’xample zoe", 4),
        ("bed 5", 1),
        ("nobody", 0),
        ("", 60),
    ]:
        page.get_by_role("searchbox").fill(typed)
        expect(rows).to_have_count(count)


def test_every_printed_sheet_has_the_date_the_warning_and_the_headings(busy, page):
    sign_in(page, busy)
    page.get_by_role("searchbox").fill("nobody")
    sheets = [
        " ".join(each.extract_text().split()) for each in PdfReader(BytesIO(page.pdf())).pages
    ]
    assert len(sheets) >= 3
    for sheet in sheets:
        for words in ("As of", "60 patients", "still to be read", "Nurse-7"):
            assert words in sheet
    assert all("Death in hospital" in sheet for sheet in sheets if "E00" in sheet)
    assert "".join(sheets).count("E00") == 60
