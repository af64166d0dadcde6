"""Asking the EHR which patients a user's token can read, and telling a refusal from an outage."""

from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from cds_service.pages import oauth
from cds_service.pages.logins import LoginEndedError
from cds_service.service import current_service
from fhir_mapping.client import FhirClient
from fhir_mapping.errors import FhirError, NotFoundError, RefusedError, UnavailableError
from fhir_mapping.r4.resources import Bundle, Patient

IDS_IN_A_SEARCH = 25
FIRST_READS = 5
"""If these all fail, the EHR is down and is spared the rest."""


class Permissions(NamedTuple):
    may_read: dict[str, bool]
    """A patient of whom the EHR has never answered is left out."""
    outage: FhirError | None = None
    """With one, some answers are those that this session was given earlier."""


def ask_ehr(url: str, token: str | None, patients: list[str]) -> Permissions:
    """Search for the patients with the user's token, and read singly those that are not found."""
    service = current_service()
    if (server := service.settings.server(url)) is None:
        return Permissions(dict.fromkeys(patients, False))
    client, outage = service.client(server, token), None
    found = _found_by_search(client, patients) if len(patients) > 1 else set()
    may_read = {patient: True for patient in patients if patient in found}
    rest = [patient for patient in patients if patient not in found]
    for batch in (rest[:FIRST_READS], rest[FIRST_READS:]):
        answers = client.gather([partial(client.read, Patient, patient) for patient in batch])
        for patient, answer in zip(batch, answers, strict=True):
            if isinstance(answer, RefusedError) and answer.status == HTTPStatus.UNAUTHORIZED:
                raise LoginEndedError
            if isinstance(answer, Patient | RefusedError | NotFoundError):
                may_read[patient] = isinstance(answer, Patient) and answer.id == patient
            else:
                outage = answer
        if not may_read:
            break
        if answers and not any(may_read.values()):
            # A server hides a patient with 403 or 404, but a broken gateway answers with them too.
            anonymous = service.client(server, None)
            if not _is_answering(anonymous, any(isinstance(a, NotFoundError) for a in answers)):
                return Permissions({}, UnavailableError("the FHIR server is not answering"))
    return Permissions(may_read, outage)


def _is_answering(anonymous: FhirClient, after_404: bool) -> bool:
    """Ask for a document that is always there.

    Every FHIR server has a CapabilityStatement, though some want a token for it. The SMART
    configuration needs none, though a gateway may serve it with no server behind.
    """
    try:
        anonymous.transport.send("a check", "metadata" if after_404 else oauth.CONFIGURATION)
    except FhirError as error:
        return after_404 and isinstance(error, RefusedError)
    return True


def _found_by_search(client: FhirClient, patients: list[str]) -> set[str]:
    def first_page(start: int) -> Bundle:
        ids = patients[start : start + IDS_IN_A_SEARCH]
        return client.first_page(Patient, {"_id": ",".join(ids), "_count": str(len(ids))})

    starts = range(0, len(patients), IDS_IN_A_SEARCH)
    pages = client.gather([partial(first_page, start) for start in starts])
    matches = (each for page in pages if isinstance(page, Bundle) for each in page.resources)
    return {each.id for each in matches if isinstance(each, Patient)}
