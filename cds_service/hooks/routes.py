"""Routes under /cds-services. Every one of them needs a trusted caller."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from flask import Blueprint, Flask, Response, current_app, request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import (
    RequestEntityTooLarge,
    ServiceUnavailable,
    TooManyRequests,
    Unauthorized,
    UnsupportedMediaType,
)

from cds_service.auth.caller_keys import KeysUnavailableError
from cds_service.auth.callers import Authenticator, Caller, UntrustedError
from cds_service.hooks.messages import FeedbackBatch, HookCall, read_message
from cds_service.hooks.patient_view import PatientView
from cds_service.runtime import metrics
from cds_service.runtime.deadline import run_until
from cds_service.runtime.replies import json_reply
from cds_service.service import Service, current_service
from fhir_mapping.live.queries import prefetch_templates

log = logging.getLogger(__name__)
hooks = Blueprint("hooks", __name__)

SERVICE_ID = "icu-day1-risk"
HOOK_THREADS = 64
"""Twice the server's own, which leaves room for work that has overrun its deadline."""


def register(app: Flask, service: Service) -> None:
    app.extensions["authenticator"] = Authenticator(service.settings, service.store)
    app.extensions["rate_limiter"] = FixedWindowRateLimiter(MemoryStorage())
    app.extensions["hook_threads"] = threads = ThreadPoolExecutor(HOOK_THREADS, "hook")
    service.on_close(partial(threads.shutdown, wait=False, cancel_futures=True))
    app.register_blueprint(hooks)


@hooks.get("/cds-services")
def discovery() -> Response:
    _verified_caller()
    listing = {
        "id": SERVICE_ID,
        "hook": "patient-view",
        "version": "STU2",  # of CDS Hooks
        "title": "Day-1 ICU risk",
        "description": "At the end of a patient's first ICU day, the risk of death in hospital "
        "(GRACE-ICU, age 65 and over) and of an ICU stay of more than three days.",
        "usageRequirements": "Needs FHIR R4. Whatever is not prefetched is read from fhirServer, "
        "which the service must have been set up to call.",
        "prefetch": prefetch_templates(current_service().settings.site),
    }
    return json_reply({"services": [listing]})


@hooks.post(f"/cds-services/{SERVICE_ID}")
def patient_view() -> Response:
    service = current_service()
    deadline = time.monotonic() + service.settings.limits.hook_seconds
    view = PatientView(service, _verified_caller(), read_message(_body(), HookCall))
    try:
        cards = run_until(deadline, current_app.extensions["hook_threads"], view.cards)
    except TimeoutError:
        cards = view.cards_when_late()
    reply = json_reply({"cards": cards})
    reply.call_on_close(view.close)
    return reply


@hooks.post(f"/cds-services/{SERVICE_ID}/feedback")
def feedback() -> Response:
    """Feedback on a card that this caller was never shown is counted, but not kept."""
    if not (caller := _verified_caller()).recorded:
        raise ServiceUnavailable("the store failed, so the feedback was not kept")
    given = [item.as_feedback() for item in read_message(_body(), FeedbackBatch).feedback]
    with current_service().store.write() as tx:
        kept = [item for item in given if tx.cards.give_feedback(caller.tenant, item)]
    for item in kept:
        metrics.FEEDBACK.labels(item.outcome).inc()
    return json_reply({"recorded": len(kept), "unknownCards": len(given) - len(kept)})


def _verified_caller() -> Caller:
    authenticator: Authenticator = current_app.extensions["authenticator"]
    try:
        caller = authenticator.verify(request.headers.get("Authorization"), request.path)
    except UntrustedError as error:
        log.warning("caller refused: %s", error)
        raise Unauthorized(str(error), www_authenticate=WWWAuthenticate("bearer")) from None
    except KeysUnavailableError as error:
        log.error("%s", error)
        raise ServiceUnavailable(str(error)) from None
    _enforce_rate_limit(caller)
    return caller


def _enforce_rate_limit(caller: Caller) -> None:
    limiter: FixedWindowRateLimiter = current_app.extensions["rate_limiter"]
    rate = RateLimitItemPerMinute(current_service().settings.limits.calls_per_minute)
    if not limiter.hit(rate, caller.tenant):
        wait = limiter.get_window_stats(rate, caller.tenant).reset_time - time.time()
        raise TooManyRequests(f"more than {rate.amount} calls a minute", retry_after=int(wait) + 1)


def _body() -> bytes:
    if request.content_encoding not in (None, "identity"):
        raise UnsupportedMediaType("a compressed request is not accepted")
    limits = current_service().settings.limits
    # Werkzeug cuts a chunked body short at its limit and says nothing, so one more byte is let in.
    request.max_content_length = limits.body_bytes + 1
    length = request.content_length or 0
    # Its own reading copies a body several times over, which one of known length can be spared.
    read = partial(request.input_stream.read, length) if length else request.get_data
    if length > limits.body_bytes or len(body := read()) > limits.body_bytes:
        raise RequestEntityTooLarge(f"the request is larger than {limits.body_mb:g} MB")
    # Millions of tiny values fit in the size limit, and take far more time and memory than a chart.
    most = limits.json_values
    if len(body) > 2 * most and body.count(b",") + body.count(b"{") > most:
        raise RequestEntityTooLarge(f"the request holds more than {most:,} JSON values")
    return body
