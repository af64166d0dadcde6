"""What a status and an OperationOutcome mean. A 200 may hide a gap, and a 400 a refusal."""

import re
from collections.abc import Iterable

from fhir_mapping.client import epic
from fhir_mapping.client.profile import Profile
from fhir_mapping.errors import (
    FhirError,
    IncompleteError,
    NotFoundError,
    NotOfferedError,
    RefusedError,
    RejectedError,
    TooCostlyError,
    UnavailableError,
)
from fhir_mapping.r4.decoding import decode_part
from fhir_mapping.r4.resources import Issue, OperationOutcome

# https://hl7.org/fhir/R4/valueset-issue-type.html
REFUSALS = {"security", "login", "unknown", "expired", "forbidden", "suppressed"}
GAPS = {"incomplete", "transient", "lock-error", "no-store", "timeout", "throttled"}

_BY_STATUS: dict[int, type[FhirError]] = {
    401: RefusedError,
    403: RefusedError,
    404: NotFoundError,
    410: NotFoundError,
    **dict.fromkeys((400, 405, 406, 409, 412, 413, 414, 422, 501), RejectedError),
}


class WarningError(RefusedError):
    """A warning of Epic's that withholds the score until the site accepts it."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = list(names)
        """As `accepted_warnings` takes them."""


def failure(status: int, body: bytes, what: str, profile: Profile) -> FhirError:
    """Return the error for an unsuccessful answer. It never means "not offered" by itself."""
    kind, outcome = _BY_STATUS.get(status, UnavailableError), decode_part(body)
    issues = outcome.issue if isinstance(outcome, OperationOutcome) else ()
    error = _too_costly(issues, what)
    if error is None and issubclass(kind, RejectedError):
        error = _epic_refusal(issues, what, profile)
    if error is None:
        verb = "refused" if kind is RefusedError else "failed"
        numbers = sorted(c for i in issues for c in i.details.codes if re.fullmatch(r"\d{4,5}", c))
        codes = ", ".join([f"HTTP {status}", *numbers[:3]])
        error = kind(f"the FHIR server {verb} {what} ({codes})")
    error.status, error.has_outcome = status, bool(issues)
    return error


def instead_of_results(outcome: OperationOutcome, what: str, profile: Profile) -> FhirError:
    """Return the error for an outcome that was sent where a Bundle should be."""
    issues = outcome.issue
    unsupported = any(issue.code == "not-supported" for issue in issues)
    failed = (RejectedError if unsupported else FhirError)(
        f"the FHIR server reported that {what} failed"
    )
    error = _too_costly(issues, what) or _epic_refusal(issues, what, profile) or failed
    error.has_outcome = True
    return error


def check_outcome(outcome: OperationOutcome, what: str, profile: Profile) -> None:
    """Raise if an outcome that came with results says that they lack something that matters."""
    if error := _unaccepted(outcome.issue, what, profile) or _too_costly(outcome.issue, what):
        raise error
    for issue in outcome.issue:
        if epic.NO_RESULTS in issue.details.codes or epic.warning_name(issue):
            continue
        if issue.code in REFUSALS or issue.details.codes & epic.NOT_AUTHORISED:
            raise RefusedError(f"the FHIR server withheld a part of {what}")
        if issue.severity in ("error", "fatal") or issue.code in GAPS:
            raise IncompleteError(f"the FHIR server says that {what} may be incomplete")


def _too_costly(issues: Iterable[Issue], what: str) -> FhirError | None:
    """InterSystems answers so, with 413 or 400, to a search of over 1,000 matches."""
    if any(issue.code == "too-costly" for issue in issues):
        return TooCostlyError(f"{what} has more matches than the FHIR server will give")
    return None


def _epic_refusal(issues: tuple[Issue, ...], what: str, profile: Profile) -> FhirError | None:
    codes = {code for issue in issues for code in issue.details.codes}
    lacking = set(map(epic.sub_api, issues)) - {""} if epic.NO_AUTHORISED_API in codes else set()
    if warning := _unaccepted(issues, what, profile):
        return warning
    if lacking & profile.accepted_warnings:
        return NotOfferedError(f"the app has no Epic API for {what}")
    if lacking:  # none of them holds an input, but whichever API does was not granted either
        return _warning(lacking, what)
    if epic.NO_AUTHORISED_API in codes or codes & epic.NOT_AUTHORISED:
        return RefusedError(f"the FHIR server refused {what}: the app lacks an Epic API for it")
    return None


def _unaccepted(issues: Iterable[Issue], what: str, profile: Profile) -> WarningError | None:
    names = set(filter(epic.may_hold_input, map(epic.warning_name, issues)))
    names -= profile.accepted_warnings
    return _warning(names, what) if names else None


def _warning(names: set[str], what: str) -> WarningError:
    listed = "; ".join(sorted(names))
    return WarningError(
        f"Epic left something out of {what} ({listed}); `icu-risk doctor` explains", sorted(names)
    )
