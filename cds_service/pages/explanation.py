"""One assessment's pages: the explanation, its sources, and the view for a family."""

from dataclasses import dataclass
from typing import Any

from flask import Response, redirect, render_template, request
from werkzeug import Response as Redirect
from werkzeug.exceptions import Forbidden, NotFound

from cds_service.pages import (
    access,
    contributions,
    nomogram,
    note_view,
    sessions,
    sources,
    trends,
    what_if,
)
from cds_service.pages.layout import address, local_now, page_blueprint
from cds_service.pages.links import open_link
from cds_service.pages.staleness import Staleness, staleness
from cds_service.service import current_service
from cds_service.shown import Shown, what_to_show
from cds_service.store import AssessmentRevision
from scoring.assessment import Assessment, GraceScore, PlosScore
from scoring.chart import Chart
from scoring.grace.model import PAPER_CUT_OFF
from scoring.risks import MORTALITY, PROLONGED_STAY, Risk

blueprint = page_blueprint("explanation")


@dataclass(frozen=True)
class AssessmentView:
    saved: AssessmentRevision
    shown: Shown
    chart: Chart
    staleness: Staleness

    @property
    def assessment(self) -> Assessment:
        """With only the numbers that may be shown."""
        return self.shown.days[-1]

    @property
    def risks(self) -> list[Risk]:
        return list(self.shown.risks)

    @property
    def grace(self) -> GraceScore | None:
        score = self.assessment.grace_icu
        return score if isinstance(score, GraceScore) else None

    @property
    def plos(self) -> PlosScore | None:
        score = self.assessment.plos
        return score if isinstance(score, PlosScore) else None

    @property
    def models_in_use(self) -> bool:
        """Nothing is worked out afresh with models other than those that made the estimate."""
        return self.assessment.models == current_service().assessor.versions

    @property
    def is_current(self) -> bool:
        return self.models_in_use and self.staleness.stands

    def for_family(self, risk: Risk = MORTALITY) -> bool:
        """A figure that is unchecked at this hospital is not put before a family."""
        estimate = self.shown.estimates.get(risk)
        if not (estimate and estimate.suits_a_family and self.is_current):
            return False
        return estimate.score.calibrated or current_service().settings.demo


@blueprint.get("/open/<token>")
def from_link(token: str) -> str:
    """Answers with the page itself, so that it shows even where the cookie is not kept."""
    return page(open_link(current_service(), token))


@blueprint.get("/assessments/<assessment_id>")
def page(assessment_id: str) -> str:
    typed = sessions.unseal(request.args.get("try", ""), dict[str, str])
    opened = _open(assessment_id, "explanation" if typed is None else "what-if")
    service, chart, grace = current_service(), opened.chart, opened.grace
    model = service.assessor.grace_icu.nomogram if opened.models_in_use else None
    form = None
    if model and not (opened.staleness.superseded or opened.staleness.unread_code_status):
        notes = service.note_model if model.terms["note_score"].weight else None
        reasons = notes.reasons if notes else {}
        form = what_if.form(service.assessor, chart, opened.assessment, reasons, typed)
    return _render(
        "explanation",
        opened,
        model=model,
        rows=grace and nomogram.rows(grace, model),
        total=grace and model and nomogram.total(grace, model),
        cut_off=PAPER_CUT_OFF,
        steps=opened.plos and contributions.steps(opened.plos),
        trends=trends.trends(chart),
        form=form,
        severity_scores=sources.SEVERITY_SCORES,
        note=note_view.note_view(service, opened.assessment, chart, start=True),
    )


@blueprint.post("/assessments/<assessment_id>")
def try_change(assessment_id: str) -> Redirect:
    """The entries go into the address, so that Back works, and encrypted, as history is kept."""
    _open(assessment_id, action=None)
    typed = {"try": sessions.seal(what_if.typed_in(request.form))}
    result = address("explanation.page", assessment_id=assessment_id, _anchor="try", **typed)
    return redirect(result, 303)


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
    model = current_service().assessor.plos if opened.plos and opened.models_in_use else None
    return _render(
        "sources",
        opened,
        traced=sources.trace(opened.assessment, opened.chart),
        ramps=model and contributions.ramps(model, opened.chart),
        has_trees=model and model.trees,
    )


@blueprint.get("/assessments/<assessment_id>/family")
def family(assessment_id: str) -> str:
    opened = _open(assessment_id, "family")
    if not opened.for_family():
        raise NotFound(
            "The view for families needs a current mortality estimate that is not in doubt, from "
            "a model that has been calibrated for this hospital."
        )
    access.hand_over()
    return _render("family", opened, prolonged_stay=PROLONGED_STAY)


def _open(assessment_id: str, action: str | None) -> AssessmentView:
    """The view is on record before anything is shown."""
    saved, service = access.open_assessment(assessment_id), current_service()
    with service.store.read() as tx:
        chart, since = tx.assessments.chart(saved.id), staleness(tx, saved)
    if chart is None:
        raise NotFound("This assessment has been erased.")
    if not (risks := service.settings.shown_risks(since.stay, access.session().user)):
        raise Forbidden(access.NOT_IN_USE)
    if action:
        access.audit(action, saved.scope, [(saved.stay.patient, saved.id)])
    shown = what_to_show(
        [saved.assessment],
        service.settings.cards,
        local_now(),
        risks=risks,
        comfort_care=since.comfort_care,
        unread_code_status=since.unread_code_status,
    )
    return AssessmentView(saved, shown, chart, since)


def _render(template: str, opened: AssessmentView, **context: Any) -> str:
    return render_template(
        f"pages/{template}.html",
        opened=opened,
        assessment=opened.assessment,
        stay=opened.staleness.stay,
        grace=opened.grace,
        plos=opened.plos,
        now=local_now(opened.chart.stay),
        **context,
    )
