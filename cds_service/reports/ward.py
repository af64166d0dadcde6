"""A row of the ward list, as the page, its CSV and `batch --out` all have it."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from cds_service.settings.cards import CardSettings
from cds_service.shown import Estimate, Shown, what_to_show
from cds_service.store import Bed
from cds_service.store.ward import CHECK_EVERY, OVERDUE, READ_EVERY
from scoring.assessment import Cause, RiskScore, SeverityScore, Status, Unscored
from scoring.assessor import Assessor
from scoring.risks import RISKS, Risk
from scoring.wording import figures

NO_NUMBER = {
    Status.TOO_EARLY: "Too early",
    Status.INELIGIBLE: "Not applicable",
    Status.INSUFFICIENT_DATA: "Too little data",
    Status.UNAVAILABLE: "Not available",
}
NOT_UNDERSTOOD = (Cause.UNREAD_INPUT, Cause.UNREAD_CODE_STATUS)


class Cell(NamedTuple):
    """A risk, or SOFA."""

    shown: str
    """The figure, or a few words on why there is none."""
    value: float | None = None
    day: int | None = None
    high: bool = False
    qualifier: str = ""
    """What must be read together with the figure."""
    remark: str = ""
    course: dict[int, float] = {}
    """The value on each day that has one."""


class WardRow(NamedTuple):
    bed: Bed
    shown: Shown
    cells: dict[Risk, Cell]
    sofa: Cell
    day: int | None
    """The latest day that has been scored. A failed read does not count."""
    now: datetime
    """Times are written in its zone."""

    @property
    def icu_day(self) -> int:
        """The day that is under way. Scores are for days that have ended."""
        return self.bed.stay.finished_days(self.now) + 1

    @property
    def calibrated(self) -> bool | None:
        """None where there is no estimate."""
        return min((each.score.calibrated for each in self.shown.estimates.values()), default=None)

    def when_read(self, day: int | None) -> datetime | None:
        days = self.bed.days
        return next((each.confirmed_at for each in days if each.assessment.day == day), None)

    def is_first_to_say(self, cell: Cell) -> bool:
        """One reason can withhold every score, and the page gives it once."""
        cells = (self.sofa, *self.cells.values())
        return cell.value is not None or cell is next(c for c in cells if c.remark == cell.remark)


def ward_row(
    bed: Bed,
    assessor: Assessor,
    settings: CardSettings,
    now: datetime,
    risks: Collection[Risk] = RISKS,
) -> WardRow:
    shown = what_to_show(
        bed.assessments(assessor, now),
        settings,
        now,
        risks=risks,
        stay=bed.stay,
        comfort_care=bed.comfort_care,
        unread_code_status=bed.unread_code_status if bed.days else None,
        feed_breaks=bed.feed_breaks,
        drop_settled=True,
    )
    cells = {risk: _risk_cell(result) for risk, result in shown.risks.items()}
    sofa = _sofa_cell(shown)
    complete = (each.assessment.day for each in reversed(bed.days) if each.assessment.is_complete)
    day = max(next(complete, 0), sofa.day or 0) or None
    return WardRow(_mark_overdue(bed, now), shown, cells, sofa, day, now)


def _mark_overdue(bed: Bed, now: datetime) -> Bed:
    """A scheduler can keep up with the census and yet fall behind with the patients."""
    read_at = bed.days[-1].confirmed_at if bed.days else bed.stay.due
    due = min((bed.checked_at or now) + CHECK_EVERY, read_at + READ_EVERY)
    if bed.problem or now < due + OVERDUE:
        return bed
    return replace(bed, problem="a check of the record is overdue")


def _risk_cell(estimate: Estimate | Unscored) -> Cell:
    if isinstance(estimate, Unscored):
        return _no_number(estimate)
    remarks = [estimate.since_day_one]
    if estimate.is_wide and not estimate.crosses_warning:
        remarks.insert(0, f"could be {estimate.span}")
    latest = estimate.course[max(estimate.course)]
    if isinstance(latest, Unscored):
        remarks.append(_no_number(latest).remark)
    return Cell(
        figures.percent(estimate.score.risk),
        estimate.score.risk,
        estimate.day,
        estimate.is_high,
        estimate.qualifier,
        "; ".join(filter(None, remarks)),
        {day: each.risk for day, each in estimate.course.items() if isinstance(each, RiskScore)},
    )


def _sofa_cell(shown: Shown) -> Cell:
    day, sofa = shown.latest_sofa
    if isinstance(sofa, Unscored):
        return _no_number(sofa)
    scores = {each.day: each.sofa for each in shown.days if isinstance(each.sofa, SeverityScore)}
    course: dict[int, float] = {number: score.points for number, score in scores.items()}
    # An organ that had points and is no longer measured would pass for one that has recovered.
    as_high = [score for score in scores.values() if score.points >= sofa.points]
    lost = [organ for organ in sofa.unmeasured if any(score.parts[organ] for score in as_high)]
    qualifier = f"may be higher: {figures.listing(lost)} not scored" if lost else ""
    qualifier = shown.sofa_qualifier(day) or qualifier
    doubt, unmeasured, remarks = sofa.doubt, len(sofa.unmeasured), []
    if doubt and doubt.low != doubt.high:
        remarks.append(f"could be {doubt.low:g} to {doubt.high:g}")
    elif 2 * unmeasured >= len(sofa.parts):
        remarks.append(f"{unmeasured} organs not scored")
    if day - 1 in course:
        remarks.append(f"was {course[day - 1]} on day {day - 1}")
    remark, trend = "; ".join(remarks), {} if qualifier else course
    return Cell(
        str(sofa.points), sofa.points, day, qualifier=qualifier, remark=remark, course=trend
    )


def _no_number(why: Unscored) -> Cell:
    """A failed read is explained once, in the list's status, and a due time by the row's day."""
    if why.cause is Cause.DAY_NOT_COVERED:
        return Cell("")
    is_explained = why.status in (Status.TOO_EARLY, Status.UNAVAILABLE)
    shown = "Not understood" if why.cause in NOT_UNDERSTOOD else NO_NUMBER[why.status]
    return Cell(shown, remark="" if is_explained else why.reason)
