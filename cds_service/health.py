"""What operators watch: liveness, readiness, metrics, and a log line for each request."""

import logging
import re
import time
from uuid import uuid4

from flask import Blueprint, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST

from cds_service.auth.backend_services import own_tokens
from cds_service.auth.keys import published_keys
from cds_service.runtime import metrics
from cds_service.runtime.logs import request_id
from cds_service.runtime.replies import json_reply
from cds_service.service import current_service

log = logging.getLogger(__name__)
operations = Blueprint("operations", __name__)

_TRACE_ID = re.compile(r"[0-9a-fA-F-]{16,64}")
"""A proxy's request id is kept only if it could not be a name or a token."""


@operations.get("/healthz")
def liveness() -> Response:
    return json_reply({"status": "alive"})


@operations.get("/readyz")
def readiness() -> Response:
    """No request is served until the models are warm, so only the store is left to ask."""
    service = current_service()
    service.store.check_writable()
    versions = service.assessor.versions
    return json_reply({"status": "ready", "mode": service.settings.mode, "models": versions})


@operations.get("/metrics")
def prometheus() -> Response:
    return Response(metrics.exposition(), content_type=CONTENT_TYPE_LATEST)


@operations.get("/.well-known/jwks.json")
def own_public_keys() -> Response:
    keys = {
        jwk.get("kid"): jwk
        for server in current_service().settings.fhir_servers
        if (tokens := own_tokens(server))
        for jwk in published_keys(tokens.key, server.private_key_file)
    }
    return json_reply({"keys": list(keys.values())})


@operations.before_app_request
def _begin() -> None:
    given = request.headers.get("X-Request-ID", "")
    request_id.set(given if _TRACE_ID.fullmatch(given) else uuid4().hex)
    g.began = time.perf_counter()


@operations.after_app_request
def _finish(response: Response) -> Response:
    # The rule, not the path: a path can hold a signed link.
    route, status = str(request.url_rule or "unknown"), response.status_code
    seconds = time.perf_counter() - g.began
    metrics.REQUEST_SECONDS.labels(route, status).observe(seconds)
    if request.blueprint != operations.name or status != 200:
        log.info("request", extra={"route": route, "status": status, "ms": round(1000 * seconds)})
    response.headers["X-Request-ID"] = str(request_id.get())
    request_id.set(None)
    return response
