"""Episodes from flowsheet rows of devices, modes and settings, after mimic-code's rules."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta

from scoring.chart import VENTILATOR, Airway, Ventilation, Window
from scoring.periods import Periods, next_after
from scoring.ventilation.facts import (
    FLOWSHEET,
    HOLDS_FOR,
    NAMED,
    ChartedAs,
    VentilationFact,
    held_until,
    one_at_a_time,
)

EPISODE_GAP = timedelta(hours=14)


def flowsheet_episodes(
    facts: Collection[VentilationFact], window: Window, stated: list[Ventilation]
) -> list[Ventilation]:
    """Return the episodes that the rows show beyond those that are `stated`."""
    # A row stops holding when a stated episode ends, or when one by mask begins.
    masks_on = (episode.start for episode in stated if episode.airway is Airway.NON_INVASIVE)
    ends = sorted([*masks_on, *(episode.end for episode in stated if episode.end)])
    charted = [f for f in facts if f.kind in FLOWSHEET or f.airway is None]
    rows = _with_routes([f for f in charted if window.read_since <= f.time <= window.end], stated)
    names_airways = any(f.airway is not Airway.UNSPECIFIED and f.time <= window.end for f in facts)
    return [
        Ventilation(
            airway=_route(run, names_airways),
            start=run[0].time,
            end=_end(run, contradicted, ends, window),
            source=run[0].source,
        )
        for run, contradicted in _runs(rows)
        if len(run) > 1 or run[0].kind in NAMED  # one setting alone may be a stray
    ]


def _with_routes(
    rows: list[VentilationFact], stated: list[Ventilation]
) -> Iterator[VentilationFact]:
    """Let the airway that is on record at the time decide what a mode or a setting means."""
    routed = Periods.of(stated, VENTILATOR)
    tracheostomy = Periods.of(stated, {Airway.TRACHEOSTOMY})
    named = (f.time for f in rows if f.kind is ChartedAs.ROW and f.airway is not Airway.UNSPECIFIED)
    devices = Periods.around(
        [*named, *(e.start for e in stated if e.airway is Airway.NON_INVASIVE)]
    )
    ventilator = Periods.around(f.time for f in rows if f.airway is Airway.UNSPECIFIED)
    for fact in rows:
        if fact.airway is Airway.TRACHEOSTOMY and fact.time in ventilator:
            yield fact._replace(airway=Airway.INVASIVE)
        elif fact.airway is not Airway.UNSPECIFIED:
            if fact.kind is not ChartedAs.SETTING or fact.time not in routed:
                yield fact
        elif fact.time not in routed and fact.time not in devices:
            yield fact._replace(airway=Airway.INVASIVE) if fact.time in tracheostomy else fact


def _runs(
    rows: Iterable[VentilationFact],
) -> Iterator[tuple[list[VentilationFact], datetime | None]]:
    """Join consecutive rows, each run with the time of the row that contradicts it."""
    run: list[VentilationFact] = []
    route, mask_by_default = Airway.UNSPECIFIED, False
    for fact in one_at_a_time(rows):
        if run and fact.time - run[-1].time >= EPISODE_GAP:
            yield run, None
            run = []
        if run and route is Airway.TRACHEOSTOMY and fact.airway is Airway.UNSPECIFIED:
            fact = fact._replace(airway=Airway.INVASIVE)
        same_route = fact.airway is route or Airway.UNSPECIFIED in (route, fact.airway)
        off = fact.airway is None or (
            fact.airway is Airway.TRACHEOSTOMY and route is not fact.airway
        )
        if run and (off or not same_route or (mask_by_default and fact.kind is ChartedAs.ROW)):
            yield run, fact.time
            run = []
        if fact.airway is None:
            continue
        if not run:
            route, mask_by_default = fact.airway, fact.kind is ChartedAs.MASK_MODE
        elif fact.airway is not Airway.UNSPECIFIED:
            route = fact.airway
        run.append(fact)
    if run:
        yield run, None


def _end(
    run: list[VentilationFact], contradicted: datetime | None, ends: list[datetime], window: Window
) -> datetime | None:
    """A run lasts until it is contradicted, but not from before the day far into it."""
    last = run[-1].time
    if contradicted and last >= window.start:
        return contradicted
    named = any(fact.kind in NAMED for fact in run)
    held = held_until(last, window, HOLDS_FOR if named else timedelta())
    stated_end = next_after(last - timedelta.resolution, ends)
    return min(filter(None, (contradicted, held, stated_end)), default=None)


def _route(run: list[VentilationFact], names_airways: bool) -> Airway:
    """Return the airway that a run names, or else the likelier one. docs/chart.md has the counts.

    A set rate or volume means a tube, unless this chart does name devices and names none here.
    """
    for fact in run:
        if fact.airway and fact.airway is not Airway.UNSPECIFIED:
            return fact.airway
    kinds = {fact.kind for fact in run}
    if ChartedAs.ROW in kinds:
        return Airway.UNSPECIFIED
    tube = ChartedAs.SETTING in kinds and not (names_airways or ChartedAs.MASK_MODE in kinds)
    return Airway.UNSPECIFIED if tube else Airway.NON_INVASIVE
