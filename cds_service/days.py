"""Which of a stay's days are read. The hook and the scheduler choose them alike."""

from datetime import datetime

from scoring.assessor import Assessor
from scoring.chart import Stay


def latest_day(stay: Stay, now: datetime) -> int:
    """Return the last finished day or, before hour 24, day 1."""
    return max(stay.finished_days(now), 1)


def has_a_risk(assessor: Assessor, stay: Stay, day: int) -> bool:
    """Return whether any model is made for this patient on that day. SOFA is for every day."""
    return any(model.exclusion(stay, day) is None for model in assessor.models.values())


def days_on_show(assessor: Assessor, stay: Stay, now: datetime) -> list[int]:
    """Return the latest day, the last day that each risk is made for, and day 1, latest first."""
    days = range(latest_day(stay, now), 0, -1)
    last_of_each_risk = (
        next((day for day in days if model.exclusion(stay, day) is None), 1)
        for model in assessor.models.values()
    )
    return sorted({days[0], *last_of_each_risk, 1}, reverse=True)
