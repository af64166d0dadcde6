"""The ward table, as the page, its CSV and `batch --out` all have it."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from cds_service.batch.output import RowMaker
from cds_service.cards import wording
from cds_service.settings.cards import CardSettings
from cds_service.shown import Estimate, what_to_show
from cds_service.store import Bed
from scoring import summary
from scoring.assessment import Assessment, Status, Unscored
from scoring.assessor import Assessor
from scoring.risks import RISKS, Risk

WARD_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("patient", "name", "record_number", "unit"), str),
    "age": int,
    "comfort_care": bool,
    **summary.COLUMNS,
    **{f"{risk.key}_high": bool for risk in RISKS},
    **{f"{risk.key}_remark": str for risk in RISKS},
    "calibrated": bool,
    **dict.fromkeys(("gaps", "due", "checked_at", "problem", "bed"), str),
    **{f"{risk.key}_shown": str for risk in RISKS},
    "list_status": str,
}
NO_NUMBER = {
    Status.TOO_EARLY: "Too early",
    Status.INELIGIBLE: "Not applicable",
    Status.INSUFFICIENT_DATA: "Too little data",
    Status.UNAVAILABLE: "Not available",
}


class RiskCell(NamedTuple):
    shown: str
    """The percentage, or a few words on why there is none."""
    risk: float | None = None
    high: bool = False
    remark: str = ""
    is_dated: bool = False
    """Its card no longer shows."""


class WardRow(NamedTuple):
    bed: Bed
    assessment: Assessment
    cells: dict[Risk, RiskCell]
    gaps: list[str]
    calibrated: bool | None
    """None where there is no number."""
    now: datetime
    """Times are written in its zone."""

    def as_record(self, as_row: RowMaker = summary.as_row) -> dict[str, Any]:
        bed, stay = self.bed, self.bed.stay
        times = {"icu_start": stay.start, "due": stay.due, "checked_at": bed.checked_at}
        return as_row(self.assessment) | {
            **{
                each: getattr(stay, each)
                for each in ("name", "record_number", "unit", "bed", "age")
            },
            "comfort_care": bed.comfort_care,
            **{
                f"{risk.key}_{part}": getattr(cell, part)
                for risk, cell in self.cells.items()
                for part in ("high", "remark", "shown")
            },
            "calibrated": self.calibrated,
            "gaps": "; ".join(self.gaps),
            **{
                name: time and time.astimezone(self.now.tzinfo).isoformat(timespec="seconds")
                for name, time in times.items()
            },
            "problem": bed.problem,
        }


def ward_row(
    bed: Bed,
    assessor: Assessor,
    settings: CardSettings,
    now: datetime,
    risks: Collection[Risk] = RISKS,
) -> WardRow:
    shown = what_to_show(
        bed.assessments(assessor, now)[:1],
        settings,
        now,
        risks=risks,
        stay=bed.stay,
        comfort_care=bed.comfort_care,
        unread_code_status=bed.unread_code_status if bed.saved else None,
    )
    cells = {risk: _cell(result) for risk, result in shown.risks.items()}
    estimates = shown.estimates.values()
    gaps = dict.fromkeys(gap for estimate in estimates for gap in estimate.text.gaps)
    calibrated = min((estimate.score.calibrated for estimate in estimates), default=None)
    return WardRow(bed, shown.days[-1], cells, list(gaps), calibrated, now)


def _cell(result: Estimate | Unscored) -> RiskCell:
    if isinstance(result, Unscored):
        remark = "" if result.status is Status.TOO_EARLY else result.reason
        return RiskCell(NO_NUMBER[result.status], remark=remark)
    remarks = ["estimate made at 24 h"] if result.is_lapsed else []
    if result.qualifier:
        remarks.append(result.qualifier)
    elif result.score.doubt and result.span:
        remarks.append(f"could be {result.span}")
    risk = result.score.risk
    return RiskCell(
        wording.percent(risk), risk, result.is_high, "; ".join(remarks), result.is_lapsed
    )
