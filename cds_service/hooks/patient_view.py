"""The answer to a patient-view call: find the stay, assess it, record it, and make its cards."""

import logging
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from werkzeug.exceptions import Forbidden, PreconditionFailed

from cds_service.auth.callers import Caller
from cds_service.cards import Card, build_cards, notice
from cds_service.days import days_on_show
from cds_service.hooks.messages import HookCall
from cds_service.hooks.reuse import recent_result
from cds_service.pages.links import card_link
from cds_service.runtime import metrics
from cds_service.runtime.deadline import is_abandoned
from cds_service.service import Service
from cds_service.shown import what_to_show
from cds_service.store import SITE, AssessmentRevision, Scope, StoreError, Transaction, stay_key
from fhir_mapping.client import FhirClient
from fhir_mapping.errors import FhirError, WrongVersionError
from fhir_mapping.live.reader import LiveCharts, LivePatient
from fhir_mapping.stays.find import StayIssue, StayIssueCause, current_stay
from scoring.assessment import Assessment, Cause, Status, Unscored
from scoring.chart import Chart, Stay, Unread
from scoring.code_status import unread_reason
from scoring.risks import RISKS

log = logging.getLogger(__name__)

_NOT_RECORDED = "the service could not keep a record of it"


class _Read(NamedTuple):
    """A day that this call has read, and has yet to store."""

    chart: Chart
    assessment: Assessment


