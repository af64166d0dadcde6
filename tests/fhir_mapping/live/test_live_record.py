"""A real server, behind a front that can refuse, fail or behave as a vendor's does."""

import base64
import threading
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import parse_qs, urlsplit

import msgspec
import pytest
import requests
from msgspec import Raw

from cds_service.demo import ward
from fhir_mapping import LivePatient, read_charts
from fhir_mapping.chart.build import build_chart
from fhir_mapping.client import FhirClient, query_string
from fhir_mapping.client.memory import memory_of
from fhir_mapping.client.profile import Profile
from fhir_mapping.errors import FhirError, RefusedError, WrongVersionError
from fhir_mapping.live.queries import (
    BY_CODE,
    TYPES_READ,
    by_category_and_code,
    for_chart,
    prefetch_templates,
)
from fhir_mapping.r4.decoding import decode
from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from scoring.chart import Section, Source
from scoring.variables import Variable
from tests import resources as r
from tests.fhir_mapping.scripted_server import outcome, scripted_server, searchset
from tests.fhir_server import running_server
from tests.vendors.plain import statement

pytestmark = pytest.mark.integration

NOW = datetime.now(UTC)
WARD = ward.patients(NOW)
SEPTIC, TOO_EARLY = "synthetic-01", "synthetic-04"


def renamed(resources, patient):
    return msgspec.json.decode(
        msgspec.json.encode(resources).replace(SEPTIC.encode(), patient.encode())
    )


def of_type(resources, kind):
    return [resource for resource in resources if resource["resourceType"] == kind]


def on_day_twenty():
    resources = renamed(ward.patients(NOW - timedelta(days=19))[SEPTIC], "day-20")
    pulse = of_type(resources, "Observation")[0]
    for hour in range(0, 18 * 24, 4):
        time = (NOW - timedelta(hours=hour)).isoformat()
        resources.insert(0, pulse | {"id": f"later-{hour}", "effectiveDateTime": time})
    return resources


def with_attachments():
    """Its note is a PDF that is gone, plain text that is gone too, and HTML in a Binary."""
    resources = renamed(WARD[SEPTIC], "attached")
    [note] = of_type(resources, "DocumentReference")
    text = base64.b64decode(note["content"][0]["attachment"]["data"])
    note["content"] = [
        {"attachment": {"contentType": "application/pdf", "url": "Binary/gone"}},
        {"attachment": {"contentType": "text/html", "url": "Binary/html"}},
        {"attachment": {"contentType": "text/plain", "url": "Binary/gone-too"}},
    ]
    html = base64.b64encode(b"<pre>" + text + b"</pre>").decode()
    return [
        *resources,
        {"resourceType": "Binary", "id": "html", "contentType": "text/html", "data": html},
    ]


def uncategorised():
    """Half of its Observations have no category."""
    resources = renamed(WARD[SEPTIC], "uncategorised")
    for observation in of_type(resources, "Observation")[::2]:
        if "coding" in observation["code"]:
            del observation["category"]
    same = {name: observation[name] for name in ("subject", "effectiveDateTime")}
    pulse = {"code": r.coded(r.LOINC, "8867-4"), "valueInteger": 177}
    issued_only = {"effectiveDateTime": None, "issued": same["effectiveDateTime"]}
    activity = {"code": r.coded(r.LOINC, "38223-4"), "valueInteger": 3}
    return [
        *resources,
        r.observation("38228-3", component=[activity], **same),
        r.observation("85353-1", component=[pulse], **same),
        r.observation("75320-2", r.coded(r.SNOMED, "304253006"), **same),
        r.observation(
            r.coded("urn:local", "panel"), component=[pulse | {"valueInteger": 166}], **same
        ),
        r.observation("2524-7", 19, "mmol/L", **same | issued_only),
    ]


