"""eICU's vasoactive infusions, renal replacement, code status and activity."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import zip_longest

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.worded import add_answer
from fhir_mapping.terminology import answers, drugs
from fhir_mapping.terminology.units import infusion_rate
from scoring.builder import ChartBuilder
from scoring.chart import (
    CodeStatus,
    CodeStatusEntry,
    Drug,
    Episode,
    Infusion,
)
from scoring.severity.sofa import SCORED_BY_RATE
from scoring.ventilation import STILL_RUNNING
from training.datasets.database import Database, Event, Events
from training.datasets.eicu.lists import listed_periods
from training.datasets.eicu.queries import DAY_MINUTES, gather, number_or_text, one_of

CRRT = re.compile("c [av] v h")
NO_CODE_STATUS = {"advance directives", "no blood products"}
"""Care limitations that say nothing about resuscitation or life support."""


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
        where=f"treatmentoffset + shift >= -{DAY_MINUTES}",
        standing=True,
    )
    gather(
        database,
        "infusiondrug",
        timed="infusionoffset",
        columns="drugname TEXT, drugrate TEXT",
        select=f"lower(drugname), {number_or_text('drugrate')}",
        where="drugname NOT ILIKE 'volume%'",
    )


def add_care(builder: ChartBuilder, events: Events, weight_kg: float | None) -> None:
    builder.infusions += list(_pumped(builder, events, weight_kg)) or _listed(events)
    for _, start, end in listed_periods(events["treatment"], lambda text: bool(CRRT.search(text))):
        builder.crrt.append(Episode(start=start, end=end, source="treatment"))
    for table in ("careplangeneral", "nursecare"):
        for time, group, _, text in events[table]:
            if group == "activity" and text:
                add_answer(builder, group, answers.answer(group, text), time, text, table)
            elif group == "care limitation":
                _add_code_status(builder, time, text, table)


def _add_code_status(builder: ChartBuilder, time: datetime, text: str, source: str) -> None:
    found = answers.answer("code_status", text)
    if found != answers.SILENT and text not in NO_CODE_STATUS:
        status, unread = CodeStatus(found or CodeStatus.UNREAD), "" if found else text
        entry = CodeStatusEntry(status=status, start=time, source=source, text=unread)
        builder.code_status.append(entry)


def _pumped(builder: ChartBuilder, events: Events, weight_kg: float | None) -> Iterator[Infusion]:
    """A rate holds until the next. A stop is often not charted, so the last one lapses."""
    lines: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events["infusiondrug"]:
        if event.value is not None:
            lines[event.label].append(event)
        elif event.text.strip() and (drug := drugs.drug(event.label)):
            builder.add_unread(drug, event.time, event.text, "infusiondrug")
    for name, rows in lines.items():
        unit = name.rpartition("(")[2]  # "norepinephrine (mcg/min)"
        for row, following in zip_longest(rows, rows[1:]):
            if row.value and (drug := drugs.drug(name)):
                lapses = row.time + STILL_RUNNING
                rate = infusion_rate(row.value, unit, weight_kg, drug)
                if rate is None and drug in SCORED_BY_RATE:
                    text = f"{row.value:g} {unit.rstrip(')')}".strip()
                    builder.add_unread(drug, row.time, text, "infusiondrug", DropReason.NO_RATE)
                yield Infusion(
                    drug=drug,
                    start=row.time,
                    end=min(lapses, following.time) if following else lapses,
                    rate_ug_kg_min=rate,
                    source="infusiondrug",
                )


def _listed(events: Events) -> Iterator[Infusion]:
    """Many hospitals send no pump rates, but list the drug as a treatment."""
    for drug, start, end in listed_periods(events["treatment"], _vasoactive):
        yield Infusion(drug=drug, start=start, end=end, source="treatment")


def _vasoactive(treatment: str) -> Drug | None:
    if treatment.endswith("|vasopressors"):
        return Drug.OTHER_VASOACTIVE
    for_the_circulation = "|vasopressors|" in treatment or "|inotropic agent|" in treatment
    return drugs.drug(treatment.rpartition("|")[2]) if for_the_circulation else None
