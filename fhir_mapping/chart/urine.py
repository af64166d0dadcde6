"""Urine volumes, each counted once, though running and shift totals are charted beside them."""

import re
from datetime import datetime

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from scoring.variables import Variable

_RUNNING_TOTAL = re.compile(r"cumulat|running", re.IGNORECASE)


def counted_once(mapper: Mapper, rows: list[FlowsheetRow]) -> list[FlowsheetRow]:
    """A volume over a period stands for all within it, so running and shift totals count once.

    A total that is mostly from before the day is left out instead.
    """
    if not any(row.observation.effective_period or _is_called_a_total(row) for row in rows):
        return rows
    start = mapper.window.start
    kept = []
    # The newest first and, of those that end together, the longest.
    covered_since: dict[str, datetime] = {}
    for row in sorted(
        rows, key=lambda r: (mapper.window.end - r.time, _since(mapper, r), r.source)
    ):
        since, drain = _since(mapper, row), drain_of(row)
        mostly_before = row.time > start and start - since > row.time - start
        labelled = _is_called_a_total(row) and since == row.time
        if mostly_before or labelled or row.time > covered_since.get(drain, row.time):
            mapper.drop(Variable.URINE, DropReason.COUNTED_ALREADY, row.source)
            continue
        kept.append(row)
        if isinstance(values.number(row.concept, row.part), float):
            covered_since[drain] = since
    return kept


def _is_called_a_total(row: FlowsheetRow) -> bool:
    return bool(_RUNNING_TOTAL.search(row.part.code.label))


def _since(mapper: Mapper, row: FlowsheetRow) -> datetime:
    period = row.observation.effective_period
    return min(mapper.roughly(period.start), row.time) if period and period.start else row.time


def drain_of(row: FlowsheetRow) -> str:
    return " ".join(sorted(row.part.code.codes)) or row.part.code.text
