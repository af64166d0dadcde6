"""A SMART sign-in and its renewal. Authlib does the OAuth, PKCE and OpenID Connect.

Each launch keeps its secrets in a cookie of its own, so that launches in two tabs do not overwrite
each other's.
"""

import logging
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jwt
import msgspec
import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App
from flask import Response, after_this_request, current_app, request
from itsdangerous import BadData, URLSafeTimedSerializer
from msgspec import Struct
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import BadGateway, Forbidden

from cds_service.service import current_service
from cds_service.settings.values import SecureUrl
from fhir_mapping.client.transport import fetch
from fhir_mapping.errors import UnavailableError

log = logging.getLogger(__name__)

JSON = {"Accept": "application/json"}
CONFIGURATION = ".well-known/smart-configuration"
TIMEOUT_SECONDS = 10
LAUNCH_SECONDS = 600
"""How long a user has to sign in at the EHR."""
REFUSALS = {
    "invalid_grant",
    "invalid_token",
    "invalid_client",
    "unauthorized_client",
    "access_denied",
}
"""OAuth's errors that end a sign-in. Any other, such as a gateway's "Not Found", is an outage."""


class NotStartedError(Forbidden):
    description = "This sign-in was not started here. Launch the app again."


class _Endpoints(BaseModel):
    authorization_endpoint: SecureUrl
    token_endpoint: SecureUrl
    issuer: str | None = None
    jwks_uri: SecureUrl | None = None
    id_token_signing_alg_values_supported: list[str] = ["RS256", "RS384", "ES384"]
    capabilities: list[str] | None = None


class _OpenIdProvider(BaseModel):
    issuer: str
    jwks_uri: SecureUrl


class _Pending(NamedTuple):
    server: str
    code_verifier: str
    nonce: str


class Identity(Struct, frozen=True, rename="camel"):
    fhir_user: str = ""
    name: str = ""


class Token(Struct, kw_only=True):
    access_token: str
    expires_in: int | None = None
    refresh_token: str | None = None


class Launch(Token, kw_only=True):
    """The token response, with the server that it is for and the ID token's verified claims."""

    server: str
    identity: Identity
    scope: str = ""
    patient: str | None = None
    app_context: str | None = msgspec.field(default=None, name="appContext")


def authorization_url(server: str, scope: str, **asked: str) -> str:
    """A refresh token is asked for only where it is offered, as an unknown scope can be refused."""
    client = _client(server)
    if "permission-online" in client.server_metadata.get("capabilities", ()):
        scope += " online_access"
    made = client.create_authorization_url(_callback(), aud=server, scope=scope, **asked)
    pending = _Pending(server, made["code_verifier"], made["nonce"])
    _set_cookie(made["state"], _signer(made["state"]).dumps(pending), LAUNCH_SECONDS)
    return str(made["url"])


def redeem() -> Launch:
    """Exchange the code that the EHR sent this browser back with."""
    state = request.args.get("state", "")
    try:
        signed = request.cookies.get(_cookie_name(state), "")
        pending = _Pending(*_signer(state).loads(signed, LAUNCH_SECONDS))
    except BadData:
        raise NotStartedError from None
    _set_cookie(state, "", 0)
    refused = Forbidden("The EHR did not confirm this sign-in. Launch the app again.")
    if not (code := request.args.get("code")):
        raise refused
    client = _client(pending.server)
    try:
        token = client.fetch_access_token(
            _callback(), code=code, code_verifier=pending.code_verifier
        )
        if "id_token" in token and "jwks_uri" not in client.server_metadata:
            client.server_metadata |= _provider(token["id_token"], client.server_metadata)
        identity = dict(client.parse_id_token(token, pending.nonce) or {})
        whole = {**token, "server": pending.server, "identity": identity}
        return msgspec.convert(whole, Launch, strict=False)
    except (AuthlibBaseError, jwt.PyJWTError) as error:
        log.warning("a SMART sign-in was refused", exc_info=True)
        raise refused from error
    except (requests.RequestException, ValueError) as error:
        log.warning("a SMART server failed", exc_info=True)
        untrusted = isinstance(error, requests.exceptions.SSLError)
        fault = "has no trusted TLS certificate" if untrusted else "gave no usable answer"
        raise BadGateway(f"The EHR's sign-in service {fault}.") from error


def renew(server: str, refresh_token: str) -> Token | None:
    """Return a new token, or None if the EHR has ended the user's session."""
    try:
        token = _client(server).fetch_access_token(
            grant_type="refresh_token", refresh_token=refresh_token
        )
        return msgspec.convert(dict(token), Token, strict=False)
    except (AuthlibBaseError, BadGateway, requests.RequestException, ValueError) as error:
        if isinstance(error, AuthlibBaseError) and str(error.error) in REFUSALS:
            return None
        raise UnavailableError("the EHR's sign-in service gave no usable answer") from error


def _client(url: str) -> FlaskOAuth2App:
    """Authlib's discovery is OpenID's, whose issuer must be the server. SMART's need not be."""
    service = current_service()
    server = service.settings.server(url)
    if server is None or server.smart_client_id is None:
        raise Forbidden("This service is not set up to sign in with that EHR.")
    # Epic can give each client its own endpoints.
    headers = JSON | {"Epic-Client-ID": server.smart_client_id}
    answer = service.client(server, None).transport.send(
        "the SMART configuration", CONFIGURATION, headers=headers
    )
    try:
        endpoints = _Endpoints.model_validate_json(answer.body)
    except ValidationError as error:
        faulty = ", ".join(str(part) for fault in error.errors() for part in fault["loc"])
        raise BadGateway(
            f"The EHR's SMART configuration has no usable {faulty or 'JSON'}."
        ) from None
    return FlaskOAuth2App(
        FlaskIntegration("smart"),
        "smart",
        client_id=server.smart_client_id,
        client_secret=server.smart_client_secret and server.smart_client_secret.get_secret_value(),
        client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
        **endpoints.model_dump(exclude_none=True),
    )


def _provider(id_token: str, endpoints: dict[str, Any]) -> dict[str, str]:
    """Find the keys through the token's own issuer, as SMART 1 and Oracle Health have it.

    The issuer is believed only if the SMART configuration names it, or its host gave the token.
    """
    issuer = str(jwt.decode(id_token, options={"verify_signature": False}).get("iss"))
    issuer = endpoints.get("issuer", issuer)
    if (
        "issuer" not in endpoints
        and urlsplit(issuer)[:2] != urlsplit(endpoints["token_endpoint"])[:2]
    ):
        raise jwt.InvalidIssuerError("the ID token's issuer is not on the token endpoint's host")
    discovery = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    answer = fetch("the OpenID configuration", discovery, TIMEOUT_SECONDS)
    return _OpenIdProvider.model_validate_json(answer.body).model_dump()


def _callback() -> str:
    return f"{current_service().settings.public_url}/smart/callback"


def _signer(state: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(current_service().secret_key, salt=f"launch {state}")


def _cookie_name(state: str) -> str:
    return f"icu_risk_launch_{state}"


def _set_cookie(state: str, value: str, seconds: int) -> None:
    config = current_app.config

    @after_this_request
    def set_it(response: Response) -> Response:
        response.set_cookie(
            _cookie_name(state),
            value,
            max_age=seconds,
            path=urlsplit(_callback()).path,
            httponly=True,
            secure=config["SESSION_COOKIE_SECURE"],
            samesite=config["SESSION_COOKIE_SAMESITE"],
            partitioned=config["SESSION_COOKIE_PARTITIONED"],
        )
        return response
