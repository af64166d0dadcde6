"""Totals of the two bedside scales, GCS and Braden, from whatever parts were charted."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, TypeAlias

from scoring.assessment import Basis, Estimation, Feature
from scoring.chart import INVASIVE, Chart, Reading, Unread
from scoring.periods import CHARTED_TOGETHER, Periods
from scoring.variables import VERBAL_UNTESTABLE, Variable

CARRY_FORWARD = timedelta(hours=6)
NOT_CHARTED = "not charted"
GCS_PARTS = EYE, VERBAL, MOTOR = Variable.GCS_EYE, Variable.GCS_VERBAL, Variable.GCS_MOTOR
BRADEN_PARTS = (
    Variable.BRADEN_SENSORY,
    Variable.BRADEN_MOISTURE,
    Variable.BRADEN_ACTIVITY,
    Variable.BRADEN_MOBILITY,
    Variable.BRADEN_NUTRITION,
    Variable.BRADEN_FRICTION,
)
PARTS = {Variable.GCS: GCS_PARTS, Variable.BRADEN: BRADEN_PARTS}
SCALE_OF: dict[str, Variable] = {
    v: scale for scale, parts in PARTS.items() for v in (scale, *parts)
}

# Eye plus motor to verbal: Brennan, Murray and Teasdale, J Neurosurg 2021;135:214.
ESTIMATED_VERBAL = {2: 1, 3: 1, 4: 1, 5: 1, 6: 1, 7: 2, 8: 4, 9: 4, 10: 5}

_Parts: TypeAlias = dict[Variable, Reading]


class ScaleTotal(NamedTuple):
    time: datetime
    feature: Feature


class _Assessment(NamedTuple):
    time: datetime
    total: Reading | None
    own: _Parts
    parts: _Parts
    """Its own parts and, if it has no total, those carried forward."""


def gcs_totals(chart: Chart, intubated_is_normal: bool = False) -> list[ScaleTotal]:
    """One total for each assessment. By the authors' rule, `intubated_is_normal`, it is 15."""
    intubated, totals = Periods.of(chart.ventilation, INVASIVE), []
    for each in _assessments(chart, Variable.GCS):
        mute = _cannot_speak(each, intubated)
        if mute and intubated_is_normal:
            feature: Feature | None = Feature(15, Basis.ESTIMATED, _sources(each.parts))
        else:
            feature = _gcs(each, mute)
        if feature:
            totals.append(ScaleTotal(each.time, feature))
    return totals


def unsedated_gcs_totals(chart: Chart) -> list[ScaleTotal]:
    """Return the totals of assessments made with no tube, which SAPS II and SOFA ask for."""
    intubated = Periods.of(chart.ventilation, INVASIVE)
    return [
        ScaleTotal(each.time, feature)
        for each in _assessments(chart, Variable.GCS)
        if each.time not in intubated
        and not _cannot_speak(each, intubated)
        and (feature := _gcs(each, mute=False))
    ]


def braden_totals(chart: Chart) -> list[ScaleTotal]:
    totals = []
    for each in _assessments(chart, Variable.BRADEN):
        if each.total:
            totals.append(ScaleTotal(each.time, _as_charted(each.total)))
        elif len(each.parts) == len(BRADEN_PARTS):
            totals.append(ScaleTotal(each.time, _sum(each, BRADEN_PARTS)))
    return totals


def unsettled(chart: Chart, scale: Variable) -> list[Unread]:
    """Return a scale's unread rows, but not those beside a readable total of their assessment."""
    rows = [row for row in chart.unread if SCALE_OF.get(row.concept) is scale]
    if not rows:
        return rows
    whole = Periods.around(
        each.time
        for each in _assessments(chart, scale)
        if each.total or len(each.own) == len(PARTS[scale])
    )
    return [row for row in rows if row.time is None or row.time not in whole]