def by_reference():
    """Admitted by a Procedure, with drugs, device, specimen and a panel's member kept apart."""

    def shared(kind, name, **fields):
        return r.resource(kind, id=name, subject=None, **fields)

    admitted = {"code": r.coded(r.SNOMED, "305351004"), "performedDateTime": r.at(0)}
    running = {"status": "in-progress", "effectivePeriod": r.period(1)}
    text = {"contentType": "text/plain", "data": base64.b64encode(b"HPI: cough").decode()}
    return [
        r.patient(),
        r.encounter("e1", -5),
        r.resource("Procedure", status="completed", encounter=r.ref("Encounter/e1"), **admitted),
        *r.vitals(),
        shared("Medication", "drip", code={"text": "norepinephrine"}),
        r.resource(
            "MedicationAdministration", medicationReference=r.ref("Medication/drip"), **running
        ),
        shared("Medication", "pill", code={"text": "warfarin"}),
        r.resource(
            "MedicationStatement", status="active", medicationReference=r.ref("Medication/pill")
        ),
        r.resource(
            "DocumentReference", type={"text": "H&P"}, date=r.at(1), content=[{"attachment": text}]
        ),
        shared("Device", "d", type=r.coded(r.SNOMED, "26412008")),
        r.resource(
            "DeviceUseStatement",
            status="active",
            device=r.ref("Device/d"),
            timingPeriod=r.period(1),
        ),
        shared("Specimen", "s", type=r.coded(r.SNOMED, "122552005")),
        r.observation(
            "11556-8",
            80,
            "mm[Hg]",
            specimen=r.ref("Specimen/s"),
            hasMember=[r.ref("Observation/m")],
        ),
        r.observation("2524-7", 4, "mmol/L", id="m", effectiveDateTime=None),
    ]


def merged():
    """Its highest lactate was filed under the id that it replaces."""
    patient, *rest = renamed(WARD[SEPTIC], "merged")
    time = of_type(rest, "Observation")[0]["effectiveDateTime"]
    return [
        patient | {"link": [{"other": r.ref("Patient/former"), "type": "replaces"}]},
        r.patient(id="former", link=[{"other": r.ref("Patient/merged"), "type": "replaced-by"}]),
        r.observation(
            "2524-7", 19, "mmol/L", subject=r.ref("Patient/former"), effectiveDateTime=time
        ),
        *rest,
    ]


RECORDS = {
    "merged": merged(),
    "p1": by_reference(),
    **{patient: WARD[patient] for patient in (SEPTIC, "synthetic-02", TOO_EARLY)},
    "day-20": on_day_twenty(),
    "attached": with_attachments(),
    "uncategorised": uncategorised(),
}


@pytest.fixture(scope="module")
def real():
    with running_server(page_size=1000) as server:
        for resources in RECORDS.values():
            server.load(resources)
        yield server


@cache
def fetched(url):
    """The data never change, and the server scans them all for each search."""
    return requests.get(url, timeout=60)


@pytest.fixture
def ehr(real):
    """`ehr.fault(path, query)` may return a status or a body to answer with instead."""

    def script(request):
        url = urlsplit(request.path)
        fault = front.fault(url.path.removeprefix("/fhir/"), parse_qs(url.query))
        if isinstance(fault, int):
            return request.reply(outcome(), status=fault, Retry_After="0")
        if fault:
            return request.reply(fault)
        path = request.path.replace("_count=1000", f"_count={front.page_size}")
        answer = fetched(real.base + path.removeprefix("/fhir"))
        body = answer.content.replace(real.base.encode(), front.base.encode())
        return request.reply(body, answer.status_code, Content_Type="application/fhir+json")

    with scripted_server(script) as front:
        front.fault, front.page_size = lambda path, query: None, 1000
        front.profile, front.real = None, real.base
        yield front


def failing(kind, answer):
    return lambda path, query: answer if path.split("/")[0] == kind else None


def asked_for(ehr):
    return {urlsplit(path).path.split("/")[2] for path, _ in ehr.seen}


def prefetch_from(ehr, patient):
    """As the sandbox does it: the first page of each template."""
    prefetch = {
        key: requests.get(
            f"{ehr.base}/{t.replace('{{context.patientId}}', patient)}", timeout=60
        ).json()
        for key, t in prefetch_templates(Site()).items()
    }
    ehr.seen.clear()
    return prefetch


def live(ehr, patient=SEPTIC, prefetch=None):
    raw = {key: Raw(msgspec.json.encode(value)) for key, value in (prefetch or {}).items()}
    return next(
        read_charts(
            LivePatient(ehr and FhirClient(ehr.base, profile=ehr.profile), patient, raw),
            Site(),
            datetime.now(UTC),
        )
    )


def chart_of(ehr, patient=SEPTIC, prefetch=None):
    record = live(ehr, patient, prefetch)
    [stay] = record.stays()
    return record.chart(stay)


def expected(patient=SEPTIC):
    record = Record(patient)
    record.add(*(decode(msgspec.json.encode(resource)) for resource in RECORDS[patient]))
    [stay] = find_stays(record, Site())
    chart = build_chart(record, stay, Site())
    assert chart.readings and not chart.unreadable and not chart.note_unreadable
    return chart


