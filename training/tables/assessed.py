"""Cases as the service assesses them: a row a day, with its own statuses, reasons and risks."""

from collections.abc import Iterable
from math import log1p

import polars as pl

from scoring.assessment import Assessment, GraceScore, RiskScore, SeverityScore, Unscored
from scoring.assessor import Assessor
from scoring.eligibility import exclusion_reason
from scoring.feeds.inputs import inputs_in
from scoring.grace.model import group_name, group_of
from scoring.logistic import expit
from scoring.risks import MORTALITY, RISKS
from training.datasets import Case
from training.tables.stays import (
    CASE_COLUMNS,
    authors_inputs,
    describe,
    input_columns,
    severity,
    tabulate,
)

_TEXT = [f"{risk.key}_{part}" for risk in RISKS for part in ("status", "reason", "version")]
_COLUMNS = (
    CASE_COLUMNS
    | dict.fromkeys(["record_number", "group", "note_reason", *_TEXT], pl.String())
    | {"day": pl.Int64()}
)


def assessed_table(
    cases: Iterable[Case], assessor: Assessor | None, candidate: Assessor | None = None
) -> pl.DataFrame:
    """Each risk has a column under its key, and the `candidate`'s one under `KEY_candidate`.

    With no `assessor`, each case keeps the assessment that it was `served`.
    """
    assessor, candidate = (each and each.reusing_notes() for each in (assessor, candidate))
    return tabulate((_row(case, assessor, candidate) for case in cases), _COLUMNS)


def _row(case: Case, assessor: Assessor | None, candidate: Assessor | None) -> dict[str, object]:
    assessment = assessor.assess(case.chart) if assessor else case.served
    assert assessment
    row = describe(case) | {
        "day": case.chart.day,
        "group": group_name(group_of(case.chart.stay)),
        "age": case.chart.stay.age,
        "record_number": case.record_number,
    }
    if not (exclusion_reason(case.chart) or case.chart.unreadable):
        row["inputs_read"] = 1
        row |= {f"input_{key}": seen.value for key, seen in inputs_in(case.chart).items()}
    for risk in RISKS:
        score = risk.score_in(assessment)
        doubt = None if isinstance(score, Unscored) else score.doubt
        note = f", note model {assessment.models['note']}" if risk is MORTALITY else ""
        row |= {
            risk.key: _risk(score),
            f"{risk.key}_low": doubt and doubt.low,
            f"{risk.key}_high": doubt and doubt.high,
            f"{risk.key}_status": score.status.value,
            f"{risk.key}_reason": score.reason if isinstance(score, Unscored) else None,
            f"{risk.key}_version": assessment.models.get(risk.key, "") + note,
        }
    if candidate:
        scores = candidate.assess(case.chart).risks
        row |= {f"{key}_candidate": _risk(score) for key, score in scores.items()}
    if isinstance(grace := assessment.grace_icu, GraceScore):
        row |= input_columns(grace.inputs) | authors_inputs(case.chart)
        row |= {"structured_risk": grace.structured_risk, "note_reason": grace.note.reason}
    return row | _comparators(assessment)


def _risk(score: RiskScore | Unscored) -> float | None:
    return score.risk if isinstance(score, RiskScore) else None


def _comparators(assessment: Assessment) -> dict[str, float]:
    columns = severity(assessment.saps_ii, assessment.sofa)
    if isinstance(assessment.saps_ii, SeverityScore):
        points = assessment.saps_ii.points  # the prolonged-stay paper's equation 20
        columns["customised_saps_ii"] = expit(-1.88 + 0.06 * points - 0.27 * log1p(points))
    return columns
