"""Each request of a read is spoilt in turn. The answer must be the true number or none."""

import base64
import copy
import json
import time
from contextlib import closing
from itertools import count
from random import Random

import pytest
from msgspec.structs import replace

from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import Settings
from fhir_mapping import LivePatient, read_charts
from fhir_mapping.client import FhirClient, transport
from fhir_mapping.errors import FhirError
from fhir_mapping.site import Site
from scoring.chart import DAY
from tests import resources as r
from tests.fhir_server import running_server
from tests.vendors import Epic, Oracle, Plain
from tests.vendors.epic import issue, suppressed
from tests.vendors.plain import Reply, error, outcome

pytestmark = pytest.mark.integration

NOW = r.START + 1.1 * DAY


def filed(category, *observations):
    return [each | {"category": [r.coded(r.CATEGORY, category)]} for each in observations]


def record():
    """Every search and every read holds something that changes the chart."""
    place = [{"location": r.ref("Location/bed"), "period": r.period(0)}]
    text = base64.b64encode(b"HPI: septic shock").decode()
    note = [{"attachment": {"contentType": "text/plain", "url": "Binary/note"}}]
    drip = {"medicationReference": r.ref("Medication/drip"), "effectivePeriod": r.period(1, 9)}
    labs = [("2524-7", 6), ("2951-2", 150), ("2823-3", 5), ("1963-8", 14), ("14937-7", 20)]
    return [
        r.patient(),
        r.encounter("admission", -3),
        r.encounter("e1", 0, location=place, partOf=r.ref("Encounter/admission")),
        r.location("bed", partOf=r.ref("Location/icu")),
        r.location("icu", "ICU"),
        *filed("vital-signs", *r.vitals(1), *r.vitals(9)),
        *filed("laboratory", *(r.observation(*lab, "mmol/L") for lab in labs)),
        *filed("survey", r.observation("38227-5", 8, "{score}")),
        r.resource("Condition", code=r.coded(r.ICD10, "C78.7"), recordedDate=r.at(-999)),
        r.resource(
            "Procedure",
            status="completed",
            code=r.coded(r.SNOMED, "40617009"),
            performedPeriod=r.period(1, 20),
        ),
        r.resource("ServiceRequest", status="active", code={"text": "DNR"}, authoredOn=r.at(2)),
        r.resource("Medication", id="drip", subject=None, code={"text": "norepinephrine"}),
        r.resource("MedicationAdministration", status="completed", **drip),
        r.resource("DocumentReference", type={"text": "H&P"}, date=r.at(1), content=note),
        {"resourceType": "Binary", "id": "note", "contentType": "text/plain", "data": text},
    ]


def edited(edit):
    """Return a spoiler that edits a Bundle in place, and leaves any other answer alone."""

    def spoil(reply):
        if not isinstance(reply.body, dict) or reply.body.get("resourceType") != "Bundle":
            return reply
        edit(bundle := copy.deepcopy(reply.body))
        return Reply(200, bundle)

    return spoil


