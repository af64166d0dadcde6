import base64
import gzip
import threading
import time
import traceback

import pytest

from fhir_mapping import errors
from fhir_mapping.client import FhirClient, memory, transport
from fhir_mapping.client.profile import Profile
from fhir_mapping.limits import ClientLimits
from fhir_mapping.r4.datatypes import Attachment
from fhir_mapping.r4.resources import Observation, Patient
from tests.fhir_mapping.scripted_server import outcome, scripted_server, searchset
from tests.fhir_server import running_server
from tests.vendors.epic import issue, suppressed

PATIENT = {"resourceType": "Patient", "id": "p1"}


def observation(number):
    return {
        "resourceType": "Observation",
        "id": f"o{number}",
        "subject": {"reference": "Patient/p1"},
    }


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


@pytest.fixture
def other():
    with scripted_server(lambda request: request.reply(searchset())) as server:
        yield server


@pytest.fixture
def client(server):
    return FhirClient(server.base, lambda: "MARKER-token")


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(transport.time, "sleep", taken.append)
    return taken


def in_turn(server, *replies):
    """Each reply is a body, or the keyword arguments of one in a tuple."""
    replies = iter(replies)

    def script(request):
        reply = next(replies)
        request.reply(**reply[0]) if isinstance(reply, tuple) else request.reply(reply)

    server.script = script


def test_a_real_server_is_read_to_the_last_page_and_through_an_outage():
    with running_server(page_size=7) as real:
        real.load([PATIENT, *map(observation, range(30))])
        client = FhirClient(real.base + "/")
        client.check_version()
        assert client.read(Patient, "p1").id == "p1"
        assert len({o.id for o in client.search(Observation, {"patient": "p1"})}) == 30

        real.stop()
        with pytest.raises(errors.UnavailableError):
            client.read(Patient, "p1")
        real.resume()
        assert client.read(Patient, "p1").id == "p1"


def test_a_create_is_conditional_and_never_repeated_after_a_gateway_error(server, client):
    in_turn(server, ({"status": 201},), ({"status": 200},), ({"status": 504},))
    assert client.create("Observation", b"{}", unless={"identifier": "a"})
    assert not client.create("Observation", b"{}", unless={"identifier": "a"})
    with pytest.raises(errors.UnavailableError):
        client.create("Observation", b"{}", unless={"identifier": "a"})
    assert [headers["If-None-Exist"] for _, headers in server.seen] == ["identifier=a"] * 3


def test_clients_share_connections_but_no_cookie_or_token(server):
    server.script = lambda request: request.reply(PATIENT, Set_Cookie="session=first")
    FhirClient(server.base, lambda: "first").read(Patient, "p1")
    FhirClient(server.base).read(Patient, "p1")
    assert len(server.ports) == 1
    assert server.seen[0][1]["Authorization"] == "Bearer first"
    assert not {"Authorization", "Cookie"} & server.seen[1][1].keys()


ELSEWHERE = [
    "{other}/fhir/Observation",
    "//127.0.0.1:{other_port}/fhir/Observation",
    "{origin}@127.0.0.1:{other_port}/fhir/Observation",
    "{other}\\@127.0.0.1:{port}/fhir/Observation",
    "{other}/?{origin}/fhir/",
    "{other}#{origin}/fhir/",
    "{origin}/fhir-other/Observation",
    "{origin}/fhir/../admin",
    "{origin}/fhir/%2e%2e/admin",
    "{origin}/fhir/%252e%252e/admin",
    "{origin}/fhir/..%2fadmin",
    "{origin}/fhir/..;/admin",
    "{origin}/fhir/..%5cadmin",
    "../admin",
    "/admin",
    "https://127.0.0.1:{port}/fhir/Observation",
    "http://user@127.0.0.1:{port}/fhir/Observation",
    "http://[",
]


@pytest.mark.parametrize("route", ["next link", "redirect", "attachment"])
def test_no_request_leaves_the_base(server, other, client, route):
    for template in ELSEWHERE:
        url = template.format(
            origin=server.origin,
            port=server.server_port,
            other=other.origin,
            other_port=other.server_port,
        )
        server.seen.clear()
        redirect = ({"status": 302, "Location": url},)
        in_turn(server, redirect if route == "redirect" else searchset(next_url=url))
        with pytest.raises(errors.OutsideBaseError):
            if route == "attachment":
                client.download(Attachment(url=url))
            else:
                client.search(Observation, {})
        assert len(server.seen) == (route != "attachment"), url
    assert other.seen == []


