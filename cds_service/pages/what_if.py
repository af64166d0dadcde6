"""The form that supplies a missing value or tries a change. Its result is shown and never kept."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from cds_service.pages import nomogram
from cds_service.pages.layout import local_now
from cds_service.service import Service
from cds_service.shown import Estimate, what_to_show
from scoring.assessment import Assessment, Basis, Cause, GraceScore, NoteScore, Status, Unscored
from scoring.chart import AIRWAY_CONCEPTS, NOT_SEEN, Chart
from scoring.features import Features, bedside, day_features
from scoring.grace.inputs import REQUIRED
from scoring.notes.reasons import REASONS, Reason
from scoring.risks import MORTALITY
from scoring.wording import figures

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
    def extreme(self) -> Callable[[float, float], float] | None:
        return {"min": min, "max": max}.get(self.name.rpartition("_")[2])

    @property
    def unread_label(self) -> str | None:
        """What is asked for when the entry stands for a row that was not understood."""
        return self.extreme and f"Unread {self.label.partition(' ')[2]}"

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
    Field("ventilation", "Ventilated that day"),
    Field("bedbound", "Bedbound"),
    Field("code_status_limited", "Limited code status"),
)
_FIELD_OF = {
    **dict.fromkeys(AIRWAY_CONCEPTS, "ventilation"),
    **{field.name.rpartition("_")[0]: field.name for field in FIELDS if "_" in field.name},
    "activity": "bedbound",
    "diagnosis": "charlson_diseases",
}
"""By the concept of an unread row."""


class Form(NamedTuple):
    fields: list[Field]
    charted: dict[str, str]
    """What the readable rows gave for each field."""
    not_understood: set[str]
    reasons: list[Reason]
    typed: dict[str, str]
    entered: list[str]
    faults: dict[str, str]
    result: Estimate | Unscored | None
    rows: list[nomogram.NomogramRow]
    """The arithmetic of a result that is a number."""


def typed_in(sent: Mapping[str, str]) -> dict[str, str]:
    names = [*(field.name for field in FIELDS), REASON]
    typed = {name: sent.get(name, "").strip() for name in names}
    return {
        name: text if len(text) <= LONGEST_ENTRY else f"{text[:LONGEST_ENTRY]}…"
        for name, text in typed.items()
        if text
    }


def form(
    service: Service,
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
    features, not_understood = day_features(chart), _not_understood(chart)
    values, entered, faults = _read(typed or {}, features, not_understood)
    # The note is as it was read, so that trying a value never runs the note model again.
    note = score.note if isinstance(score, GraceScore) else None
    if reason := (typed or {}).get(REASON):
        if note := notes.get(reason):
            entered.append(f"Reason for admission: {note.reason_label}")
        else:
            faults[REASON] = "The reason for admission must be one of those listed."
    if typed == {}:
        faults[""] = "Nothing was entered. Give at least one value to try."
    result, rows = None, list[nomogram.NomogramRow]()
    if entered and not faults:
        result, rows = _try(service, chart, values, note, note_entered=bool(reason))
    charted = _charted(features)
    return Form(
        sorted(FIELDS, key=lambda field: field.name in charted.keys() - not_understood),
        charted,
        not_understood,
        [REASONS[key] for key in notes],
        typed or {},
        entered,
        faults,
        result,
        rows,
    )


def _read(
    typed: dict[str, str], features: Features, not_understood: set[str]
) -> tuple[dict[str, float], list[str], dict[str, str]]:
    """Return the features to replace, the entries in words, and the faults by field."""
    values, entered, faults = {}, [], {}
    for field in FIELDS:
        if (text := typed.get(field.name)) is None:
            continue
        if (number := field.read(text)) is None:
            faults[field.name] = field.refusal(text)
        elif field.extreme and field.name in not_understood and field.name in features:
            # The entry stands for the unread rows, so the readable ones still count.
            values[field.name] = used = field.extreme(number, features[field.name].value)
            label = figures.in_sentence(field.label)
            entered.append(f"{field.unread_label}: {field.show(number)}, so {label} {used:g}")
        else:
            values[field.name] = number
            entered.append(f"{field.label}: {field.show(number)}")
    return values, entered, faults


def _try(
    service: Service,
    chart: Chart,
    values: dict[str, float],
    note: NoteScore | None,
    note_entered: bool,
) -> tuple[Estimate | Unscored, list[nomogram.NomogramRow]]:
    tried = service.assessor.assess(chart, values, note)
    score, model = tried.grace_icu, service.assessor.grace_icu.for_day(chart.stay, chart.day)
    if isinstance(score, Unscored):
        return score, []
    if note_entered:
        score.inputs["note_score"] = replace(score.inputs["note_score"], basis=Basis.ENTERED)
    shown = what_to_show([tried], service.settings.cards, local_now(), risks=[MORTALITY])
    return shown.risks[MORTALITY], nomogram.rows(score, model.nomogram if model else None)


def _charted(features: Features) -> dict[str, str]:
    return {
        field.name: field.show(features[field.name].value)
        for field in FIELDS
        if field.name in features and not features[field.name].basis.assumed
    }


def _not_understood(chart: Chart) -> set[str]:
    """Return the fields that an unread row leaves open."""
    concepts = {row.concept for row in chart.unread if row.why != NOT_SEEN} - set(bedside.SCALE_OF)
    concepts |= {scale for scale in bedside.PARTS if bedside.unsettled(chart, scale)}
    return {_FIELD_OF[concept] for concept in concepts if concept in _FIELD_OF}
