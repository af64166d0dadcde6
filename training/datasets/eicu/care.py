"""eICU's vasoactive infusions, renal replacement, code status and activity."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import zip_longest

from scoring.builder import ChartBuilder
from scoring.chart import (
    Activity,
    ActivityEntry,
    CodeStatus,
    CodeStatusEntry,
    Drug,
    Episode,
    Infusion,
)
from training.datasets.database import Database, Event, Events
from training.datasets.eicu.lists import listed_periods
from training.datasets.eicu.queries import DAY_MINUTES, gather, one_of

RATE_HOLDS_FOR = timedelta(hours=4)
"""Rates are charted about hourly, and a stop is often not charted at all."""
DRUGS = {
    Drug.NOREPINEPHRINE: r"norepinephrine|levophed",
    Drug.EPINEPHRINE: r"\bepinephrine|\badrenalin",
    Drug.DOPAMINE: r"dopamine",
    Drug.DOBUTAMINE: r"dobutamine|dobutrex",
    Drug.PHENYLEPHRINE: r"phenylephrine|neo-? ?synephrine",
    Drug.VASOPRESSIN: r"vasopressin",
    Drug.OTHER_VASOACTIVE: r"milrinone|primacor|isoproterenol",
}
UNNAMED_VASOPRESSOR = r"\|vasopressors$"
CRRT = r"c v v h|c a v h"
CODE_STATUS = {
    "full therapy": CodeStatus.FULL,
    "do not resuscitate": CodeStatus.LIMITED,
    "no cpr": CodeStatus.LIMITED,
    "no intubation": CodeStatus.LIMITED,
    "no cardioversion": CodeStatus.LIMITED,
    "no vasopressors/inotropes": CodeStatus.LIMITED,
    "no augmentation of care": CodeStatus.LIMITED,
    "comfort measures only": CodeStatus.COMFORT,
}
ACTIVITY = {
    "bedrest": Activity.BED,
    "chair": Activity.SIT,
    "dangle": Activity.STAND,
    "standing": Activity.STAND,
    "bathroom privileges": Activity.STAND,
    "ambulate": Activity.STAND,
    "ambulate with assistance": Activity.STAND,
}


def gather_care(database: Database) -> None:
    gather(
        database,
        "careplangeneral",
        timed="cplitemoffset",
        columns="cplgroup TEXT, cplitemvalue TEXT",
        select="lower(cplgroup), NULL, lower(cplitemvalue)",
        # Only a limit on care outlasts the unit in which it was entered.
        where=f"""cplitemvalue IS NOT NULL AND (cplgroup ILIKE 'care limitation'
            OR {one_of("cplgroup", ["activity", "ventilation", "airway"])}
                AND cplitemoffset + shift >= -{DAY_MINUTES})""",
        standing=True,
    )
    gather(
        database,
        "nursecare",
        timed="nursecareoffset",
        entered="nursecareentryoffset",
        columns="celllabel TEXT, cellattributevalue TEXT",
        select="lower(celllabel), NULL, lower(cellattributevalue)",
        where="celllabel ILIKE 'activity'",
    )
    gather(
        database,
        "treatment",
        timed="treatmentoffset",
        columns="treatmentstring TEXT",
        select="'', NULL, lower(treatmentstring)",
    )
    gather(
        database,
        "infusiondrug",
        timed="infusionoffset",
        columns="drugname TEXT, drugrate TEXT",
        select="lower(drugname), try_cast(drugrate AS DOUBLE), ''",
        where="drugname NOT ILIKE 'volume%'",
    )


def add_care(builder: ChartBuilder, events: Events, weight_kg: float | None) -> None:
    builder.infusions += list(_pumped(events, weight_kg)) or _listed(events)
    for start, end in listed_periods(events["treatment"], CRRT):
        builder.crrt.append(Episode(start=start, end=end, source="treatment"))
    for table in ("careplangeneral", "nursecare"):
        for time, group, _, text in events[table]:
            if group == "care limitation" and (status := CODE_STATUS.get(text)):
                builder.code_status.append(CodeStatusEntry(status=status, start=time, source=table))
            elif group == "activity" and (level := ACTIVITY.get(text)):
                builder.activity.append(ActivityEntry(time, level, table))


def _pumped(events: Events, weight_kg: float | None) -> Iterator[Infusion]:
    lines: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events["infusiondrug"]:
        if event.value is not None:
            lines[event.label].append(event)
    for name, rows in lines.items():
        drug = next((drug for drug, words in DRUGS.items() if re.search(words, name)), None)
        for row, following in zip_longest(rows, rows[1:]):
            if drug and row.value:
                lapses = row.time + RATE_HOLDS_FOR
                yield Infusion(
                    drug=drug,
                    start=row.time,
                    end=min(lapses, following.time) if following else lapses,
                    rate_ug_kg_min=_rate(name, row.value, weight_kg),
                    source="infusiondrug",
                )


def _rate(name: str, rate: float, weight_kg: float | None) -> float | None:
    """The unit ends the name. A rate in mL/h says nothing of the dose."""
    if name.endswith("(mcg/kg/min)"):
        return rate
    return rate / weight_kg if weight_kg and name.endswith("(mcg/min)") else None


def _listed(events: Events) -> Iterator[Infusion]:
    """Many hospitals send no pump rates, but list the drug as a treatment."""
    for drug, words in [*DRUGS.items(), (Drug.OTHER_VASOACTIVE, UNNAMED_VASOPRESSOR)]:
        given_for_circulation = rf"(?=.*\|(?:vasopressors|inotropic agent)).*(?:{words})"
        for start, end in listed_periods(events["treatment"], f"^{given_for_circulation}"):
            yield Infusion(drug=drug, start=start, end=end, source="treatment")