@pytest.mark.parametrize("patient", sorted(RECORDS.keys() - {TOO_EARLY}))
def test_the_server_gives_the_chart_that_the_files_give(ehr, patient):
    assert chart_of(ehr, patient) == expected(patient)


def test_a_merge_that_only_the_former_record_tells_of_is_followed(ehr):
    patient, *_ = RECORDS["merged"]
    ehr.fault = lambda path, query: patient | {"link": []} if path == "Patient/merged" else None
    whole = prefetch_from(ehr, "merged")
    older = {key: value for key, value in whole.items() if key != "linkedPatients"}
    for prefetch in (None, whole, older):
        assert chart_of(ehr, "merged", prefetch) == expected("merged")


@pytest.mark.parametrize("page_size", [15, 60])
def test_neither_paging_nor_prefetch_changes_the_chart(ehr, page_size):
    ehr.page_size = page_size
    assert chart_of(ehr) == chart_of(ehr, prefetch=prefetch_from(ehr, SEPTIC)) == expected()


def test_a_complete_prefetch_needs_no_server(ehr):
    prefetch = prefetch_from(ehr, SEPTIC)
    assert chart_of(None, prefetch=prefetch) == expected()
    assert chart_of(ehr, prefetch=prefetch) == expected()
    assert ehr.seen == []


@pytest.mark.parametrize("key", ["observations", "orders", "procedures"])
def test_a_key_left_out_is_not_no_data_when_there_is_no_server_to_ask(ehr, key):
    prefetch = prefetch_from(ehr, SEPTIC)
    del prefetch[key]
    assert f"not prefetched under `{key}`" in chart_of(None, prefetch=prefetch).unreadable


def test_notes_left_out_are_not_taken_for_no_note(ehr):
    prefetch = prefetch_from(ehr, SEPTIC)
    del prefetch["notes"]
    chart = chart_of(None, prefetch=prefetch)
    assert chart.note_unreadable and not chart.unreadable


def test_categories_do_not_decide_what_a_prefetch_holds(ehr):
    patient = "uncategorised"
    assert chart_of(None, patient, prefetch_from(ehr, patient)) == expected(patient)


def test_null_is_empty_and_absent_is_fetched(ehr):
    prefetch = prefetch_from(ehr, SEPTIC) | {"conditions": None}
    del prefetch["procedures"]
    chart = chart_of(ehr, prefetch=prefetch)
    assert chart.diagnoses == () != expected().diagnoses
    assert chart.ventilation == expected().ventilation != ()
    assert "Condition" not in asked_for(ehr)


def dated(page):
    since = (NOW - timedelta(hours=3)).strftime("%Y-%m-%dT%H:%M:%SZ")
    return searchset(link=[{"relation": "self", "url": f"Observation?date=ge{since}"}])


def one_category():
    return {"link": [{"relation": "self", "url": "Observation?category=vital-signs"}]}


PARTS = {
    "an outcome": ("conditions", lambda page: outcome()),
    "a withheld part": ("conditions", lambda page: searchset(outcome("warning", epic="59204"))),
    "no link to the rest": ("observations", lambda page: page | {"entry": page["entry"][:50]}),
    "only recent days": ("observations", dated),
    "one category": ("observations", lambda page: page | one_category()),
    "another patient": ("conditions", lambda page: searchset(r.resource("Condition"))),
    "not a Bundle": ("observations", lambda page: [1]),
}


@pytest.mark.parametrize("case", PARTS)
def test_a_part_is_fetched_again_or_gives_no_number(ehr, case):
    key, spoil = PARTS[case]
    prefetch = prefetch_from(ehr, SEPTIC)
    prefetch[key] = spoil(prefetch[key])
    assert chart_of(ehr, prefetch=prefetch) == expected()
    assert chart_of(None, prefetch=prefetch).unreadable


def test_a_first_page_whose_rest_cannot_be_had_gives_no_number(ehr):
    ehr.page_size = 50
    prefetch = prefetch_from(ehr, SEPTIC)
    assert chart_of(None, prefetch=prefetch).unreadable
    ehr.fault = lambda path, query: 410 if "_offset" in query else None
    assert "later page" in chart_of(ehr, prefetch=prefetch).unreadable


def test_day_twenty_does_not_page_through_twenty_days(ehr):
    ehr.page_size = 50
    assert chart_of(ehr, "day-20", prefetch_from(ehr, "day-20")) == expected("day-20")
    searches = [path for path, _ in ehr.seen if "/Observation?" in path]
    searches = [path for path in searches if "code=" not in path and "missing" not in path]
    assert searches
    assert all("date=ge" in path and "date=le" in path for path in searches)


