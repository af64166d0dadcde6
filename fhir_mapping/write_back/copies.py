"""What a server already holds of an estimate."""

import re
from datetime import UTC, datetime

import msgspec
from msgspec import field

from fhir_mapping.client import FhirClient, checked_id, query_string
from fhir_mapping.client.paging import checked_page
from fhir_mapping.errors import FhirError, IncompleteError
from fhir_mapping.r4.datatypes import (
    CodeableConcept,
    Element,
    Identifier,
    Meta,
    Quantity,
    Range,
    Reference,
)
from fhir_mapping.r4.decoding import NotFhirError, decode
from fhir_mapping.r4.resources import Bundle
from fhir_mapping.write_back.entries import (
    DOUBT_MARK,
    ESTIMATE_SYSTEM,
    SCORE_SYSTEM,
    WITHDRAWN,
    RiskToWrite,
    WriteBackType,
    WriteRules,
)
from scoring.chart import SAME_STAY_GAP

MOST_PAGES = 10
_RANGE_IN_WORDS = re.compile(r"(\d{1,2})% to (\d{1,2})%")


class _Prediction(Element, frozen=True):
    probability_decimal: float | None = None
    probability_range: Range | None = None


class _Remark(Element, frozen=True):
    text: str = ""


class Copy(Element, frozen=True):
    """What the server kept of an estimate. A flowsheet may drop identifiers and notes."""

    id: str = ""
    meta: Meta = Meta()
    status: str = ""
    identifier: tuple[Identifier, ...] = ()
    code: CodeableConcept = CodeableConcept()
    subject: Reference = Reference()
    encounter: Reference = Reference()
    effective_date_time: datetime | None = None
    prediction: tuple[_Prediction, ...] = ()
    value_quantity: Quantity = Quantity()
    value_range: Range | None = None
    value_string: str = ""
    remarks: tuple[_Remark, ...] = field(name="note", default=())

    @property
    def time(self) -> datetime:
        return (self.effective_date_time or datetime.fromtimestamp(0, UTC)).astimezone(UTC)

    @property
    def percents(self) -> set[object]:
        """Each figure, and each range as a pair."""
        ranges = filter(None, [self.value_range, *(p.probability_range for p in self.prediction)])
        return {
            self.value_quantity.value,
            *(prediction.probability_decimal for prediction in self.prediction),
            *((each.low.value, each.high.value) for each in ranges),
            *((int(low), int(high)) for low, high in _RANGE_IN_WORDS.findall(self.value_string)),
        }

    @property
    def is_withdrawn(self) -> bool:
        return self.status == WITHDRAWN or self.percents == {None}

    def is_of(self, estimate: RiskToWrite) -> bool:
        stay = estimate.stay
        if self.subject.id != stay.patient:
            return False
        if names := [each.value for each in self.identifier if each.system == ESTIMATE_SYSTEM]:
            return estimate.identifier in names
        coded = any(f"{c.system}|{c.code}" == _token(estimate) for c in self.code.coding)
        same_day = abs(self.time - estimate.time) < SAME_STAY_GAP
        return coded and same_day and self.encounter.id == stay.encounter

    def says(self, estimate: RiskToWrite) -> bool:
        """Compare the number and the rows in doubt. Other wording corrects nothing."""
        if self.is_withdrawn:
            return estimate.percent is None
        if estimate.percent is None or estimate.percent not in self.percents:
            return False
        if not self.remarks:
            return True
        marks = DOUBT_MARK.findall(self.remarks[0].text)
        return estimate.doubt_mark == "".join(marks[-1:])


class _Entry(Element, frozen=True):
    resource: Copy = Copy()


class _Matches(Element, frozen=True):
    entry: tuple[_Entry, ...] = ()


def _token(estimate: RiskToWrite) -> str:
    return estimate.site_code or _own_token(estimate)


def _own_token(estimate: RiskToWrite) -> str:
    return f"{SCORE_SYSTEM}|{estimate.code}"


def find_copy(
    client: FhirClient, kind: WriteBackType, estimate: RiskToWrite, rules: WriteRules
) -> Copy | None:
    """Epic and Oracle Health search Observations by code, and not by identifier."""
    query = {"patient": checked_id(estimate.stay.patient), "_count": "200"}
    if kind == "RiskAssessment":
        query["identifier"] = f"{ESTIMATE_SYSTEM}|{estimate.identifier}"
    elif rules.is_flowsheet:
        query["code"] = _token(estimate)
    else:  # our own code finds it even if the site's has since been set or changed
        query["code"] = ",".join(sorted({_token(estimate), _own_token(estimate)}))
    what, found = f"the {kind} search", list[Copy]()
    link = f"{kind}?{query_string(query)}"
    for _ in range(MOST_PAGES):
        page, copies = _page(client, what, link)
        found += copies
        if not (link := page.next_url or ""):
            break
    others = {copy.subject.id for copy in found} - {"", estimate.stay.patient}
    if link or others or (page.total or 0) > len({copy.id for copy in found}):
        # To take a part of the answer for the whole could leave two numbers in the chart.
        raise IncompleteError(f"{what} for what was written before gave no whole answer")
    own = (copy for copy in found if copy.is_of(estimate))
    return max(own, key=lambda copy: copy.time, default=None)


def _page(client: FhirClient, what: str, link: str) -> tuple[Bundle, list[Copy]]:
    body = client.get(what, link).body
    try:
        page = checked_page(decode(body), what, client.profile)
        return page, [entry.resource for entry in msgspec.json.decode(body, type=_Matches).entry]
    except (msgspec.DecodeError, NotFhirError):
        raise FhirError(f"the answer to {what} is not a Bundle of them") from None
