"""Episodes that the record states: Procedures, devices, intubations and care plans."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby, takewhile, zip_longest

from msgspec.structs import replace

from scoring.chart import INVASIVE, Airway, Reading, Stay, Ventilation, Window
from scoring.periods import Periods, next_after
from scoring.ventilation.facts import (
    FLOWSHEET,
    ChartedAs,
    VentilationFact,
    is_recent,
    one_at_a_time,
)

FIRST_SHIFT = timedelta(hours=12)
"""A tube that was in when the day began would have been charted by then."""
SPEAKS_WORDS = 3
"""The lowest GCS verbal score that a patient with a tube cannot have."""


def stated_episodes(
    facts: Collection[VentilationFact], stay: Stay, window: Window, verbal: Sequence[Reading]
) -> list[Ventilation]:
    periods = [
        *_periods(facts, stay, window, verbal),
        *((ChartedAs.PLAN, e) for e in _plans(facts)),
    ]
    return list(_routed_periods(periods, facts))


def _periods(
    facts: Collection[VentilationFact], stay: Stay, window: Window, verbal: Sequence[Reading]
) -> Iterator[tuple[ChartedAs, Ventilation]]:
    """What was left open ends at the first sign that the tube is out, or the ventilator off."""
    facts = [fact for fact in facts if fact.time <= window.end]
    extubations = {f.time for f in facts if f.kind is ChartedAs.EXTUBATION}  # dates can coincide
    tube_ends = {f.end for f in facts if f.airway is Airway.INVASIVE and f.end and f.end > f.time}
    masks = [f.time for f in facts if f.kind is ChartedAs.ROW and f.airway is Airway.NON_INVASIVE]
    confirmed = [f.time for f in facts if f.airway in INVASIVE and f.kind in FLOWSHEET]
    off = sorted(fact.time for fact in facts if fact.airway is None)
    tube_out = sorted([*off, *masks, *tube_ends, *_speaking(verbal, confirmed)])
    confirmed += [reading.time for reading in verbal if reading.value <= 1]
    confirmed += [*extubations, *tube_ends]
    first_confirmed = min((time for time in confirmed if time > window.start), default=window.end)
    for kind, start, airway, source, end in facts:
        if kind is ChartedAs.INTUBATION and is_recent(start, stay) and start not in extubations:
            stops = tube_out
        elif kind in (ChartedAs.PERIOD, ChartedAs.MASK_PERIOD):
            stops = [] if airway is Airway.TRACHEOSTOMY else off
        else:
            continue
        if end is None and (end := next_after(start, stops)):
            contradicted_at_once = end < first_confirmed and end <= window.start + FIRST_SHIFT
            if start < window.start <= end and contradicted_at_once:
                end = start
        if airway:
            yield kind, Ventilation(airway=airway, start=start, end=end, source=source)


def _routed_periods(
    periods: list[tuple[ChartedAs, Ventilation]], facts: Iterable[VentilationFact]
) -> Iterator[Ventilation]:
    """Give a period that names no route the airway that is on record during it, if only one is."""
    named = [episode for _, episode in periods]
    if any(episode.airway is Airway.UNSPECIFIED for episode in named):
        named += [
            Ventilation(airway=f.airway, start=f.time, end=f.time, source=f.source)
            for f in facts
            if f.kind is ChartedAs.ROW and f.airway
        ]
    tubes = Periods.of(named, {Airway.INVASIVE, Airway.TRACHEOSTOMY})
    masks = Periods.of(named, {Airway.NON_INVASIVE})
    for kind, episode in periods:
        during = episode.start, episode.end
        no_tube = episode.airway is Airway.UNSPECIFIED and not tubes.overlaps(*during)
        by_mask = no_tube and (kind is ChartedAs.MASK_PERIOD or masks.overlaps(*during))
        yield replace(episode, airway=Airway.NON_INVASIVE) if by_mask else episode


def _speaking(verbal: Sequence[Reading], confirmed: list[datetime]) -> list[datetime]:
    """Return the times of speech that lasted. Some nurses score a patient's gestures as speech."""
    lasting = takewhile(lambda reading: reading.value >= SPEAKS_WORDS, reversed(verbal))
    last_confirmed = max(confirmed, default=None)
    times = [r.time for r in lasting if last_confirmed is None or r.time > last_confirmed]
    return times if len(times) > 1 else []


def _plans(facts: Iterable[VentilationFact]) -> Iterator[Ventilation]:
    stated = one_at_a_time(f for f in facts if f.kind is ChartedAs.PLAN or f.airway is None)
    changes = [next(same) for _, same in groupby(stated, key=lambda fact: fact.airway)]
    for fact, following in zip_longest(changes, changes[1:]):
        if fact.airway:
            end = following.time if following else None
            yield Ventilation(airway=fact.airway, start=fact.time, end=end, source=fact.source)
