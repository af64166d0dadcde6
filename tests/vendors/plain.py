"""A front that passes requests on to the real test server, logs them, and can spoil them."""

import json
import threading
import time
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit
from uuid import uuid4

import urllib3


class Request(NamedTuple):
    method: str
    path: str
    """Without the query. Under the FHIR base it is relative to that, as `Patient/1`."""
    query: dict
    headers: object
    body: bytes

    def one(self, name, default=None):
        return self.query.get(name, [default])[0]


class Reply(NamedTuple):
    status: int
    body: object = b""
    """Bytes, or anything that can be written as JSON."""
    headers: dict = {}


class Logged(NamedTuple):
    method: str
    path: str
    status: int
    size: int
    gzip_size: int
    """What it would be from a server that compresses, as the client asks it to."""


def outcome(*issues):
    return {"resourceType": "OperationOutcome", "issue": list(issues)}


def error(status, code):
    return Reply(status, outcome({"severity": "error", "code": code}))


def statement(types, **fields):
    """`types` gives each resource type's interactions and search parameters, as two strings."""
    resources = [
        {
            "type": kind,
            "interaction": [{"code": code} for code in interactions.split()],
            "searchParam": [{"name": name} for name in parameters.split()],
        }
        for kind, (interactions, parameters) in types.items()
    ]
    rest = [{"mode": "server", "resource": resources}]
    return {"resourceType": "CapabilityStatement", "fhirVersion": "4.0.1", "rest": rest, **fields}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        front, url = self.server.front, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = url.path.removeprefix(f"{front.base_path}/")
        request = Request(self.command, path, parse_qs(url.query), self.headers, body)
        time.sleep(front.delay)
        status, body, headers = front.spoil(request, front.answer(request))
        if not isinstance(body, bytes):
            body = json.dumps(body, separators=(",", ":")).encode()
        front.log.append(
            Logged(self.command, self.path, status, len(body), len(zlib.compress(body, 1)))
        )
        usual = {"Content-Type": "application/fhir+json", "Content-Length": len(body)}
        usual["Date"] = format_datetime(front.clock().astimezone(UTC), usegmt=True)
        self.send_response_only(status)
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_DELETE = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Plain:
    """A standard server. `spoil(request, reply)` may be replaced, to return another reply."""

    base_pattern = "/{}/fhir"
    write_back, write_back_codes = "RiskAssessment", {}

    def __init__(self, real, clock=lambda: datetime.now(UTC), last_updated=True):
        self.real, self.clock, self.last_updated = real, clock, last_updated
        self.log, self.delay = [], 0
        self.spoil = lambda request, reply: reply
        # The client remembers each base URL, so no two fronts may share one.
        self.base_path = self.base_pattern.format(uuid4())
        self._pool = urllib3.PoolManager(maxsize=64)
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.front = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.base = self.origin + self.base_path

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._pool.clear()

    def settings(self, folder=None, **more):
        """Return an entry for `fhir_servers`."""
        return {"url": self.base} | more

    def answer(self, request):
        if request.path == "metadata" and not self.last_updated:
            return Reply(200, statement(_WITHOUT_LAST_UPDATED))
        return self.forward(request)

    def forward(self, request):
        query = f"?{urlencode(request.query, doseq=True)}" if request.query else ""
        url = f"{self.real.base}/{request.path}{query}"
        answer = self._pool.request(request.method, url, body=request.body or None)
        body = answer.data.replace(self.real.base.encode(), self.base.encode())
        return Reply(answer.status, json.loads(body))

    def remember_answers(self):
        """For data that do not change: the real server scans them all for each search."""
        forward = self.forward
        fetch = cache(lambda path, query: forward(Request("GET", path, json.loads(query), {}, b"")))
        self.forward = lambda request: fetch(request.path, json.dumps(request.query))

    def get(self, path, query=None):
        return self.forward(Request("GET", path, query or {}, {}, b""))

    def put(self, resource):
        path = f"{resource['resourceType']}/{resource['id']}"
        return self.forward(Request("PUT", path, {}, {}, json.dumps(resource).encode()))

    def matches(self, kind, query):
        """Return every resource that the real server finds, whatever its own page size."""
        query, found = {k: v for k, v in query.items() if k != "_count"}, []
        while True:
            page = self.get(kind, query | {"_offset": [len(found)]}).body
            found += [entry["resource"] for entry in page.get("entry", [])]
            if len(found) >= page["total"]:
                return found


_WITHOUT_LAST_UPDATED = dict.fromkeys(
    (
        *("Patient", "Encounter", "Location", "Observation", "Condition", "Procedure", "Consent"),
        *("ServiceRequest", "Flag", "DeviceUseStatement", "Device", "DocumentReference", "Binary"),
        *("MedicationAdministration", "MedicationStatement", "MedicationRequest", "Medication"),
        *("Specimen", "List", "Group", "RiskAssessment"),
    ),
    ("read search-type create update", "patient date status authored occurrence effective"),
)
