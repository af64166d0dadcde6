"""eICU's vital signs, bedside scales, laboratory results and urine output."""

import re
from datetime import datetime
from math import ceil

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.worded import add_answer
from fhir_mapping.terminology import answers
from scoring.builder import ChartBuilder
from scoring.variables import Variable as V
from training.datasets.database import Database, Event, Events
from training.datasets.eicu.queries import DAY_MINUTES, gather, number_or_text, one_of

OXYGEN_DEVICE = "o2 admin device"
NURSING = {
    "heart rate": V.HEART_RATE,
    "pulse": V.HEART_RATE,
    "respiratory rate": V.RESPIRATORY_RATE,
    "non-invasive bp systolic": V.SYSTOLIC,
    "invasive bp systolic": V.SYSTOLIC,
    "non-invasive bp diastolic": V.DIASTOLIC,
    "invasive bp diastolic": V.DIASTOLIC,
    "non-invasive bp mean": V.MAP,
    "invasive bp mean": V.MAP,
    "map (mmhg)": V.MAP,
    "arterial line map (mmhg)": V.MAP,
    "temperature (c)": V.TEMPERATURE,  # every Fahrenheit row has such a twin
    "o2 saturation": V.SPO2,
    "spo2": V.SPO2,
    "bedside glucose": V.GLUCOSE,
    "gcs total": V.GCS,
    "score (glasgow coma scale)": V.GCS,
    "eyes": V.GCS_EYE,
    "best eye response": V.GCS_EYE,
    "eye opening": V.GCS_EYE,
    "verbal": V.GCS_VERBAL,
    "best verbal response": V.GCS_VERBAL,
    "verbal response": V.GCS_VERBAL,
    "motor": V.GCS_MOTOR,
    "best motor response": V.GCS_MOTOR,
    "motor response": V.GCS_MOTOR,
}
BRADEN = {
    "braden score total": V.BRADEN,
    "sensory perception": V.BRADEN_SENSORY,
    "moisture": V.BRADEN_MOISTURE,
    "activity": V.BRADEN_ACTIVITY,
    "mobility": V.BRADEN_MOBILITY,
    "nutrition": V.BRADEN_NUTRITION,
    "friction & shear": V.BRADEN_FRICTION,
}
BASE_DEFICIT = "base deficit"
LABS = {
    "-lymphs": V.LYMPHOCYTES,
    "-polys": V.NEUTROPHILS,
    "albumin": V.ALBUMIN,
    "alkaline phos.": V.ALP,
    "alt (sgpt)": V.ALT,
    "anion gap": V.ANION_GAP,
    "ast (sgot)": V.AST,
    BASE_DEFICIT: V.BASE_EXCESS,
    "base excess": V.BASE_EXCESS,
    "bedside glucose": V.GLUCOSE,
    "bicarbonate": V.BICARBONATE,
    "bun": V.BUN,
    "chloride": V.CHLORIDE,
    "creatinine": V.CREATININE,
    "fio2": V.FIO2,
    "glucose": V.GLUCOSE,
    "hco3": V.BICARBONATE,
    "hct": V.HEMATOCRIT,
    "hgb": V.HEMOGLOBIN,
    "lactate": V.LACTATE,
    "magnesium": V.MAGNESIUM,
    "paco2": V.PACO2,
    "pao2": V.PAO2,
    "platelets x 1000": V.PLATELETS,
    "potassium": V.POTASSIUM,
    "pt": V.PT,
    "pt - inr": V.INR,
    "ptt": V.PTT,
    "sodium": V.SODIUM,
    "total bilirubin": V.BILIRUBIN,
    "total co2": V.BICARBONATE,
    "wbc x 1000": V.WBC,
}
FIO2 = ("fio2", "fio2 (%)", "o2 percentage", "set fraction of inspired oxygen (fio2)")
MONITORS = {
    "vitalperiodic": {
        "heartrate": V.HEART_RATE,
        "respiration": V.RESPIRATORY_RATE,
        "sao2": V.SPO2,
        "systemicsystolic": V.SYSTOLIC,
        "systemicdiastolic": V.DIASTOLIC,
        "systemicmean": V.MAP,
    },
    "vitalaperiodic": {
        "noninvasivesystolic": V.SYSTOLIC,
        "noninvasivediastolic": V.DIASTOLIC,
        "noninvasivemean": V.MAP,
    },
}
URINE = "urin|foley|void|nephrostomy|urostomy|(urethral|straight|indwelling|condom) cath"
NOT_A_URINE_VOLUME = "count|occurrence|unmeasured|stool|incontinen|number|#|irrig|residual|scan"

_BOUND = re.compile("[<>]=?")
_EXAMINED_GCS = re.compile(r"/GCS/(?:(Eyes|Verbal|Motor) Score/)?(\d+)$")


