"""Why a FHIR read or write failed.

A message is a clause in lower case, fit for a card or a log: it holds no id, URL, token or text
from the server.
"""

from scoring.errors import InputError


class FhirError(InputError):
    """The server's answer cannot be used."""


class RefusedError(FhirError):
    """401 or 403. There may well be data, so it never means that there are none."""


class UnavailableError(FhirError):
    """An outage, a rate limit or the deadline. A later try may work."""


class RejectedError(FhirError):
    """The server does not offer this resource type, search or write."""


class NotFoundError(RejectedError):
    """404 or 410."""


class IncompleteError(FhirError):
    """Only a part of a search could be had."""


class OutsideBaseError(FhirError):
    """A link, redirect or id points away from the configured server. Nothing was sent."""


class TooLargeError(FhirError):
    """An answer is past a limit."""


class WrongVersionError(FhirError):
    """The server is not FHIR R4."""
