"""Another library parsing a hook request and reading its values, once for each line of input."""

import json
import logging
import sys
import time
from pathlib import Path


def healthchain(request):
    from healthchain.io import CdsFhirAdapter
    from healthchain.models import CDSRequest

    del request["fhirServer"]  # its adapter refuses a request that names one
    return CdsFhirAdapter().parse(CDSRequest(**request)).fhir.prefetch_resources.values()


def fhir_resources(request):
    from fhir.resources.R4B import get_fhir_model_class

    sent = request["prefetch"].values()
    return [get_fhir_model_class(each["resourceType"]).model_validate(each) for each in sent]


def values(resources):
    return [
        (entry.resource.code.coding[0].code, entry.resource.valueQuantity.value)
        for bundle in resources
        for entry in getattr(bundle, "entry", None) or ()
        if getattr(entry.resource, "valueQuantity", None)
    ]


if __name__ == "__main__":
    parse = {"HealthChain": healthchain, "fhir.resources": fhir_resources}[sys.argv[1]]
    logging.disable(logging.WARNING)
    body = Path(sys.argv[2]).read_bytes()
    for _ in sys.stdin:
        began = time.perf_counter()
        found = values(parse(json.loads(body)))
        print(len(found), time.perf_counter() - began, flush=True)
