"""Rows that are known only by name: the certain ones are read, and the rest leave a doubt."""

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, VARIABLES, KnownBy
from scoring.features.bedside import SCALE_OF
from scoring.periods import Periods
from scoring.variables import Variable

_INPUTS = {**VARIABLES, "blood_pressure": Variable.SYSTOLIC}
_ONLY_DIVIDE_A_RATE = {"weight", "dosing_weight"}
"""Without one, the rate is in doubt already."""


def without_uncertain(
    mapper: Mapper, rows: dict[str, list[FlowsheetRow]]
) -> dict[str, list[FlowsheetRow]]:
    """Return the rows to read. An uncertain code status stays, to be set against the others."""
    coded = KnownBy.CODE
    named = [
        name for name, found in rows.items() if any(r.concept.known_by is not coded for r in found)
    ]
    kept = {}
    for name in named:
        scale_times = _times_of_scale(rows, name)
        kept[name] = [row for row in rows[name] if _is_read(mapper, row, scale_times)]
    return rows | kept


def quoted(row: FlowsheetRow) -> str:
    """Return the row's name and value, since it is the name that is in doubt."""
    return f"{values.label(row.part.code)}: {values.text(row.part)}"


def _is_read(mapper: Mapper, row: FlowsheetRow, scale_times: Periods) -> bool:
    name, known_by = row.concept.name, row.concept.known_by
    if known_by is KnownBy.CODE:
        return True
    concept = _INPUTS.get(name, name)
    if known_by is KnownBy.NAME or (known_by is KnownBy.SCALE and row.time in scale_times):
        return True
    if name in CODE_STATUS_QUESTIONS:
        return True
    mapper.drop(concept, DropReason.NOT_MAPPED, row.source)
    if name not in _ONLY_DIVIDE_A_RATE:
        mapper.builder.add_unread(concept, row.time, quoted(row), row.source, DropReason.NOT_MAPPED)
    return False


def _times_of_scale(rows: dict[str, list[FlowsheetRow]], part: str) -> Periods:
    """Return when a total, or a part that is certain, of this part's scale was charted."""
    scale = SCALE_OF.get(part)
    return Periods.around(
        row.time
        for name in SCALE_OF
        if SCALE_OF[name] is scale
        for row in rows.get(name, ())
        if row.concept.known_by in (KnownBy.CODE, KnownBy.NAME)
    )
