"""A stand-in for an EHR's chart: it shows the cards of a real hook call, and sends feedback."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from flask import redirect, render_template, request
from markdown_it import MarkdownIt
from werkzeug import Response
from werkzeug.exceptions import NotFound

from cds_service.cards import Card
from cds_service.cards.build import OVERRIDE_REASONS
from cds_service.demo.cases import cases
from cds_service.demo.client import USERS, DemoClient
from cds_service.pages import access, sessions
from cds_service.pages.layout import address, page_blueprint
from cds_service.service import current_service
from scoring.chart import Stay
from scoring.wording import figures

blueprint = page_blueprint(
    "demo", __name__, url_prefix="/demo", template_folder="templates", static_folder="static"
)
NAMES = {user: f"Clinician {who.upper()}" for who, user in USERS.items()}
_markdown = MarkdownIt("commonmark", {"html": False})


class CardResponse(NamedTuple):
    at: datetime
    topic: str
    what: str
    suggestions: tuple[str, ...]


@blueprint.app_context_processor
def _synthetic_ward() -> dict[str, object]:
    return {"cases": cases(), "chart_address": _chart_address}


@blueprint.before_app_request
def _sign_in_to_the_synthetic_ward() -> None:
    """Nobody signs in to the demo: a browser is Clinician A's until it opens a chart as B."""
    if (
        request.blueprint not in ("ward", "explanation", "demo")
        or request.endpoint == "demo.static"
    ):
        return
    server, session = current_service().settings.fhir_servers[0].url, sessions.stored()
    if who := (request.view_args or {}).get("who"):
        user = USERS[who], server
    else:  # a card in the CDS Hooks sandbox has a user of its own
        user = (session.user, session.server) if session else (USERS["a"], server)
    if not (session and session.is_of(*user) and access.ward_login()):
        with sessions.starting(*user) as session:
            session.name = NAMES.get(session.user, session.name)
            session.logins = [sessions.Login(server, opens_ward=True)]


@blueprint.get("/beds/<bed>/<any(a, b):who>")
def chart(bed: str, who: str) -> str:
    patient = f"synthetic-{bed}"
    if patient not in cases():
        raise NotFound("The synthetic ward has no such bed.")
    answer = DemoClient(current_service().settings.public_url).patient_view(patient, USERS[who])
    responses = _responses(patient, USERS[who])
    return render_template(
        "demo/chart.html",
        bed=bed,
        who=who,
        case=cases()[patient],
        cards=answer.cards,
        as_json=msgspec.json.format(msgspec.json.encode(answer)).decode(),
        responses=responses,
        accepted={uuid for given in responses for uuid in given.suggestions},
        done=responses[-1].what if responses and "done" in request.args else None,
        markdown=_markdown.render,
    )


@blueprint.post("/beds/<bed>/<any(a, b):who>")
def respond(bed: str, who: str) -> Response:
    client, form = DemoClient(current_service().settings.public_url), request.form
    if "suggestion" in form:
        client.feedback(form["card"], "accepted", acceptedSuggestions=[{"id": form["suggestion"]}])
    elif reason := next((r for r in OVERRIDE_REASONS if r.code == form.get("reason")), None):
        because = {"reason": msgspec.to_builtins(reason)}
        client.feedback(form["card"], "overridden", overrideReason=because)
    else:
        client.feedback(form["card"], "overridden")
    return redirect(address("demo.chart", bed=bed, who=who, done=""), 303)


def _who() -> str:
    session = sessions.current()
    return "b" if session and session.user == USERS["b"] else "a"


def _chart_address(stay: Stay) -> str | None:
    if stay.patient not in cases():
        return None
    return address("demo.chart", bed=stay.patient[-2:], who=_who())


def _responses(patient: str, user: str) -> list[CardResponse]:
    """Return the feedback that the service has stored from this user, in words, oldest first."""
    with current_service().store.read() as tx:
        revisions = [saved.id for saved in tx.assessments.of_patient(patient)]
        showings = [each for saved in revisions for each in tx.cards.shown(saved)]
        feedback = [given for saved in revisions for given in tx.cards.feedback(saved)]
    shown = (msgspec.json.decode(each.card, type=Card) for each in showings if each.user == user)
    cards, responses = {card.uuid: card for card in shown}, []
    for given in sorted(feedback, key=lambda given: given.at):
        if card := cards.get(given.card):
            orders = [s.label for s in card.suggestions if s.uuid in given.suggestions]
            reasons = [r.display for r in card.override_reasons if r.code == given.reason]
            done = "Order drafted" if orders else "Card dismissed"
            what = figures.sentence(": ".join([done, *map(figures.in_sentence, orders + reasons)]))
            responses.append(
                CardResponse(given.at, card.source.topic.display, what, given.suggestions)
            )
    return responses
