"""Collects what a reader finds, in any order and with repeats, into one canonical `Chart`."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from datetime import datetime
from itertools import chain, pairwise
from operator import attrgetter
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from scoring import absence
from scoring.artefacts import find_artefacts
from scoring.chart import (
    NOT_UNDERSTOOD,
    ActivityEntry,
    Chart,
    CodeStatus,
    CodeStatusEntry,
    Diagnosis,
    Episode,
    Infusion,
    NamedRow,
    Note,
    Reading,
    Source,
    Stay,
    Timing,
    Unread,
)
from scoring.code_status import as_unread, in_force
from scoring.eligibility import is_too_early
from scoring.features.bedside import GCS_PARTS, missing_gcs_parts
from scoring.periods import Periods
from scoring.risks import RISKS
from scoring.severity import saps_ii, sofa
from scoring.variables import BLOOD_TESTS, VERBAL_UNTESTABLE, Variable
from scoring.ventilation import ChartedAs, VentilationFact, episodes

IMPLAUSIBLE = "implausible value"
CONTRADICTED = "impossible, and contradicted by the readings beside it"
NOT_ASSESSED = "not assessed"
LONGEST_QUOTE = 120

# An implausible value of one of these is an artefact. Of any other, it hides a real result.
_MONITORED = {"heart_rate", "respiratory_rate", "systolic", "diastolic", "map", "temperature"}
_MONITORED |= {"spo2", "fio2", "height", "weight"}
_READ = {name for risk in RISKS for name in risk.features}
_READ.update(*saps_ii.FEATURES.values(), *sofa.FEATURES.values(), [Variable.PAO2])
_READ_BY_NO_SCORE = {
    test for test in BLOOD_TESTS if not any(f"_{test}_" in f"_{n}_" for n in _READ)
}
_VARIABLES, _GCS = set(Variable), {Variable.GCS, *GCS_PARTS}

_Entry = TypeVar("_Entry")
_Timed = TypeVar("_Timed", bound=Episode | CodeStatusEntry)
_time = attrgetter("time")


class ChartBuilder:
    """Readers call the methods and append to the lists. It keeps what is in the day's window."""

    def __init__(self, stay: Stay, read_at: datetime | None = None, day: int = 1) -> None:
        """`read_at` is when the record was read or exported: by default, as the day ended."""
        self.stay, self.window = stay, stay.window(day)
        self.read_at = read_at or self.window.end
        self.ventilation: list[VentilationFact] = []
        self.infusions: list[Infusion] = []
        self.crrt: list[Episode] = []
        self.code_status: list[CodeStatusEntry] = []
        self.activity: list[ActivityEntry] = []
        self.diagnoses: list[Diagnosis] = []
        self.read_by_name: set[NamedRow] = set()
        self.note: Note | None = None
        self.unsupplied: set[Source] = set()
        self.partly_supplied: set[Source] = set()
        """One of the places where these are recorded is not offered, so no row proves nothing."""
        self.sources_declared = False
        """The site has said which sources it lacks, so it supplies the others."""
        self.other_infusions: list[Episode] = []
        self.unreadable: str | None = None
        self.note_unreadable: str | None = None
        self._unread: list[Unread] = []
        self._dropped: list[Unread] = []
        self._readings: defaultdict[Variable, defaultdict[str, list[Reading]]]
        self._readings = defaultdict(lambda: defaultdict(list))

    def add_reading(
        self, variable: Variable, time: datetime, value: float, source: str, drain: str = ""
    ) -> bool:
        """Keep a value given in the variable's unit; False if it is implausible.

        The same value at the same time counts once. Two `drain`s can truly yield the same volume.
        """
        if not self.window.read_since <= time <= self.window.end:
            return True
        kept = variable.plausible(value)
        if kept is None:
            keep = self.add_dropped if variable in _MONITORED else self.add_unread
            keep(variable, time, _shown(variable, value), source, IMPLAUSIBLE)
            return False
        self._readings[variable][drain].append(Reading(time, float(kept), source))
        return True

    def add_unread(
        self, concept: str, time: datetime | None, text: str, source: str, why: str = NOT_UNDERSTOOD
    ) -> None:
        """Note a row whose value could not be read, and so may be anything."""
        if row := self._row(concept, time, text, source, why):
            self._unread.append(row)

    def add_dropped(self, concept: str, time: datetime, text: str, source: str, why: str) -> None:
        """Note a row that was understood, and is no measurement of this patient's input."""
        if row := self._row(concept, time, text, source, why):
            self._dropped.append(row)

    def doubt_diagnosis(
        self, text: str, source: str, may_be: Iterable[str] = (), why: str = NOT_UNDERSTOOD
    ) -> None:
        """Note a diagnosis that may be in these categories or, with none given, in any."""
        row = Unread("diagnosis", source, excerpt(text), None, why, tuple(sorted(may_be)))
        self._unread.append(row)

    def take_readings(self, sources: Container[str]) -> list[tuple[Variable, Reading]]:
        """Remove the readings that came from these sources, and return them."""
        taken = []
        for variable, drains in self._readings.items():
            for readings in drains.values():
                taken += [(variable, each) for each in readings if each.source in sources]
                readings[:] = [each for each in readings if each.source not in sources]
        return taken

    def build(self) -> Chart:
        window, readings = self.window, self._credible_readings()
        verbal = readings.get(Variable.GCS_VERBAL, ())
        ventilation = self._episodes(episodes(self.ventilation, self.stay, window, verbal))
        infusions = self._episodes(self.infusions)
        found = {
            Source.VENTILATION: ventilation,
            Source.VASOPRESSORS: infusions,
            Source.URINE: readings.keys() & {Variable.URINE, Variable.URINE_24H},
        }
        unknown = {source for source in self.partly_supplied if not found.get(source)}
        ventilated = [
            f for f in self.ventilation if ventilation and f.airway and f.time <= window.end
        ]
        begun_by = {episode.source for episode in ventilation}
        routed = (
            f.time
            for f in ventilated
            if f.kind is not ChartedAs.PRESSURE
            and (f.time >= window.read_since or f.source in begun_by)
        )
        now = self.stay.end or self.read_at
        at_its_end, current = (
            in_force(self.code_status, self.stay, at) for at in (min(window.end, now), now)
        )
        # The authors take activity from the day before ICU as well.
        active_since = window.read_since if window.day == 1 else window.start
        chart = Chart(
            stay=self.stay,
            day=window.day,
            readings=readings,
            ventilation=ventilation,
            last_ventilated=max((f.time for f in ventilated), default=None),
            last_route_shown=max(routed, default=None),
            infusions=infusions,
            crrt=self._episodes(self.crrt),
            code_status=self._episodes(self.code_status),
            activity=_canonical(a for a in self.activity if active_since <= a.time <= window.end),
            diagnoses=_canonical(self.diagnoses),
            note=self.note,
            unsupplied=tuple(sorted(self.unsupplied | unknown)),
            dropped=_canonical(self._dropped),
            read_by_name=_canonical(self.read_by_name),
            confirmed=self._confirmed(ventilation, infusions),
            too_early=is_too_early(self.stay, self.read_at, window.day),
            unreadable=self.unreadable,
            note_unreadable=self.note_unreadable,
            comfort_care=any(e and e.status is CodeStatus.COMFORT for e in (at_its_end, current)),
            unread_code_status=as_unread(current),
        )
        unseen = absence.unconfirmed_absences(chart, self.ventilation)
        return replace(chart, unread=_canonical([*self._unread_rows(chart), *unseen]))

    def _confirmed(
        self, ventilation: Iterable[Episode], infusions: Iterable[Episode]
    ) -> dict[Source, str]:
        """A discharge code or a later row was not there when the day ended, so it is no witness."""
        since, end = self.window.read_since, self.window.end
        airway_rows = (row for row in self.ventilation if since <= row.time <= end)
        rows: dict[Source, Iterable[Episode | VentilationFact | Diagnosis]] = {
            Source.VENTILATION: chain(ventilation, airway_rows),
            Source.VASOPRESSORS: chain(infusions, self._episodes(self.other_infusions)),
            Source.CONDITIONS: (d for d in self.diagnoses if d.timing is not Timing.DISCHARGE),
        }
        first = {s: min((row.source for row in found), default="") for s, found in rows.items()}
        return {source: row for source, row in first.items() if row or self.sources_declared}

    def _row(
        self, concept: str, time: datetime | None, text: str, source: str, why: str
    ) -> Unread | None:
        since = self.window.measured_since if concept in _VARIABLES else self.window.read_since
        if concept in _READ_BY_NO_SCORE or (time and not since <= time <= self.window.end):
            return None
        return Unread(str(concept), source, excerpt(text), time, str(why))

    def _credible_readings(self) -> dict[Variable, tuple[Reading, ...]]:
        readings = {v: _in_order(self._readings[v].values()) for v in sorted(self._readings)}
        readings = {variable: found for variable, found in readings.items() if found}
        for variable, artefacts in find_artefacts(readings).items():
            readings[variable] = tuple(r for r in readings[variable] if r not in artefacts)
            for each in artefacts:
                text = _shown(variable, each.value)
                self.add_dropped(variable, each.time, text, each.source, CONTRADICTED)
        return readings

    def _unread_rows(self, chart: Chart) -> list[Unread]:
        """Add unread code statuses, and the parts that a GCS lacks."""
        latest = in_force(chart.code_status, self.stay, self.window.end)
        recent = (e for e in chart.code_status if e.start and e.start >= self.window.read_since)
        rows = [*self._unread, *filter(None, map(as_unread, (latest, *recent)))]
        # A part that was not assessed matters only beside one that was.
        parts = (chart.readings.get(part, ()) for part in GCS_PARTS)
        assessed = Periods.around(r.time for r in chain(*parts) if r.value != VERBAL_UNTESTABLE)
        rows = [
            row for row in rows if row.why != NOT_ASSESSED or (row.time and row.time in assessed)
        ]
        explained = Periods.around(r.time for r in rows if r.time and r.concept in _GCS)
        return rows + [r for r in missing_gcs_parts(chart) if r.time and r.time not in explained]

    def _episodes(self, entries: Iterable[_Timed]) -> tuple[_Timed, ...]:
        """An end after the day's is dropped: it would tell a model how long the stay was."""
        return _canonical(
            replace(entry, end=None) if entry.end and entry.end > self.window.end else entry
            for entry in entries
            if (entry.start is None or entry.start <= self.window.end)
            and (entry.end is None or entry.end >= self.window.read_since)
        )


def excerpt(text: str) -> str:
    """Return charted words as they are quoted: on one line, and cut if they are long."""
    text = " ".join(text[: 2 * LONGEST_QUOTE].split())
    return text if len(text) <= LONGEST_QUOTE else f"{text[: LONGEST_QUOTE - 1]}…"


def _shown(variable: Variable, value: float) -> str:
    return f"{value:g} {variable.unit}".strip()


def _in_order(drains: Collection[list[Reading]]) -> tuple[Reading, ...]:
    """Return the readings in order, without each drain's repeats of a value at one time."""
    kept = []
    for drain in drains:
        ordered = sorted(sorted(drain, key=_time))  # times alone sort several times faster
        kept += ordered[:1]
        kept += [b for a, b in pairwise(ordered) if a.time != b.time or a.value != b.value]
    return tuple(sorted(kept) if len(drains) > 1 else kept)


def _canonical(entries: Iterable[_Entry]) -> tuple[_Entry, ...]:
    return tuple(sorted(set(entries), key=msgspec.json.encode))