def missing_gcs_parts(chart: Chart) -> Iterator[Unread]:
    """Yield what an abnormal assessment lacks, if it gives no total and could be the lowest."""
    since = chart.window.measured_since
    day = [each for each in _assessments(chart, Variable.GCS) if each.time >= since]
    partial = [each for each in day if not (each.total or {EYE, MOTOR} <= each.parts.keys())]
    totals = [total for time, total in gcs_totals(chart) if time >= since] if partial else []
    if not totals:
        return
    lowest, intubated = min(t.value for t in totals), Periods.of(chart.ventilation, INVASIVE)
    used = {r for each in day if {EYE, MOTOR} <= each.parts.keys() for r in each.parts.values()}
    for each in partial:
        assessed = {v: r for v, r in each.own.items() if r not in used}
        if _cannot_speak(each, intubated):
            assessed.pop(VERBAL, None)
        at_least = len(GCS_PARTS) + sum(max(r.value - 1, 0) for r in each.parts.values())
        if at_least < lowest and any(r.value < part.high for part, r in assessed.items()):
            missing = MOTOR if MOTOR not in each.parts else EYE
            yield Unread(missing.value, _sources(each.own)[0], NOT_CHARTED, each.time, NOT_CHARTED)


def _gcs(each: _Assessment, mute: bool) -> Feature | None:
    parts, total = each.parts, each.total
    if not total and all(part.value == VERBAL_UNTESTABLE for part in each.own.values()):
        return None  # nothing was assessed
    if not {EYE, MOTOR} <= parts.keys() or (total and not mute and VERBAL not in parts):
        return _as_charted(total) if total else None
    if VERBAL in parts and not mute:
        summed = _sum(each, GCS_PARTS)
        return _as_charted(total) if total and total.value < summed.value else summed
    summed = _sum(each, (EYE, MOTOR))
    if total and total.value < summed.value:
        return _as_charted(total)
    verbal = ESTIMATED_VERBAL[round(summed.value)]
    why = "the patient could not speak" if mute else "none was charted"
    method = f"{summed.method} + verbal {verbal}, estimated from eye and motor because {why}"
    estimation = Estimation.CANNOT_SPEAK if mute else Estimation.NO_VERBAL_PART
    return Feature(summed.value + verbal, Basis.ESTIMATED, _sources(parts), method, estimation)


def _as_charted(total: Reading) -> Feature:
    return Feature(total.value, evidence=(total.source,))


def _sum(each: _Assessment, parts: tuple[Variable, ...]) -> Feature:
    def term(part: Variable) -> str:
        carried = "" if part in each.own else " (carried forward)"
        return f"{part.partition('_')[2]} {each.parts[part].value:g}{carried}"

    total, method = sum(each.parts[part].value for part in parts), " + ".join(map(term, parts))
    if each.own.keys() >= set(parts):
        return Feature(total, Basis.MEASURED, _sources(each.parts), method)
    return Feature(total, Basis.ESTIMATED, _sources(each.parts), method, Estimation.CARRIED_FORWARD)


def _cannot_speak(each: _Assessment, intubated: Periods) -> bool:
    verbal = each.parts.get(VERBAL)
    if verbal is None:
        return bool(each.parts) and each.time in intubated
    return verbal.value == VERBAL_UNTESTABLE or (verbal.value == 1 and verbal.time in intubated)


def _assessments(chart: Chart, scale: Variable) -> Iterator[_Assessment]:
    recent: _Parts = {}
    for time, own in _charted_together(chart, scale):
        if total := own.pop(scale, None):
            recent = own  # an older part must not overrule the total, now or later
        else:
            recent = {v: r for v, r in recent.items() if time - r.time < CARRY_FORWARD} | own
        yield _Assessment(time, total, own, recent)


def _charted_together(chart: Chart, scale: Variable) -> list[tuple[datetime, _Parts]]:
    """Group rows within 5 minutes, unless one repeats. Of simultaneous ones, take the lowest."""
    by_time: defaultdict[datetime, _Parts] = defaultdict(dict)
    for variable in (scale, *PARTS[scale]):
        for reading in chart.readings.get(variable, ()):
            by_time[reading.time].setdefault(variable, reading)
    groups: list[tuple[datetime, _Parts]] = []
    for time, rows in sorted(by_time.items()):
        if groups and time - groups[-1][0] <= CHARTED_TOGETHER and not rows.keys() & groups[-1][1]:
            groups[-1][1].update(rows)
        else:
            groups.append((time, rows))
    return groups


def _sources(parts: _Parts) -> tuple[str, ...]:
    return tuple(sorted({part.source for part in parts.values()}))
