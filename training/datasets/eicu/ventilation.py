"""Ventilation in eICU, which no single table records for every hospital.

The care plan and the treatment list make statements that stand until something contradicts them.
Flowsheet rows speak only of their own time, and are joined as they would be from FHIR.
"""

import re
from collections.abc import Iterator
from itertools import groupby, zip_longest

from scoring.builder import ChartBuilder
from scoring.chart import Airway, Ventilation
from scoring.ventilation import VentilationMark
from training.datasets.database import Database, Events
from training.datasets.eicu.lists import listed_periods
from training.datasets.eicu.measurements import FIO2, OXYGEN_DEVICE
from training.datasets.eicu.queries import gather, number_or_text, one_of

DEVICE_LABELS = (OXYGEN_DEVICE, "o2 device", "oxygen delivery method")
VENTILATOR_SETTINGS = (
    "vent rate",
    "tidal volume (set)",
    "plateau pressure",
    "mean airway pressure",
    "adult con setting set rr",
    "adult con setting set vt",
)
MASK_SETTINGS = ("b1: ipap", "b2: epap", "niv setting epap", "niv setting set_rr")
PRESSURE_SETTINGS = ("peep", "peep/cpap", "cpap", "pressure support")
"""These are set on a mask and on a tube alike."""
DEVICES = {
    r"bi-?pap|bpap|cpap|\bniv": Airway.NON_INVASIVE,
    r"\bvent(ilator)?\b|simv|\bett\b|t.{0,2}piece": Airway.INVASIVE,
    r"trach": Airway.TRACHEOSTOMY,
    r"cannula|\bnc\b|room ?air|^r/?a$|mask|rebreather|hfnc|high flow|ox[iy]mizer": None,
}
PLANS = {
    "ventilated": Airway.INVASIVE,
    "intubated/oral": Airway.INVASIVE,
    "intubated/nasal": Airway.INVASIVE,
    "non-invasive": Airway.NON_INVASIVE,
    "spontaneous": None,
}
TREATMENTS = {
    r"non-invasive ventilation": Airway.NON_INVASIVE,
    r"mechanical ventilation(?!\|non-invasive)": Airway.INVASIVE,
}
_FIRMEST_LAST = (None, Airway.NON_INVASIVE, Airway.INVASIVE)


def gather_ventilation(database: Database) -> None:
    labels = [*FIO2, *DEVICE_LABELS, *VENTILATOR_SETTINGS, *MASK_SETTINGS, *PRESSURE_SETTINGS]
    gather(
        database,
        "respiratorycharting",
        timed="respchartoffset",
        entered="respchartentryoffset",
        columns="respchartvaluelabel TEXT, respchartvalue TEXT",
        select=f"lower(respchartvaluelabel), {number_or_text('respchartvalue')}",
        where=one_of("respchartvaluelabel", labels),
    )


def add_ventilation(builder: ChartBuilder, events: Events) -> None:
    devices = list(_devices(events))
    stated = sorted(
        [*_statements(events), *(mark for mark in devices if mark.airway is None)],
        key=lambda mark: (mark.time, _FIRMEST_LAST.index(mark.airway)),
    )
    standing = list(_standing(stated))
    builder.ventilation += [*standing, *_tracheostomies(events)]
    for mark in [*devices, *(mark for mark in stated if mark.airway is None)]:
        builder.mark_ventilation(*mark)
    for time, label, value, _ in events["respiratorycharting"]:
        if value and label not in (*FIO2, *DEVICE_LABELS):
            known = next((e.airway for e in standing if e.overlaps(time, time)), None)
            builder.mark_ventilation(time, _set_for(label, known), "respiratorycharting")


def _set_for(setting: str, known: Airway | None) -> Airway:
    if known:
        return known
    return Airway.UNSPECIFIED if setting in VENTILATOR_SETTINGS else Airway.NON_INVASIVE


def _devices(events: Events) -> Iterator[VentilationMark]:
    for table in ("nursecharting", "respiratorycharting"):
        for time, label, _, text in events[table]:
            if label in DEVICE_LABELS:
                named = (a for words, a in DEVICES.items() if re.search(words, text.lower()))
                for airway in named:
                    yield VentilationMark(time, airway, table)
                    break


def _statements(events: Events) -> Iterator[VentilationMark]:
    for time, group, _, text in events["careplangeneral"]:
        for opening, airway in PLANS.items():
            if group in ("ventilation", "airway") and text.startswith(opening):
                yield VentilationMark(time, airway, "careplangeneral")
    for words, listed_airway in TREATMENTS.items():
        for start, end in listed_periods(events["treatment"], words):
            yield VentilationMark(start, listed_airway, "treatment")
            if end:
                yield VentilationMark(end, None, "treatment")


def _standing(marks: list[VentilationMark]) -> Iterator[Ventilation]:
    """Of statements made together, the last counts. Each holds until a different one."""
    at_each_time = {mark.time: mark for mark in marks}.values()
    changes = [next(run) for _, run in groupby(at_each_time, key=lambda mark: mark.airway)]
    for mark, following in zip_longest(changes, changes[1:]):
        if mark.airway:
            end = following.time if following else None
            yield Ventilation(airway=mark.airway, start=mark.time, end=end, source=mark.source)


def _tracheostomies(events: Events) -> Iterator[Ventilation]:
    airways = [event for event in events["careplangeneral"] if event.label == "airway"]
    for start, end in listed_periods(airways, "trach"):
        yield Ventilation(
            airway=Airway.TRACHEOSTOMY, start=start, end=end, source="careplangeneral"
        )
