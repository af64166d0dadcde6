"""The tokens that a user's launches have given: which one to use, its renewal and its end.

A refresh token may work only once. So one request takes a lease in the store and renews, while
the others, in any thread or worker, wait for its result.
"""

import time

from werkzeug.exceptions import Forbidden

from cds_service.pages import oauth, sessions
from cds_service.pages.sessions import Login, Session
from fhir_mapping.errors import UnavailableError

LEASE_SECONDS = 60
"""After this, a worker that died while renewing is no longer waited for."""
WAIT_SECONDS = 15
POLL_SECONDS = 0.05


class LoginEndedError(Forbidden):
    description = "The EHR has ended your sign-in. Sign in again."


def for_ward() -> Login | None:
    """Return the newest login with user-level scope."""
    return next((login for login in _newest_first() if login.opens_ward), None)


def for_patient(patient: str) -> Login | None:
    """Return the login from that patient's chart, or else the ward's."""
    return next((login for login in _newest_first() if login.patient == patient), for_ward())


def access_token(login: Login) -> str | None:
    """Return the login's token as it is stored now, renewed first if that is due."""
    deadline = time.monotonic() + WAIT_SECONDS
    while (stored := _within(sessions.reload(), login)).is_due():
        if stored.leased_until < time.time() and _take_lease(stored):
            return _renew(stored)
        if time.monotonic() > deadline:
            raise UnavailableError("the EHR's sign-in service took too long")
        time.sleep(POLL_SECONDS)
    return stored.token


def end(login: Login) -> None:
    """An EHR can revoke one launch's token and not another's. The session ends with the last."""
    with sessions.editing() as session:
        session.logins = [other for other in session.logins if other.id != login.id]
    if not session.logins:
        sessions.end()


def _newest_first() -> list[Login]:
    session = sessions.current()
    return [login for login in reversed(session.logins) if login.is_live()] if session else []


def _within(session: Session | None, login: Login) -> Login:
    for stored in session.logins if session else ():
        if stored.id == login.id:
            return stored
    raise LoginEndedError


def _take_lease(login: Login) -> bool:
    """False if another request has taken it, or has renewed, since the login was read."""
    with sessions.editing() as session:
        stored = _within(session, login)
        unchanged = stored == login
        if unchanged:
            stored.leased_until = time.time() + LEASE_SECONDS
    return unchanged


def _renew(login: Login) -> str:
    token = None
    try:
        token = oauth.renew(login.server, login.refresh_token)
    finally:
        with sessions.editing() as session:
            stored = _within(session, login)
            stored.leased_until = 0
            if token:
                stored.take(token)
    if token is None:
        raise LoginEndedError
    return token.access_token
