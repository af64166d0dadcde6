"""The form that supplies a missing value or tries a change. Its result is shown and never kept."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from scoring.assessment import Assessment, Cause, GraceScore, NoteScore, Status, Unscored
from scoring.assessor import Assessor
from scoring.chart import Chart
from scoring.features import day_one
from scoring.grace.inputs import REQUIRED
from scoring.notes.reasons import REASONS, Reason

REASON = "reason"
LONGEST_ENTRY = 40
# A comma is a decimal mark unless three digits follow it, when it could mark thousands.
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*|,[0-9]{1,2})?|[.,][0-9]{1,2}")


class Field(NamedTuple):
    """`name` is the feature that it replaces."""

    name: str
    label: str
    low: float = 0
    high: float = 1
    whole: bool = True

    @property
    def yes_or_no(self) -> bool:
        return self.high == 1

    def read(self, typed: str) -> float | None:
        if not _NUMBER.fullmatch(typed):
            return None
        number = float(typed.replace(",", "."))
        fits = self.low <= number <= self.high and (number.is_integer() or not self.whole)
        return number if fits else None

    def show(self, number: float) -> str:
        return ("yes" if number else "no") if self.yes_or_no else f"{round(number, 2):g}"

    def refusal(self, typed: str) -> str:
        kind = "a whole number" if self.whole else "a number"
        rule = f'{self.label} must be {kind} from {self.low:g} to {self.high:g}, not "{typed}".'
        intubated = self.name == "gcs_min" and "t" in typed.lower()
        return f"{rule} If intubated, add your estimate of the verbal part." if intubated else rule


def _required(name: str, label: str, whole: bool = False) -> Field:
    _, low, high = REQUIRED[name]
    return Field(name, label, low, high, whole)


FIELDS = (
    _required("gcs_min", "Lowest GCS", whole=True),
    Field("lactate_max", "Highest lactate (mmol/L)", 0.1, 50, whole=False),
    Field("braden_min", "Lowest Braden score", 6, 23),
    _required("heart_rate_mean", "Mean heart rate (/min)"),
    _required("systolic_mean", "Mean systolic (mmHg)"),
    _required("respiratory_rate_mean", "Mean respiratory rate (/min)"),
    _required("temperature_mean", "Mean temperature (°C)"),
    Field("charlson_diseases", "Charlson points without age", 0, 33),
    Field("ventilation", "Ventilated on day 1"),
    Field("bedbound", "Bedbound"),
    Field("code_status_limited", "Limited code status"),
)


class Form(NamedTuple):
    fields: list[Field]
    charted: dict[str, str]
    """What the chart gave for each field, unless it was not found or not understood."""
    not_understood: set[str]
    reasons: list[Reason]
    typed: dict[str, str]
    entered: list[str]
    faults: dict[str, str]
    result: GraceScore | Unscored | None


def typed_in(sent: Mapping[str, str]) -> dict[str, str]:
    names = [*(field.name for field in FIELDS), REASON]
    typed = {name: sent.get(name, "").strip() for name in names}
    return {
        name: text if len(text) <= LONGEST_ENTRY else f"{text[:LONGEST_ENTRY]}…"
        for name, text in typed.items()
        if text
    }


def form(
    assessor: Assessor,
    chart: Chart,
    assessment: Assessment,
    notes: Mapping[str, NoteScore],
    typed: dict[str, str] | None,
) -> Form | None:
    """Return the form, or None where no entry could lead to a mortality estimate.

    `notes` has the score of each reason for admission that may be chosen. The other scores are not
    tried: they read several features for each of these fields, and replacing one alone would
    describe a patient who cannot exist.
    """
    score = assessment.grace_icu
    if score.status not in (Status.SCORED, Status.INSUFFICIENT_DATA):
        return None
    if isinstance(score, Unscored) and score.cause is Cause.UNREAD_CODE_STATUS:
        return None
    values, entered, faults = {}, [], {}
    for field in FIELDS:
        if (text := (typed or {}).get(field.name)) is None:
            continue
        if (number := field.read(text)) is None:
            faults[field.name] = field.refusal(text)
        else:
            values[field.name] = number
            entered.append(f"{field.label}: {field.show(number)}")
    # The note is as it was read, so that trying a value never runs the note model again.
    note = score.note if isinstance(score, GraceScore) else None
    if reason := (typed or {}).get(REASON):
        if note := notes.get(reason):
            entered.append(f"Reason for admission: {note.reason_label}")
        else:
            faults[REASON] = "The reason for admission must be one of those listed."
    if typed == {}:
        faults[""] = "Nothing was entered. Give at least one value to try."
    result = assessor.assess(chart, values, note).grace_icu if entered and not faults else None
    charted, not_understood = _charted(chart, score)
    return Form(
        sorted(FIELDS, key=lambda field: field.name in charted),
        charted,
        not_understood,
        [REASONS[key] for key in notes],
        typed or {},
        entered,
        faults,
        result,
    )


def _charted(chart: Chart, score: GraceScore | Unscored) -> tuple[dict[str, str], set[str]]:
    features = day_one(chart)
    charted = {
        field.name: field.show(features[field.name].value)
        for field in FIELDS
        if field.name in features and not features[field.name].basis.assumed
    }
    # A concept such as `gcs_motor` or `lactate` begins as its field's name does.
    unread = {row.concept.partition("_")[0] for row in chart.unread}
    not_understood = {field.name for field in FIELDS if field.name.partition("_")[0] in unread}
    if isinstance(score, Unscored):
        charted = {name: shown for name, shown in charted.items() if name not in not_understood}
    return charted, not_understood
