"""A browser's session: who is using it, and what they have been granted.

The session is kept in the store, so that ending it ends it for every copy of the cookie. It is
encrypted with a key that only the cookie holds, so that a copy of the store reveals no token.

While someone else may be at the browser, the session is locked. The same user's next launch unlocks
it, with everything that they had open, and another user's ends it.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from secrets import token_urlsafe
from typing import TypeVar

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from flask import g, request
from flask import session as cookie
from msgspec import Struct, field
from werkzeug.exceptions import Forbidden

from cds_service.pages.oauth import Token
from cds_service.service import current_service
from cds_service.store import StoreError, Transaction

TIMED_OUT = "This page is not open to you, or has timed out. Open it again from the chart."
LINK_ISSUER = "card-link"
USUAL_TOKEN_SECONDS = 3600

_Content = TypeVar("_Content")


class Login(Struct):
    """The token from one SMART launch. Times are seconds since the epoch."""

    server: str
    opens_ward: bool
    patient: str | None = None
    id: str = field(default_factory=token_urlsafe)
    token: str | None = None
    until: float | None = None
    """When the token expires, unless it can be renewed."""
    refresh_token: str = ""
    renew_at: float = 0
    leased_until: float = 0
    """Until then, one request is renewing the token."""

    def take(self, token: Token) -> None:
        """Use a new token: until it ends or, where it can be renewed, for half its lifetime."""
        self.token = token.access_token
        self.refresh_token = token.refresh_token or self.refresh_token
        self.renew_at = time.time() + (token.expires_in or USUAL_TOKEN_SECONDS) / 2
        if token.expires_in and not self.refresh_token:
            self.until = time.time() + token.expires_in

    def is_live(self) -> bool:
        return self.until is None or self.until > time.time()

    def is_due(self) -> bool:
        return bool(self.refresh_token) and self.renew_at <= time.time()


class Session(Struct):
    user: str
    server: str
    """Two EHRs can give the same id to different people."""
    name: str = ""
    until: float = 0
    locked: bool = False
    left_open: str = ""
    """The path of the one page that opens while the session is locked."""
    logins: list[Login] = []
    may_read: dict[str, bool] = {}
    """What the EHR last said of each patient, with the oldest answer first."""
    asked_at: float = 0
    """When it last answered for the whole ward."""
    launched: set[str] = set()
    """The assessments that a launch has opened."""
    linked: set[str] = set()
    """The assessments that a signed link has opened."""
    links: set[str] = set()
    """Those links. They stop working when the session is locked or ended."""
    audited: set[str] = set()
    """The views that are on record, which a page's own refresh does not record again."""

    def is_of(self, user: str, server: str) -> bool:
        return (self.user, self.server) == (user, server)


class _Encrypted(Struct):
    session: str


def current() -> Session | None:
    """Return the browser's session, unless it is locked against this request."""
    found = stored()
    return found if found and (not found.locked or found.left_open == request.path) else None


def stored() -> Session | None:
    """Return the browser's session, even if it is locked."""
    found: Session | None = g.session if "session" in g else reload()
    return found


def reload() -> Session | None:
    g.session = found = None
    if "key" in cookie:
        with current_service().store.read() as tx:
            g.session = found = _decrypted(tx.sessions.get(cookie["key"], _Encrypted))
    return found


def lock(except_for: str = "") -> None:
    """Lock the session, and revoke its links so that the browser's history cannot unlock it."""
    try:
        if stored() is None:
            end()  # for a new key, so that a copy of an expired cookie opens no later session
            return
        with editing() as session:
            session.locked, session.left_open = True, except_for
        with current_service().store.write() as tx:
            _revoke_links(tx, session)
    except StoreError:
        cookie.pop("key", None)  # or the session would be open again when the store is back
        raise


def end() -> None:
    """End the browser's session. Its next one has a new key, which launches in two tabs share."""
    key, g.session = cookie.get("key"), None
    cookie["key"] = Fernet.generate_key().decode()  # first, in case the store fails
    if key is None:
        return
    with current_service().store.write() as tx:
        if ended := tx.sessions.close(key, _Encrypted):
            _revoke_links(tx, msgspec.json.decode(Fernet(key).decrypt(ended.session), type=Session))


@contextmanager
def starting(user: str, server: str) -> Iterator[Session]:
    """Yield the user's session, to be changed, unlocked and with its full time ahead of it.

    On a shared workstation, nothing that the last user opened passes to the next.
    """
    earlier = stored()
    if "key" not in cookie or (earlier and not earlier.is_of(user, server)):
        end()
    with editing(Session(user, server)) as session:
        session.locked = False
        session.until = time.time() + 60 * current_service().settings.pages.session_minutes
        yield session


@contextmanager
def editing(new: Session | None = None) -> Iterator[Session]:
    """Yield the session as it is stored now, since another tab may have changed or ended it."""
    key = cookie["key"]
    with current_service().store.write() as tx:
        session = _decrypted(tx.sessions.get_for_update(key, _Encrypted)) or new
        if session is None or (new and not session.is_of(new.user, new.server)):
            raise Forbidden(TIMED_OUT)
        yield session
        tx.sessions.put(key, _Encrypted(seal(session)), datetime.fromtimestamp(session.until, UTC))
    g.session = session


def seal(content: object) -> str:
    """Encrypt something for an address. Only this session can read it again."""
    return Fernet(cookie["key"]).encrypt(msgspec.json.encode(content)).decode()


def unseal(sealed: str, kind: type[_Content]) -> _Content | None:
    try:
        return msgspec.json.decode(Fernet(cookie["key"]).decrypt(sealed), type=kind)
    except (KeyError, ValueError, InvalidToken, msgspec.DecodeError):
        return None


def _revoke_links(tx: Transaction, session: Session) -> None:
    expiry = tx.now + timedelta(minutes=current_service().settings.pages.link_minutes)
    for link in session.links:
        tx.tokens.first_use(LINK_ISSUER, link, expiry)


def _decrypted(encrypted: _Encrypted | None) -> Session | None:
    session = unseal(encrypted.session, Session) if encrypted else None
    return session if session and session.until > time.time() else None
