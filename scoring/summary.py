"""An `Assessment` as the public JSON object, and as a row of a table."""

from typing import Any

from scoring.assessment import (
    Assessment,
    Cause,
    GraceScore,
    PlosScore,
    RiskScore,
    SeverityScore,
    Unscored,
)
from scoring.chart import Unread, quoted
from scoring.grace.model import AXES
from scoring.risks import RISKS

COLUMNS: dict[str, type] = {
    "patient": str,
    "encounter": str,
    "icu_start": str,
    "grace_icu_status": str,
    "grace_icu_reason": str,
    "grace_icu_risk": float,
    "grace_icu_points": float,
    "grace_icu_structured_risk": float,
    "grace_icu_note_model": str,
    **dict.fromkeys(AXES, float),
    "assumed": str,
    **{
        f"{risk.key}_{part}": kind
        for risk in RISKS
        for part, kind in (("status", str), ("reason", str), ("risk", float))
    },
    "saps_ii_status": str,
    "saps_ii_points": int,
    "sofa_status": str,
    "sofa_points": int,
    "unread": str,
    **{f"{risk.key}_risk_{end}": float for risk in RISKS for end in ("low", "high")},
    "day": int,
    "comfort_care": bool,
}


def as_json(assessment: Assessment) -> dict[str, Any]:
    stay = assessment.stay
    return {
        "patient": stay.patient,
        "encounter": stay.encounter,
        "icu_start": stay.start.isoformat(),
        "day": assessment.day,
        "comfort_care": assessment.comfort_care,
        **{name: _score(score) for name, score in assessment.scores.items()},
        "unread": [_row(row) for row in assessment.unread],
        "dropped": [_row(row) | {"why": row.why} for row in assessment.dropped],
        "models": assessment.models,
    }


def as_row(assessment: Assessment) -> dict[str, str | float | None]:
    """A value, or None, for each of `COLUMNS`."""
    whole = as_json(assessment)
    inputs = whole["grace_icu"].get("inputs", {})
    flat = whole | {
        f"{score}_{key}": v for score in assessment.scores for key, v in whole[score].items()
    }
    flat |= {name: used["value"] for name, used in inputs.items()}
    flat["assumed"] = " ".join(name for name, used in inputs.items() if used["assumed"]) or None
    flat["unread"] = quoted(assessment.unread) or None
    for risk in RISKS:
        doubt = whole.get(risk.key, {}).get("doubt", {})
        flat |= {f"{risk.key}_risk_{end}": doubt.get(end) for end in ("low", "high")}
    return {column: flat.get(column) for column in COLUMNS}


def as_cells(assessment: Assessment) -> dict[str, str]:
    """A line of a table for people, by its headings."""
    stay, grace = assessment.stay, assessment.grace_icu
    scores = {risk.model: risk.score_in(assessment) for risk in RISKS}
    unscored = [score for score in scores.values() if isinstance(score, Unscored)]
    reasons = dict.fromkeys(s.reason for s in unscored if s.cause is not Cause.DAY_NOT_COVERED)
    comfort = ["on comfort measures"] if assessment.comfort_care else []
    return {
        "Patient": stay.patient,
        "Encounter": stay.encounter,
        "ICU admission": f"{stay.start:%Y-%m-%d %H:%M}",
        "Day": str(assessment.day),
        **{heading: _cell(score) for heading, score in scores.items()},
        "SAPS II": _cell(assessment.saps_ii),
        "SOFA": _cell(assessment.sofa),
        "Note model": grace.note.model if isinstance(grace, GraceScore) else "-",
        "Remarks": "; ".join([*comfort, *reasons]),
    }


def _row(row: Unread) -> dict[str, str]:
    return {"concept": row.concept, "resource": row.resource, "text": row.text}


def _cell(score: RiskScore | SeverityScore | Unscored) -> str:
    if isinstance(score, Unscored):
        return "-"
    value, form = (score.points, "g") if isinstance(score, SeverityScore) else (score.risk, ".1%")
    doubt = f" ({score.doubt.low:{form}} to {score.doubt.high:{form}})" if score.doubt else ""
    return f"{value:{form}}{doubt}"


def _score(score: RiskScore | SeverityScore | Unscored) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    match score:
        case Unscored():
            fields = {"reason": score.reason, "cause": score.cause.value}
        case GraceScore():
            fields = _grace_icu(score)
        case PlosScore():
            fields = {"missing": list(score.missing)}
        case SeverityScore():
            fields = {"points": score.points, "parts": score.parts}
    if not isinstance(score, Unscored) and (doubt := score.doubt):
        concepts = sorted({row.concept for row in doubt.unread})
        low, high = round(doubt.low, 4), round(doubt.high, 4)
        fields["doubt"] = {"concepts": concepts, "low": low, "high": high}
    risk = {"risk": round(score.risk, 4)} if isinstance(score, RiskScore) else {}
    return {"status": score.status.value, **risk, **fields}


def _grace_icu(score: GraceScore) -> dict[str, Any]:
    return {
        "points": round(score.points, 2),
        "structured_risk": round(score.structured_risk, 4),
        "note_model": score.note.model.value,
        **({"note_remark": score.note.remark} if score.note.remark else {}),
        "drivers": list(score.drivers),
        "inputs": {
            name: {
                "value": round(used.value, 4),
                "assumed": used.basis.assumed,
                "basis": used.basis.value,
                "points": round(used.points, 2),
                "evidence": list(used.evidence),
                **({"method": used.method} if used.method else {}),
                **({"possible": list(used.possible)} if used.possible else {}),
            }
            for name, used in score.inputs.items()
        },
    }