def test_a_proxy_never_sees_a_plain_http_request(server, other, client, monkeypatch):
    monkeypatch.setenv("http_proxy", other.origin)
    monkeypatch.setenv("no_proxy", "")
    in_turn(server, PATIENT)
    client.read(Patient, "p1")
    assert other.seen == []


@pytest.mark.parametrize("bad", ["", "..", "a/b", "a?b=c", "p1,p2", "p1\n", "a b", "x" * 300])
def test_an_id_must_be_a_fhir_id(server, client, bad):
    with pytest.raises(errors.FhirError, match="not a FHIR id"):
        client.read(Patient, bad)
    assert server.seen == []


def test_links_and_redirects_under_the_base_are_followed(server, client):
    in_turn(
        server,
        ({"status": 307, "Location": "/fhir/Observation?moved=1"},),
        searchset(observation(1), next_url=f"{server.base}?_getpages=a%2Fb"),
        searchset(next_url="Observation?page=3"),
        searchset(observation(2)),
    )
    assert [o.id for o in client.search(Observation, {})] == ["o1", "o2"]
    assert server.seen[2][0] == "/fhir?_getpages=a%2Fb"
    assert {headers["Authorization"] for _, headers in server.seen} == {"Bearer MARKER-token"}


def test_loops_and_endless_paging_are_caught(server):
    client = FhirClient(server.base, limits=ClientLimits(pages=5))
    server.script = lambda request: request.reply(searchset(next_url="Observation?page=2"))
    with pytest.raises(errors.IncompleteError, match="loop"):
        client.search(Observation, {})
    server.script = lambda request: request.reply(searchset(next_url=f"?p={len(server.seen)}"))
    with pytest.raises(errors.TooLargeError, match="5 pages"):
        client.search(Observation, {})
    server.script = lambda request: request.reply(status=302, Location=request.path)
    with pytest.raises(errors.UnavailableError, match="loop"):
        client.search(Observation, {})


def test_a_search_that_stops_short_is_incomplete(server, client):
    in_turn(server, searchset(observation(1), total=2))
    with pytest.raises(errors.IncompleteError):
        client.search(Observation, {})
    in_turn(server, searchset(observation(1), next_url="?page=2"), ({"status": 410},))
    with pytest.raises(errors.IncompleteError):
        client.search(Observation, {})


@pytest.mark.parametrize(
    ("said", "failure"),
    [
        (outcome("warning", "processing", epic="4101"), None),
        (outcome("information", "invalid", epic="59100"), None),
        (outcome("information", "informational"), None),
        (outcome("warning", "processing", epic="4119"), errors.RefusedError),
        (outcome("warning", "processing", epic="59204"), errors.RefusedError),
        (outcome("warning", "suppressed"), errors.RefusedError),
        (outcome("warning", "too-costly"), errors.IncompleteError),
        (outcome("error", "exception"), errors.IncompleteError),
    ],
)
def test_an_outcome_inside_a_200(server, client, said, failure):
    in_turn(server, searchset(observation(1), said, total=1))
    if failure:
        with pytest.raises(failure):
            client.search(Observation, {})
    else:
        assert len(client.search(Observation, {})) == 1


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        ({"status": 401}, errors.RefusedError),
        ({"status": 403}, errors.RefusedError),
        ({"status": 400, "body": outcome()}, errors.RejectedError),
        ({"status": 404}, errors.NotFoundError),
        ({"status": 500}, errors.UnavailableError),
        ({"body": outcome()}, errors.FhirError),
        ({"body": PATIENT}, errors.FhirError),
        ({"body": b"<html>MARKER</html>"}, errors.FhirError),
        ({"body": b""}, errors.FhirError),
        ({"body": b'{"resourceType":"Bundle","a":' + b"[" * 100_000}, errors.FhirError),
        ({"body": b"MARKER", "Content_Encoding": "gzip"}, errors.UnavailableError),
    ],
    ids=range(11),
)
def test_a_failure_is_never_an_empty_result_and_quotes_nothing(server, client, reply, failure):
    in_turn(server, (reply,))
    patient = "MARKER"
    with pytest.raises(failure) as caught:
        client.search(Observation, {"patient": patient})
    assert "MARKER" not in "".join(traceback.format_exception(caught.value))


