"""A shared workstation: nothing outlives its user's session."""

import pytest

from tests.cds_service.pages.hospital import (
    chart_of,
    hospital_in,
    minutes_later,
    text_of,
)
from tests.ehr import service_client

ACCOUNT = "//*[@class='account']"


def declined(hospital):
    return hospital.browser.get(hospital.authorise().replace("code=", "error="))


def as_a_patient(hospital):
    hospital.ehr.user = "Patient/p1"
    return hospital.launch()


def without_ward_access(hospital):
    hospital.ehr.user_level = False
    return hospital.launch(patient="unknown")


def from_another_ehr(hospital):
    return hospital.browser.get(
        "/smart/launch", query_string={"iss": f"{hospital.server}/other", "launch": "xyz"}
    )


def during_an_outage(hospital):
    hospital.ehr.app.view_functions["configuration"] = lambda: ("", 500)
    return hospital.browser.get("/smart/launch", query_string={"iss": hospital.server})


@pytest.mark.parametrize(
    "launch",
    [
        declined,
        as_a_patient,
        without_ward_access,
        from_another_ehr,
        during_an_outage,
    ],
)
def test_a_launch_that_fails_leaves_none_of_the_last_users_pages_open(hospital, launch):
    saved = hospital.admit(chart_of())
    hospital.launch(patient="p1")
    cookie, trail = hospital.browser.get_cookie("icu_risk").value, hospital.trail()
    hospital.ehr.user = "Practitioner/8"
    failed = launch(hospital)
    assert failed.status_code >= 400
    assert "Nurse-7" not in failed.text
    for _ in ("as it is", "with the first user's cookie"):
        assert hospital.browser.get("/ward").status_code == hospital.view(saved).status_code == 403
        hospital.browser.set_cookie("icu_risk", cookie)
    assert hospital.trail() == trail


def test_another_users_expired_link_ends_the_session_too(hospital, monkeypatch):
    link = hospital.link(hospital.assess(chart_of()), "Practitioner/8")
    hospital.launch()
    minutes_later(monkeypatch, 16)
    assert hospital.browser.get("/ward").status_code == 200
    assert hospital.browser.get(link).status_code == 403
    assert hospital.browser.get("/ward").status_code == 403


def test_signing_out_ends_a_grant_for_a_copy_of_the_cookie_and_for_its_link(hospital):
    saved = hospital.assess(chart_of())
    link = hospital.link(saved)
    assert [hospital.browser.get(link).status_code for _ in range(2)] == [200, 200]
    cookie = hospital.browser.get_cookie("icu_risk").value
    page = hospital.browser.post("/smart/sign-out", follow_redirects=True)
    assert text_of(page, "//h1") == "You are signed out"
    hospital.browser.set_cookie("icu_risk", cookie)
    assert hospital.view(saved).status_code == hospital.browser.get(link).status_code == 403
    assert hospital.browser.get(hospital.link(saved)).status_code == 200


def test_a_revoked_token_ends_the_session_and_is_not_shown_as_an_empty_ward(hospital):
    saved = hospital.admit(chart_of())
    hospital.launch(patient="p1")
    hospital.ehr.tokens.clear()
    page = hospital.refresh("/ward")
    assert (page.status_code, "has ended your sign-in" in text_of(page)) == (403, True)
    assert hospital.view(saved).status_code == 403


def test_the_ward_ends_with_the_token_and_refreshing_does_not_prolong_it(hospital, monkeypatch):
    hospital.ehr.token_seconds = 570
    assert 500 < int(hospital.launch().text.partition('data-seconds-left="')[2][:3]) <= 570
    for status in (200, 403):
        minutes_later(monkeypatch, 5)
        assert hospital.refresh("/ward").status_code == status


@pytest.fixture
def renewable(hospital):
    hospital.ehr.token_seconds, hospital.ehr.capabilities = 570, ["permission-online"]
    hospital.admit(chart_of())
    hospital.launch()
    return hospital


