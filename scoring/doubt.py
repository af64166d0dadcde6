"""What unread rows leave open. Each is tried at its extremes, and the chart is scored again.

This knows nothing of any model, so a new score gets its range with no code of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from math import isclose
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from scoring.assessment import Doubt, Feature, RiskScore, SeverityScore, Unscored
from scoring.chart import (
    AIRWAY_CONCEPTS,
    Activity,
    ActivityEntry,
    Airway,
    Chart,
    CodeStatus,
    CodeStatusEntry,
    Diagnosis,
    Drug,
    Episode,
    Infusion,
    Reading,
    Source,
    Timing,
    Unread,
    Ventilation,
)
from scoring.features import Features, bedside, day_features, window
from scoring.logistic import expit, logit
from scoring.variables import Variable
from scoring.ventilation import held_until

S = TypeVar("S", bound=RiskScore | SeverityScore)

# An unread value is tried at the ends of its plausible range, or at these.
EXTREMES = {
    Variable.HEART_RATE: (30, 200),
    Variable.SYSTOLIC: (50, 250),
    Variable.RESPIRATORY_RATE: (5, 45),
    Variable.TEMPERATURE: (31, 42),
    Variable.LACTATE: (0.1, 24),
    Variable.URINE: (0, 3000),
    Variable.GCS_VERBAL: (1, 5),
    Variable.FIO2: (21, 100),
}
HIGHEST_RATE_UG_KG_MIN = 20
WORST_DIAGNOSIS = ("metastatic_solid_tumor", "saps_metastatic")

# The rows of one group are all put at the same extreme.
_GROUPS: dict[str, str] = {**bedside.SCALE_OF, **dict.fromkeys(AIRWAY_CONCEPTS, "airway")}
_DRUGS = {drug.value: drug for drug in Drug} | {"vasopressor": Drug.NOREPINEPHRINE}
_INTERACTING = ("airway", Variable.PAO2, Variable.FIO2)
"""A ventilated PaO2/FiO2 needs all three, so they are tried in every combination."""


class Alternatives(NamedTuple):
    """The features as they would be if some unread rows held each extreme."""

    unread: list[Unread]
    features: list[Features]


def alternatives(
    chart: Chart, features: Features, measured: Features | None = None
) -> list[Alternatives]:
    """Try each group of unread rows. `measured` is reused wherever they add no reading."""
    groups = defaultdict(list)
    for row in chart.unread:
        groups[_GROUPS.get(row.concept, row.concept)].append(row)
    for scale in bedside.PARTS:
        groups[scale] = bedside.unsettled(chart, scale)
    found = []
    for together in (_INTERACTING, *([group] for group in groups if group not in _INTERACTING)):
        charts, rows = [chart], []
        for group in filter(groups.get, together):
            charts += [each for c in charts for each in _extremes(c, group, groups[group])]
            rows += groups[group]
        if rows:
            settled = _settled_means(chart, rows, features)
            tried = [
                day_features(each, measured=measured if each.readings is chart.readings else None)
                for each in charts[1:]
            ]
            found.append(Alternatives(rows, [each | settled for each in tried]))
    return found


def with_doubt(
    scorer: Callable[[Features], S | Unscored],
    features: Features,
    possible: Sequence[Alternatives],
    mark: Callable[[S, list[S]], S] = lambda score, others: score,
) -> S | Unscored:
    """Score the features, and add the range that the alternatives leave.

    `mark` may show which inputs are in doubt, given the scores of the alternatives.
    """
    score = scorer(features)
    if isinstance(score, Unscored):
        return score
    low = high = level = _level(score)
    rows: dict[tuple[str, str], Unread] = {}
    all_others: list[S] = []
    for unread, tried in possible:
        others = [other for other in map(scorer, tried) if not isinstance(other, Unscored)]
        levels = [level, *map(_level, others)]
        if not isclose(min(levels), max(levels), abs_tol=1e-9):
            low, high = low + min(levels) - level, high + max(levels) - level
            rows |= {(row.concept, row.text): row for row in reversed(unread)}
            all_others += others
    if not rows:
        return score
    if isinstance(score, RiskScore):
        low, high = expit(low), expit(high)
    return mark(replace(score, doubt=Doubt(tuple(rows.values()), low, high)), all_others)


def _level(score: RiskScore | SeverityScore) -> float:
    """Return a score on the scale on which the effects of its inputs add up."""
    return logit(score.risk) if isinstance(score, RiskScore) else score.points


def _settled_means(chart: Chart, rows: list[Unread], features: Features) -> dict[str, Feature]:
    """A mean stands if most of its rows were read. A highest or lowest value never does."""
    since = chart.window.measured_since
    return {
        name: features[name]
        for variable, readings in chart.readings.items()
        if (name := f"{variable}_mean") in features
        and len(window(chart, readings, since)) > sum(row.concept == variable for row in rows)
    }


def _extremes(chart: Chart, group: str, rows: list[Unread]) -> Iterator[Chart]:
    """Yield the chart with the rows at each extreme that the readable ones do not already give."""
    timed = [(row.time or chart.window.end, row.resource) for row in rows]
    episodes = [Episode(start=t, end=held_until(t, chart.window), source=s) for t, s in timed]
    if group == "airway":
        yield from _airway_extremes(_supplying(chart, Source.VENTILATION), episodes, rows)
    elif group == "code_status":
        limits = (CodeStatusEntry(status=CodeStatus.LIMITED, start=t, source=s) for t, s in timed)
        yield replace(chart, code_status=(*chart.code_status, *limits))
    elif group == "activity":
        for level in (Activity.BED, Activity.STAND):
            entries = (ActivityEntry(time, level, source) for time, source in timed)
            yield replace(chart, activity=(*chart.activity, *entries))
    elif group == "crrt":
        yield replace(chart, crrt=(*chart.crrt, *episodes))
    elif group == "diagnosis":
        possible = {category for row in rows for category in row.may_be or WORST_DIAGNOSIS}
        worst = Diagnosis(tuple(sorted(possible)), Timing.HISTORY, rows[0].resource)
        yield replace(chart, diagnoses=(*chart.diagnoses, worst))
    elif group in _DRUGS:
        drug, rate = _DRUGS[group], HIGHEST_RATE_UG_KG_MIN
        given = (
            Infusion(drug=drug, start=t, end=t, rate_ug_kg_min=rate, source=s) for t, s in timed
        )
        yield replace(_supplying(chart, Source.VASOPRESSORS), infusions=(*chart.infusions, *given))
    elif group in list(Variable):
        yield from (_with_readings(chart, rows, end) for end in (0, 1))


def _supplying(chart: Chart, source: Source) -> Chart:
    """A sign of a treatment counts even at a site that does not supply its source."""
    return replace(chart, unsupplied=tuple(each for each in chart.unsupplied if each is not source))


def _with_readings(chart: Chart, rows: list[Unread], end: int) -> Chart:
    added = defaultdict(list)
    for row in rows:
        variable = Variable(row.concept)
        value = EXTREMES.get(variable, (variable.low, variable.high))[end]
        if variable is Variable.URINE:  # volumes add up, and an impossible total would not be used
            value /= len(rows)
        added[variable].append(Reading(row.time or chart.window.end, value, row.resource))
    merged = {v: tuple(sorted([*chart.readings.get(v, ()), *more])) for v, more in added.items()}
    return replace(chart, readings=chart.readings | merged)


def _airway_extremes(chart: Chart, rows: list[Episode], unread: list[Unread]) -> Iterator[Chart]:
    """The rows may name a tube or, if none after them shows a ventilator, say that it is off."""
    tubes = (
        Ventilation(airway=Airway.INVASIVE, start=row.start, end=row.end, source=row.source)
        for row in rows
    )
    yield replace(chart, ventilation=(*chart.ventilation, *tubes))
    if any(row.time is None for row in unread):
        all_day = Ventilation(airway=Airway.INVASIVE, start=chart.window.measured_since, source="")
        yield replace(chart, ventilation=(*chart.ventilation, all_day))
    last = chart.last_ventilated
    if later := [row.start for row in rows if last and row.start > last]:
        yield replace(chart, ventilation=tuple(_ended(e, min(later)) for e in chart.ventilation))


def _ended(episode: Ventilation, time: datetime) -> Ventilation:
    return replace(episode, end=min(episode.end or time, time))
