from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from sqlalchemy import select

from cds_service.store.tables import tickets
from tests.cds_service.pages.authorisation_server import CLIENT_SECRET, Ehr
from tests.cds_service.pages.hospital import (
    WITHOUT_SMART,
    chart_of,
    hospital_in,
    text_of,
)
from tests.serving import hosting


def carded(hospital, patient="p1", readable=True):
    if readable:
        hospital.ehr.may_read.add(patient)
    return hospital.assess(chart_of({"patient": patient}), server=hospital.server)


def test_a_launch_from_a_card_opens_its_assessment(hospital):
    saved = carded(hospital)
    page = hospital.launch(patient="p1", appContext=saved.id)
    assert page.request.path == f"/assessments/{saved.id}"
    assert text_of(page, "//h1") == "Patient p1"
    assert hospital.trail() == [("Practitioner/7", "explanation", "p1")]


def test_a_launch_from_the_charts_menu_opens_the_current_assessment(hospital):
    saved = carded(hospital)
    assert hospital.launch(patient="p1").request.path == f"/assessments/{saved.id}"
    hospital.ehr.may_read.add("p9")
    assert hospital.launch(patient="p9").status_code == 404


def test_a_read_that_failed_does_not_hide_the_estimate_that_the_ward_shows(hospital):
    scheduled, failed = hospital.admit(chart_of()), chart_of()
    failed.unreadable = "the Observation search was refused"
    hospital.assess(failed, server=hospital.server)
    assert hospital.launch(patient="p1").request.path == f"/assessments/{scheduled.id}"


def test_no_estimate_is_promised_for_a_patient_on_comfort_measures(hospital):
    hospital.admit(chart_of({"start": datetime.now(UTC)}), scored=False, comfort_care=True)
    assert text_of(hospital.launch(patient="p1"), "//h1") == "Comfort measures are on record"


def test_a_standalone_launch_by_a_confidential_client_opens_the_ward(tmp_path):
    with hospital_in(tmp_path, smart={"smart_client_secret": CLIENT_SECRET}) as hospital:
        hospital.admit(chart_of())
        assert "Patient p1" in text_of(hospital.launch(), "//tbody")
        assert hospital.ehr.client_secret == CLIENT_SECRET


def test_a_launch_opens_no_assessment_of_another_patient_or_server(hospital):
    carded(hospital)
    other, unreadable = carded(hospital, "p2"), carded(hospital, "p3", readable=False)
    elsewhere = hospital.assess(chart_of(), server=WITHOUT_SMART)
    for patient, saved in (
        ("p1", other),
        ("p3", unreadable),
        (None, unreadable),
        ("p1", elsewhere),
    ):
        assert hospital.launch(patient=patient, appContext=saved.id).status_code == 403
        assert hospital.browser.get(f"/assessments/{saved.id}").status_code == 403
    assert hospital.trail() == []


def test_the_ward_needs_user_level_scope(hospital):
    saved = hospital.admit(chart_of())
    hospital.ehr.user_level = False
    assert "user-level" in text_of(hospital.launch())
    assert hospital.launch(patient="p1", appContext=saved.id).status_code == 200
    assert hospital.browser.get("/ward").status_code == 403


@pytest.mark.parametrize("user", ["Patient/p1", "RelatedPerson/4", ""])
def test_a_patient_or_relative_cannot_sign_in(hospital, user):
    saved = hospital.admit(chart_of())
    hospital.ehr.user = user
    assert "for clinicians" in text_of(hospital.launch(patient="p1", appContext=saved.id))
    assert hospital.browser.get("/ward").status_code == 403


def test_only_a_server_that_is_set_up_for_it_is_asked(hospital):
    for server in (WITHOUT_SMART, f"{hospital.server}/other", ""):
        assert (
            hospital.browser.get("/smart/launch", query_string={"iss": server}).status_code == 403
        )


def test_a_callback_works_once_and_only_in_the_browser_that_began_it(hospital):
    callback = hospital.authorise()
    assert hospital.app.test_client().get(callback).status_code == 403
    assert hospital.browser.get(callback).status_code == 302
    assert hospital.browser.get(callback).status_code == 403


