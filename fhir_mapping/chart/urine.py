"""Urine volumes, each counted once, though running and shift totals are charted beside them."""

import re
from datetime import datetime, timedelta

from msgspec.structs import replace

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.r4.datatypes import Period, Quantity
from scoring.features import LATE_ENOUGH_FOR_A_DAILY_TOTAL
from scoring.variables import Variable

_RUNNING_TOTAL = re.compile(r"cumulat|running", re.IGNORECASE)
_WHICH_DRAIN = re.compile(r"\b(?:left|right|lt|rt|l|r)\b|#\s?\d", re.IGNORECASE)


def counted_once(mapper: Mapper, rows: list[FlowsheetRow]) -> list[FlowsheetRow]:
    """A volume over a period stands for all within it, so running and shift totals count once."""
    if not any(row.observation.effective_period or _is_called_a_total(row) for row in rows):
        return rows
    rows = [share for row in rows if (share := _share_of_the_day(mapper, row, rows))]
    kept = []
    covered: dict[tuple[str, str], tuple[datetime, datetime]] = {}
    # The newest first and, of those that end together, the longest.
    end = mapper.window.end
    for row in sorted(rows, key=lambda r: (end - r.time, _since(mapper, r), r.source)):
        span, (code, place) = (_since(mapper, row), row.time), _drain(row)
        totals = filter(None, (covered.get((code, place)), covered.get((code, ""))))
        # Rows for the very same period are two drains, or a repeat that the chart counts once.
        within_a_total = any(row.time > total[0] and span != total for total in totals)
        if within_a_total or (_is_called_a_total(row) and span[0] == row.time):
            mapper.drop(Variable.URINE, DropReason.COUNTED_ALREADY, row.source)
            continue
        kept.append(row)
        if _volume_ml(row) is not None:
            covered[code, place] = span
    _doubt_hours_not_charted(mapper, kept)
    return kept


def drain_of(row: FlowsheetRow) -> str:
    """Return all that tells two drains apart when they are charted at one time."""
    return " ".join((*_drain(row), row.part.code.text))


def _drain(row: FlowsheetRow) -> tuple[str, str]:
    """Return the row's code, and which drain it is of, if it says."""
    code, observation = row.part.code, row.observation
    places = [
        each.reference or each.display for each in (*observation.focus, observation.device) if each
    ]
    places += [values.label(observation.body_site)] if observation.body_site else []
    places += _WHICH_DRAIN.findall(code.label)
    return " ".join(sorted(code.codes)) or code.text, " ".join(places)


def _share_of_the_day(
    mapper: Mapper, row: FlowsheetRow, rows: list[FlowsheetRow]
) -> FlowsheetRow | None:
    """A volume whose period crosses either end of the day is shared out by the hour.

    Return None if other rows hold at least as much for those hours, since they are exact.
    """
    since, until, volume = _since(mapper, row), _until(mapper, row), _volume_ml(row)
    start, end = max(since, mapper.window.start), min(until, mapper.window.end)
    if volume is None or (start, end) == (since, until) or until <= mapper.window.start:
        return row
    share = round(volume * ((end - start) / (until - since)), 1)
    within = [
        _volume_ml(other) or 0
        for other in rows
        if _drain(other) == _drain(row)
        and start <= _since(mapper, other)
        and start < _until(mapper, other) <= end
    ]
    if start == end or (within and sum(within) >= share):
        mapper.drop(Variable.URINE, DropReason.COUNTED_ALREADY, row.source)
        return None
    period = Period(start.isoformat(), end.isoformat())
    return replace(
        row,
        part=replace(row.part, value_quantity=Quantity(share, code="mL")),
        observation=replace(row.observation, effective_period=period),
    )


def _doubt_hours_not_charted(mapper: Mapper, rows: list[FlowsheetRow]) -> None:
    """Where every volume is for a period, the hours outside all periods are not known."""
    today = [row for row in rows if row.time > mapper.window.start]
    spans = {(_since(mapper, row), row.time) for row in today}
    charted = sum((until - since for since, until in spans), timedelta())
    if spans and all(a < b for a, b in spans) and charted < LATE_ENOUGH_FOR_A_DAILY_TOTAL:
        text = f"charted for {charted / timedelta(hours=1):.0f} of 24 hours"
        why = DropReason.PART_OF_THE_DAY
        mapper.builder.add_unread(Variable.URINE, mapper.window.end, text, today[0].source, why)


def _volume_ml(row: FlowsheetRow) -> float | None:
    value = values.number(row.concept, row.part)
    return value if isinstance(value, float) else None


def _is_called_a_total(row: FlowsheetRow) -> bool:
    return bool(_RUNNING_TOTAL.search(row.part.code.label))


def _since(mapper: Mapper, row: FlowsheetRow) -> datetime:
    period = row.observation.effective_period
    return min(mapper.roughly(period.start), row.time) if period and period.start else row.time


def _until(mapper: Mapper, row: FlowsheetRow) -> datetime:
    period = row.observation.effective_period
    return max(mapper.roughly(period.end), row.time) if period and period.end else row.time
