"""What every page has in common: its headers, its cookie, its errors and its templates' globals."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, g, render_template, request, url_for
from jinja2 import StrictUndefined
from werkzeug.exceptions import Forbidden, HTTPException, ServiceUnavailable

from cds_service.pages import access, sessions
from cds_service.pages.sources import part_label
from cds_service.service import current_service
from cds_service.settings import Settings
from cds_service.store import StoreError
from fhir_mapping.errors import FhirError
from scoring.chart import Stay
from scoring.grace import wording
from scoring.risks import RISKS
from scoring.wording import figures, text

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'"
)
WORDS = SimpleNamespace(**(vars(figures) | vars(text) | vars(wording)))
"""Templates word things with the same functions as the cards."""


def install(app: Flask) -> None:
    settings: Settings = app.extensions["service"].settings
    framed = bool(settings.pages.frame_ancestors)
    app.config.update(
        SESSION_COOKIE_NAME="icu_risk",
        SESSION_COOKIE_SECURE=settings.public_url.startswith("https:"),
        # Inside an EHR's frame the cookie is a third party's, which browsers keep only like this.
        SESSION_COOKIE_SAMESITE="None" if framed else "Lax",
        SESSION_COOKIE_PARTITIONED=framed,
    )
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(address=address, words=WORDS, settings=settings, risks=RISKS)
    app.jinja_env.filters.update(name=_name, bed=_bed, part_label=part_label, minus=_with_minus)
    app.context_processor(_frame)
    app.register_blueprint(
        Blueprint("pages", __name__, static_folder="static", template_folder="templates")
    )


def page_blueprint(name: str, import_name: str = __name__, **options: Any) -> Blueprint:
    blueprint = Blueprint(name, import_name, **options)
    blueprint.before_request(_refuse_other_sites)
    blueprint.after_request(_protect)
    for error in (HTTPException, StoreError, FhirError):
        blueprint.register_error_handler(error, error_page)
    return blueprint


def address(endpoint: str, **values: Any) -> str:
    """A page's path as the browser sees it, behind whatever prefix the public URL has."""
    return urlsplit(current_service().settings.public_url).path + url_for(endpoint, **values)


def local_now(stay: Stay | None = None) -> datetime:
    """In the site's time zone or else, as on the cards, in the one that the EHR writes."""
    written_in = stay.start.tzinfo if stay else UTC
    return datetime.now(current_service().settings.site.time_zone or written_in)


def _frame() -> dict[str, object]:
    """What the head of every page needs. An error page must show even when the store is down."""
    session, handed_over = None, False
    with suppress(StoreError):
        session, stored = sessions.current(), sessions.stored()
        handed_over = bool(stored and stored.locked and stored.left_open)
    until = min(session.until, g.get("page_until") or session.until) if session else 0
    has_ward = bool(session and access.ward_login()) or current_service().settings.demo
    return {
        "now": local_now(),
        "viewer": session,
        "seconds_left": max(int(until - time.time()), 0),
        "handed_over": handed_over,
        "has_ward": has_ward and not handed_over,
    }


def _refuse_other_sites() -> None:
    """CSRF: a browser says where each form comes from, and no page can make it lie."""
    if request.method != "POST":
        return
    public = urlsplit(current_service().settings.public_url)
    if relation := request.headers.get("Sec-Fetch-Site"):
        ours = relation == "same-origin"
    else:
        ours = request.origin in (None, f"{public.scheme}://{public.netloc}")
    if not ours:
        raise Forbidden("This form was sent from another site.")


def _protect(response: Response) -> Response:
    ancestors = " ".join(current_service().settings.pages.frame_ancestors) or "'none'"
    response.headers["Content-Security-Policy"] = f"{POLICY}; frame-ancestors {ancestors}"
    response.headers["Cache-Control"] = "no-store"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


def error_page(error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        error = ServiceUnavailable(f"{figures.sentence(str(error))} Try again in a moment.")
    page = render_template("pages/error.html", message=error.description)
    return _protect(Response(page, error.code or 500))


def _name(stay: Stay) -> str:
    return stay.name or f"Patient {stay.patient}"


def _bed(stay: Stay) -> str:
    """A bare number would not say what it is."""
    return f"Bed {stay.bed}" if stay.bed[:1].isdigit() else stay.bed


def _with_minus(number: float, spec: str) -> str:
    """Format a number with a true minus sign, at which no line breaks."""
    return format(number, spec).replace("-", "\N{MINUS SIGN}")
