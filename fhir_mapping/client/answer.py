"""What a server answered, apart from how it was asked."""

from collections.abc import Mapping
from typing import NamedTuple

FHIR_JSON = "application/fhir+json"


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
