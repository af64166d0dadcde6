"""The `demo` command as a newcomer meets it: in the terminal, and then in a browser."""

import os
import re
import signal
import subprocess
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from playwright.sync_api import expect

from cds_service.demo.cases import cases
from cds_service.store import Store
from tests.browser.chromium import violations
from tests.ehr import HOOK, SEPTIC_SHOCK, hook_call
from tests.parts import require
from tests.serving import free_port, icu_risk

pytestmark = pytest.mark.integration

TABLET = {"width": 768, "height": 1024}


class Demo(NamedTuple):
    url: str
    said: str
    database: str


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    port = free_port()
    # The demo must leave alone the store that a real service on this machine is set to use.
    variables = {"TMPDIR": str(folder), "ICU_RISK_DATABASE_URL": f"sqlite:///{folder}/real.db"}
    variables["COLUMNS"] = "130"
    in_a_terminal = {"stdout": subprocess.PIPE, "start_new_session": True}
    with icu_risk(["demo", "--port", port], variables, **in_a_terminal) as process:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, process.stdout))
            (database,) = folder.glob("**/*.db")
            yield Demo(f"http://127.0.0.1:{port}", said, f"sqlite:///{database}")
        finally:
            os.killpg(process.pid, signal.SIGINT)  # Ctrl-C reaches the worker too
    assert not list(folder.glob("**/*.db"))


def require_note_model(demo):
    require("could not be loaded" not in demo.said, "needs the starter note model's encoder")


def test_it_prints_both_risks_with_the_note_model_running(demo):
    assert re.search(r"Risk of death in hospital \d+%", demo.said)
    assert re.search(r"Risk of ICU stay over 3 days \d+%", demo.said)
    require_note_model(demo)
    assert "Shock index" in demo.said


def test_the_sandbox_address_is_whole_and_a_browser_may_read_what_it_names(demo):
    (address,) = re.findall(r"https://sandbox\S+", demo.said)
    given = {name: value for name, (value,) in parse_qs(urlsplit(address).query).items()}
    origin = "https://sandbox.cds-hooks.org"
    for url in (
        given["serviceDiscoveryURL"],
        f"{given['fhirServiceUrl']}/Patient/{given['patientId']}",
    ):
        answer = requests.get(url, headers={"Origin": origin}, timeout=30)
        assert (answer.status_code, answer.headers["Access-Control-Allow-Origin"]) == (200, origin)


def test_from_the_ward_to_a_card_to_its_explanation_and_back_to_dismiss_it(demo, page):
    page.goto(demo.url)
    expect(page.locator(".ward tbody tr")).to_have_count(len(cases()))
    assert violations(page) == []

    page.get_by_role("link", name="Open chart of Synthetic Patient 05").click()
    chart, cards = page.url, page.get_by_role("article")
    expect(cards.first).to_contain_text("No mortality estimate: too little data")
    assert violations(page) == []

    cards.first.get_by_role("link", name="See what is missing").click()
    expect(page).to_have_url(re.compile("/assessments/"))
    assessment = page.url.rpartition("/")[2]
    page.get_by_label("Lowest GCS").fill("11")
    page.get_by_role("button", name="Calculate").click()
    expect(page.locator(".what-if")).to_contain_text(re.compile(r"\d+%\s+What if"))
    expect(page.locator(".what-if")).to_be_in_viewport()
    expect(page.locator("#mortality")).to_contain_text("No estimate")
    assert violations(page) == []

    page.get_by_role("link", name="Chart", exact=True).click()
    expect(page).to_have_url(chart)
    expect(cards.last.get_by_label("Reason for dismissing")).to_have_value("")
    cards.last.get_by_label("Reason for dismissing").select_option(label="Not my patient")
    cards.last.get_by_role("button", name="Dismiss").click()
    expect(cards).to_have_count(1)
    expect(page.get_by_role("status")).to_have_text("Card dismissed: not my patient.")
    store = Store(demo.database)
    with store.read() as tx:
        (stored,) = tx.cards.feedback(assessment)
    store.close()
    assert (stored.outcome, stored.reason) == ("overridden", "inappropriate-recipient")

    page.get_by_role("link", name="Clinician B").click()
    expect(cards).to_have_count(2)