def gather_measurements(database: Database) -> None:
    name = "nursingchartcelltypevalname"
    label = f"lower(if(lower({name}) = 'value', nursingchartcelltypevallabel, {name}))"
    gather(
        database,
        "nursecharting",
        timed="nursingchartoffset",
        entered="nursingchartentryoffset",
        columns=f"nursingchartcelltypevallabel TEXT, {name} TEXT, nursingchartvalue TEXT",
        select=f"{label}, {number_or_text('nursingchartvalue')}",
        where=one_of(label, [*NURSING, OXYGEN_DEVICE]),
    )
    gather(
        database,
        "nurseassessment",
        timed="nurseassessoffset",
        entered="nurseassessentryoffset",
        columns="celllabel TEXT, cellattribute TEXT, cellattributevalue TEXT",
        select=f"lower(cellattribute), {number_or_text('cellattributevalue')}",
        where=f"celllabel ILIKE 'braden scale' AND {one_of('cellattribute', BRADEN)}",
    )
    gather(
        database,
        "lab",
        timed="labresultoffset",
        entered="labresultrevisedoffset",
        columns="labname TEXT, labresult DOUBLE, labresulttext TEXT",
        # A result beyond the assay's range, such as "<0.2", is only in the text.
        select="""lower(labname),
            coalesce(labresult, try_cast(trim(labresulttext, '<>=% ') AS DOUBLE)), labresulttext""",
        where=one_of("labname", LABS),
    )
    gather(
        database,
        "intakeoutput",
        timed="intakeoutputoffset",
        entered="intakeoutputentryoffset",
        columns="cellpath TEXT, celllabel TEXT, cellvaluenumeric DOUBLE",
        select="'', cellvaluenumeric, ''",
        where=f"""cellpath ILIKE '%|output (ml)|%' AND regexp_matches(celllabel, '(?i){URINE}')
            AND NOT regexp_matches(celllabel, '(?i){NOT_A_URINE_VOLUME}')""",
    )
    for table, columns in MONITORS.items():
        _gather_hourly_medians(database, table, columns)


def add_measurements(builder: ChartBuilder, events: Events) -> None:
    charted = _add_flowsheet(builder, events, "nursecharting", NURSING)
    _add_flowsheet(builder, events, "nurseassessment", BRADEN)
    _add_flowsheet(builder, events, "respiratorycharting", dict.fromkeys(FIO2, V.FIO2))
    for table, columns in MONITORS.items():
        for time, label, value, _ in events[table]:
            if value and (columns[label], _hour(builder, time)) not in charted:
                builder.add_reading(columns[label], time, value, table)
    for event in events["lab"]:
        _add_result(builder, event)
    for time, _, value, _ in events["intakeoutput"]:
        if value is not None:
            builder.add_reading(V.URINE, time, value, "intakeoutput")
    for time, path, _, _ in events["physicalexam"]:
        if found := _EXAMINED_GCS.search(path):
            variable = NURSING[found[1].lower()] if found[1] else V.GCS
            builder.add_reading(variable, time, int(found[2]), "physicalexam")


def _add_result(builder: ChartBuilder, result: Event) -> None:
    time, label, value, text = result
    variable, why = LABS[label], DropReason.NOT_UNDERSTOOD
    if value is not None and (bound := _BOUND.match(text)):
        value, why = variable.bounded(bound[0], value), DropReason.BOUND
    if value is not None:
        builder.add_reading(variable, time, -abs(value) if label == BASE_DEFICIT else value, "lab")
    elif text:
        builder.add_unread(variable, time, text, "lab", why)


def _add_flowsheet(
    builder: ChartBuilder, events: Events, table: str, variables: dict[str, V]
) -> set[tuple[V, int]]:
    """Gives the hours in which each variable was charted."""
    charted = set()
    for time, label, value, text in events[table]:
        if variable := variables.get(label):
            if value is not None:
                if builder.add_reading(variable, time, value, table):
                    charted.add((variable, _hour(builder, time)))
            elif text and variable in answers.SCALES:
                add_answer(builder, variable, answers.answer(variable, text), time, text, table)
            elif text:
                builder.add_unread(variable, time, text, table)
    return charted


def _hour(builder: ChartBuilder, time: datetime) -> int:
    return ceil((time - builder.stay.start).total_seconds() / 3600)


def _gather_hourly_medians(database: Database, table: str, columns: dict[str, V]) -> None:
    """An EHR holds validated hourly values, not a monitor's stream with its artefacts."""
    last_minute = database.last_day * DAY_MINUTES
    medians = ", ".join(
        f"median({name}) FILTER ({name} BETWEEN {variable.low} AND {variable.high}) AS {name}"
        for name, variable in columns.items()
    )
    database.gather(
        table,
        ", ".join(
            [
                "patientunitstayid BIGINT, observationoffset BIGINT",
                *map("{} DOUBLE".format, columns),
            ]
        ),
        f"""WITH hourly AS (
            SELECT stay, 60 * max(observationoffset + shift) AS second, {medians}
            FROM source JOIN units USING (patientunitstayid)
            WHERE observationoffset + shift BETWEEN -{DAY_MINUTES} AND {last_minute}
            GROUP BY stay, ceil((observationoffset + shift) / 60)
        )
        SELECT stay, second, label, value, ''
        FROM hourly UNPIVOT (value FOR label IN ({", ".join(columns)}))""",
    )
