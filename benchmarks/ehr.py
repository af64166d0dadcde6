"""An EHR for the benchmarks: the real FHIR server, and a client that signs and prefetches."""

import json
from contextlib import contextmanager
from uuid import uuid4

import requests

from fhir_mapping.live.queries import PATIENT_TOKEN, prefetch_templates
from fhir_mapping.site import Site
from tests.ehr import HOOK, Ehr, hook_call
from tests.fhir_server import running_server
from tests.serving import free_port, serving


class Client:
    def __init__(self, ehr, fhir, url):
        self.ehr, self.fhir, self.url = ehr, fhir, url

    def prefetched(self, resources):
        """Store a patient's record, and return a call that has every template answered from it."""
        self.fhir.load(resources)
        patient = resources[0]["id"]
        prefetch = {
            key: _every_page(f"{self.fhir.base}/{template.replace(PATIENT_TOKEN, patient)}")
            for key, template in prefetch_templates(Site()).items()
        }
        return self.body(patient, prefetch=prefetch)

    def body(self, patient, **fields):
        granted = {"access_token": "synthetic", "token_type": "Bearer", "expires_in": 300}
        granted |= {"scope": "patient/*.read", "subject": "icu-risk"}
        call = hook_call(patient, fhirServer=self.fhir.base, fhirAuthorization=granted, **fields)
        return json.dumps(call, separators=(",", ":")).encode()

    def signed(self):
        return self.ehr.headers(aud=self.url + HOOK) | {"Content-Type": "application/json"}

    def cards(self, session, body, headers):
        return session.post(self.url + HOOK, body, headers=headers, timeout=60).json()["cards"]


@contextmanager
def connected(folder, census=None, **variables):
    """Yield a client, and the `icu-risk serve` process that trusts it and has default settings."""
    ehr, port = Ehr(folder), free_port()
    with running_server(page_size=1000) as fhir:
        variables |= {
            "ICU_RISK_FHIR_SERVERS": json.dumps([{"url": fhir.base, "census": census}]),
            "ICU_RISK_MODE": "live",
            "ICU_RISK_ISSUERS": json.dumps([ehr.as_issuer(fhir.base)], default=str),
        }
        with serving(folder, port=port, **variables) as server:
            yield Client(ehr, fhir, server.url), server


def for_a_new_patient(body):
    """Return the same chart under new ids, so that nothing stored can answer for it."""
    return body.replace(b"bench-", f"{uuid4().hex[:8]}-".encode())


def _every_page(url):
    answer = page = requests.get(url, timeout=60).json()
    while following := [link for link in page.get("link", ()) if link["relation"] == "next"]:
        page = requests.get(following[0]["url"], timeout=60).json()
        answer["entry"] += page.get("entry", [])
        answer["link"] = [link for link in answer["link"] if link["relation"] == "self"]
    return answer
