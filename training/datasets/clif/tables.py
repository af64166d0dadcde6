"""The rows of CLIF's clinical tables that a score can use.

An event's label is its category, with a unit or another detail after a bar.
"""

from functools import cache
from pathlib import Path

from fhir_mapping.site import Site
from scoring.chart import Source, Timing
from scoring.diagnoses import Terminology
from scoring.errors import InputError
from training.datasets.database import DAY_SECONDS, Database

VITALS, LABS, ASSESSMENTS = "clif_vitals", "clif_labs", "clif_patient_assessments"
RESPIRATORY, INFUSIONS = "clif_respiratory_support", "clif_medication_admin_continuous"
CRRT, CODE_STATUS, DIAGNOSES = "clif_crrt_therapy", "clif_code_status", "clif_hospital_diagnosis"

_CARRIED_BY = {
    Source.VENTILATION: RESPIRATORY,
    Source.VASOPRESSORS: INFUSIONS,
    Source.CONDITIONS: DIAGNOSES,
}
_SETTINGS = ("fio2_set", "tidal_volume_set", "resp_rate_set", "peep_set", "pressure_support_set")


@cache
def site() -> Site:
    """CLIF's categories are read as a hospital's local codes would be, through a code map."""
    return Site(code_map=Path(__file__).with_name("categories.csv"))


def unsupplied(database: Database) -> tuple[Source, ...]:
    """Return the sources whose tables are missing. Urine output is not read."""
    missing = (source for source, table in _CARRIED_BY.items() if table not in database.tables)
    return Source.URINE, *missing


def gather_events(database: Database) -> None:
    _gather_measurements(database)
    for table, gather in (
        (RESPIRATORY, _gather_respiratory_support),
        (INFUSIONS, _gather_infusions),
        (CRRT, _gather_crrt),
        (CODE_STATUS, _gather_code_status),
        (DIAGNOSES, _gather_diagnoses),
    ):
        if table in database.tables:
            gather(database)
    for table in {VITALS, LABS, ASSESSMENTS, CODE_STATUS, *_CARRIED_BY.values()} & set(
        database.tables
    ):
        _refuse_other_ids(database, table)


def _refuse_other_ids(database: Database, table: str) -> None:
    """A table whose ids were saved in another way would join to no stay, and seem to be empty."""
    key = "patient_id" if table == CODE_STATUS else "hospitalization_id"
    rows = f"SELECT {key} FROM source WHERE {key} IS NOT NULL"
    if database.read(
        table, f"{key} TEXT", f"{rows} AND {key} IN (SELECT {key} FROM visits) LIMIT 1"
    ):
        return
    for (stray,) in database.read(table, f"{key} TEXT", f"{rows} LIMIT 1"):
        raise InputError(
            f'{database.tables[table]}: no {key}, such as "{stray}", is that of an ICU patient'
        )


def _gather_measurements(database: Database) -> None:
    _gather(
        database,
        VITALS,
        "recorded_dttm, vital_category TEXT, vital_value TEXT",
        "lower(vital_category) AS category, try_cast(vital_value AS DOUBLE), vital_value",
        f"category IN {_of_use()} AND (is_this_admission OR second >= -{DAY_SECONDS})",
        standing="label = 'weight_kg'",  # an infusion's rate may need one from long before
    )
    _gather(
        database,
        ASSESSMENTS,
        "recorded_dttm, assessment_category TEXT, numerical_value DOUBLE, categorical_value TEXT,"
        " text_value TEXT",
        """lower(assessment_category) AS category, numerical_value,
        coalesce(categorical_value, text_value)""",
        f"category IN {_of_use()}",
    )
    columns = "lab_collect_dttm, lab_category TEXT, lab_value TEXT, reference_unit TEXT"
    number, from_blood = "try_cast(lab_value AS DOUBLE)", "true"
    if "lab_value_numeric" in database.columns(LABS):
        # The number that was parsed from "<10" is only a bound, so the text is read instead.
        columns += ", lab_value_numeric DOUBLE"
        number = "if(regexp_matches(lab_value, '^[<>≤≥]'), NULL, lab_value_numeric)"
    if "lab_specimen_category" in database.columns(LABS):
        columns += ", lab_specimen_category TEXT"
        from_blood = (
            "regexp_matches(coalesce(lab_specimen_category, 'blood'), '(?i)blood|plasma|serum')"
        )
    _gather(
        database,
        LABS,
        columns,
        f"""concat(lower(lab_category), '|', nullif(reference_unit, '(no units)')),
        {number}, lab_value""",
        f"lower(lab_category) IN {_of_use()} AND {from_blood}",
    )