def test_a_token_that_can_be_renewed_lasts_as_long_as_the_session(renewable, monkeypatch):
    for status in (200, 200, 403):
        minutes_later(monkeypatch, 11)
        renewable.ehr.tokens.clear()
        assert [renewable.refresh("/ward").status_code for _ in range(2)] == [status, status]
        assert len(renewable.ehr.tokens) == (status == 200)


def test_a_renewal_that_fails_is_an_outage_and_one_that_is_refused_ends_the_session(
    renewable, monkeypatch
):
    minutes_later(monkeypatch, 11)
    renewable.ehr.down = True
    shown = text_of(renewable.refresh("/ward"))
    assert "Patient p1" in shown
    assert "the EHR is not answering" in shown and "the EHR's sign-in service" in shown
    renewable.ehr.down, renewable.ehr.refresh_tokens = False, set()
    assert "has ended your sign-in" in text_of(renewable.refresh("/ward"))
    assert "Sign in to see the ward" in text_of(renewable.browser.get("/ward"))


def test_a_launch_that_fails_ends_a_session_that_began_while_it_waited(hospital):
    waiting = hospital.authorise().replace("code=", "error=")
    assert hospital.launch().status_code == 200
    assert hospital.browser.get(waiting).status_code == 403
    assert hospital.browser.get("/ward").status_code == 403


def test_outside_the_ehr_the_user_is_asked_who_they_are(hospital):
    def address(**launch):
        query = {"iss": hospital.server, **launch}
        return hospital.browser.get("/smart/launch", query_string=query).location

    assert "prompt=login" in address()
    assert "prompt=" not in address(launch="xyz")


def test_a_page_left_open_by_one_user_does_not_refresh_as_the_next(hospital):
    hospital.ehr.user = "Practitioner/8"
    hospital.launch()
    assert hospital.refresh("/ward").status_code == 200
    hospital.ehr.user = "Practitioner/7"
    assert hospital.refresh("/ward").status_code == 403


@pytest.mark.parametrize("user", ["Practitioner/7", "PractitionerRole/7"])
def test_every_page_names_the_user_and_offers_sign_out(hospital, user):
    saved = hospital.admit(chart_of())
    hospital.ehr.user = user
    hospital.launch()
    for path in ("/ward", "/ward?sort=x", "/nowhere", "/assessments/x", f"/assessments/{saved.id}"):
        page = hospital.browser.get(path, headers={"Accept": "text/html"})
        assert text_of(page, ACCOUNT) == "Synthetic Nurse-7 Sign out"


def test_a_links_user_is_named_where_the_service_can_read_the_name(tmp_path):
    with hospital_in(tmp_path, smart={"smart_client_id": None, "census": "List/1"}) as hospital:
        link = hospital.link(hospital.assess(chart_of(), server=hospital.server))
        assert text_of(hospital.browser.get(link), ACCOUNT) == "Synthetic Nurse-1 Sign out"


def test_the_same_id_at_another_ehr_is_another_user(hospital):
    hospital.launch()
    assert (
        hospital.browser.get(
            hospital.link(hospital.assess(chart_of()), hospital.ehr.user)
        ).status_code
        == 200
    )
    assert hospital.browser.get("/ward").status_code == 403


def test_replicas_share_a_session_and_its_end_through_postgresql(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with hospital_in(tmp_path, database_url=postgres.new_database()) as hospital:
        hospital.admit(chart_of())
        hospital.launch()
        settings = hospital.service.settings
        shared = {name: getattr(settings, name) for name in ("database_url", "fhir_servers")}
        with service_client(tmp_path, no_auth=True, **shared) as replica:
            replica.set_cookie("icu_risk", hospital.browser.get_cookie("icu_risk").value)
            assert "Patient p1" in text_of(replica.get("/ward"))
            replica.post("/smart/sign-out")
        assert hospital.browser.get("/ward").status_code == 403
