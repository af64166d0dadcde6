"""Who may see what.

A card's signed link grants one assessment. After a SMART sign-in the EHR decides at every request:
a patient is shown only while the user's own token can read them.
"""

import time
from collections.abc import Collection, Iterable
from urllib.parse import unquote

from flask import g, request
from werkzeug.exceptions import Forbidden

from cds_service.pages import logins, sessions
from cds_service.pages.logins import LoginEndedError
from cds_service.pages.patient_reads import Permissions, ask_ehr
from cds_service.pages.sessions import Login, Session
from cds_service.service import current_service
from cds_service.store import SITE, AssessmentRevision, Scope
from fhir_mapping.errors import FhirError

REFRESH_HEADER = "Icu-Risk-Refresh"
"""Sent by a page that refreshes itself, with the user for whom it was opened."""
NOT_IN_USE = "These estimates are not in use here, or not yet for you or for this unit."
HANDED_OVER = "This page was locked when the view for a family was opened. Open it from the chart."
ANSWERS_KEPT_SECONDS = 300
"""A page's own refresh asks the EHR about the whole ward no more often than this."""


def is_refresh() -> bool:
    return REFRESH_HEADER in request.headers


def session() -> Session:
    """Return the session. A page that one user left open never refreshes as the next."""
    found, stored = sessions.current(), sessions.stored()
    if found is None and stored and stored.left_open:
        raise Forbidden(HANDED_OVER)
    if found is None or unquote(request.headers.get(REFRESH_HEADER, found.user)) != found.user:
        raise Forbidden(sessions.TIMED_OUT)
    if not current_service().settings.opens_pages_to(found.user):
        raise Forbidden(NOT_IN_USE)
    return found


def ward_login() -> Login | None:
    return logins.for_ward()


def open_assessment(assessment_id: str) -> AssessmentRevision:
    """Return the assessment if the user may see it. One that does not exist is refused alike."""
    viewer, ward = session(), ward_login()
    with current_service().store.read() as tx:
        saved = tx.assessments.get(assessment_id)
    if saved and saved.id in viewer.linked:
        return saved
    on_ward = saved and ward and saved.scope == Scope(SITE, ward.server)
    if (
        saved
        and (on_ward or saved.id in viewer.launched)
        and may_read(saved.assessment.stay.patient)
    ):
        return saved
    raise Forbidden(sessions.TIMED_OUT)


def may_read(patient: str) -> bool:
    """In an outage the last answer stands. If there is none, the outage is raised."""
    if (login := logins.for_patient(patient)) is None:
        return False
    answers, outage = permissions(login, [patient])
    if outage and patient not in answers:
        raise outage
    return answers[patient]


def permissions(login: Login, patients: Collection[str]) -> Permissions:
    """Ask the EHR which of the patients the user may read."""
    viewer, now, wanted = session(), time.time(), set(patients)
    known = {patient: may for patient, may in viewer.may_read.items() if patient in wanted}
    new = sorted(wanted - known.keys())
    whole = not is_refresh() or now - viewer.asked_at > ANSWERS_KEPT_SECONDS
    try:
        if not whole:
            # One patient is asked about again. If that answer has changed, so may all the others.
            sample = sorted(known, key=lambda patient: not known[patient])[:1]
            fresh, outage = _ask(login, new + sample)
            whole = any(fresh.get(each, known[each]) != known[each] for each in sample)
        if whole:
            fresh, outage = _ask(login, [*new, *known])
    except LoginEndedError:
        logins.end(login)
        if other := ward_login():
            return permissions(other, patients)
        raise
    g.page_until = login.until
    whole_ward = whole and len(fresh) > 1
    if whole_ward or not fresh.items() <= known.items():
        with sessions.editing() as stored:
            stored.may_read = {
                p: may for p, may in stored.may_read.items() if p not in fresh
            } | fresh
            stored.asked_at = now if whole_ward else stored.asked_at
    return Permissions(known | fresh, outage)


def hand_over() -> None:
    """Lock all but this page, for a device that a family may hold, until the user launches again.

    After that launch the page no longer refreshes, as the device is not safe to hand over.
    """
    if not is_refresh():
        sessions.lock(except_for=request.path)
    elif not session().locked:
        raise Forbidden(sessions.TIMED_OUT)


def audit(action: str, scope: Scope, shown: Iterable[tuple[str, str | None]]) -> None:
    """Record a view of each patient and assessment. A page's own refresh records only new ones."""
    viewer = session()
    views = {f"{action} {patient} {revision}": (patient, revision) for patient, revision in shown}
    new = views.keys() - viewer.audited
    if due := [seen for view, seen in views.items() if view in new or not is_refresh()]:
        with current_service().store.write() as tx:
            for patient, revision in due:
                tx.audit.record(scope, viewer.user, action, patient, revision)
    if new:
        with sessions.editing() as stored:
            stored.audited |= new


def _ask(login: Login, patients: list[str]) -> Permissions:
    try:
        token = logins.access_token(login)
        try:
            return ask_ehr(login.server, token, patients)
        except LoginEndedError:
            # Another request may have renewed the token meanwhile, which can revoke the old one.
            if (renewed := logins.access_token(login)) == token:
                raise
            return ask_ehr(login.server, renewed, patients)
    except FhirError as error:
        return Permissions({}, error)