def test_the_searches_of_day_one_are_all_under_way_at_once(ehr):
    record = live(ehr)
    [stay] = record.stays()
    together = threading.Barrier(len(for_chart(Site())), timeout=30)

    def wait_for_the_others(path, query):
        together.wait()

    ehr.fault = wait_for_the_others
    assert record.chart(stay) == expected()


def test_finding_the_stay_reads_no_clinical_data(ehr):
    assert len(live(ehr, TOO_EARLY).stays()) == 1
    assert asked_for(ehr) <= {"metadata", "Patient", "Encounter", "Location"}


UNSUPPORTED = outcome(code="not-supported")


def needs_category_or_code(path, query):
    return 400 if path == "Observation" and not query.keys() & {"category", "code"} else None


def only_by_category(path, query):
    return UNSUPPORTED if path == "Observation" and "category" not in query else None


def no_modifiers(path, query):
    return 400 if "date:missing" in query else None


def no_dates_of_doses(path, query):
    return UNSUPPORTED if "effective-time" in query else None


@pytest.mark.parametrize(
    "server", [needs_category_or_code, only_by_category, no_modifiers, no_dates_of_doses]
)
def test_a_server_that_takes_fewer_parameters_is_asked_in_another_way(ehr, server):
    ehr.fault = server
    ehr.profile = Profile(not_offered=frozenset([BY_CODE] if server is only_by_category else []))
    chart = chart_of(ehr)
    assert chart.unreadable is None
    for part in ("readings", "ventilation", "infusions", "diagnoses", "code_status"):
        assert getattr(chart, part) == getattr(expected(), part)


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("Observation", 400),
        ("Condition", 404),
        ("Consent", 403),
        ("Flag", 401),
        ("Procedure", 503),
        ("Procedure", 404),
        ("ServiceRequest", 404),
        ("MedicationAdministration", 400),
        ("Flag", 501),
    ],
)
def test_a_refusal_or_outage_is_never_no_data(ehr, kind, status):
    ehr.fault = failing(kind, status)
    chart = chart_of(ehr)
    assert kind in chart.unreadable and str(status) in chart.unreadable
    assert not chart.readings


@pytest.mark.parametrize("settled_by", ["statement", "settings"])
def test_a_type_that_is_not_offered_makes_its_source_unknown(ehr, settled_by):
    lacking = "MedicationAdministration"
    others = statement({kind: ("", "") for kind in TYPES_READ if kind != lacking})
    answers = {lacking: 404}
    answers |= {"metadata": others} if settled_by == "statement" else {}
    ehr.fault = lambda path, query: answers.get(path)
    ehr.profile = Profile(not_offered=frozenset([lacking] if settled_by == "settings" else []))
    chart = chart_of(ehr)
    assert (chart.unreadable, chart.unsupplied) == (None, (Source.VASOPRESSORS,))


@pytest.mark.parametrize(
    "fault",
    [
        failing("ServiceRequest", UNSUPPORTED),
        failing("Medication", UNSUPPORTED),
        needs_category_or_code,
        no_modifiers,
    ],
    ids=["a search", "a read", "no wide search", "no modifiers"],
)
def test_a_process_that_has_read_before_gives_the_answer_of_a_fresh_one(ehr, fault):
    assert chart_of(ehr, "p1") == expected("p1")
    ehr.fault = fault
    warm = chart_of(ehr, "p1")
    memory_of.cache_clear()
    assert chart_of(ehr, "p1") == warm
    assert bool(warm.unreadable) == (fault not in (needs_category_or_code, no_modifiers))


def test_an_outage_of_the_statement_is_not_taken_for_a_server_that_has_none(ehr):
    ehr.fault = failing("metadata", 503)
    with pytest.raises(FhirError, match="capability statement"):
        chart_of(ehr)


@pytest.mark.parametrize("kind", ["Medication", "Device", "Specimen"])
def test_a_404_for_what_is_referred_to_must_be_confirmed(ehr, kind):
    ehr.fault = failing(kind, 404)
    assert kind in chart_of(ehr, "p1").unreadable
    ehr.fault = lambda path, query: 404 if path.startswith(f"{kind}/") else None
    assert chart_of(ehr, "p1") == expected("p1")


def test_no_observation_of_day_one_is_read_twice(ehr):
    chart_of(ehr)
    paths = [path.removeprefix("/fhir") for path, _ in ehr.seen if "/Observation" in path]
    pages = [fetched(ehr.real + path).json() for path in paths]
    found = [entry["resource"] for page in pages for entry in page.get("entry", [])]
    measured = [each["id"] for each in found if "valueCodeableConcept" not in each]
    assert len(measured) == len(set(measured)) > 100


