"""An EHR's side of CDS Hooks: its signing key, its calls, and a service that trusts it."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from uuid import uuid4

import jwt

from cds_service.app import create_app
from cds_service.auth.keys import OwnKey
from cds_service.demo import ward
from cds_service.settings import Settings
from fhir_mapping.live.queries import prefetch_templates
from fhir_mapping.site import Site

HOOK = "/cds-services/icu-day1-risk"
PUBLIC_URL = "https://risk.hospital.example"
SEPTIC_SHOCK, LOW_RISK, UNDER_65, TOO_EARLY, NO_GCS = (f"synthetic-0{n}" for n in range(1, 6))
BOTH = ["hospitalMortality", "prolongedStay"]


class Ehr:
    def __init__(self, folder, iss="https://ehr.hospital.example", algorithm="ES384"):
        self.iss, self.key = iss, OwnKey.generate(algorithm)
        self.jwks_file = folder / f"{self.key.kid}.json"
        self.jwks_file.write_text(json.dumps({"keys": [self.key.public_jwk()]}))

    def as_issuer(self, *servers, **fields):
        return {"iss": self.iss, "jwks_file": self.jwks_file, "fhir_servers": servers} | fields

    def claims(self, path=HOOK, **changes):
        now = int(time.time())
        usual = {"iss": self.iss, "aud": PUBLIC_URL + path, "iat": now, "exp": now + 300}
        claims = usual | {"jti": str(uuid4())} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def headers(self, path=HOOK, **changes):
        return bearer(signed(self.key, self.claims(path, **changes)))


def signed(key, claims):
    return jwt.encode(claims, key.private, key.algorithm, headers={"kid": key.kid})


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@contextmanager
def service_client(folder, **settings):
    """A test client of the whole app, with a store of its own in `folder`."""
    defaults = {"database_url": f"sqlite:///{folder}/store.db", "note_model": "none"}
    app = create_app(Settings(**defaults | {"mode": "live"} | settings))
    try:
        yield app.test_client()
    finally:
        app.extensions["service"].close()


def stored(client):
    """A transaction that reads the store behind a test client."""
    return client.application.extensions["service"].store.read()


def record_of(patient):
    return ward.patients(datetime.now(UTC))[patient]


def hook_call(patient, *, user="Practitioner/1", encounter=None, **fields):
    context = {"userId": user, "patientId": patient}
    context |= {"encounterId": encounter} if encounter else {}
    return {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context} | fields


def dismissal(card, **fields):
    """An item of feedback."""
    when = "2027-01-01T10:05:31Z"
    return {"card": card, "outcome": "overridden", "outcomeTimestamp": when} | fields


def prefetch_of(resources):
    """Each type goes whole under its first template."""
    unsent = defaultdict(list)
    for resource in resources:
        unsent[resource["resourceType"]].append(resource)
    prefetch = {"patient": unsent["Patient"][0]}
    for key, template in prefetch_templates(Site()).items():
        kind = "Location" if key == "locations" else template.partition("?")[0]
        entries = [{"resource": r} for r in unsent.pop(kind, [])]
        prefetch.setdefault(key, {"resourceType": "Bundle", "type": "searchset", "entry": entries})
    return prefetch


def prefetched_call(patient, record=None, **fields):
    return hook_call(patient, prefetch=prefetch_of(record or record_of(patient)), **fields)


def topics(response):
    assert response.status_code == 200, response.text
    return [card["source"]["topic"]["code"] for card in response.json["cards"]]
