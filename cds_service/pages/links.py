"""The link from a card to its explanation: a SMART launch, or a short-lived signed address."""

from datetime import timedelta
from typing import TYPE_CHECKING

from itsdangerous import URLSafeTimedSerializer

from cds_service.cards import Link
from cds_service.store import Saved

if TYPE_CHECKING:
    from cds_service.service import Service

LABEL = "Why this estimate?"


def card_link(service: "Service", saved: Saved, user: str) -> Link:
    """Where users can sign in with SMART, no link is made that would work without it."""
    settings = service.settings
    if (server := settings.server(saved.scope.server)) and server.smart_client_id:
        return Link(LABEL, f"{settings.public_url}/smart/launch", "smart", app_context=saved.id)
    token = Signer(service.secret_key, "link").sign(saved.id, user)
    return Link(LABEL, f"{settings.public_url}/open/{token}", "absolute")


class Signer:
    """Says that one user may see one assessment. A token is good only for its own `purpose`."""

    def __init__(self, secret_key: str | bytes, purpose: str) -> None:
        self._serializer = URLSafeTimedSerializer(
            secret_key, salt=purpose, signer_kwargs={"digest_method": "sha256"}
        )

    def sign(self, assessment_id: str, user: str) -> str:
        return self._serializer.dumps([assessment_id, user])

    def verify(self, token: str, lifetime: timedelta) -> tuple[str, str]:
        """Raises itsdangerous's `BadData`, or its `SignatureExpired`."""
        assessment_id, user = self._serializer.loads(token, int(lifetime.total_seconds()))
        return assessment_id, user
