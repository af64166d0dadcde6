"""HealthChain parsing a hook request and reading its values. Runs in the peer's own environment."""

import json
import sys
import time
from pathlib import Path

from healthchain.io import CdsFhirAdapter
from healthchain.models import CDSRequest


def values(body):
    document = CdsFhirAdapter().parse(CDSRequest(**json.loads(body)))
    return [
        (entry.resource.code.coding[0].code, entry.resource.valueQuantity.value)
        for bundle in document.fhir.prefetch_resources.values()
        for entry in getattr(bundle, "entry", None) or ()
        if getattr(entry.resource, "valueQuantity", None)
    ]


if __name__ == "__main__":
    body, seconds = Path(sys.argv[1]).read_bytes(), []
    for _ in range(int(sys.argv[2])):
        began = time.perf_counter()
        found = values(body)
        seconds.append(time.perf_counter() - began)
    print(json.dumps({"values": len(found), "seconds": seconds}))
