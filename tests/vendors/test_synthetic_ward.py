"""The synthetic ward on each stand-in, by every way in, against the scores that its files give."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime

import pytest
import requests
from click.testing import CliRunner

from cds_service.auth.backend_services import own_client, scopes_of
from cds_service.cli import main
from cds_service.demo import ward
from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import Settings
from fhir_mapping import LivePatient, read_charts
from fhir_mapping.doctor.probe import probe
from fhir_mapping.doctor.text import EPIC_PREFETCH_KEYS, Listing
from fhir_mapping.errors import RefusedError
from fhir_mapping.export.bulk import export
from fhir_mapping.live.queries import PATIENT_TOKEN, prefetch_templates
from fhir_mapping.site import Site
from scoring.assessment import RiskScore
from scoring.chart import Section, Source
from scoring.risks import RISKS
from scoring.variables import Variable
from scoring.wording.figures import in_hundred
from tests import resources as r
from tests.ehr import HOOK, PUBLIC_URL, SEPTIC_SHOCK, Ehr, hook_call, service_client
from tests.fhir_server import running_server
from tests.vendors import Epic, Oracle
from tests.vendors.vendor import app_key

pytestmark = pytest.mark.integration

NOW = datetime.now(UTC)
WARD = ward.patients(NOW)
ASSESSOR = Settings(note_model="none").assessor()


def charts_in(source, **site):
    patients = read_charts(source, Site(**site), NOW)
    return {chart.stay.patient: chart for patient in patients for chart in patient}


def risks(assessment):
    scores = assessment.risks.items()
    return {key: s.risk if isinstance(s, RiskScore) else s.status for key, s in scores}


def ward_without(kind=None):
    kept = (each for record in WARD.values() for each in record if each["resourceType"] != kind)
    return r.bundle(*kept, timestamp=NOW.isoformat())


def risks_of(charts):
    return {patient: risks(ASSESSOR.assess(chart)) for patient, chart in charts.items()}


FROM_FILES = charts_in(ward_without())
TRUE_RISKS = {
    Oracle: risks_of(FROM_FILES),
    Epic: risks_of(
        charts_in(ward_without("MedicationAdministration"), unsupplied=[Source.VASOPRESSORS])
    ),
}


@pytest.fixture(scope="module")
def real():
    members = [{"entity": r.ref(f"Patient/{patient}")} for patient in WARD]
    group = {"resourceType": "Group", "id": "icu", "member": members}
    with running_server(page_size=1000) as server:
        server.load([*(each for record in WARD.values() for each in record), ward.census(), group])
        yield server


@pytest.fixture(params=[Epic, Oracle])
def vendor(request, real):
    with request.param(real) as front:
        yield front


@pytest.fixture
def epic(real):
    with Epic(real) as front:
        yield front


def server_of(front, folder, **more):
    return Settings(fhir_servers=[front.settings(folder, **more)]).fhir_servers[0]


def census_of(front, folder):
    """Oracle Health has no List, so there it is a file from the admissions feed."""
    (file := folder / "census.csv").write_text("\n".join(["patient_id", *WARD]))
    return ward.CENSUS if isinstance(front, Epic) else str(file)


def live_chart(server, patient=SEPTIC_SHOCK):
    [live] = read_charts(LivePatient(own_client(server), patient), Site(), NOW)
    return live.chart(*live.stays())


def probed(server):
    parts = probe(
        own_client(server), SEPTIC_SHOCK, Site(), NOW, server.write_back, scopes_of(server)
    )
    lines = (part.rows if isinstance(part, Listing) else [[part]] for part in parts)
    return "\n".join(" ".join(row) for rows in lines for row in rows)


def test_the_scheduler_scores_the_ward_and_writes_it_back(vendor, tmp_path):
    settings = Settings(
        mode="live",
        database_url=f"sqlite:///{tmp_path}/store.db",
        note_model="none",
        schedule={"write_back_codes": vendor.write_back_codes},
        fhir_servers=[
            vendor.settings(tmp_path, census=census_of(vendor, tmp_path), write_back="Observation")
        ],
    )
    with closing(Service(settings)) as service:
        scheduler = Scheduler(service, lambda: NOW)
        service.on_close(scheduler.shutdown)
        scheduler.run_due()
        with service.store.read() as tx:
            assert not tx.jobs.failing()
            saved = {patient: tx.assessments.of_patient(patient) for patient in WARD}
    compared = 0
    for patient, truth in TRUE_RISKS[type(vendor)].items():
        for revision in saved[patient]:
            assert revision.assessment.day > 1 or risks(revision.assessment) == truth
        for risk in RISKS:
            query = {"patient": [patient], "code": [vendor.write_back_codes[risk.key]]}
            written = vendor.matches("Observation", query)
            shown = isinstance(truth[risk.key], float) and not FROM_FILES[patient].comfort_care
            assert len(written) == shown
            for each in written:  # a figure, or a range around it
                ends = re.findall(
                    r"\d+", each.get("valueString") or str(each["valueQuantity"]["value"])
                )
                assert int(ends[0]) <= in_hundred(truth[risk.key]) <= int(ends[-1])
            compared += shown
    assert compared > len(WARD)


def test_an_export_gives_the_charts_that_live_reads_give(vendor, tmp_path):
    server = server_of(vendor, tmp_path)
    export(own_client(server), "icu", tmp_path / "export", Site())
    exported = charts_in(tmp_path / "export")
    assert risks_of(exported) == TRUE_RISKS[type(vendor)]
    assert exported[SEPTIC_SHOCK] == live_chart(server)
    assert bool(exported[SEPTIC_SHOCK].infusions) == (type(vendor) is Oracle)
    assert not vendor.exports


def test_epics_vasopressors_are_unknown_and_doctor_says_so(epic, tmp_path):
    server = server_of(epic, tmp_path)
    assert FROM_FILES[SEPTIC_SHOCK].infusions
    assert live_chart(server).unsupplied == (Source.VASOPRESSORS,)
    [verdict] = re.findall(r"^MedicationAdministration (.*)", probed(server), re.MULTILINE)
    assert "unknown" in verdict and "works" not in verdict


def test_epics_lines_drains_and_airways_are_searched(fhir_server, tmp_path):
    (tmp_path / "map.csv").write_text("system,code,concept\n,Foley output,urine")
    category = [r.coded(r.CATEGORY, "LDA-assessment")]
    drained = r.observation({"text": "Foley output"}, 300, "mL", category=category)
    fhir_server.load([r.patient(), r.icu_encounter(), drained])
    with Epic(fhir_server) as front:
        patient = LivePatient(own_client(server_of(front, tmp_path)), "p1")
        [[chart]] = read_charts(patient, Site(code_map=tmp_path / "map.csv"), NOW)
    assert [reading.value for reading in chart.readings[Variable.URINE]] == [300]


@pytest.mark.parametrize(("api", "holds_ventilation"), [("Orders", True), ("Surgeries", False)])
def test_only_the_api_that_holds_ventilation_makes_it_unknown(
    epic, tmp_path, api, holds_ventilation
):
    epic.granted.remove(name := f"Procedure - {api}")
    server = server_of(epic, tmp_path, accepted_warnings=[name])
    patient = next(p for p, c in FROM_FILES.items() if c.readings and not c.ventilation)
    assert (Source.VENTILATION in live_chart(server, patient).unsupplied) == holds_ventilation


def test_the_note_differs_from_the_files_only_by_having_no_medication_statement(vendor, tmp_path):
    server = server_of(vendor, tmp_path)
    for patient, truth in FROM_FILES.items():
        if (
            truth.note
            and not truth.too_early
            and isinstance(TRUE_RISKS[Oracle][patient]["grace_icu"], float)
        ):
            sections = dict(truth.note.sections)
            if any(source.startswith("MedicationStatement") for source in truth.note.sources):
                del sections[Section.MEDICATIONS]
            assert live_chart(server, patient).note.sections == sections


def test_doctor_finds_nothing_to_mend(vendor, tmp_path):
    entry = vendor.settings(tmp_path, census=census_of(vendor, tmp_path), write_back="Observation")
    lines = [f"{name} = {json.dumps(value, default=str)}" for name, value in entry.items()]
    (tmp_path / "s.toml").write_text("\n".join(['note_model = "none"', "[[fhir_servers]]", *lines]))
    command = ["doctor", vendor.base, "--sample", "3", "--config", str(tmp_path / "s.toml")]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert "The sample is too small" in result.output and "\nProblems" not in result.output
    report = probed(server_of(vendor, tmp_path, census="x", write_back="Observation"))
    assert "FAILS" not in report and "Settings" not in report
    assert "MedicationStatement not offered" in report
    wanted = (
        "Observation.Search (Assessments) (R4)"
        if type(vendor) is Epic
        else "system/Binary.read yes"
    )
    assert wanted in report and "*" not in report


@pytest.mark.parametrize("keys", [(), EPIC_PREFETCH_KEYS], ids=["no prefetch", "the sheet"])
def test_epics_hooks_show_the_risks_of_the_files(epic, tmp_path, keys):
    caller, token = Ehr(tmp_path, algorithm="RS384"), epic.token_for_all()
    access = {"access_token": token, "token_type": "Bearer", "expires_in": 300}
    access |= {"scope": "Patient.Read (R4) Observation.Search (Labs) (R4)", "subject": "icu-risk"}
    trusted = {"issuers": [caller.as_issuer(epic.base)], "fhir_servers": [{"url": epic.base}]}
    templates, headers = prefetch_templates(Site()), {"Authorization": f"Bearer {token}"}
    with service_client(tmp_path, public_url=PUBLIC_URL, **trusted) as client:
        for patient in WARD:
            urls = {k: f"{epic.base}/{templates[k].replace(PATIENT_TOKEN, patient)}" for k in keys}
            prefetch = {
                k: requests.get(u, headers=headers, timeout=60).json() for k, u in urls.items()
            }
            call = hook_call(
                patient, fhirServer=epic.base, fhirAuthorization=access, prefetch=prefetch
            )
            assert client.post(HOOK, json=call, headers=caller.headers()).status_code == 200
            with client.application.extensions["service"].store.read() as tx:
                [revision] = (
                    r for r in tx.assessments.of_patient(patient) if r.assessment.day == 1
                )
            assert risks(revision.assessment) == TRUE_RISKS[Epic][patient]


@pytest.mark.parametrize(
    "lacking", ["Observation - Assessments", "Condition - Medical History", "4119"]
)
def test_what_epic_leaves_out_withholds_the_score_until_the_site_accepts_it(
    epic, tmp_path, lacking
):
    epic.granted.discard(lacking)
    epic.warns_4119 = lacking == "4119"
    server = server_of(epic, tmp_path)
    try:
        assert lacking in live_chart(server).unreadable
    except RefusedError as error:
        assert lacking == "4119" in str(error)
    proposed = json.loads(re.search(r"accepted_warnings = (.*)", probed(server))[1])
    assert proposed == [lacking]
    assert not live_chart(server_of(epic, tmp_path, accepted_warnings=proposed)).unreadable


def test_a_refused_type_withholds_the_score_until_the_site_says_that_it_has_none(epic, tmp_path):
    epic.refused_types = {"Consent", "Flag"}
    assert "403" in live_chart(server_of(epic, tmp_path)).unreadable
    proposed = json.loads(re.search(r"not_offered = (.*)", probed(server_of(epic, tmp_path)))[1])
    assert proposed == ["Consent", "Flag"]
    assert not live_chart(server_of(epic, tmp_path, not_offered=proposed)).unreadable


def test_doctor_names_the_scopes_that_oracle_health_did_not_grant(real, tmp_path):
    with Oracle(real) as oracle:
        oracle.withheld_scopes = {"system/ServiceRequest.read", "system/Observation.write"}
        report = probed(server_of(oracle, tmp_path, census="x", write_back="Observation"))
    assert "ServiceRequest FAILS" in report and "system/ServiceRequest.read no" in report
    assert "system/Observation.write is not granted" in report


def test_a_token_that_the_server_has_forgotten_is_replaced_at_once(vendor, tmp_path):
    server = server_of(vendor, tmp_path)
    chart = live_chart(server)
    vendor.tokens.clear()
    assert live_chart(server) == chart
    assert len(vendor.tokens) == 1


def test_refused_credentials_are_explained_in_the_servers_words(real, tmp_path):
    with Oracle(real) as oracle, pytest.raises(RefusedError, match="400: invalid_scope"):
        live_chart(server_of(oracle, tmp_path, scope="system/*.read"))


def test_the_key_may_be_given_as_text(epic, tmp_path):
    key = {"private_key_file": None, "private_key": app_key().pem().decode()}
    assert not live_chart(server_of(epic, tmp_path, **key)).unreadable


def test_a_scope_that_is_granted_in_other_words_counts_as_granted(epic, tmp_path):
    epic.grant = lambda asked: ["system/*.rs", "system/Patient.write"]
    scopes = scopes_of(server_of(epic, tmp_path, census="x", write_back="Observation"))
    assert [scope for scope, granted in scopes.items() if not granted] == [
        "system/Observation.write"
    ]
