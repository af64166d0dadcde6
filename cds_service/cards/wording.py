"""Risks, times and inputs in a clinician's words. Cards, pages and write-back all say them so."""

from scoring.grace.wording import note_has_weight, value, value_used
from scoring.wording.figures import (
    clock,
    counted,
    frequency,
    in_hundred,
    in_sentence,
    listing,
    number,
    percent,
    reaches,
    relative,
    sentence,
    span,
)
from scoring.wording.text import points, quoted_briefly, unread_remarks

__all__ = [
    "EXTENSION",
    "JUDGEMENT",
    "NOT_CALIBRATED",
    "NO_DRIVERS",
    "clock",
    "counted",
    "frequency",
    "in_hundred",
    "in_sentence",
    "listing",
    "note_has_weight",
    "number",
    "percent",
    "points",
    "quoted_briefly",
    "reaches",
    "relative",
    "sentence",
    "span",
    "unread_remarks",
    "value",
    "value_used",
]

EXTENSION = "Later days are our extension of a day-1 model."
JUDGEMENT = "Supports, and does not replace, clinical judgement."
NOT_CALIBRATED = "Not calibrated for this hospital."
NO_DRIVERS = "No finding stands out as raising the risk."
