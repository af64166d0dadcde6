"""The ward list as a table for other programs: the page's CSV, and `batch --out`."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from cds_service.batch.output import RowMaker
from cds_service.reports.ward import WardRow
from scoring import summary
from scoring.assessment import Assessment, SeverityScore
from scoring.risks import RISKS

_OF_STAY = {"name": str, "record_number": str, "unit": str, "bed": str, "age": int}
_OF_CELL = {"shown": str, "remark": str, "day": int, "read_at": str}
WARD_COLUMNS: dict[str, type] = {
    "patient": str,
    **_OF_STAY,
    "icu_day": int,
    "comfort_care": bool,
    **{
        f"{risk.key}_{part}": kind
        for risk in RISKS
        for part, kind in (_OF_CELL | {"high": bool, "day_1_risk": float}).items()
    },
    **{f"sofa_{part}": kind for part, kind in _OF_CELL.items()},
    "calibrated": bool,
    **dict.fromkeys(("checked_at", "problem", "list_status", "gaps", "due"), str),
    **summary.COLUMNS,
}


def as_record(row: WardRow, as_row: RowMaker = summary.as_row) -> dict[str, Any]:
    """Return every column but `list_status`."""
    bed, latest = row.bed, _latest_scores(row)

    def local(time: datetime | None) -> str | None:
        return time.astimezone(row.now.tzinfo).isoformat(timespec="seconds") if time else None

    record = {name: getattr(bed.stay, name) for name in _OF_STAY} | as_row(latest)
    cells = {risk.key: cell for risk, cell in row.cells.items()} | {"sofa": row.sofa}
    for key, cell in cells.items():
        record[f"{key}_shown"], record[f"{key}_day"] = cell.shown, cell.day
        record[f"{key}_remark"] = "; ".join(filter(None, (cell.qualifier, cell.remark)))
        record[f"{key}_read_at"] = local(row.when_read(cell.day))
    for risk, cell in row.cells.items():
        record[f"{risk.key}_high"] = cell.high
        record[f"{risk.key}_day_1_risk"] = round(cell.course[1], 4) if 1 in cell.course else None
    days = [cell.day for cell in cells.values()]
    days += [1] if isinstance(latest.saps_ii, SeverityScore) else [row.day]
    gaps = (gap for estimate in row.shown.estimates.values() for gap in estimate.text.gaps)
    return record | {
        "icu_day": row.icu_day,
        "comfort_care": bed.comfort_care,
        "calibrated": row.calibrated,
        "checked_at": local(min(filter(None, map(row.when_read, days)), default=bed.checked_at)),
        "problem": bed.problem,
        "gaps": "; ".join(dict.fromkeys(gaps)),
        "icu_start": local(bed.stay.start),
        "due": local(bed.stay.due),
    }


def _latest_scores(row: WardRow) -> Assessment:
    """Return one assessment with each score as the row has it, whichever day it is from."""
    shown = row.shown
    first, last = shown.days[0], shown.days[-1]
    sofa_day, sofa = shown.latest_sofa
    on_show = {sofa_day, *(estimate.day for estimate in shown.estimates.values())}
    unread = (entry for each in shown.days if each.day in on_show for entry in each.unread)
    risks = {risk.key: getattr(each, "score", each) for risk, each in shown.risks.items()}
    return replace(
        last,
        day=row.day or last.day,
        risks=last.risks | risks,
        saps_ii=first.saps_ii,
        sofa=sofa,
        unread=tuple(dict.fromkeys(unread)),
    )