def test_a_token_cannot_add_a_header(server):
    with pytest.raises(errors.RefusedError, match="malformed"):
        FhirClient(server.base, lambda: "a\r\nX-Other: b").read(Patient, "p1")
    assert server.seen == []


def test_retry_after_is_honoured(server, client, pauses):
    in_turn(server, ({"status": 429, "Retry_After": "7"},), ({"status": 503},), PATIENT)
    assert client.read(Patient, "p1").id == "p1"
    assert pauses == [7, transport.BACK_OFF_SECONDS[1]]


def test_a_wait_past_the_deadline_is_not_begun(server, pauses):
    in_turn(server, ({"status": 429, "Retry_After": "100"},))
    with pytest.raises(errors.UnavailableError, match="429"):
        FhirClient(server.base, deadline=time.monotonic() + 60).read(Patient, "p1")
    assert pauses == []


@pytest.mark.parametrize(
    "opening",
    [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n"],
    ids=["headers", "body"],
)
def test_the_deadline_cuts_off_a_server_that_drips(server, opening):
    finished = threading.Event()

    def drip(request):
        request.wfile.write(opening)
        for _ in range(2000):
            request.wfile.write(b" ")
            time.sleep(0.01)
        finished.set()

    server.script = drip
    with pytest.raises(errors.UnavailableError, match=r"too long|time ran out"):
        FhirClient(server.base, deadline=time.monotonic() + 0.2).read(Patient, "p1")
    assert not finished.is_set()


def test_gathered_jobs_run_together_and_end_with_the_deadline(server):
    together, never = threading.Barrier(4, timeout=30), threading.Event()
    assert sorted(FhirClient(server.base).gather([together.wait] * 4)) == [0, 1, 2, 3]
    [late] = FhirClient(server.base, deadline=time.monotonic() + 0.05).gather([never.wait])
    never.set()
    assert isinstance(late, errors.UnavailableError)


def test_sizes_count_after_decompression_and_over_all_pages(server):
    client = FhirClient(
        server.base, limits=ClientLimits(response_bytes=1 << 20, attachment_bytes=100)
    )
    bomb = gzip.compress(b" " * (1 << 24)) * 64
    server.script = lambda request: request.reply(bomb, Content_Encoding="gzip")
    with pytest.raises(errors.TooLargeError):
        client.read(Patient, "p1")
    server.script = lambda request: request.reply(
        searchset(next_url=f"?p={len(server.seen)}", padding=" " * 300_000)
    )
    with pytest.raises(errors.TooLargeError, match="size"):
        client.search(Observation, {})
    in_turn(server, b"x" * 101)
    with pytest.raises(errors.TooLargeError):
        client.download(Attachment(url="Binary/7"))


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("as_resource", [False, True])
def test_an_attachment_is_the_same_however_it_is_served(server, client, absolute, as_resource):
    data = base64.b64encode(b"HPI: short of breath").decode()
    binary = {"resourceType": "Binary", "contentType": "text/plain", "data": data}
    raw = ({"body": base64.b64decode(data), "Content_Type": "text/plain"},)
    in_turn(server, binary if as_resource else raw)
    url = f"{server.base}/Binary/7" if absolute else "Binary/7"
    assert client.download(Attachment(content_type="text/plain", url=url)).data == data
    assert [(path, sent["Accept"]) for path, sent in server.seen] == [
        ("/fhir/Binary/7", "text/plain")
    ]


@pytest.mark.parametrize(
    ("version", "name"), [("1.0.2", "DSTU2"), ("3.0.1", "STU3"), ("5.0.0", "R5")]
)
def test_another_fhir_version_is_named(server, client, version, name):
    in_turn(server, {"resourceType": "Conformance", "fhirVersion": version})
    with pytest.raises(errors.WrongVersionError, match=f"{name}.*R4 base URL"):
        client.check_version()


def epic_outcome(*issues):
    return {"resourceType": "OperationOutcome", "issue": list(issues)}


@pytest.mark.parametrize(
    ("name", "withholds"),
    [
        ("Condition - Dental Finding", False),
        ("Observation - SmartData Elements", False),
        ("Condition - Outside Record Problems", False),
        ("DocumentReference - Outside Record - Clinical Notes", False),
        ("Condition - Reason for Visit", False),
        ("ServiceRequest - Dental Procedure", False),
        ("ServiceRequest - Pregnancy Plans", False),
        ("ServiceRequest - Prior Auth", False),
        ("ServiceRequest - Orders", True),
        ("Condition - Encounter Diagnosis", True),
        ("Observation - Lines, Drains, Airways", True),
        ("Observation - Something New", True),
        ("4119", True),
    ],
)
def test_a_warning_of_epics_withholds_only_if_it_may_matter_and_is_not_accepted(
    server, client, name, withholds
):
    warning = issue("warning", "processing", name) if name == "4119" else suppressed(name)
    server.script = lambda request: request.reply(searchset(observation(1), epic_outcome(warning)))
    accepting = FhirClient(server.base, profile=Profile(accepted_warnings=frozenset([name])))
    assert len(accepting.search(Observation, {})) == 1
    if withholds:
        with pytest.raises(errors.RefusedError, match=name):
            client.search(Observation, {})
    else:
        assert len(client.search(Observation, {})) == 1


NO_API = issue("fatal", "invalid", "59022")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (404, outcome(code="not-supported")),
        (501, outcome(code="not-supported")),
        (404, b"<html>Not Found</html>"),
        (403, outcome(code="not-supported")),
        (400, epic_outcome(NO_API)),
        (400, epic_outcome(suppressed("Observation - SDOH Assessments"), NO_API)),
    ],
    ids=range(6),
)
def test_no_error_says_that_a_search_is_not_offered(server, client, status, body):
    server.script = lambda request: request.reply(body, status, Retry_After="0")
    with pytest.raises(errors.FhirError) as caught:
        client.search(Observation, {})
    assert not isinstance(caught.value, errors.NotOfferedError)
    assert caught.value.status == status