def _gather_respiratory_support(database: Database) -> None:
    """One row of the table holds a device, a mode and settings: each becomes an event."""
    worded = "device_category TEXT, device_name TEXT, mode_category TEXT, mode_name TEXT"
    settings = (f"({name} IS NOT NULL, '{name}', {name}, NULL)" for name in _SETTINGS)
    events = f"""unnest([
        (coalesce(device_category, device_name) IS NOT NULL,
            concat('device_category|', lower(device_category)), NULL,
            coalesce(device_name, device_category)),
        (coalesce(mode_category, mode_name) IS NOT NULL, 'mode_category', NULL,
            if(lower(mode_category) != 'other', mode_category, coalesce(mode_name, mode_category))),
        {", ".join(settings)}
    ]::STRUCT(charted BOOL, label TEXT, value DOUBLE, text TEXT)[]) AS parts(part)"""
    _gather(
        database,
        RESPIRATORY,
        f"recorded_dttm, {worded}, {', '.join(f'{name} DOUBLE' for name in _SETTINGS)}",
        "part.label, part.value, part.text",
        "part.charted",
        beside=f", {events}",
    )


def _gather_infusions(database: Database) -> None:
    _gather(
        database,
        INFUSIONS,
        "admin_dttm, med_category TEXT, med_dose DOUBLE, med_dose_unit TEXT,"
        " mar_action_category TEXT, med_route_category TEXT",
        """concat(lower(med_category), '|', med_dose_unit),
        if(lower(mar_action_category) = 'stop', 0, med_dose), NULL""",
        f"""lower(med_category) IN {_of_use()} AND lower(coalesce(med_route_category, 'iv')) = 'iv'
        AND is_this_admission""",
        standing="true",
    )


def _gather_crrt(database: Database) -> None:
    _gather(database, CRRT, "recorded_dttm", "'crrt_therapy', NULL, NULL", "true")


def _gather_code_status(database: Database) -> None:
    """The table names no hospitalization. An order from an earlier one lapsed with it."""
    database.gather(
        CODE_STATUS,
        "patient_id TEXT, start_dttm TIMESTAMPTZ, code_status_category TEXT, code_status_name TEXT",
        """SELECT DISTINCT stay, date_diff('second', intime, start_dttm) AS second,
            concat('code_status_category|', lower(code_status_category)), NULL,
            coalesce(code_status_name, code_status_category)
        FROM source JOIN visits USING (patient_id)
        WHERE start_dttm >= arrival AND is_this_admission""",
        standing="true",
    )


def _gather_diagnoses(database: Database) -> None:
    """These are billing codes, made at discharge, so only an earlier admission's are history."""
    database.gather(
        DIAGNOSES,
        "hospitalization_id TEXT, diagnosis_code TEXT, diagnosis_code_format TEXT",
        f"""SELECT stay, 0, concat(
                if(diagnosis_code_format LIKE '%9%', '{Terminology.ICD9}', '{Terminology.ICD10}'),
                '|', if(is_this_admission, '{Timing.DISCHARGE}', '{Timing.HISTORY}')
            ), NULL, diagnosis_code
        FROM source JOIN visits USING (hospitalization_id) WHERE is_this_admission OR is_over""",
        standing="true",
    )


def _gather(
    database: Database,
    table: str,
    columns: str,
    select: str,
    where: str,
    beside: str = "",
    standing: str = "false",
) -> None:
    """The first of `columns` is the time. Rows go by patient, whatever their hospitalization."""
    time, comma, others = columns.partition(",")
    database.gather(
        table,
        f"hospitalization_id TEXT, {time} TIMESTAMPTZ{comma}{others}",
        f"""SELECT stay, date_diff('second', intime, {time}) AS second, {select}
        FROM source JOIN visits USING (hospitalization_id) {beside} WHERE {where}""",
        standing,
    )


def _of_use() -> tuple[str, ...]:
    return tuple(category for _, category in site().codes.local)
