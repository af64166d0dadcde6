"""Why a FHIR read or write failed.

A message is a clause in lower case, fit for a card or a log: it holds no id, URL, token or text
from a patient's record.
"""

from scoring.errors import InputError


class FhirError(InputError):
    """The server's answer cannot be used."""

    status: int | None = None
    """The HTTP status, where that is what failed."""
    has_outcome = False
    """Whether an OperationOutcome came with it. A gateway in front of the server sends none."""

    @property
    def is_outage(self) -> bool:
        """A 500 is not one: servers answer it every time to a request that they cannot handle."""
        return isinstance(self, UnavailableError) and self.status != 500


class RefusedError(FhirError):
    """401 or 403. There may well be data, so it never means that there are none."""


class UnavailableError(FhirError):
    """An outage, a rate limit or the deadline. A later try may work."""


class RejectedError(FhirError):
    """The server would not take the request. A gateway can say so too, and only for a while."""


class NotOfferedError(RejectedError):
    """The settings or the CapabilityStatement say that the site does not have this."""


class NotFoundError(RejectedError):
    """404 or 410."""


class IncompleteError(FhirError):
    """Only a part of a search could be had."""


class TooCostlyError(IncompleteError):
    """A search has more matches than the server will give. Narrower searches may work."""


class OutsideBaseError(FhirError):
    """A link, redirect or id points away from the configured server. Nothing was sent."""


class TooLargeError(FhirError):
    """An answer is past a limit."""


class MergedError(FhirError):
    """The Patient is `replaced-by` the `survivor`."""

    def __init__(self, survivor: str) -> None:
        super().__init__("this Patient has been merged into another, which is the one to score")
        self.survivor = survivor


class WrongVersionError(FhirError):
    """The server is not FHIR R4."""
