"""MIMIC's event tables as the resources that MIMIC-on-FHIR makes of them.

Tables and FHIR then go through one mapping, and cannot drift apart. CareVue's items, which
MIMIC-on-FHIR lacks, are read as a hospital's local codes would be, through a code map.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from fhir_mapping.r4.datatypes import CodeableConcept, Coding, Period, Quantity, Reference
from fhir_mapping.r4.resources import (
    Clinical,
    Dosage,
    MedicationAdministration,
    Observation,
    Procedure,
)
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import IGNORED, URLS, codes_in
from training.datasets.database import Database, Events
from training.datasets.mimic.stays import Edition

MEDS_EVENTS = "meds_events"
"""The open demo's events in the MEDS format. It stands in for chartevents, without their texts."""

_WORDED = (223900, 723, 223849, 229314)
"""The GCS verbal part and the ventilator's mode."""
_DIALYSIS_TYPE, _SIGNIFICANT_EVENTS = 152, 640
_VALUES = "charttime TIMESTAMP, value TEXT, valuenum DOUBLE"
# The text is kept where it says more: "No Response-ETT" has the number 1, and "<0.2" has none.
_NUMBER_OR_TEXT = f"""if(itemid IN {_WORDED} AND regexp_matches(value, '[A-Za-z]'), NULL, valuenum)
    AS number, if(number IS NULL, value, NULL)"""
_TREATMENT = "starttime TIMESTAMP, endtime TIMESTAMP, statusdescription TEXT"
_NOT_REWRITTEN = "statusdescription IS DISTINCT FROM 'Rewritten'"


@cache
def site() -> Site:
    return Site(code_map=Path(__file__).with_name("carevue.csv"), unsupplied=())


def gather_events(database: Database, edition: Edition) -> None:
    """An event's label is its item, with a specimen or a rate's unit after a bar.

    Other units follow from the item. A treatment's text is the time that it ended.
    """
    if edition is Edition.III:
        _gather_mimic_iii(database)
    else:
        _gather_mimic_iv(database)


def resources(events: Events, patient: str) -> Iterator[Clinical]:
    subject = Reference(f"Patient/{patient}")
    for table in ("chartevents", MEDS_EVENTS, "labevents", "outputevents"):
        for number, (time, label, value, text) in enumerate(events[table]):
            item, _, specimen = label.partition("|")
            yield Observation(
                id=f"{table}-{number}",
                status="final",
                subject=subject,
                code=_codes()[item],
                effective_date_time=time.isoformat(),
                value_quantity=None if value is None else Quantity(value),
                value_string=text,
                specimen=Reference(f"Specimen/{specimen}") if specimen else None,
            )
    for table in ("inputevents", "inputevents_mv", "inputevents_cv"):
        for number, (time, label, rate, end) in enumerate(events[table]):
            item, _, unit = label.partition("|")
            yield MedicationAdministration(
                id=f"{table}-{number}",
                status="completed",
                subject=subject,
                medication_codeable_concept=_codes()[item],
                effective_period=Period(time.isoformat(), end),
                dosage=Dosage(rate_quantity=Quantity(rate, unit=unit)),
            )
    for table in ("procedureevents", "procedureevents_mv"):
        for number, (time, item, _, end) in enumerate(events[table]):
            yield Procedure(
                id=f"{table}-{number}",
                status="completed",
                subject=subject,
                code=_codes()[item],
                performed_period=Period(time.isoformat(), end),
            )


