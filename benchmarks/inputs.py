"""Synthetic ICU records of any size, as wordy as a US Core server's."""

import random
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests import resources as fhir


class Measure(NamedTuple):
    code: str
    display: str
    unit: str
    category: str
    low: float
    high: float
    share: int


MEASURES = [
    Measure("8867-4", "Heart rate", "/min", "vital-signs", 70, 125, 20),
    Measure("8480-6", "Systolic blood pressure", "mm[Hg]", "vital-signs", 85, 150, 15),
    Measure("8462-4", "Diastolic blood pressure", "mm[Hg]", "vital-signs", 45, 80, 15),
    Measure("8478-0", "Mean blood pressure", "mm[Hg]", "vital-signs", 60, 100, 10),
    Measure("9279-1", "Respiratory rate", "/min", "vital-signs", 12, 30, 15),
    Measure("59408-5", "Oxygen saturation by Pulse oximetry", "%", "vital-signs", 88, 100, 10),
    Measure("8310-5", "Body temperature", "[degF]", "vital-signs", 96, 102, 3),
    Measure("9269-2", "Glasgow coma score total", "{score}", "survey", 9, 15, 2),
    Measure("9187-6", "Urine output", "mL", "survey", 5, 60, 2),
    Measure("2524-7", "Lactate", "mmol/L", "laboratory", 1, 5, 1),
    Measure("2951-2", "Sodium", "mmol/L", "laboratory", 130, 148, 1),
    Measure("2823-3", "Potassium", "mmol/L", "laboratory", 3, 5, 1),
    Measure("1963-8", "Bicarbonate", "mmol/L", "laboratory", 16, 28, 1),
    Measure("3094-0", "Urea nitrogen", "mg/dL", "laboratory", 10, 60, 1),
    Measure("2160-0", "Creatinine", "umol/L", "laboratory", 70, 250, 1),
    Measure("6690-2", "Leukocytes", "10*3/uL", "laboratory", 4, 22, 1),
    Measure("777-3", "Platelets", "10*3/uL", "laboratory", 80, 350, 1),
]
PEEP = Measure("20077-4", "PEEP setting", "cm[H2O]", "therapy", 5, 12, 0)
"""One to a stay: a site with no ventilation data at all would get no pLOS estimate."""
HEADINGS = ["Chief complaint", "HPI", "Home medications", "Past medical history", "Physical exam"]
PHRASES = [
    "Three days of worsening dyspnoea and a productive cough.",
    "Found confused on the floor at home by her daughter.",
    "No chest pain, palpitations or syncope.",
    "Hypotensive to 84/50 despite two litres of crystalloid.",
    "Takes metoprolol 25 mg twice daily and apixaban 5 mg.",
    "Type 2 diabetes with chronic kidney disease, stage 3.",
    "Coarse crackles at the right base, with accessory muscle use.",
    "Abdomen soft and not tender; no peripheral oedema.",
    "Walks with a frame and needs help with bathing.",
    "Drowsy but rouses to voice, and moves all four limbs.",
]


def note_text(seed, words=500):
    chance, sections = random.Random(seed), []
    for heading in HEADINGS:
        said = []
        while len(said) < words / len(HEADINGS):
            said += chance.choice(PHRASES).split()
        sections.append(f"{heading}:\n{' '.join(said)}")
    return "\n\n".join(sections)


def record(number, observations, note=None, days=1):
    """A patient 2 h past their last day. Each value has a time of its own, and none is ignored."""
    chance, patient = random.Random(number), f"bench-{number}"
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=days, hours=2)
    about = {"subject": fhir.ref(f"Patient/{patient}")}
    resources = [
        fhir.patient(id=patient),
        fhir.icu_encounter(f"{patient}-icu", period={"start": start.isoformat()}, **about),
        fhir.resource("Condition", id=f"{patient}-c", code=fhir.coded(fhir.ICD10, "I50.9"), **about)
        | {"recordedDate": "2020-01-01"},
    ]
    weighted = [measure for measure in MEASURES for _ in range(measure.share)]
    for index in range(observations):
        time = fhir.at(chance.randrange(1, days * 24 * 3600) / 3600, start)
        measure = weighted[index % len(weighted)] if index else PEEP
        resources.append(reading(patient, index, measure, time, chance))
    if note:
        attachment = {"contentType": "text/plain", "data": b64encode(note.encode()).decode()}
        resources.append(
            fhir.resource(
                "DocumentReference",
                id=f"note-{number}",
                status="current",
                type=fhir.coded(fhir.LOINC, "34117-2"),
                date=fhir.at(1, start),
                content=[{"attachment": attachment}],
                **about,
            )
        )
    return resources


def reading(patient, index, measure, time, chance):
    return fhir.observation(
        fhir.coded(fhir.LOINC, measure.code, measure.display) | {"text": measure.display},
        round(chance.uniform(measure.low, measure.high), 1 if measure.high < 10 else 0),
        measure.unit,
        id=f"{patient}-{index}",
        category=[fhir.coded(fhir.CATEGORY, measure.category)],
        effectiveDateTime=time,
        issued=time,
        subject=fhir.ref(f"Patient/{patient}"),
        encounter=fhir.ref(f"Encounter/{patient}-icu"),
    )


def with_local_codes(resources):
    """Return a record whose Observations can be known only by their names."""
    return [
        each | {"code": fhir.coded("urn:example:rows", "row", each["code"]["text"])}
        if each["resourceType"] == "Observation"
        else each
        for each in resources
    ]


def monitored(seconds):
    """Yield a usual record, and six of a monitor's vital signs at each of its first seconds."""
    chance, usual = random.Random(0), record(0, 200)
    start = datetime.fromisoformat(usual[1]["period"]["start"])
    yield from usual
    for second in range(seconds):
        time = (start + timedelta(seconds=second)).isoformat()
        for measure in MEASURES[:6]:
            yield reading("bench-0", f"{measure.code}-{second}", measure, time, chance)
