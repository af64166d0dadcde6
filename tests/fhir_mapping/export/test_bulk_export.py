import base64
import gzip
import json
import re

import pytest
import responses
from responses import matchers

from fhir_mapping.chart.build import build_chart
from fhir_mapping.client import FhirClient
from fhir_mapping.client.memory import memory_of
from fhir_mapping.client.profile import Profile
from fhir_mapping.errors import IncompleteError, OutsideBaseError, RefusedError, UnavailableError
from fhir_mapping.export import bulk
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from scoring.chart import Section, Source
from scoring.errors import InputError
from tests import resources as r
from tests.fhir_mapping.scripted_server import outcome, searchset
from tests.resources import read_records

BASE = "https://ehr.example/fhir"
KICK_OFF, STATUS = f"{BASE}/Group/icu/$export", f"{BASE}/jobs/1"
SEARCHES = re.compile(rf"{BASE}/\w+\?patient=")
NOTE = r.resource(
    "DocumentReference",
    type=r.coded(r.LOINC, "34117-2"),
    date=r.at(2),
    content=[{"attachment": {"contentType": "text/plain", "url": "Binary/7"}}],
)
FILES = {
    "Patient": [r.patient()],
    "Encounter": [r.icu_encounter(end=50)],
    "Observation": r.vitals(),
    "DocumentReference": [NOTE],
}
MANIFEST = {"output": [{"type": kind, "url": f"{BASE}/files/{kind}"} for kind in FILES]}


@pytest.fixture
def server(monkeypatch):
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:
        mock.pauses = []
        memory_of.cache_clear()
        mock.get(f"{BASE}/metadata", json={"fhirVersion": "4.0.1"})
        monkeypatch.setattr(bulk.time, "sleep", mock.pauses.append)
        asynchronous = matchers.header_matcher({"Prefer": "respond-async"})
        mock.get(KICK_OFF, status=202, headers={"Content-Location": STATUS}, match=[asynchronous])
        mock.get(STATUS, json=MANIFEST)
        mock.delete(STATUS, status=202)
        mock.get(SEARCHES, json=searchset())
        for kind, resources in FILES.items():
            body = gzip.compress("\n".join(map(json.dumps, resources)).encode())
            mock.get(f"{BASE}/files/{kind}", body=body, headers={"Content-Encoding": "gzip"})
        data = base64.b64encode(b"HPI: cough").decode()
        mock.get(f"{BASE}/Binary/7", json={"resourceType": "Binary", "data": data})
        yield mock


def export(folder, **profile):
    bulk.export(
        FhirClient(BASE, lambda: "secret", profile=Profile(**profile)), "icu", folder, Site()
    )


def chart_in(folder):
    [record] = read_records([folder], Site())
    return build_chart(record, find_stays(record, Site())[0], Site())


def calls(server, url):
    return sum(
        call.request.url.startswith(url) for call in server.calls if call.request.method == "GET"
    )


def test_an_export_is_awaited_and_downloaded_with_its_notes(server, tmp_path):
    server.replace("GET", STATUS, status=202, headers={"Retry-After": "30"})
    server.get(STATUS, json=MANIFEST)
    export(tmp_path / "new")
    assert server.pauses == [30]
    chart = chart_in(tmp_path / "new")
    assert chart.readings == r.chart_of(*FILES["Observation"]).readings
    assert chart.note.sections == {Section.PRESENT_ILLNESS: "cough"}


def test_an_interrupted_export_goes_on_and_a_finished_one_is_kept(server, tmp_path):
    server.replace("GET", f"{BASE}/files/Observation", status=500)
    with pytest.raises(UnavailableError):
        export(tmp_path)
    with pytest.raises(InputError):
        chart_in(tmp_path)
    server.replace("GET", f"{BASE}/files/Observation", body=json.dumps(FILES["Observation"][0]))
    export(tmp_path)
    export(tmp_path)
    assert chart_in(tmp_path).readings
    assert [calls(server, url) for url in (KICK_OFF, STATUS, f"{BASE}/files/Patient")] == [1, 2, 1]


def test_a_server_that_lacks_a_type_is_asked_for_all_that_it_has(server, tmp_path):
    server.replace("GET", KICK_OFF, status=400)
    server.get(KICK_OFF, status=202, headers={"Content-Location": STATUS})
    export(tmp_path)
    assert "_type" in server.calls[1].request.url
    assert server.calls[2].request.url == KICK_OFF
    assert calls(server, f"{BASE}/ServiceRequest?patient=p1")


