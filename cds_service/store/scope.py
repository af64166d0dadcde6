"""Whose results these are."""

from msgspec import Struct

SITE = "site"
"""The tenant of what the service read with its own credentials, on its own schedule."""


class Scope(Struct, frozen=True):
    """`tenant` stands for a caller's issuer and tenant; `server` is a FHIR base URL."""

    tenant: str
    server: str