@pytest.mark.parametrize("total", [{"total": 4}, {}])
def test_a_repeated_page_is_not_the_rest(server, client, total):
    same = observation(1), observation(2)
    in_turn(server, searchset(*same, next_url="?page=2", **total), searchset(*same, **total))
    with pytest.raises(errors.IncompleteError):
        client.search(Observation, {})


def test_pages_by_offset_are_believed_only_if_they_make_up_the_total(server, client):
    def ignores_the_offset(request):
        number = int(request.path.partition("page=")[2][:1] or 0)
        link = f"?page={number + 1}&_offset={number + 1}" if number < 3 else None
        request.reply(searchset(observation(number), next_url=link, total=4))

    server.script = ignores_the_offset
    rest = client.pages_after(client.first_page(Observation, {}), "the search")
    assert [page.resources[0].id for page in rest] == ["o1", "o2", "o3"]


@pytest.mark.parametrize(
    ("declared", "reply"),
    [
        ("text/plain", {"body": b"<html>Sign in</html>", "Content_Type": "text/html"}),
        ("text/html", {"body": b"<input name=p type='password'>", "Content_Type": "text/html"}),
        ("text/plain", {"body": b"Preparing", "status": 202, "Content_Type": "text/plain"}),
        ("text/plain", {"body": b"HPI: co", "status": 206, "Content_Type": "text/plain"}),
    ],
)
def test_a_sign_in_page_or_a_promise_is_not_the_note(server, client, declared, reply):
    in_turn(server, (reply,))
    with pytest.raises(errors.UnavailableError):
        client.download(Attachment(content_type=declared, url="Binary/7"))


def test_a_lone_surrogate_in_a_page_spoils_nothing(server, client):
    in_turn(
        server, searchset(observation(1) | {"note": [{"text": "cut \ud83d, whole 😀 \\ud83d"}]})
    )
    assert [each.id for each in client.search(Observation, {})] == ["o1"]


def test_the_rate_cap_is_shared_by_a_servers_clients_and_keeps_to_the_deadline(server, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(memory.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(memory.time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    server.script = lambda request: request.reply(PATIENT)
    capped = Profile(requests_per_second=4)
    for number in range(9):
        FhirClient(server.base, profile=capped, background=bool(number % 2)).read(Patient, "p1")
    assert clock == [1002]
    with pytest.raises(errors.UnavailableError, match="requests_per_second"):
        FhirClient(server.base, deadline=1002.1, profile=capped).read(Patient, "p1")
    assert len(server.seen) == 9