class PatientView:
    """One call. What `cards` learns of the patient is kept, in case it fails or is late."""

    def __init__(self, service: Service, caller: Caller, call: HookCall) -> None:
        self.service, self.settings = service, service.settings
        self.caller, self.call, self.user = caller, call, call.context.user_id
        self.now = datetime.now(UTC)
        self.scope = Scope(caller.tenant, (call.fhir_server or "").rstrip("/"))
        self.stay: Stay | None = None
        self.comfort_care: bool | None = None
        """None until the chart has been read in full."""
        self.unread_code_status: Unread | None = None
        self._patient: LiveCharts | None = None

    def cards(self) -> list[Card]:
        context, site = self.call.context, self.settings.site
        if context.user_is_patient_or_relative:
            return []
        source = LivePatient(self._client(), context.patient_id, self.call.prefetch or {})
        self._patient = patient = LiveCharts(source, site, self.now)
        try:
            stays = patient.stays()
        except WrongVersionError as error:
            return self._notice("the FHIR server is not R4", str(error))
        except FhirError as error:
            return self._unreadable(str(error))
        # A chart that is open at an earlier admission's ICU stay is not about the present one.
        in_view = [stay for stay in stays if context.encounter_id in stay.encounters] or stays
        self.stay = stay = current_stay(in_view, site, self.now)
        self._update_stored(stays)
        if stay is None:
            return self._no_stay(patient.stay_issues(current=True))
        try:
            return self._assessed(patient, stay)
        except StoreError as error:
            log.error("%s", error)
            return self._no_number(stay, _NOT_RECORDED)
        except Exception:  # a client shows an error as "all clear", which an ICU patient is not
            log.exception("a stay could not be assessed")
            return self._no_number(stay, "the service failed")

    def cards_when_late(self) -> list[Card]:
        cause = f"the service took more than {self.settings.limits.hook_seconds:g} s"
        log.warning("%s", cause)
        return self._no_number(self.stay, cause) if self.stay else self._unreadable(cause)

    def close(self) -> None:
        """Free the record. That is a tenth of a large call, so it waits for the answer to go."""
        self._patient = None

    def _client(self) -> FhirClient | None:
        server = self.settings.server(self.scope.server)
        if server and server.url in self.caller.servers:
            granted = self.call.fhir_authorization
            return self.service.client(server, granted.access_token if granted else None)
        if self.scope.server and not self.settings.no_auth:
            raise Forbidden("fhirServer is not one of the servers that this caller is trusted for")
        return None

    def _update_stored(self, stays: list[Stay]) -> None:
        """Let open pages and the scheduler learn of a death, a move or a correction."""
        if stays and self.caller.recorded:
            with suppress(StoreError):
                with self.service.store.read() as tx:
                    changed = tx.assessments.outdated(self.scope, stays)
                    tracked = tx.ward.tracked(self.scope.server, stays[0].patient).values()
                on_ward = {_times(each.stay) for each in tracked if each.on_ward}
                if changed or on_ward.difference(map(_times, stays)):
                    with self.service.store.write() as tx:
                        tx.assessments.update_stays(self.scope, changed)
                        tx.jobs.request_read(self.scope.server, stays[0].patient, [])

    def _assessed(self, patient: LiveCharts, stay: Stay) -> list[Card]:
        """At most four days are read, however long the stay. No other day's number is shown."""
        wanted = days_on_show(self.service.assessor, stay, self.now)
        if not self.caller.recorded:
            self._note_code_status(patient.chart(stay, wanted[0]))
            return self._no_number(stay, _NOT_RECORDED)
        if wanted[0] > 1 or not self.call.prefetch:
            self._recall_code_status_codes(patient, stay, wanted[0])
        known = patient.code_status_codes
        # The latest day is always read, since nothing less finds every new code status.
        days: dict[int, _Read | AssessmentRevision] = {**self._reusable(stay, wanted[1:])}
        days |= {day: self._read(patient, stay, day) for day in wanted if day not in days}
        for day in self._days_to_fall_back_on(stay, [each.assessment for each in days.values()]):
            days[day] = self._read(patient, stay, day)
        if len(days) > 1 and patient.code_status_codes != known:  # it holds for later days too
            self.comfort_care = None
            days = {day: self._read(patient, stay, day) for day in sorted(days, reverse=True)}
        self._recall_comfort_care(stay)
        if is_abandoned():  # by now a later call may have stored a newer chart
            return []
        with self.service.store.write() as tx:
            saved = [
                self._save(tx, each) if isinstance(each, _Read) else each
                for _, each in sorted(days.items())
            ]
            return self._show(tx, stay, saved)

    def _recall_code_status_codes(self, patient: LiveCharts, stay: Stay, day: int) -> None:
        """A recent chart holds the last such row, and the chart of that row's day has its code."""
        with suppress(StoreError), self.service.store.read() as tx:
            for scope in (self.scope, Scope(SITE, self.scope.server)):
                recent = tx.assessments.charts(scope, stay, [day - 1, day])
                entries = (entry for chart in recent for entry in chart.code_status)
                times = [e.start for e in entries if e.start and e.source.startswith("Observation")]
                charted_on = [stay.finished_days(max(times)) + 1] if times else []
                patient.recall([*recent, *tx.assessments.charts(scope, stay, charted_on)])

    def _reusable(self, stay: Stay, days: list[int]) -> dict[int, AssessmentRevision]:
        """Return the results of the last minutes for these days."""
        if self.call.prefetch:
            return {}
        try:
            found = ((d, recent_result(self.service, self.scope, stay, d, self.now)) for d in days)
            return {day: saved for day, saved in found if saved}
        except StoreError:  # the chart must still say whether any card may be shown
            return {}

    def _read(self, patient: LiveCharts, stay: Stay, day: int) -> _Read:
        chart = patient.chart(stay, day)
        self._note_code_status(chart)
        return _Read(chart, self.service.assessor.assess(chart))

    def _note_code_status(self, chart: Chart) -> None:
        """The latest day that could be read decides. Days are read latest first."""
        if self.comfort_care is None:
            self.comfort_care = chart.comfort_care or (None if chart.unreadable else False)
            self.unread_code_status = chart.unread_code_status

    def _days_to_fall_back_on(self, stay: Stay, read: list[Assessment]) -> set[int]:
        """Return the day before one that had too little data, skipping those known to have too.

        The scheduler's results only choose the day. Its number comes from this call's own read.
        """
        lacking = [
            (risk, each.day)
            for each in read
            for risk in RISKS
            if each.day > 2 and risk.score_in(each).status is Status.INSUFFICIENT_DATA
        ]
        if not lacking:
            return set()
        with self.service.store.read() as tx:
            stored = tx.assessments.course(Scope(SITE, self.scope.server), stay)
        earlier = set()
        for risk, day in lacking:
            scores = {each.assessment.day: risk.score_in(each.assessment) for each in stored}
            possible = (d for d in range(1, day) if not isinstance(scores.get(d), Unscored))
            earlier.add(max(possible, default=1))
        return earlier - {each.day for each in read}

    def _save(self, tx: Transaction, read: _Read) -> AssessmentRevision:
        """If the scheduler has another chart, have it read its own. None of ours reaches it."""
        stay, day = read.chart.stay, read.chart.day
        theirs = tx.assessments.latest(Scope(SITE, self.scope.server), stay, None, day)
        before = tx.assessments.latest(self.scope, stay, None, day) if theirs else None
        saved = tx.assessments.save(self.scope, *read)
        if theirs and read.assessment.is_complete and _content(theirs) != _content(saved):
            # A caller with other permissions may always see another chart. That counts once.
            is_known = before and _content(before) == _content(saved)
            if not (is_known and before and theirs.scored_at <= before.confirmed_at):
                tx.jobs.request_read(self.scope.server, stay.patient, [day])
        return saved

    def _show(self, tx: Transaction, stay: Stay, days: list[AssessmentRevision]) -> list[Card]:
        # The cards belong to the latest day that has a risk, since they lead with it.
        scored = (each for each in reversed(days) if _has_a_number(each.assessment))
        saved = next(scored, days[-1])
        dismissed = tx.cards.dismissed(self.scope, stay, self.user)
        cards = self._build(stay, [each.assessment for each in days], saved, dismissed)
        if not cards:
            return []
        tx.cards.show(saved, self.user, cards)
        tx.audit.record(self.scope, self.user, "cards", stay.patient, saved.id)
        return cards

    def _recall_comfort_care(self, stay: Stay) -> None:
        """Where the chart does not tell, go by the last full read of it."""
        if self.comfort_care is None and self.caller.recorded:
            with suppress(StoreError), self.service.store.read() as tx:
                scopes = (self.scope, Scope(SITE, self.scope.server))
                found = [each for scope in scopes for each in tx.assessments.course(scope, stay)]
                if last := max(reversed(found), key=lambda each: each.confirmed_at, default=None):
                    self.comfort_care = last.comfort_care

    def _no_number(self, stay: Stay, reason: str) -> list[Card]:
        self._recall_comfort_care(stay)
        withheld = self.service.assessor.withhold(stay, Unscored(Cause.READ_FAILED, reason))
        return self._build(stay, [withheld], None)

    def _build(
        self,
        stay: Stay,
        days: list[Assessment],
        saved: AssessmentRevision | None,
        dismissed: Collection[str] = (),
    ) -> list[Card]:
        if is_abandoned():
            return []
        metrics.count_results(saved.assessment if saved else days[-1], "hook")
        if not (risks := self.settings.shown_risks(stay, self.user)):
            return []
        # Feedback names a card but no user, so each user's cards have uuids of their own.
        tenant, server = self.scope.tenant, self.scope.server
        viewing = (self.service.secret_key, tenant, server, stay.patient, stay_key(stay), self.user)
        unread = self.unread_code_status
        breaks = []
        with suppress(StoreError), self.service.store.read() as tx:
            breaks = tx.feeds.breaks(server)
        shown = what_to_show(
            days,
            self.settings.cards,
            self.now,
            risks=risks,
            stay=stay,
            comfort_care=bool(self.comfort_care),
            unread_code_status=unread_reason(unread) if unread and saved else None,
            feed_breaks=breaks,
        )
        return build_cards(
            shown,
            viewing=repr(viewing) if saved else None,
            link=card_link(self.service, saved, self.user) if saved else None,
            now=self.now.astimezone(self.settings.site.time_zone or stay.start.tzinfo),
            settings=self.settings.cards,
            dismissed=dismissed,
        )

    def _notice(self, cause: str, detail: str) -> list[Card]:
        shown = self.settings.shown_risks(None, self.user)
        return [notice(f"No ICU risk estimate: {cause}", detail)] if shown else []

    def _unreadable(self, cause: str) -> list[Card]:
        if self.scope.server and self._client() is None:
            cause += "; fhirServer is not one that the service may call (see --fhir-server)"
        if self.settings.demo:
            return self._notice("the patient could not be read", cause)
        raise PreconditionFailed(cause)

    def _no_stay(self, issues: list[StayIssue]) -> list[Card]:
        if issues:
            if issues[0].cause is StayIssueCause.UNREADABLE:
                return self._unreadable(issues[0].message)
            return self._notice("cannot tell if this patient is in ICU", issues[0].message)
        if not self.settings.demo:
            return []
        advice = "Choose a patient of the demo's ward, with the sandbox URL that the demo prints."
        return self._notice("this patient is not in ICU", advice)


def _has_a_number(assessment: Assessment) -> bool:
    return any(score.status is Status.SCORED for score in assessment.risks.values())


def _times(stay: Stay) -> tuple[object, ...]:
    return stay.start, stay.end, stay.deceased


def _content(saved: AssessmentRevision) -> tuple[object, ...]:
    return saved.fingerprint, saved.comfort_care, saved.unread_code_status