def _gather_mimic_iii(database: Database) -> None:
    _gather_points(
        database,
        "chartevents",
        f"{_VALUES}, error INT",
        f"itemid, {_NUMBER_OR_TEXT}",
        f"""error IS DISTINCT FROM 1
        AND (itemid != {_DIALYSIS_TYPE} OR value SIMILAR TO 'C[AV]V.*|SCUF')
        AND (itemid != {_SIGNIFICANT_EVENTS} OR value ILIKE '%tubat%')""",
    )
    _gather_points(database, "labevents", _VALUES, f"itemid, {_NUMBER_OR_TEXT}")
    _gather_points(
        database,
        "outputevents",
        "charttime TIMESTAMP, value DOUBLE, iserror INT",
        "itemid, value, NULL",
        "iserror IS DISTINCT FROM 1",
    )
    _gather_points(
        database,
        "inputevents_cv",
        "charttime TIMESTAMP, rate DOUBLE, rateuom TEXT, stopped TEXT",
        """concat(itemid, '|', replace(replace(rateuom, 'kg', '/kg'), 'min', '/min')),
        if(stopped IN ('Stopped', 'D/C''d'), 0, rate) AS running, NULL""",
        "running IS NOT NULL",
    )
    _gather_treatments(database, "inputevents_mv", "procedureevents_mv")


def _gather_mimic_iv(database: Database) -> None:
    if "chartevents" in database.tables or MEDS_EVENTS not in database.tables:
        _gather_points(database, "chartevents", _VALUES, f"itemid, {_NUMBER_OR_TEXT}")
    else:
        charted = tuple(sorted(codes_in("mimic-chart").keys() & _codes().keys()))
        database.gather(
            MEDS_EVENTS,
            "subject_id BIGINT, time TIMESTAMP, code TEXT, value DOUBLE",
            f"""SELECT stay, date_diff('second', intime, time) AS second,
                split_part(code, '//', 2) AS item, value, NULL
            FROM source JOIN stays USING (subject_id)
            WHERE code LIKE 'LAB//%' AND item IN {charted} AND value IS NOT NULL""",
        )
    _gather_points(
        database,
        "labevents",
        f"{_VALUES}, specimen_id BIGINT",
        f"concat(itemid, '|', specimen_id), {_NUMBER_OR_TEXT}",
    )
    _gather_points(
        database, "outputevents", "charttime TIMESTAMP, value DOUBLE", "itemid, value, NULL"
    )
    _gather_treatments(database, "inputevents", "procedureevents")


def _gather_points(
    database: Database, table: str, columns: str, select: str, where: str = "true"
) -> None:
    """Rows go by patient and time, as in FHIR, whichever unit or admission they are filed under."""
    database.gather(
        table,
        f"subject_id BIGINT, itemid INT, {columns}",
        f"""SELECT stay, date_diff('second', intime, charttime) AS second, {select}
        FROM source JOIN stays USING (subject_id)
        WHERE {_of_use()} AND {where}""",
    )


def _gather_treatments(database: Database, infusions: str, procedures: str) -> None:
    """However early they began: the mapping decides which still bear on a day."""
    for table, columns, select in (
        (
            infusions,
            f"{_TREATMENT}, rate DOUBLE, rateuom TEXT",
            "concat(itemid, '|', rateuom), rate",
        ),
        (procedures, _TREATMENT, "itemid, NULL"),
    ):
        database.gather(
            table,
            f"subject_id BIGINT, itemid INT, {columns}",
            f"""SELECT stay, date_diff('second', intime, starttime) AS second, {select},
                strftime(endtime, '%Y-%m-%dT%H:%M:%SZ')
            FROM source JOIN stays USING (subject_id)
            WHERE {_of_use()} AND {_NOT_REWRITTEN}""",
            standing="true",
        )


def _of_use() -> str:
    return f"itemid IN ({', '.join(_codes())})"


@cache
def _codes() -> dict[str, CodeableConcept]:
    """Every item that a score can use. No two of MIMIC's tables share an item's number."""
    keys = [
        (URLS[system][0], item)
        for system in ("mimic-chart", "mimic-lab", "mimic-item", "mimic-drug")
        for item, concept in codes_in(system).items()
        if concept != IGNORED
    ]
    return {
        item: CodeableConcept((Coding(url, item),)) for url, item in [*keys, *site().codes.local]
    }
