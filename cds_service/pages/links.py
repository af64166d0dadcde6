"""The link from a card to its explanation: a SMART launch, or a short-lived signed address."""

import time
from hashlib import sha256
from secrets import token_urlsafe

from itsdangerous import BadData, URLSafeTimedSerializer
from werkzeug.exceptions import Forbidden

from cds_service.auth.backend_services import own_client
from cds_service.cards import CardLink
from cds_service.pages import sessions
from cds_service.pages.sessions import LINK_ISSUER
from cds_service.pages.users import user_name
from cds_service.service import Service
from cds_service.store import AssessmentRevision

LABEL = "Why this estimate?"
NAME_SECONDS = 1


def card_link(service: Service, saved: AssessmentRevision, user: str) -> CardLink:
    """Where users can sign in with SMART, no link is made that would work without it."""
    settings = service.settings
    if (server := settings.server(saved.scope.server)) and server.smart_client_id:
        return CardLink(LABEL, f"{settings.public_url}/smart/launch", "smart", app_context=saved.id)
    token = _signer(service).dumps([saved.id, user, token_urlsafe(9)])
    return CardLink(LABEL, f"{settings.public_url}/open/{token}", "absolute")


def open_link(service: Service, token: str) -> str:
    """Grant a link's assessment to the user whose card it was on, and return its id.

    Another user's link ends the session even if it has expired. A mistyped one is nobody's.
    """
    try:
        (assessment_id, user, link), signed = _signer(service).loads(token, return_timestamp=True)
    except BadData:
        raise Forbidden("This link is not valid. Open the chart again for a new one.") from None
    with service.store.read() as tx:
        ended, saved = tx.tokens.is_used(LINK_ISSUER, link), tx.assessments.get(assessment_id)
    earlier, server = sessions.stored(), saved.scope.server if saved else ""
    if earlier is None or not earlier.is_of(user, server):
        sessions.end()
        earlier = None
    if ended or time.time() - signed.timestamp() > 60 * service.settings.pages.link_minutes:
        raise Forbidden("This link has expired. Open the chart again for a new one.")
    name = earlier.name if earlier else _name(service, server, user)
    with sessions.starting(user, server) as session:
        session.name = name
        session.linked.add(assessment_id)
        session.links.add(link)
    return str(assessment_id)


def _name(service: Service, url: str, user: str) -> str:
    """A hook gives only the user's id, so the name is read where the service has its own access."""
    server = service.settings.server(url)
    if server is None or not (server.client_id or server.census):
        return ""
    return user_name(own_client(server, time.monotonic() + NAME_SECONDS), user)


def _signer(service: Service) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(
        service.secret_key, salt="explanation-link", signer_kwargs={"digest_method": sha256}
    )
