"""A stay as its pages show it: the course of its days, and the one day that is shown in detail."""

from dataclasses import dataclass
from typing import NamedTuple

from flask import request
from msgspec.structs import replace
from werkzeug.exceptions import Forbidden, NotFound

from cds_service.pages import access
from cds_service.pages.layout import address, local_now
from cds_service.pages.staleness import Staleness, staleness
from cds_service.service import current_service
from cds_service.shown import Estimate, Shown, what_to_show
from cds_service.store import SITE, AssessmentRevision, Scope, Transaction
from scoring.assessment import Assessment, Unscored
from scoring.chart import Chart
from scoring.risks import MORTALITY, Risk


class Day(NamedTuple):
    saved: AssessmentRevision
    shown: Shown
    """Of this day alone."""

    @property
    def assessment(self) -> Assessment:
        """With only the numbers that may be shown."""
        return self.shown.days[0]


@dataclass(frozen=True)
class StayView:
    linked: AssessmentRevision
    """The revision that the address names, and that the user was granted."""
    days: dict[int, Day]
    latest: Shown
    """Of all the days together, as the cards have it."""
    chart: Chart
    """Of the day in detail."""
    staleness: Staleness

    @property
    def day(self) -> int:
        return self.chart.day

    @property
    def saved(self) -> AssessmentRevision:
        return self.days[self.day].saved

    @property
    def assessment(self) -> Assessment:
        return self.days[self.day].assessment

    @property
    def results(self) -> dict[Risk, Estimate | Unscored]:
        """Each risk on the day in detail if its model covers that day. The chosen one is first."""
        results = dict(self.latest.risks)
        for risk, estimate in self.latest.estimates.items():
            if self.day != estimate.day and self.day in estimate.course:
                results[risk] = self.days[self.day].shown.risks[risk]
        return dict(
            sorted(results.items(), key=lambda each: each[0].key != request.args.get("risk"))
        )

    @property
    def models_in_use(self) -> bool:
        """Nothing is worked out afresh with models other than those that made the estimate."""
        return self.assessment.models == current_service().assessor.versions

    @property
    def is_current(self) -> bool:
        return self.models_in_use and self.staleness.stands

    def why_not_for_a_family(self, risk: Risk = MORTALITY) -> str | None:
        estimate = self.latest.risks.get(risk)
        if self.staleness.ended:
            return "this ICU stay is over"
        if self.staleness.superseded or not self.models_in_use:
            return "the record or a model has changed since the estimate was made"
        if not isinstance(estimate, Estimate):
            return f"there is no estimate ({estimate.reason if estimate else 'not in use here'})"
        is_checked = estimate.score.calibrated or current_service().settings.demo
        unchecked = None if is_checked else "the model is not calibrated for this hospital"
        return estimate.why_not_for_a_family or unchecked

    def link(self, endpoint: str, **changes: object) -> str:
        """Return the address of another view, with the day and risk that were asked for."""
        asked = {name: request.args.get(name) for name in ("day", "risk")} | changes
        query = {} if endpoint == "family" else asked
        return address(f"explanation.{endpoint}", assessment_id=self.linked.id, **query)


def open_stay(
    assessment_id: str, action: str | None, day: int | None = None, risk: str | None = None
) -> StayView:
    """Open a day or, with none, that of the risk's latest estimate. The view is audited first."""
    linked, service = access.open_assessment(assessment_id), current_service()
    with service.store.read() as tx:
        course = _course(tx, linked)
        revisions = course | {linked.assessment.day: linked}
        if day is None or day not in revisions:
            day = _day_of_latest_estimate(revisions, risk)
        saved = revisions[day]
        chart, since = tx.assessments.chart(saved.id), staleness(tx, saved)
        breaks = tx.feeds.breaks(saved.scope.server)
    if chart is None:
        raise NotFound("This assessment has been erased.")
    if not (risks := service.settings.shown_risks(since.stay, access.session().user)):
        raise Forbidden(access.NOT_IN_USE)
    if action:
        access.audit(action, saved.scope, [(saved.stay.patient, saved.id)])

    def show(*days: AssessmentRevision) -> Shown:
        return what_to_show(
            [each.assessment for each in days],
            service.settings.cards,
            local_now(),
            risks=risks,
            comfort_care=since.comfort_care,
            unread_code_status=since.unread_code_status,
            feed_breaks=breaks,
        )

    # Only the day in detail is marked if it is superseded, so the others are as they now stand.
    revisions = dict(sorted((revisions | course | {day: saved}).items()))
    days = {number: Day(each, show(each)) for number, each in revisions.items()}
    return StayView(linked, days, show(*revisions.values()), chart, since)


def _course(tx: Transaction, linked: AssessmentRevision) -> dict[int, AssessmentRevision]:
    """Return each day as last read with the same models, by the same caller or the scheduler."""
    stay = replace(linked.assessment.stay, end=linked.stay.end)
    scopes = {linked.scope, Scope(SITE, linked.scope.server)}
    found = [each for scope in scopes for each in tx.assessments.course(scope, stay)]
    return {
        each.assessment.day: each
        for each in sorted(found, key=lambda each: each.confirmed_at)
        if each.assessment.models == linked.assessment.models
    }


def _day_of_latest_estimate(revisions: dict[int, AssessmentRevision], risk: str | None) -> int:
    days = [each.assessment for each in revisions.values()]
    shown = what_to_show(days, current_service().settings.cards, local_now())
    current = [each.day for each in shown.estimates.values() if not each.is_lapsed]
    chosen = [each.day for each in shown.estimates.values() if each.risk.key == risk]
    return max(chosen or current or revisions)
