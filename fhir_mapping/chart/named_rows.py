"""Rows that are known only by name: the certain ones are read, and the rest leave a doubt."""

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, VARIABLES, KnownBy
from scoring.builder import excerpt
from scoring.chart import NamedRow
from scoring.features.bedside import SCALE_OF
from scoring.periods import Periods
from scoring.variables import Variable

_INPUTS = {**VARIABLES, "blood_pressure": Variable.SYSTOLIC}
_MAY_BE_A_MOBILITY_LEVEL = {Variable.BRADEN_ACTIVITY, Variable.BRADEN_MOBILITY}


def without_uncertain(
    mapper: Mapper, rows: dict[str, list[FlowsheetRow]]
) -> dict[str, list[FlowsheetRow]]:
    """Return the rows to read. An uncertain code status stays, to be set against the others."""
    kept, window = dict(rows), mapper.window
    named = set()
    for name, found in rows.items():
        if all(row.concept.known_by is KnownBy.CODE for row in found):
            continue
        kept[name] = []
        with_scale = _times_of_scale(rows, name)
        for row in found:
            known_by = row.concept.known_by
            if known_by is KnownBy.SCALE and row.time in with_scale and _is_alone(row, found):
                known_by = KnownBy.NAME
            # A code status from outside the day is read too, but must not change the day's digest.
            if known_by is KnownBy.NAME and window.read_since <= row.time <= window.end:
                named.add((name, row.part.code))
            if known_by in (KnownBy.CODE, KnownBy.NAME) or name in CODE_STATUS_QUESTIONS:
                kept[name].append(row)
            else:
                _doubt(mapper, row)
    mapper.builder.read_by_name = {
        NamedRow(
            str(VARIABLES.get(name, name)), excerpt(values.label(code)), (*sorted(code.codes),)
        )
        for name, code in named
    }
    return kept


def quoted(row: FlowsheetRow) -> str:
    """Return the row's name and value, since it is the name that is in doubt."""
    return f"{values.label(row.part.code)}: {values.text(row.part)}"


def _doubt(mapper: Mapper, row: FlowsheetRow) -> None:
    name, why = row.concept.name, DropReason.NOT_MAPPED
    inputs = [_INPUTS.get(name, name)]
    if name in _MAY_BE_A_MOBILITY_LEVEL:
        inputs.append("activity")
    for concept in inputs:
        mapper.drop(concept, why, row.source)
        if name != "dosing_weight":  # without one, an infusion's rate is in doubt already
            mapper.builder.add_unread(concept, row.time, quoted(row), row.source, why)


def _is_alone(row: FlowsheetRow, rows: list[FlowsheetRow]) -> bool:
    """Return whether no other row of that time claims to be the same part of the scale."""
    return all(other.part.code == row.part.code for other in rows if other.time == row.time)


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
