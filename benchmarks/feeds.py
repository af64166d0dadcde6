"""How soon the service names a broken feed, and how often it names one that is not broken.

    python -m benchmarks.feeds $ICU_RISK_DATA/mimic-iv-demo

Real stays are drawn at random into a full ward, each at its own hour of admission. A break removes
an input's rows from a random moment on.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from scoring.chart import DAY
from scoring.eligibility import exclusion_reason
from scoring.feeds.inputs import INPUTS, Seen, inputs_in
from scoring.feeds.watch import HISTORY, REFERENCE, FeedBreak, ReadDay, find_breaks
from training.datasets import Case, read_cases

BEDS, LAST_DAY, BREAKS, QUIET_DAYS = 20, 14, 40, 180
HOUR, LONGEST_WAIT = timedelta(hours=1), 7 * DAY
START = datetime(2030, 1, 1, tzinfo=UTC)
KEYS = ("heart_rate", "gcs", "braden", "urine", "sodium", "ventilation", "vasopressors", "lactate")

Admission = tuple[Case, list[dict[str, Seen]]]


def admissions(cases: Iterator[Case]) -> list[Admission]:
    """Return each stay with its days' inputs. One that ends on day 1 has none, but fills a bed."""
    first, days = {}, defaultdict(list)
    for case in cases:
        first.setdefault(case.stay, case)
        if not exclusion_reason(case.chart):
            days[case.stay].append(inputs_in(case.chart))
    return [(case, days[stay]) for stay, case in first.items()]


def ward(stays: Sequence[Admission], length: timedelta, draw: random.Random) -> list[ReadDay]:
    found = []
    for bed in range(BEDS):
        free = START - LAST_DAY * DAY * draw.random()
        while free < START + length:
            case, days = draw.choice(stays)
            shift = ((free - case.chart.stay.start) // DAY + 1) * DAY
            start = case.chart.stay.start + shift
            for number, inputs in enumerate(days, 1):
                moved = {key: Seen(value, last + shift) for key, (value, last) in inputs.items()}
                end = start + number * DAY
                found.append(ReadDay((bed, start), end, end, moved))
            free = start + min(case.icu_days or 1, LAST_DAY) * DAY
    return found


def hours_until_named(key: str, days: list[ReadDay], broken_at: datetime) -> float:
    def cut(day: ReadDay) -> ReadDay:
        """A day that spans the break is taken to have had a row just before it."""
        seen = day.inputs.get(key)
        if not seen or day.end - DAY >= broken_at:
            return day._replace(inputs={})
        return day._replace(inputs={key: Seen(seen.value, min(seen.last, broken_at))})

    days = list(map(cut, days))
    hours = range(1, LONGEST_WAIT // HOUR)
    return next(
        (h for h in hours if find_breaks(days, [key], [], broken_at + h * HOUR)), float("inf")
    )


def false_alarms(days: list[ReadDay]) -> list[str]:
    known: list[FeedBreak] = []
    named = []
    for hour in range(QUIET_DAYS * 24):
        now = START + REFERENCE + hour * HOUR
        recent = [day for day in days if now - HISTORY < day.end <= now]
        known = find_breaks(recent, list(INPUTS), known, now)
        named += [f"{now:%d %b %H:%M} {each.evidence}" for each in known if each.found_at == now]
    return named


def main(cases: Iterator[Case]) -> None:
    stays, draw = admissions(cases), random.Random(0)
    wards = [ward(stays, REFERENCE + DAY + LONGEST_WAIT, draw) for _ in range(BREAKS)]
    for key in KEYS:
        times = (START + REFERENCE + draw.random() * DAY for _ in wards)
        waits = [hours_until_named(key, *each) for each in zip(wards, times, strict=True)]
        within = sum(wait <= 24 for wait in waits)
        print(
            f"{key}: median {median(waits)} h, longest {max(waits)} h, {within} of {BREAKS} in 24 h"
        )
    named = false_alarms(ward(stays, REFERENCE + QUIET_DAYS * DAY, draw))
    print(f"{len(named)} false alarms in {QUIET_DAYS} days", *named, sep="\n")


if __name__ == "__main__":
    main(read_cases(Path(sys.argv[1]), None, LAST_DAY))
