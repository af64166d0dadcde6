"""A risk as a RiskAssessment or an Observation, in the form that each server takes."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from textwrap import shorten
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from fhir_mapping.client.profile import Vendor
from scoring.chart import Stay, Unread
from scoring.model_folder import fingerprint
from scoring.risks import Risk
from scoring.wording.text import unread_remarks

WriteBackType: TypeAlias = Literal["RiskAssessment", "Observation"]

SCORE_SYSTEM = "urn:icu-risk:score"
ESTIMATE_SYSTEM = "urn:icu-risk:estimate"
DAILY = "-daily"
DOUBT_MARK = re.compile(r"\[doubts [0-9a-f]+\]")
WITHDRAWN = "entered-in-error"
_PERCENT = "http://unitsofmeasure.org|%"
_CATEGORIES = "http://terminology.hl7.org/CodeSystem/observation-category"


class RiskToWrite(Struct, frozen=True):
    stay: Stay
    stay_key: str
    risk: Risk
    percent: int | tuple[int, int] | None
    """A figure, or a range in its place. None takes back whatever was written."""
    remarks: str
    site_code: str | None = None
    """As `system|code`."""
    unread: Sequence[Unread] = ()
    """The rows in doubt that the remarks name."""
    day: int = 1

    @property
    def code(self) -> str:
        """Later days share a code of their own, so that none is ever taken for day 1."""
        return self.risk.code if self.day == 1 else self.risk.code + DAILY

    @property
    def identifier(self) -> str:
        return f"{self.stay_key}.{self.risk.code}" + (f"-day-{self.day}" if self.day > 1 else "")

    @property
    def time(self) -> datetime:
        return self.stay.window(self.day).end

    @property
    def doubt_mark(self) -> str:
        """Ends the note, so that a later read can tell if it names the same rows in doubt."""
        rows = sorted({(row.concept, row.text) for row in self.unread})
        return f"[doubts {fingerprint(rows)}]" if rows else ""


class WriteRules(NamedTuple):
    """How a server takes an Observation. docs/vendors.md gives the sources."""

    category: str = "survey"
    is_flowsheet: bool = False
    """It takes one code, keeps no identifier of ours, and has no `entered-in-error`."""
    can_update: bool = True
    """If not, a correction is filed as the row's next reading."""
    longest_note: int | None = None

    def note(self, estimate: RiskToWrite) -> str:
        """A note that must be cut starts with the rows in doubt."""
        said, mark = estimate.remarks, estimate.doubt_mark
        if self.longest_note and len(said) > (room := self.longest_note - len(f" {mark}")):
            said = shorten(" ".join([*map(str, unread_remarks(estimate.unread)), said]), room)
        return f"{said} {mark}".strip()


PLAIN_FHIR = WriteRules()
VENDOR_RULES: dict[Vendor | None, WriteRules] = {
    Vendor.EPIC: WriteRules("vital-signs", is_flowsheet=True, can_update=False, longest_note=254),
    Vendor.ORACLE: WriteRules("laboratory", is_flowsheet=True),
}


def as_fhir(
    kind: WriteBackType,
    estimate: RiskToWrite,
    status: str,
    resource_id: str | None = None,
    *,
    labels: Sequence[str] = (),
    rules: WriteRules = PLAIN_FHIR,
    time: datetime | None = None,
) -> bytes:
    from fhir.resources.R4B import get_fhir_model_class

    stay, percent = estimate.stay, estimate.percent
    title, outcome = f"{estimate.risk.title} ({estimate.risk.model})", estimate.risk.outcome
    if estimate.day > 1:
        title += ", from the latest 24 hours"
    codings = [{"system": SCORE_SYSTEM, "code": estimate.code, "display": title}]
    if estimate.site_code:
        codings = [_coding(estimate.site_code), *([] if rules.is_flowsheet else codings)]
    time = (time or estimate.time).astimezone(UTC)
    elements: dict[str, Any] = {
        "id": resource_id,
        "meta": {"security": list(map(_coding, labels))} if labels else None,
        "status": status,
        "code": {"coding": codings, "text": title},
        "subject": {"reference": f"Patient/{stay.patient}"},
        "encounter": {"reference": f"Encounter/{stay.encounter}"},
        "note": [{"text": rules.note(estimate)}],
    }
    if not rules.is_flowsheet:
        elements["identifier"] = [{"system": ESTIMATE_SYSTEM, "value": estimate.identifier}]
    if kind == "RiskAssessment":
        elements["occurrenceDateTime"] = time
        # R4 has this decimal as a percentage: https://hl7.org/fhir/R4/riskassessment-definitions.html
        prediction: dict[str, Any] = {"outcome": {"text": outcome}}
        if isinstance(percent, tuple):
            prediction["probabilityRange"] = _range(*percent)
        else:
            prediction["probabilityDecimal"] = percent
        elements["prediction"] = None if percent is None else [prediction]
    else:
        elements["effectiveDateTime"] = time
        elements["category"] = [{"coding": [{"system": _CATEGORIES, "code": rules.category}]}]
        if isinstance(percent, int):
            elements["valueQuantity"] = _percentage(percent)
        elif percent and rules.is_flowsheet:  # a flowsheet row holds a number or text
            elements["valueString"] = "{}% to {}%".format(*percent)
        elif percent:
            elements["valueRange"] = _range(*percent)
        elif rules.is_flowsheet:
            elements["valueString"] = "Withdrawn"
    resource = get_fhir_model_class(kind).model_validate(elements)
    return str(resource.model_dump_json(exclude_none=True)).encode()


def _percentage(percent: int) -> dict[str, Any]:
    return {"value": percent, "unit": "%"} | _coding(_PERCENT)


def _range(low: int, high: int) -> dict[str, Any]:
    return {"low": _percentage(low), "high": _percentage(high)}


def _coding(token: str) -> dict[str, Any]:
    return dict(zip(("system", "code"), token.split("|"), strict=True))