def rewritten(old, new):
    def spoil(reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        return reply._replace(body=body.replace(old, new))

    return spoil


def withheld(said):
    return edited(lambda page: page.update(entry=[{"resource": outcome(said)}], total=0, link=[]))


def another_resource(reply):
    is_read = isinstance(reply.body, dict) and reply.body["resourceType"] != "Bundle"
    return (
        Reply(200, {"resourceType": reply.body["resourceType"], "id": "other"})
        if is_read
        else reply
    )


def cut_off(reply):
    body = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else b""
    return reply._replace(body=body[: len(body) // 2])


def relinked(page):
    """The next link leads back to the first page."""
    own = [link["url"] for link in page["link"] if link["relation"] == "self"]
    for link in page["link"]:
        link["url"] = own[0] if own else link["url"] + "0"


def shortened(page):
    """Only a total can show that a match is missing, so a page without one is left alone."""
    if page.get("total"):
        del page["entry"][0]


HTML = {"Content-Type": "text/html"}
SPOILERS = {
    "status": [
        *(
            lambda _, s=s: Reply(s, b"<html>No</html>", HTML)
            for s in (400, 401, 403, 404, 500, 501)
        ),
        *(lambda _, s=s: Reply(s) for s in (202, 204, 304, 405, 410, 429, 503)),
        lambda _: error(404, "not-found"),
        lambda _: error(400, "invalid"),
    ],
    "body": [
        lambda _: Reply(200, b"<html>Sign in</html>", HTML),
        lambda _: Reply(200),
        lambda _: Reply(200, {}),
        lambda _: error(200, "exception"),
        cut_off,
        withheld(suppressed("Observation - Labs")),
        withheld(issue("warning", "processing", "4119")),
    ],
    "page": [edited(shortened), edited(relinked)],
    "patient": [
        rewritten(b'"Patient/p1"', b'"Patient/p2"'),
        rewritten(b'"Patient/p1"', b'"https://inside.example/fhir/Patient/p1"'),
        another_resource,
    ],
}
DELAY = "delay"


@pytest.fixture(scope="module")
def real():
    with running_server(page_size=6) as server:
        server.load(record())
        yield server


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(transport, "BACK_OFF_SECONDS", (0,))


def name_of(request):
    """The same for the same request of another read, though its paging session differs."""
    steady = {k: v for k, v in request.query.items() if k not in ("sessionID", "-pageContext")}
    return request.method, request.path, str(steady)


def spoiling(front, target, spoiler):
    front.spoil = lambda request, reply: spoiler(reply) if name_of(request) == target else reply


def requests_of(front, work):
    names = set()
    front.spoil = lambda request, reply: names.add(name_of(request)) or reply
    return work(), sorted(names)


@pytest.mark.parametrize(("server", "kinds_at_a_time"), [(Plain, 4), (Epic, 1), (Oracle, 1)])
def test_a_spoilt_request_gives_the_true_chart_or_no_number(real, server, kinds_at_a_time):
    random, withholding = Random(12), 0
    with server(real) as front:
        front.remember_answers()
        token = None if server is Plain else front.token_for_all()

        def read(seconds=None):
            deadline = seconds and time.monotonic() + seconds
            client = FhirClient(front.base, lambda: token, deadline)
            [patient] = read_charts(LivePatient(client, "p1"), Site(), NOW)
            try:
                [stay] = patient.stays()
            except FhirError:
                return None
            return patient.chart(stay)

        truth, targets = requests_of(front, read)
        assert truth.note and truth.code_status and truth.ventilation and not truth.unreadable
        for target in targets:
            for kind in random.sample(sorted(SPOILERS), kinds_at_a_time):
                spoiling(front, target, random.choice(SPOILERS[kind]))
                withholding += check(read(), truth, (target, kind))
        for target in targets if server is Plain else ():
            spoiling(front, target, lambda reply: time.sleep(0.3) or reply)
            check(read(seconds=0.15), truth, (target, DELAY))
    assert withholding > len(targets) / 3


def check(chart, truth, case):
    """Return whether something was withheld."""
    if chart is None or chart.unreadable:
        return True
    if chart.note_unreadable:  # only GRACE-ICU is withheld, and the rest must be true
        chart = replace(chart, note=truth.note, note_unreadable=None)
    assert chart == truth, case
    return False


def test_nothing_wrong_is_written_back(real, tmp_path):
    random, stores = Random(12), count()
    with Plain(real) as front:
        answer, written = front.answer, []

        def keep_writes_here(request):
            if request.method == "GET":
                return answer(request)
            written.append(json.loads(request.body)["prediction"][0]["probabilityDecimal"])
            return Reply(201)

        def schedule():
            written.clear()
            watched = front.settings(census=str(census), write_back="RiskAssessment")
            database = f"sqlite:///{tmp_path}/{next(stores)}.db"
            settings = Settings(
                mode="live", database_url=database, note_model="none", fhir_servers=[watched]
            )
            with closing(Service(settings)) as service:
                scheduler = Scheduler(service, lambda: NOW)
                service.on_close(scheduler.shutdown)
                scheduler.run_due()
            return set(written)

        (census := tmp_path / "census.csv").write_text("patient_id\np1\n")
        front.remember_answers()
        front.answer = keep_writes_here
        truth, targets = requests_of(front, schedule)
        assert len(truth) == 2
        for target in targets:
            spoiling(front, target, random.choice(SPOILERS[random.choice(sorted(SPOILERS))]))
            assert schedule() <= truth, target
