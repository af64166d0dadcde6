"""One stay's pages: the explanation, its sources, and the view for a family."""

from typing import Any

from flask import Response, redirect, render_template, request
from werkzeug import Response as Redirect
from werkzeug.exceptions import NotFound

from cds_service.pages import (
    access,
    contributions,
    course,
    nomogram,
    note_view,
    sessions,
    sources,
    trends,
    what_if,
)
from cds_service.pages.layout import local_now, page_blueprint
from cds_service.pages.links import open_link
from cds_service.pages.stay_view import StayView, open_stay
from cds_service.service import current_service
from scoring.assessment import GraceScore, PlosScore
from scoring.grace.model import PAPER_CUT_OFF
from scoring.plos.wording import named_drivers
from scoring.risks import MORTALITY, PROLONGED_STAY

blueprint = page_blueprint("explanation")


@blueprint.get("/open/<token>")
def from_link(token: str) -> str:
    """Answers with the page itself, so that it shows even where the cookie is not kept."""
    return page(open_link(current_service(), token))


@blueprint.get("/assessments/<assessment_id>")
def page(assessment_id: str) -> str:
    typed = sessions.unseal(request.args.get("try", ""), dict[str, str])
    opened = _open(assessment_id, "explanation" if typed is None else "what-if")
    service, chart, grace, plos = current_service(), opened.chart, _grace(opened), _plos(opened)
    of_day = opened.models_in_use and service.assessor.grace_icu.for_day(chart.stay, chart.day)
    model = of_day.nomogram if of_day else None
    form = None
    if model and not (opened.staleness.superseded or opened.staleness.unread_code_status):
        notes = service.note_model if model.terms["note_score"].weight else None
        form = what_if.form(
            service, chart, opened.assessment, notes.reasons if notes else {}, typed
        )
    return _render(
        "explanation",
        opened,
        plots=course.plots(opened),
        model=model,
        rows=grace and nomogram.rows(grace, model),
        total=grace and model and nomogram.total(grace, model),
        cut_off=PAPER_CUT_OFF,
        steps=plos and contributions.steps(plos),
        plos_drivers=plos and named_drivers(plos),
        trends=trends.trends(chart),
        form=form,
        severity_scores=sources.SEVERITY_SCORES,
        note=note_view.note_view(service, opened.assessment, chart, start=True),
        evidence={risk: opened.models_in_use and service.evidence[risk] for risk in opened.results},
    )


@blueprint.post("/assessments/<assessment_id>")
def try_change(assessment_id: str) -> Redirect:
    """The entries go into the address, so that Back works, and encrypted, as history is kept."""
    opened = _open(assessment_id, action=None)
    typed = {"try": sessions.seal(what_if.typed_in(request.form))}
    return redirect(opened.link("page", day=opened.day, _anchor="try", **typed), 303)


@blueprint.get("/assessments/<assessment_id>/note")
def shaded_note(assessment_id: str) -> str | Response:
    """The page polls this. It is empty until the shading is ready."""
    opened = _open(assessment_id, action=None)
    note = note_view.note_view(current_service(), opened.assessment, opened.chart, start=False)
    if note is None or note.waiting:
        return Response(status=204)
    return _render("note_text", _open(assessment_id, "note"), note=note)


@blueprint.get("/assessments/<assessment_id>/sources", endpoint="sources")
def source_list(assessment_id: str) -> str:
    opened = _open(assessment_id, "sources")
    model = current_service().assessor.plos if _plos(opened) and opened.models_in_use else None
    return _render(
        "sources",
        opened,
        traced=sources.trace(opened.assessment, opened.chart),
        ramps=model and contributions.ramps(model, opened.chart),
        has_trees=model and model.trees,
    )


@blueprint.get("/assessments/<assessment_id>/family")
def family(assessment_id: str) -> str:
    opened = open_stay(assessment_id, "family")
    if cause := opened.why_not_for_a_family():
        raise NotFound(f"There is no view for the family: {cause}.")
    access.hand_over()
    estimates = opened.latest.estimates
    long_stay = None if opened.why_not_for_a_family(PROLONGED_STAY) else estimates[PROLONGED_STAY]
    return _render("family", opened, mortality=estimates[MORTALITY], long_stay=long_stay)


def _open(assessment_id: str, action: str | None) -> StayView:
    asked = request.args
    return open_stay(assessment_id, action, asked.get("day", type=int), asked.get("risk"))


def _grace(opened: StayView) -> GraceScore | None:
    score = opened.assessment.grace_icu
    return score if isinstance(score, GraceScore) else None


def _plos(opened: StayView) -> PlosScore | None:
    score = opened.assessment.plos
    return score if isinstance(score, PlosScore) else None


def _render(template: str, opened: StayView, **context: Any) -> str:
    return render_template(
        f"pages/{template}.html",
        opened=opened,
        link=opened.link,
        assessment=opened.assessment,
        stay=opened.staleness.stay,
        grace=_grace(opened),
        plos=_plos(opened),
        now=local_now(opened.chart.stay),
        **context,
    )
