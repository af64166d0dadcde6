"""Whose results these are, and of which stay."""

from datetime import UTC

from msgspec import Struct

from scoring.chart import Stay

SITE = "site"
"""The tenant of what the service read with its own credentials, on its own schedule."""


class Scope(Struct, frozen=True):
    """`tenant` stands for a caller's issuer and tenant; `server` is a FHIR base URL."""

    tenant: str
    server: str


def stay_key(stay: Stay) -> str:
    """Tells a patient's stays apart, of which one Encounter can hold several.

    A first stay keeps its key when its start is corrected.
    """
    start = f"{stay.start.astimezone(UTC):%Y%m%dT%H%M}"
    return stay.encounter if stay.first_in_admission else f"{stay.encounter}.{start}"