@pytest.mark.parametrize("name", ["error", "outcome"])
def test_an_export_that_withheld_data_is_not_used(server, tmp_path, name):
    server.replace("GET", STATUS, json=MANIFEST | {name: [{"url": f"{BASE}/errors"}]})
    server.get(f"{BASE}/errors", json=outcome("error", "forbidden"))
    with pytest.raises(RefusedError):
        export(tmp_path)


def test_a_file_on_another_host_is_not_fetched(server, tmp_path):
    server.replace(
        "GET", STATUS, json={"output": [{"type": "../x", "url": "https://files.example/1"}]}
    )
    with pytest.raises(OutsideBaseError):
        export(tmp_path)
    assert calls(server, BASE) == len(server.calls)


def test_a_folder_with_other_files_is_left_alone(server, tmp_path):
    (tmp_path / "Patient.0000.ndjson").write_text("kept")
    with pytest.raises(InputError, match="empty folder"):
        export(tmp_path)
    assert len(server.calls) == 0


@pytest.mark.parametrize("requires_token", [False, True])
def test_a_listed_storage_host_gets_the_token_only_if_the_manifest_requires_it(
    server, tmp_path, requires_token
):
    stored = {"type": "Patient", "url": "https://files.example/1"}
    manifest = {"output": [stored], "requiresAccessToken": requires_token}
    server.replace("GET", STATUS, json=manifest)
    file = server.get(stored["url"], json=r.patient())
    export(tmp_path, storage_urls=("https://files.example",))
    assert ("Authorization" in file.calls[0].request.headers) == requires_token


ROWS = "".join(f"{json.dumps(row)}\n" for row in FILES["Observation"])


@pytest.mark.parametrize(
    ("body", "count"), [(ROWS, 6), (ROWS[:-20], None), ("<html>Sign in</html>", None), ("", 5)]
)
def test_a_file_that_came_short_is_not_kept(server, tmp_path, body, count):
    file = {"type": "Observation", "url": f"{BASE}/files/Observation", "count": count}
    server.replace("GET", STATUS, json={"output": [file]})
    server.replace("GET", file["url"], body=body)
    for _ in range(2):
        with pytest.raises(IncompleteError):
            export(tmp_path)


@pytest.mark.parametrize(
    "pattern", ["documents/{}/content", "DocumentReference/{}/$binary-access-read?path=content"]
)
def test_each_patient_gets_their_own_note_however_its_url_ends(server, tmp_path, pattern):
    rows = {"Patient": [], "Encounter": [], "DocumentReference": []}
    for name in ("ann", "bob"):
        subject, url = r.ref(f"Patient/{name}"), pattern.format(name)
        content = [{"attachment": {"contentType": "text/plain", "url": url}}]
        rows["Patient"].append(r.patient(id=name))
        rows["Encounter"].append(r.icu_encounter(name, end=50, subject=subject))
        rows["DocumentReference"].append(
            NOTE | {"id": name, "subject": subject, "content": content}
        )
        server.get(f"{BASE}/{url}", body=f"HPI: {name}")
    for kind, resources in rows.items():
        server.replace("GET", f"{BASE}/files/{kind}", body="\n".join(map(json.dumps, resources)))
    server.replace("GET", f"{BASE}/files/Observation", body="")
    export(tmp_path)
    for record in read_records([tmp_path], Site()):
        note = build_chart(record, find_stays(record, Site())[0], Site()).note
        assert note.sections == {Section.PRESENT_ILLNESS: record.patient_id}


def test_the_folder_remembers_what_its_server_does_not_offer(server, tmp_path):
    export(tmp_path / "all")
    export(tmp_path / "some", not_offered=frozenset(["Procedure", "MedicationAdministration"]))
    assert chart_in(tmp_path / "all").unsupplied == ()
    assert set(chart_in(tmp_path / "some").unsupplied) == {Source.VENTILATION, Source.VASOPRESSORS}


def deletions(server):
    return [call.request for call in server.calls if call.request.method == "DELETE"]


def test_the_servers_copy_is_deleted_only_once_all_of_it_is_saved(server, tmp_path):
    server.replace("GET", f"{BASE}/files/Observation", status=500)
    with pytest.raises(UnavailableError):
        export(tmp_path)
    assert not deletions(server)
    server.replace("GET", f"{BASE}/files/Observation", body="")
    export(tmp_path)
    [deletion] = deletions(server)
    assert (deletion.url, deletion.headers["Authorization"]) == (STATUS, "Bearer secret")


def test_a_refused_deletion_is_reported_and_the_export_is_kept(server, tmp_path, caplog):
    server.replace("DELETE", STATUS, status=403)
    export(tmp_path)
    assert chart_in(tmp_path).readings and "the server keeps its files" in caplog.text