def test_an_accepted_suggestion_is_confirmed_in_words(demo, page):
    page.goto(f"{demo.url}/demo/beds/01/a")
    page.get_by_role("button", name="Goals-of-care consult").click()
    expect(page.get_by_role("status")).to_have_text("Order drafted: goals-of-care consult.")
    expect(page.get_by_role("button", name="Goals-of-care consult")).to_have_count(0)
    assert not re.search(r"[0-9a-f]{8}-[0-9a-f]{4}", page.locator("main").inner_text())


def test_a_full_explanation_quotes_its_note_and_suits_a_tablet_and_a_printer(demo, page):
    require_note_model(demo)
    page.set_viewport_size(TABLET)
    page.goto(f"{demo.url}/ward")
    page.get_by_role("link", name="Synthetic Patient 06", exact=True).click()
    expect(page.locator("#note blockquote")).to_be_visible()
    for view in ("Sources", "Explanation"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("[aria-current=page]")).to_have_text(view)
        assert page.evaluate("document.documentElement.scrollWidth") <= TABLET["width"]
    page.get_by_role("link", name="For the family").click()
    expect(page.get_by_role("link")).to_have_count(0)
    page.go_back()
    page.get_by_role("link", name="For the family").click()
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_have_count(0)
    expect(page.get_by_role("img", name="100 people")).to_be_visible()


@pytest.mark.parametrize(("bed", "has_family_view"), [("07", False), ("11", True)])
def test_on_a_phone_the_first_screen_answers_all_three_questions(demo, page, bed, has_family_view):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{demo.url}/demo/beds/{bed}/b")
    page.get_by_role("link", name="Why this estimate?").first.click()
    expect(page.locator("#mortality")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("link", name="For the family")).to_have_count(int(has_family_view))
    assert violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_each_synthetic_patient_shows_what_they_are_there_for(demo):
    def chart(bed):
        page = requests.get(f"{demo.url}/demo/beds/{bed:02}/b", timeout=60).text
        return page.partition("<details")[0]

    shown = {bed: chart(bed) for bed in range(1, 13)}
    assert [page.count("<article") for page in shown.values()] == [
        2,
        2,
        1,
        1,
        2,
        2,
        2,
        1,
        1,
        0,
        1,
        1,
    ]
    assert (shown[1].count("card warning"), shown[2].count("card warning")) == (2, 0)
    assert [bed for bed, page in shown.items() if "Not found" in page] == [5, 7]
    assert re.search(r"<h2>Risk of death in hospital \d+%, but could be \d+% to \d+%", shown[7])
    for jargon in ("pLOS", "starter", "Not counted", "Averaged out", "Structured data"):
        assert not [bed for bed, page in shown.items() if jargon in page]
    for bed, words in {
        3: "under 65",
        4: "Too early",
        5: "no GCS",
        6: "no reason to limit care",
        7: "not valid after planned surgery",
        8: "elective",
        9: "day 2 has no GCS",
        11: "ICU day 5; up from",
        12: "ICU day 4; down from",
    }.items():
        assert words in shown[bed]


def test_a_card_of_the_sandboxs_own_user_opens_its_explanation_and_its_sources(demo):
    call = hook_call(SEPTIC_SHOCK, user="Practitioner/sandbox", fhirServer=f"{demo.url}/fhir")
    with requests.Session() as browser:
        link = browser.post(demo.url + HOOK, json=call, timeout=60).json()["cards"][0]["links"][0]
        page = browser.get(link["url"], timeout=60).text
        sources = re.search(r'href="(/assessments/[^"]+/sources)"', page)[1]
        assert [browser.get(demo.url + path, timeout=60).ok for path in (sources, "/ward")] == [
            True,
            True,
        ]
