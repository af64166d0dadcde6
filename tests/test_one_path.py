"""One set of synthetic facts gives one assessment, whatever holds it and whatever asks."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

import icu_risk
from cds_service.cli import main
from cds_service.schedule.scheduler import Scheduler
from scoring.summary import as_row
from tests import resources as fhir
from tests.ehr import HOOK, hook_call, prefetch_of, service_client, topics
from tests.training.datasets.synthetic_tables import EICU, unit, write_tables
from training.datasets import read_cases
from training.models.served import Models
from training.tables.assessed import assessed_table

pytestmark = pytest.mark.integration

START = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=26)
PATIENTS = [f"p{number}" for number in range(1, 17)]
# eICU's table and labels; LOINC and unit; the range to draw from.
MEASURES = [
    (("nurseCharting", "Heart Rate", "Heart Rate"), "8867-4", "/min", (50, 150)),
    (
        ("nurseCharting", "Non-Invasive BP", "Non-Invasive BP Systolic"),
        "8480-6",
        "mm[Hg]",
        (70, 170),
    ),
    (("nurseCharting", "Respiratory Rate", "Respiratory Rate"), "9279-1", "/min", (10, 35)),
    (("nurseCharting", "Temperature", "Temperature (C)"), "8310-5", "Cel", (36, 39)),
    (("nurseCharting", "Glasgow coma score", "GCS Total"), "9269-2", "{score}", (3, 15)),
    (("lab", "lactate"), "2524-7", "mmol/L", (1, 12)),
    (("lab", "sodium"), "2951-2", "mmol/L", (122, 152)),
    (("lab", "potassium"), "2823-3", "mmol/L", (3, 6)),
    (("lab", "bicarbonate"), "1963-8", "mmol/L", (12, 30)),
    (("lab", "BUN"), "3094-0", "mg/dL", (8, 90)),
    (("lab", "WBC x 1000"), "6690-2", "10*3/uL", (2, 30)),
]
VENTILATOR = [
    (("respiratoryCharting", "PEEP"), "20077-4", "cm[H2O]", (5, 12)),
    (("respiratoryCharting", "Vent Rate"), "19834-1", "/min", (12, 24)),
]
SCORES = ("_status", "_risk", "_points")


def facts_of(patient):
    """An age, and what was measured at which minute. Some of it comes after hour 24."""
    chance = random.Random(patient)
    measures = [m for m in MEASURES if chance.random() < 0.88]
    measures += VENTILATOR[: chance.randint(0, 2)]
    return chance.choice([50, 70, 75, 85]), [
        (measure, minute, chance.randint(*measure[-1]))
        for measure in measures
        for minute in (chance.randint(1, 700), chance.randint(701, 1440), 1500)
    ]


def as_fhir(patient):
    (age, facts), subject = facts_of(patient), fhir.ref(f"Patient/{patient}")
    born = START - timedelta(days=366 * age)
    stay = {"period": {"start": START.isoformat()}, "subject": subject}
    return [
        fhir.patient(id=patient, birthDate=f"{born:%F}"),
        fhir.icu_encounter(f"{patient}-icu", **stay),
        *(
            fhir.observation(
                code, value, ucum, subject=subject, effectiveDateTime=fhir.at(minute / 60, START)
            )
            for (_, code, ucum, _), minute, value in facts
        ),
    ]


def as_eicu(folder):
    """One more patient has a row in every table, so that the hospital supplies every source."""
    rows = {
        "patient": [unit(99)],
        "treatment": [(99, 5, "x")],
        "diagnosis": [(99, 5, "x", "486")],
    }
    for number, patient in enumerate(PATIENTS, start=1):
        age, facts = facts_of(patient)
        rows["patient"].append(unit(number, age=str(age), height="", weight=""))
        for ((table, *labels), *_), minute, value in facts:
            rows.setdefault(table, []).append((number, minute, minute, *labels, value))
    return write_tables(folder, EICU, **rows)


def scores(row):
    return {k: v for k, v in row.items() if k.endswith(SCORES) and k != "code_status"}


def run(*arguments, status=0):
    result = CliRunner().invoke(
        main, list(map(str, arguments)), env={"ICU_RISK_NOTE_MODEL": "none"}
    )
    assert result.exit_code == status, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def records():
    return {patient: as_fhir(patient) for patient in PATIENTS}


@pytest.fixture(scope="module")
def export(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    for patient, resources in records.items():
        (folder / f"{patient}.json").write_text(json.dumps(fhir.bundle(*resources)))
    return folder


@pytest.fixture(scope="module")
def server(records, fhir_server):
    for resources in records.values():
        fhir_server.load(resources)
    return fhir_server


@pytest.fixture(scope="module")
def expected(export):
    rows = {
        row["patient"]: scores(row) for row in map(icu_risk.Result.to_row, icu_risk.score(export))
    }
    statuses = {row["grace_icu_status"] for row in rows.values()}
    assert statuses == {"scored", "ineligible", "insufficient-data"}
    return rows


def test_score(export, expected):
    printed = run("score", export, "--format", "json")
    flat = {
        p["patient"]: {
            f"{n}_{k}": v for n in ("grace_icu", "plos", "saps_ii", "sofa") for k, v in p[n].items()
        }
        for p in printed
    }
    assert {p: {name: flat[p].get(name) for name in row} for p, row in expected.items()} == expected


@pytest.mark.parametrize("trigger", ["prefetch", "live", "scheduler"])
def test_the_service(trigger, records, server, expected, tmp_path):
    watched = [{"url": server.base, "census": "encounters"}]
    with service_client(tmp_path, no_auth=True, fhir_servers=watched) as client:
        service = client.application.extensions["service"]
        if trigger == "scheduler":
            Scheduler(service).run_once()
        for patient in PATIENTS if trigger != "scheduler" else ():
            sent = (
                {"prefetch": prefetch_of(records[patient])}
                if trigger == "prefetch"
                else {"fhirServer": server.base}
            )
            assert topics(client.post(HOOK, json=hook_call(patient, **sent)))
        with service.store.read() as tx:
            stored = {p: tx.assessments.of_patient(p)[-1].assessment for p in PATIENTS}
    assert {patient: scores(as_row(each)) for patient, each in stored.items()} == expected


@pytest.mark.parametrize("live", [False, True])
def test_doctor(live, export, server, expected):
    [report] = run("doctor", server.base if live else export, "--json", status=3)
    for model, key in (("GRACE-ICU", "grace_icu"), ("pLOS", "plos")):
        scored = sum(row[f"{key}_status"] == "scored" for row in expected.values())
        assert report["outcomes"][model]["scored"] == scored
        assert sum(report["outcomes"][model].values()) == len(PATIENTS)


def test_eicu_tables_and_their_evaluation(expected, tmp_path):
    served, cases = Models.load(None, "none"), list(read_cases(as_eicu(tmp_path)))
    assessed = {c.patient: scores(as_row(served.assessor.assess(c.chart))) for c in cases}
    assert {patient: assessed[patient] for patient in PATIENTS} == expected
    table = assessed_table(cases, served.assessor)
    for key in ("grace_icu", "plos"):
        risks = {p: round(risk, 4) for p, risk in table["patient", key].drop_nulls().rows()}
        assert risks == {p: row[f"{key}_risk"] for p, row in expected.items() if row[f"{key}_risk"]}
