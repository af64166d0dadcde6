"""The user's tokens: several at once, renewed, revoked, and behind a broken gateway."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from cds_service.pages import logins, sessions
from cds_service.store import Store, StoreError
from tests.cds_service.pages.hospital import chart_of, hospital_in, minutes_later, text_of
from tests.ehr import service_client


def open_card(hospital, patient):
    hospital.ehr.may_read.add(patient)
    saved = hospital.assess(chart_of({"patient": patient}), server=hospital.server)
    assert hospital.launch(patient=patient, appContext=saved.id).status_code == 200
    return saved


def statuses(hospital, *saved):
    return [hospital.refresh(f"/assessments/{each.id}").status_code for each in saved]


@pytest.mark.parametrize("user_level", [True, False])
def test_one_user_keeps_several_patients_open_until_another_launches(hospital, user_level):
    hospital.ehr.user_level = user_level
    first, second = open_card(hospital, "p1"), open_card(hospital, "p2")
    assert statuses(hospital, first, second) == [200, 200]
    hospital.ehr.user = "Practitioner/8"
    third = open_card(hospital, "p3")
    assert statuses(hospital, first, second, third) == [403, 403, 200]
    hospital.ehr.user = "Practitioner/7"
    hospital.launch(patient="p3")
    assert statuses(hospital, first, second) == [403, 403]


def test_a_launch_that_never_returns_locks_the_pages_until_their_user_is_back(hospital):
    first = open_card(hospital, "p1")
    hospital.authorise(patient="p2")
    assert statuses(hospital, first) == [403]
    second = open_card(hospital, "p2")
    assert statuses(hospital, first, second) == [200, 200]


def test_a_launch_while_the_store_is_down_leaves_nothing_open(hospital, monkeypatch):
    def down(*_):
        raise StoreError("the store is down")

    saved = open_card(hospital, "p1")
    with monkeypatch.context() as outage:
        outage.setattr(Store, "write", down)
        assert hospital.browser.get(f"/smart/launch?iss={hospital.server}").status_code == 503
    assert statuses(hospital, saved) == [403]


@pytest.mark.parametrize(
    "address", ["/open/x", "/assessments/x", "/smart/launch?iss=x", "/smart/callback?state=old"]
)
def test_a_mistyped_link_closes_nothing(hospital, address):
    saved = open_card(hospital, "p1")
    assert hospital.browser.get(address).status_code == 403
    assert statuses(hospital, saved) == [200]


@pytest.mark.parametrize("user_level", [True, False])
@pytest.mark.parametrize("withdrawn", ["tokens", "may_read"])
def test_an_explanation_locks_when_its_token_or_right_is_revoked(hospital, user_level, withdrawn):
    hospital.ehr.user_level = user_level
    saved = open_card(hospital, "p1")
    getattr(hospital.ehr, withdrawn).clear()
    assert statuses(hospital, saved) == [403]
    hospital.ehr.down = True
    assert hospital.view(saved, "/sources").status_code == 403


@pytest.mark.parametrize(("user_level", "status"), [(True, 200), (False, 403)])
def test_a_revoked_token_closes_only_what_no_other_token_opens(hospital, user_level, status):
    hospital.ehr.user_level = user_level
    first = open_card(hospital, "p1")
    hospital.ehr.tokens.clear()
    second = open_card(hospital, "p2")
    assert statuses(hospital, first, second) == [status, 200]


def test_an_explanation_ends_with_a_token_that_cannot_be_renewed(hospital, monkeypatch):
    hospital.ehr.token_seconds = 570
    saved = open_card(hospital, "p1")
    minutes_later(monkeypatch, 10)
    assert statuses(hospital, saved) == [403]


def rotating(hospital):
    hospital.ehr.capabilities, hospital.ehr.rotates = ["permission-online"], True
    hospital.admit(chart_of())
    hospital.launch()
    return hospital.browser.get_cookie("icu_risk").value


def edit_login(hospital, **changes):
    cookie = {"Cookie": f"icu_risk={hospital.browser.get_cookie('icu_risk').value}"}
    with hospital.app.test_request_context(headers=cookie), sessions.editing() as session:
        for name, value in changes.items():
            setattr(session.logins[0], name, value)


def ward_of(browser, cookie, together):
    browser.set_cookie("icu_risk", cookie)
    together.wait()
    return text_of(browser.get("/ward"))


def ward_in_another_worker(folder, settings, cookie, together):
    with service_client(folder, no_auth=True, **settings) as browser:
        return ward_of(browser, cookie, together)


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_threads_and_workers_at_once_spend_a_single_use_refresh_token_once(
    tmp_path, store, request, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    settings, spawn, renewals = {}, multiprocessing.get_context("spawn"), []
    if store == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with (
        hospital_in(tmp_path, **settings) as hospital,
        spawn.Manager() as shared,
        ThreadPoolExecutor(3) as threads,
        ProcessPoolExecutor(1, spawn) as worker,
    ):
        cookie, together = rotating(hospital), shared.Barrier(4, timeout=300)
        settings["fhir_servers"] = hospital.service.settings.fhir_servers
        edit_login(hospital, renew_at=0)
        hospital.ehr.before_renewal = lambda: renewals.append(time.sleep(0.5))  # so they overlap
        browsers = [hospital.app.test_client() for _ in range(3)]
        pages = [threads.submit(ward_of, browser, cookie, together) for browser in browsers]
        pages.append(worker.submit(ward_in_another_worker, tmp_path, settings, cookie, together))
        for page in pages:
            assert "Patient p1" in page.result()
            assert "the EHR is not answering" not in page.result()
        assert len(renewals) == 1
        edit_login(hospital, renew_at=0)
        assert (hospital.refresh("/ward").status_code, len(renewals)) == (200, 2)


def test_a_request_whose_token_is_renewed_under_it_uses_the_new_one(hospital):
    cookie, other = rotating(hospital), hospital.app.test_client()
    other.set_cookie("icu_risk", cookie)
    views = hospital.ehr.app.view_functions

    def overtaken(patient):
        views["patient"] = hospital.ehr.patient
        edit_login(hospital, renew_at=0)
        other.get("/ward")
        return hospital.ehr.patient(patient)

    views["patient"] = overtaken
    shown = text_of(hospital.browser.get("/ward"))
    assert "Patient p1" in shown
    assert "the EHR is not answering" not in shown


def test_a_worker_that_died_while_renewing_is_an_outage_until_its_lease_ends(hospital, monkeypatch):
    rotating(hospital)
    monkeypatch.setattr(logins, "WAIT_SECONDS", 0)
    edit_login(hospital, renew_at=0, leased_until=time.time() + logins.LEASE_SECONDS)
    assert "the EHR is not answering" in text_of(hospital.refresh("/ward"))
    minutes_later(monkeypatch, 2)
    shown = text_of(hospital.refresh("/ward"))
    assert "Patient p1" in shown
    assert "the EHR is not answering" not in shown


def test_a_gateways_error_at_the_token_endpoint_signs_nobody_out(hospital):
    rotating(hospital)
    edit_login(hospital, renew_at=0)
    hospital.ehr.app.view_functions["token"] = lambda: ({"error": "Not Found"}, 404)
    assert "Patient p1" in text_of(hospital.refresh("/ward"))


@pytest.mark.parametrize("status", [403, 404])
def test_a_gateway_that_refuses_everything_is_an_outage_that_opens_nobody_new(hospital, status):
    seen, hidden = (hospital.admit(chart_of({"patient": each})) for each in ("seen", "hidden"))
    hospital.ehr.may_read.remove("hidden")
    hospital.launch()
    new = hospital.admit(chart_of({"patient": "new"}))
    hospital.ehr.gateway_answer = "<h1>Gateway</h1>", status
    for page in (hospital.refresh("/ward"), hospital.browser.get("/ward")):
        assert text_of(page, "//tbody//th/a") == "Patient seen"
        assert "the EHR is not answering" in text_of(page)
        assert "1 more that the EHR does not let you see" in text_of(page)
        assert "1 patient for whom your access could not be checked" in text_of(page)
    assert statuses(hospital, seen, hidden, new) == [200, 403, 503]
    hospital.ehr.gateway_answer = None
    assert statuses(hospital, seen, hidden, new) == [200, 403, 200]


@pytest.mark.parametrize("searches", [True, False])
def test_a_server_that_hides_patients_with_404_is_believed(hospital, searches):
    saved = [hospital.admit(chart_of({"patient": each})) for each in ("p1", "p2")]
    hospital.launch()
    hospital.ehr.may_read, hospital.ehr.refusal, hospital.ehr.searches = set(), 404, searches
    assert "2 more that the EHR does not let you see" in text_of(hospital.refresh("/ward"))
    assert statuses(hospital, *saved) == [403, 403]