def test_prefetch_keys_that_are_not_ours_are_ignored(ehr):
    prefetch = prefetch_from(ehr, SEPTIC) | {"vitals": searchset(), "labs": None}
    del prefetch["observations"]
    assert chart_of(ehr, prefetch=prefetch) == expected()
    assert "`observations`" in chart_of(None, prefetch=prefetch).unreadable


def test_a_merged_patient_is_read_under_both_ids(ehr):
    chart = chart_of(ehr, "merged")
    assert max(reading.value for reading in chart.readings[Variable.LACTATE]) == 19
    with pytest.raises(FhirError, match="former record"):
        live(None, "merged", prefetch_from(ehr, "merged")).stays()
    with pytest.raises(FhirError, match="merged into another"):
        live(ehr, "former").stays()


@pytest.mark.parametrize("kind", ["DocumentReference", "Binary"])
def test_a_note_that_cannot_be_had_is_not_a_missing_note(ehr, kind):
    ehr.fault = failing(kind, 403)
    chart = chart_of(ehr, "attached")
    assert "403" in chart.note_unreadable
    assert chart.readings == expected("attached").readings


@pytest.mark.parametrize("kind", ["Patient", "Encounter", "Location"])
def test_an_unreadable_stay_is_an_error(ehr, kind):
    ehr.fault = failing(kind, 403)
    with pytest.raises(RefusedError):
        live(ehr).stays()


def test_a_known_stay_whose_places_cannot_be_read_gives_no_number(ehr):
    prefetch = prefetch_from(ehr, SEPTIC)
    del prefetch["locations"]
    for entry in prefetch["encounters"]["entry"]:
        if "partOf" in entry["resource"]:
            entry["resource"]["type"] = [r.coded(r.SNOMED, "305351004")]
    ehr.fault = failing("Location", 500)
    assert "Location" in chart_of(ehr, prefetch=prefetch).unreadable


def test_what_the_record_only_refers_to_is_read(ehr):
    chart = expected("p1")
    assert chart.infusions and chart.ventilation and chart.stay.start == r.START
    assert {Variable.PAO2, Variable.LACTATE} <= chart.readings.keys()
    assert chart.note.sections[Section.MEDICATIONS] == "warfarin"
    assert chart_of(ehr, "p1") == chart
    unknown = chart_of(None, "p1", prefetch_from(ehr, "p1")).unsupplied
    assert set(unknown) == {Source.VASOPRESSORS, Source.VENTILATION}


def test_a_sites_own_codes_are_searched_for(tmp_path):
    (tmp_path / "map.csv").write_text('system,code,concept\nurn:local,"U&1,2",urine')
    queries = by_category_and_code(Site(code_map=tmp_path / "map.csv").codes, False)
    sent = [query_string(query.parameters("p1")) for query in queries]
    assert any("U%261%5C,2" in each for each in sent)
    assert max(map(len, sent)) < 1900


def test_encounters_that_name_another_base_are_not_taken_for_no_stay(ehr):
    subject = r.ref(f"https://inside.example/fhir/Patient/{SEPTIC}")
    ehr.fault = failing("Encounter", searchset(r.icu_encounter(subject=subject)))
    with pytest.raises(FhirError, match="another base"):
        live(ehr).stays()


def test_another_patient_is_never_taken_for_this_one(ehr):
    prefetch = prefetch_from(ehr, "synthetic-02")
    with pytest.raises(FhirError, match="Patient"):
        live(None, SEPTIC, prefetch).stays()
    ehr.fault = failing("Patient", prefetch["patient"])
    with pytest.raises(FhirError, match="another"):
        live(ehr).stays()
    with pytest.raises(FhirError, match="not a FHIR id"):
        live(ehr, f"{SEPTIC},synthetic-02").stays()


@pytest.mark.parametrize("prefetched", [False, True])
def test_the_sandboxs_default_server_is_told_apart(ehr, prefetched):
    patient = {"resourceType": "Patient", "id": SEPTIC, "name": [{"family": ["Synthetic"]}]}
    answers = {"metadata": {"fhirVersion": "1.0.2"}, f"Patient/{SEPTIC}": patient}
    ehr.fault = lambda path, query: answers.get(path, searchset())
    prefetch = {"patient": patient, "encounters": searchset()} if prefetched else None
    with pytest.raises(WrongVersionError, match="DSTU2"):
        live(ehr, SEPTIC, prefetch).stays()
