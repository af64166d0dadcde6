"""The synthetic patients as `fixtures/` has them: a story and a course, with no dates."""

from functools import cache
from importlib.resources import files
from math import inf
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

Course: TypeAlias = dict[str, tuple[int | float, ...]]
"""Each measure's values, spread evenly over one day."""


class Measure(Struct, frozen=True, forbid_unknown_fields=True):
    loinc: str
    text: str
    unit: str
    category: str
    every_hours: int | None = None
    noise: float = 0
    decimals: int | None = None


class Hours(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    from_hour: float = 0
    to_hour: float | None = None

    def includes_day(self, day: int) -> bool:
        """`day` counts from 0."""
        return self.from_hour // 24 <= day <= (self.to_hour or inf) / 24


class DemoVentilation(Hours, frozen=True):
    kind: Literal["invasive", "non-invasive"]


class DemoCase(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    story: str
    shows: str
    """What this patient is on the ward to demonstrate."""
    age: int
    gender: str
    unit: str
    hours_in_icu: float
    admission: Literal["emergency", "elective", "unknown"] = "emergency"
    code_status: Literal["full", "limited", "comfort"] | None = None
    activity: Literal["bed", "chair"] | None = None
    ventilation: DemoVentilation | None = None
    norepinephrine: float | None = None
    """In µg/kg/min."""
    norepinephrine_hours: Hours = Hours()
    service: str | None = None
    history: dict[str, str] = {}
    diagnoses: dict[str, str] = {}
    """Like `history`, by ICD-10-CM code."""
    home_medications: tuple[str, ...] = ()
    note: str | None = None
    course: Course
    later_days: tuple[Course, ...] = ()


@cache
def cases() -> dict[str, DemoCase]:
    """By patient id, which ends in the bed's number."""
    paths = sorted((files("icu_risk_fixtures") / "ward").iterdir(), key=lambda path: path.name)
    return {
        f"synthetic-{path.name[:2]}": msgspec.toml.decode(path.read_bytes(), type=DemoCase)
        for path in paths
    }


@cache
def measures() -> dict[str, Measure]:
    written = (files("icu_risk_fixtures") / "measures.toml").read_bytes()
    return msgspec.toml.decode(written, type=dict[str, Measure])
