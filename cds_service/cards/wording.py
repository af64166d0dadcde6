"""Risks, times and inputs in a clinician's words. Cards, pages and write-back all say them so."""

from scoring.grace.wording import imputation, note_has_weight, value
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
from scoring.wording.text import RiskText, quoted_briefly

__all__ = [
    "JUDGEMENT",
    "NOT_CALIBRATED",
    "NO_DRIVERS",
    "RiskText",
    "clock",
    "counted",
    "frequency",
    "imputation",
    "in_hundred",
    "in_sentence",
    "listing",
    "note_has_weight",
    "number",
    "percent",
    "quoted_briefly",
    "reaches",
    "relative",
    "sentence",
    "span",
    "value",
]

JUDGEMENT = "Supports, and does not replace, clinical judgement."
NOT_CALIBRATED = "Not calibrated for this hospital."
NO_DRIVERS = "No main driver stands out. The model sees only a part of the patient's condition."
