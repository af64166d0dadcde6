"""SMART App Launch, from an EHR or standalone, and signing out."""

import re
from datetime import timedelta

from flask import redirect, render_template, request
from werkzeug import Response
from werkzeug.exceptions import Forbidden, NotFound

from cds_service.pages import access, oauth, sessions
from cds_service.pages.layout import address, local_now, page_blueprint
from cds_service.pages.staleness import staleness
from cds_service.pages.users import CLINICIAN, user_name
from cds_service.service import current_service
from cds_service.store import SITE, AssessmentRevision, Scope, Transaction

blueprint = page_blueprint("smart", url_prefix="/smart")

STANDALONE_SCOPE = "openid fhirUser user/Patient.read"
EHR_SCOPE = f"launch patient/Patient.read {STANDALONE_SCOPE}"
CURRENT_FOR = timedelta(hours=1)
"""Opening a chart fires the hook, so its assessment has been confirmed within this time."""

# Epic can answer with the names of its own APIs in place of SMART's scopes.
_READS_AS_USER = re.compile(r"user/(Patient|\*)\.(read|\*|c?ru?d?s?)|Patient\.Read")


@blueprint.get("/launch")
def launch() -> Response:
    """Who is launching is not known until the EHR answers, so the session is locked until then."""
    server, from_ehr = request.args.get("iss", "").rstrip("/"), request.args.get("launch")
    if from_ehr or current_service().settings.server(server):  # anything else is mistyped
        sessions.lock()
    if from_ehr:
        return redirect(oauth.authorization_url(server, EHR_SCOPE, launch=from_ehr))
    # Without the prompt, the EHR's own cookie would sign the next person in as the last.
    return redirect(oauth.authorization_url(server, STANDALONE_SCOPE, prompt="login"))


@blueprint.get("/callback")
def callback() -> Response:
    try:
        launched = oauth.redeem()
    except oauth.NotStartedError:
        raise  # an old address, as from the Back button
    except Exception:
        sessions.lock()  # someone else may have signed in since this launch began
        raise
    assessment_id, _, risk = (launched.app_context or "").partition(".")
    with current_service().store.read() as tx:
        saved = tx.assessments.get(assessment_id) if assessment_id else None
    patient = launched.patient or (saved.assessment.stay.patient if saved else None)
    login = _sign_in(launched, patient)
    if not (patient or launched.app_context):
        if not login.opens_ward:
            raise Forbidden("The ward list needs user-level access, which the EHR did not grant.")
        return redirect(address("ward.page"))
    context = launched.server, patient
    in_context = saved is None or (saved.scope.server, saved.assessment.stay.patient) == context
    if not (patient and in_context and access.may_read(patient)):
        raise Forbidden("The EHR does not give you access to that patient in this launch.")
    if saved:
        return _grant(saved, risk or None)
    return redirect(address("smart.patient", sealed=sessions.seal(context)))


@blueprint.get("/patient/<sealed>")
def patient(sealed: str) -> Response | str:
    """For a launch from the chart's menu: the current assessment, or when it is due."""
    user, settings = access.session().user, current_service().settings
    context = sessions.unseal(sealed, tuple[str, str])
    if context is None or not access.may_read(context[1]):
        raise Forbidden(sessions.TIMED_OUT)
    server, patient = context
    with current_service().store.read() as tx:
        tracked = [each for each in tx.ward.tracked(server, patient).values() if each.on_ward]
        saved = _current_assessment(tx, server, patient, {each.assessment_id for each in tracked})
    if saved:
        return _grant(saved)
    if (waiting := next((each for each in tracked if not each.assessment_id), None)) is None:
        raise NotFound("This patient has no current ICU assessment.")
    stay = waiting.stay
    if not settings.shown_risks(stay, user):
        raise Forbidden(access.NOT_IN_USE)
    access.audit("explanation", Scope(SITE, server), [(patient, None)])
    return render_template(
        "pages/due.html", stay=stay, comfort_care=waiting.comfort_care, now=local_now(stay)
    )


@blueprint.post("/sign-out")
def sign_out() -> Response:
    sessions.end()
    return redirect(address("smart.signed_out"), 303)


@blueprint.get("/signed-out")
def signed_out() -> Response | str:
    if sessions.current():
        return redirect(address("ward.page"))
    return render_template("pages/sign_in.html", heading="You are signed out")


def _sign_in(launched: oauth.Launch, patient: str | None) -> sessions.Login:
    """Add the launch's token to the user's session, in place of an earlier one for that patient."""
    if not (clinician := CLINICIAN.search(launched.identity.fhir_user)):
        sessions.end()
        raise Forbidden("These pages are for clinicians, and the EHR did not sign you in as one.")
    service, user, name = current_service(), clinician[1], launched.identity.name
    if not name and (server := service.settings.server(launched.server)):
        name = user_name(service.client(server, launched.access_token), user)
    opens_ward = any(map(_READS_AS_USER.fullmatch, launched.scope.split()))
    login = sessions.Login(launched.server, opens_ward, patient)
    login.take(launched)
    with sessions.starting(user, launched.server) as session:
        session.name = name
        others = [other for other in session.logins if other.patient != patient]
        session.logins = [*filter(sessions.Login.is_live, others), login]
    return login


def _current_assessment(
    tx: Transaction, server: str, patient: str, scheduled: set[str | None]
) -> AssessmentRevision | None:
    """Return the newest that the ward lists or a hook has just confirmed, complete if any is."""
    found = [
        saved
        for saved in tx.assessments.of_patient(patient)
        if saved.scope.server == server
        and (saved.id in scheduled or saved.confirmed_at > tx.now - CURRENT_FOR)
    ]
    # The scheduler goes on reading a stay that has ended, which must not pass for the next.
    if not current_service().settings.site.score_finished_stays:
        found = [saved for saved in found if not staleness(tx, saved).ended]
    return max(found, key=lambda r: (r.assessment.is_complete, r.confirmed_at), default=None)


def _grant(saved: AssessmentRevision, risk: str | None = None) -> Response:
    with sessions.editing() as session:
        session.launched.add(saved.id)
    return redirect(address("explanation.page", assessment_id=saved.id, risk=risk))