@pytest.mark.parametrize(
    ("old", "new"), [("state=", "state=x"), ("code=", "code=x"), ("code=", "error=")]
)
def test_a_callback_that_was_changed_or_declined_signs_nobody_in(hospital, old, new):
    assert hospital.browser.get(hospital.authorise().replace(old, new)).status_code == 403
    assert hospital.browser.get("/ward").status_code == 403


def test_an_identity_signed_with_another_key_is_refused(hospital):
    hospital.ehr.signing_key = rsa.generate_private_key(65537, 2048)
    assert hospital.launch().status_code == 403
    assert hospital.browser.get("/ward").status_code == 403


def test_a_server_with_no_smart_configuration_is_named_as_the_fault(tmp_path):
    with hospital_in(tmp_path) as hospital:
        hospital.ehr.app.view_functions["configuration"] = lambda: ("<html>", 200)
        page = hospital.browser.get("/smart/launch", query_string={"iss": hospital.server})
    assert page.status_code == 502


def test_signing_out_ends_the_session_even_for_a_copy_of_the_cookie(hospital):
    assert hospital.launch().status_code == 200
    cookie = hospital.browser.get_cookie("icu_risk").value
    hospital.browser.post("/smart/sign-out")
    hospital.browser.set_cookie("icu_risk", cookie)
    assert hospital.browser.get("/ward").status_code == 403


def test_the_store_holds_no_access_token(hospital):
    assert hospital.launch().status_code == 200
    (token,) = hospital.ehr.tokens
    with hospital.service.store.engine.connect() as db:
        stored = b"".join(db.scalars(select(tickets.c.content)))
    assert b"session" in stored
    assert token.encode() not in stored
    assert b"Practitioner" not in stored


@pytest.mark.parametrize("omitted", [{"issuer"}, {"jwks_uri"}, {"issuer", "jwks_uri"}])
def test_a_configuration_that_names_no_issuer_or_keys_still_verifies_the_identity(
    hospital, omitted
):
    hospital.ehr.omitted = omitted
    assert hospital.launch().status_code == 200
    hospital.ehr.signing_key = rsa.generate_private_key(65537, 2048)
    assert hospital.launch().status_code == 403


def test_an_unnamed_issuer_is_believed_only_on_the_host_that_gave_the_token(hospital):
    other = Ehr()
    with hosting(other.app) as address:
        hospital.ehr.omitted, hospital.ehr.issuer = {"issuer", "jwks_uri"}, f"{address}/"
        assert hospital.launch().status_code == 403


def test_two_launches_in_two_tabs_both_work(hospital):
    saved = [carded(hospital, patient) for patient in ("p1", "p2")]
    hospital.ehr.launches["a"] = {"patient": "p1", "appContext": saved[0].id}
    hospital.ehr.launches["b"] = {"patient": "p2", "appContext": saved[1].id}
    for callback in [hospital.begin("a"), hospital.begin("b")]:
        assert hospital.browser.get(callback, follow_redirects=True).status_code == 200
    assert [hospital.view(each).status_code for each in saved] == [200, 200]


def test_a_launch_before_hour_24_says_when_the_score_is_due_and_then_opens_it(hospital):
    start = datetime.now(UTC) - timedelta(hours=17)
    hospital.admit(chart_of({"start": start}), scored=False)
    page = hospital.launch(patient="p1")
    assert page.status_code == 200
    assert f"{start + timedelta(days=1):%H:%M} UTC (in 7 h)" in text_of(page)
    assert text_of(page, "//*[@class='whose']") == "Patient p1"
    assert hospital.trail() == [("Practitioner/7", "explanation", "p1")]
    assert "p1" not in page.request.path.split("/")
    saved = hospital.admit(chart_of())
    assert hospital.browser.get(page.request.path).location == f"/assessments/{saved.id}"
    hospital.ehr.tokens.clear()
    assert hospital.browser.get(page.request.path).status_code == 403
