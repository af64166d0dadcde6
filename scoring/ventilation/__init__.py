"""Ventilation episodes from any source. The airway decides the route, never the mode."""

from collections.abc import Collection, Sequence

from scoring.chart import Reading, Stay, Ventilation, Window
from scoring.ventilation.facts import (
    STILL_RUNNING,
    ChartedAs,
    VentilationFact,
    held_until,
    is_recent,
)
from scoring.ventilation.flowsheet import flowsheet_episodes
from scoring.ventilation.stated import stated_episodes

__all__ = ["STILL_RUNNING", "ChartedAs", "VentilationFact", "episodes", "held_until", "is_recent"]


def episodes(
    facts: Collection[VentilationFact], stay: Stay, window: Window, verbal: Sequence[Reading]
) -> list[Ventilation]:
    """Return the episodes. `verbal` is the GCS verbal part, which can show that a tube is out."""
    stated = stated_episodes(facts, stay, window, verbal)
    return stated + flowsheet_episodes(facts, window, stated)
