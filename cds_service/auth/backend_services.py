"""The service's own access tokens, by SMART Backend Services."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from threading import Lock

import msgspec
from authlib.oauth2.rfc7523 import private_key_jwt_sign
from authlib.oauth2.rfc7523.client import ASSERTION_TYPE
from joserfc.jwk import import_key

from cds_service.auth.keys import OwnKey
from cds_service.settings.servers import FhirServer
from fhir_mapping.client import FhirClient
from fhir_mapping.client.answer import Answer
from fhir_mapping.client.transport import fetch
from fhir_mapping.errors import RefusedError, UnavailableError
from fhir_mapping.live.queries import TYPES_READ

ASSERTION_SECONDS = 240
"""SMART allows five minutes; the rest is for a server whose clock is behind."""
TIMEOUT_SECONDS = 10
LONGEST_REASON = 300


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300
    scope: str | None = None


class _Refusal(msgspec.Struct):
    """https://www.rfc-editor.org/rfc/rfc6749#section-5.2"""

    error: str | None = None
    error_description: str | None = None
    error_uri: str | None = None


class BackendTokens:
    """Call it for a token. One is kept for most of its life, and shared between threads."""

    def __init__(
        self, token_url: str, client_id: str, key: OwnKey, scope: str | Callable[[float], str]
    ) -> None:
        """`scope` may be a function, which is given the time by which it must answer."""
        self.key = key
        self.asked: list[str] = []
        self.granted: list[str] = []
        self._token_url, self._client_id, self._scope = token_url, client_id, scope
        self._token, self._renew_at = "", 0.0
        self._lock = Lock()

    def __call__(self, deadline: float | None = None) -> str:
        deadline = min(deadline or float("inf"), time.monotonic() + TIMEOUT_SECONDS)
        if not self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            raise UnavailableError("the token endpoint took too long")
        try:
            if (now := time.monotonic()) >= self._renew_at:
                grant = self._request(deadline)
                self._token, self._renew_at = grant.access_token, now + 0.8 * grant.expires_in
                self.granted = self.asked if grant.scope is None else grant.scope.split()
            return self._token
        finally:
            self._lock.release()

    def forget(self, rejected: str) -> None:
        """Have the next call fetch a new token, unless another thread has already done so."""
        if rejected == self._token:
            self._renew_at = 0.0

    def _request(self, deadline: float) -> _Grant:
        scope = self._scope if isinstance(self._scope, str) else self._scope(deadline)
        self.asked = scope.split()
        assertion = private_key_jwt_sign(
            import_key(self.key.pem(), "RSA" if self.key.algorithm == "RS384" else "EC"),
            self._client_id,
            self._token_url,
            self.key.algorithm,
            header={"kid": self.key.kid},
            expires_in=ASSERTION_SECONDS,
        )
        form = {
            "grant_type": "client_credentials",
            "scope": scope,
            "client_assertion_type": ASSERTION_TYPE,
            "client_assertion": assertion,
        }
        if (seconds := deadline - time.monotonic()) <= 0:
            raise UnavailableError("time ran out before the token request")
        answer = fetch("the token request", self._token_url, seconds, form)
        if answer.status in (400, 401, 403):
            cause = _reason(answer)
            raise RefusedError(f"the token endpoint refused the service's credentials ({cause})")
        try:
            return msgspec.json.decode(answer.body, type=_Grant, strict=False)
        except (msgspec.DecodeError, ValueError):
            raise UnavailableError(f"the token endpoint gave no token ({answer.status})") from None


def own_client(server: FhirServer, deadline: float | None = None) -> FhirClient:
    """Return a client that reads as the service itself, which may see more than any caller."""
    tokens = own_tokens(server)
    return FhirClient(
        server.url,
        partial(tokens, deadline) if tokens else lambda: None,
        deadline,
        profile=server.profile,
        background=True,
        forget_token=tokens.forget if tokens else None,
    )


def caller_client(server: FhirServer, token: str | None, deadline: float) -> FhirClient:
    """Return a client that reads with a caller's or a user's token alone."""
    return FhirClient(server.url, lambda: token, deadline, profile=server.profile)


@cache
def own_tokens(server: FhirServer) -> BackendTokens | None:
    if not (server.token_url and server.client_id):
        return None
    if server.private_key_file:
        key = OwnKey.read(server.private_key_file)
    else:
        assert server.private_key
        key = OwnKey.parse(server.private_key.get_secret_value().encode(), "private_key")
    scope = server.scope or partial(_needed_scope, server)
    return BackendTokens(server.token_url, server.client_id, key, scope)


def scopes_of(server: FhirServer) -> dict[str, bool | None]:
    """Return each scope that is needed, and whether it is granted: None without credentials."""
    tokens = own_tokens(server)
    if tokens is None:
        return dict.fromkeys(_needed_scope(server, None).split())
    with suppress(RefusedError, UnavailableError):  # each search reports that in full
        tokens()
    return {scope: any(_covers(each, scope) for each in tokens.granted) for scope in tokens.asked}


def _covers(granted: str, asked: str) -> bool:
    """A server may answer with a wildcard, or in the letters of SMART 2, such as `.rs`."""
    (kinds, _, actions), (kind, _, action) = granted.rpartition("."), asked.rpartition(".")
    letters = {"read": "rs", "write": "c"}.get(action, action)
    in_letters = set(letters) <= set(actions) <= set("cruds")
    return kinds in (kind, "system/*") and (actions in (action, "*") or in_letters)


def _needed_scope(server: FhirServer, deadline: float | None) -> str:
    """Name each type: Oracle Health has no wildcards, and a server need grant no more than this."""
    client = FhirClient(server.url, deadline=deadline, profile=server.profile)
    census = (server.census or "").partition("/")[0]
    kinds = [*TYPES_READ, *{census} & {"List", "Group"}, *filter(None, [server.write_back])]
    offered = (k for k in dict.fromkeys(kinds) if client.offers(k) or client.offers(k, "read"))
    writes = [f"system/{server.write_back}.write"] if server.write_back else []
    return " ".join([*(f"system/{kind}.read" for kind in offered), *writes])


def _reason(answer: Answer) -> str:
    try:
        said = msgspec.structs.astuple(msgspec.json.decode(answer.body, type=_Refusal))
    except (msgspec.DecodeError, ValueError):
        said = ()
    text = ": ".join([str(answer.status), *filter(None, said)])
    return "".join(c if c.isprintable() else " " for c in text[:LONGEST_REASON])
