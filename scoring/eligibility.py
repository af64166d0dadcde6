"""Who may be scored. The service and the research cohorts apply the same exclusions."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from scoring.assessment import Cause, Unscored
from scoring.chart import AdmissionType, Chart, Stay

ADULT, GRACE_ICU_AGE = 18, 65


class Exclusion(NamedTuple):
    cause: Cause
    reason: str
    """`{due}` stands for the end of the day."""
    applies: Callable[[Chart], bool]


def _younger_than(age: int, cause: Cause) -> Exclusion:
    def applies(chart: Chart) -> bool:
        return chart.stay.age is not None and chart.stay.age < age

    return Exclusion(cause, f"under {age}", applies)


ENDED_ON_DAY_ONE = Exclusion(
    Cause.LEFT_ON_DAY_ONE,
    "the ICU stay ended within 24 h",
    lambda chart: chart.stay.ended_on_day_one,
)
CHILD = _younger_than(ADULT, Cause.CHILD)
TOO_EARLY = Exclusion(
    Cause.DAY_NOT_OVER, "less than 24 h in ICU; the score is due at {due}", lambda c: c.too_early
)
EXPORTED_EARLY = Exclusion(
    Cause.EXPORTED_EARLY,
    "nothing shows that the record reaches hour 24, at {due}; export it again, with a timestamp",
    lambda chart: chart.exported_early,
)
NO_AGE = Exclusion(
    Cause.MISSING_DATA, "the patient has no date of birth", lambda c: c.stay.age is None
)
FROM_ANY_SCORE = (ENDED_ON_DAY_ONE, CHILD, EXPORTED_EARLY, TOO_EARLY, NO_AGE)

UNDER_65 = _younger_than(GRACE_ICU_AGE, Cause.UNDER_65)
ELECTIVE = Exclusion(
    Cause.ELECTIVE, "an elective admission", lambda c: c.stay.admission is AdmissionType.ELECTIVE
)
READMISSION = Exclusion(
    Cause.READMISSION,
    "not the first ICU stay of this admission",
    lambda chart: not chart.stay.first_in_admission,
)
FROM_GRACE_ICU = (UNDER_65, ELECTIVE, READMISSION)
"""The paper's exclusions."""


def exclusion_reason(chart: Chart, among: Iterable[Exclusion] = FROM_ANY_SCORE) -> Unscored | None:
    """Return the first exclusion that applies. None of them needs the chart's readings."""
    for cause, reason, applies in among:
        if applies(chart):
            due = chart.window.end.astimezone(chart.stay.start.tzinfo)
            return Unscored(cause, reason.format(due=due.isoformat(timespec="minutes")))
    return None


def day_one_only(day: int) -> Unscored | None:
    return Unscored(Cause.DAY_NOT_COVERED, "it is for day 1 alone") if day > 1 else None


def is_too_early(stay: Stay, read_at: datetime, day: int = 1) -> bool:
    """Return whether the day had not ended. It had, for a finished stay with shifted dates."""
    return read_at < stay.window(day).end and (stay.end is None or stay.start <= read_at)


def stay_alone(stay: Stay, read_at: datetime, unreadable: str | None = None, day: int = 1) -> Chart:
    """Return the chart of a day that has not been read."""
    too_early = is_too_early(stay, read_at, day)
    return Chart(stay=stay, day=day, too_early=too_early, unreadable=unreadable)
