"""A synthetic hospital's stays, as FHIR. One hidden severity drives each chart and its outcome."""

import json
import random
from math import exp
from typing import NamedTuple

from click.testing import CliRunner

from cds_service.cli import main
from tests import resources as fhir
from tests.resources import CATEGORY, coded, ref

DISPOSITIONS = "http://terminology.hl7.org/CodeSystem/discharge-disposition"
RACE = "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race"
UNITS = {"micu": "Medical ICU", "sicu": "Surgical ICU"}
LOCATIONS = [fhir.location(key, "ICU", name=name) for key, name in UNITS.items()]


class Admission(NamedTuple):
    """Hours count from 1 March 2024, 08:00."""

    name: str
    start: float
    severity: float
    died: bool
    icu_hours: float
    hospital_hours: float
    unit: str
    sex: str
    race: str
    born: int


def admissions(count, first_day, days, seed=0, strength=1.5):
    """With no `strength`, outcomes have nothing to do with the charts."""
    draw = random.Random(seed)
    for number in range(count):
        severity = draw.gauss(0, 1)
        died = draw.random() < 1 / (1 + exp(1.1 - strength * severity))
        long = draw.random() < 1 / (1 + exp(0.2 - strength * severity))
        icu_hours = draw.uniform(76, 130) if long else draw.uniform(30, 70)
        on_ward = draw.choice([0, 24, 24]) if died else 12 + draw.expovariate(1 / 130)
        yield Admission(
            f"s{seed}-{number}",
            round(24 * (first_day + days * number / count)),
            severity,
            died,
            round(icu_hours),
            round(icu_hours) + round(on_ward),
            draw.choice(list(UNITS)),
            draw.choice(["female", "male"]),
            draw.choice(["White", "White", "Black or African American", "Asian"]),
            draw.randint(1935, 1955),
        )


def encounters(admission, now=1e6):
    """The admission and its ICU stay, as they stand at hour `now`."""
    name, start = admission.name, admission.start
    left_icu, left = (
        start + hours if start + hours <= now else None
        for hours in (admission.icu_hours, admission.hospital_hours)
    )
    about = {"subject": ref(f"Patient/{name}")}
    how = {"dischargeDisposition": coded(DISPOSITIONS, "exp" if admission.died else "home")}
    where = [
        {"location": ref(f"Location/{admission.unit}"), "period": fhir.period(start, left_icu)}
    ]
    return [
        fhir.encounter(f"{name}-h", start - 2, left, hospitalization=left and how, **about),
        fhir.encounter(
            f"{name}-icu",
            start,
            left_icu,
            location=where,
            partOf=ref(f"Encounter/{name}-h"),
            **about,
        ),
    ]


def measurements(hour, severity, lactate_code):
    vitals = [
        fhir.observation("8867-4", round(100 + 14 * severity), "/min", hour),
        fhir.blood_pressure(round(105 - 12 * severity), 55, hour),
        fhir.observation("9279-1", round(23 + 4 * severity), "/min", hour),
        fhir.observation("8310-5", 37, "Cel", hour),
        fhir.observation("9269-2", min(max(round(11 - 2.5 * severity), 3), 15), "{score}", hour),
    ]
    labs = [
        fhir.observation(lactate_code, round(2.5 * exp(0.4 * severity), 1), "mmol/L", hour),
        fhir.observation("3094-0", round(30 * exp(0.4 * severity)), "mg/dL", hour),
        fhir.observation("1963-8", round(21 - 2 * severity), "mmol/L", hour),
        fhir.observation("2951-2", 140, "mmol/L", hour),
        fhir.observation("2823-3", 4, "mmol/L", hour),
    ]
    return [
        row | {"category": [coded(CATEGORY, category)]}
        for rows, category in ((vitals, "vital-signs"), (labs, "laboratory"))
        for row in rows
    ]


def record(admission, now=1e6, lactate_code="2524-7", daily=False):
    """With `daily`, later days are charted too, and drift toward the outcome."""
    name, draw = admission.name, random.Random(admission.name)
    rows = measurements(admission.start + 1, admission.severity, lactate_code)
    for day in range(1, admission.icu_hours // 24 if daily else 0):
        severity = 0.7 * admission.severity + 0.7 * admission.died + draw.gauss(-0.4, 0.5)
        rows += measurements(admission.start + 24 * day + 1, severity, lactate_code)
    race = {"url": RACE, "extension": [{"url": "text", "valueString": admission.race}]}
    mrn = {
        "type": coded("http://terminology.hl7.org/CodeSystem/v2-0203", "MR"),
        "value": f"00{name.removeprefix('s').replace('-', '9')}",
    }
    about = {"subject": ref(f"Patient/{name}")}
    return [
        fhir.patient(
            id=name,
            gender=admission.sex,
            birthDate=f"{admission.born}-01-15",
            extension=[race],
            identifier=[mrn],
        ),
        *encounters(admission, now),
        *(row | about for row in rows),
    ]


def export(path, stays, **options):
    resources = [*LOCATIONS, *(row for each in stays for row in record(each, **options))]
    path.write_text("".join(f"{json.dumps(resource)}\n" for resource in resources))
    return path


def run(*arguments, **variables):
    """Run a command with no note model, at a site that supplies everything."""
    usual = {"ICU_RISK_NOTE_MODEL": "none", "ICU_RISK_SITE__UNSUPPLIED": "[]"}
    words = [*map(str, arguments), "--resamples", "40"]
    result = CliRunner().invoke(main, words, env=usual | variables, catch_exceptions=False)
    result.said = " ".join(result.output.split())
    return result


def blocks(folder, section):
    sections = json.loads((folder / "report.json").read_text())["sections"]
    return next(each["blocks"] for each in sections if each["title"] == section)


def rows(folder, section, title):
    """A report's table, by each row's first cell."""
    table = next(block for block in blocks(folder, section) if block.get("title") == title)
    return {next(iter(row.values())): row for row in table["rows"]}
