"""Keeping the EHR's copy of each risk up to date: the cards' figures, with the cards' caveats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace
from prometheus_client import Counter

from cds_service.schedule.withdrawals import entry_name, was_withdrawn_by_hand, withdrawal_of
from cds_service.service import Service
from cds_service.settings.pilot import Mode
from cds_service.settings.servers import FhirServer
from cds_service.shown import Estimate, Shown, what_to_show
from cds_service.store import SITE, AssessmentRevision, Scope, TrackedStay
from fhir_mapping.client import FhirClient
from fhir_mapping.write_back import RiskToWrite, write_back
from scoring.assessment import Cause, RiskScore, Status, Unscored
from scoring.chart import Stay
from scoring.feeds.watch import problem_of
from scoring.risks import RISKS, Risk
from scoring.wording import figures
from scoring.wording.text import EXTENSION, JUDGEMENT, NOT_CALIBRATED

WRITE_BACKS = Counter("icu_risk_write_backs", "Entries that were changed in an EHR.", ["change"])
_GONE = Unscored(Cause.WITHDRAWN, "the record no longer shows this ICU day")


class Change(NamedTuple):
    patient: str
    verb: str
    """`created`, `corrected` or `withdrawn`."""
    entry: str
    """Such as "RiskAssessment for plos"."""


@dataclass(frozen=True)
class WriteBacks:
    """A dry run finds what it would change and tells `on_change`, but sends nothing."""

    service: Service
    dry_run: bool = False
    on_change: Callable[[Change], object] = lambda change: None

    def risks(self, server: FhirServer, stay: Stay) -> dict[Risk, bool]:
        """Return the risks whose entries are kept correct, each with whether one may be created.

        Anyone may read the chart, so no user is named. An entry is still kept correct after its
        patient has left a pilot's units.
        """
        settings = self.service.settings
        kept = settings.pilot.risks_for(None) if settings.mode is Mode.PILOT else RISKS
        if settings.mode is Mode.SILENT or not server.write_back:
            return {}
        return {risk: risk in settings.shown_risks(stay, None) for risk in kept}

    def update(
        self,
        server: FhirServer,
        client: FhirClient,
        tracked: TrackedStay,
        day: int,
        saved: AssessmentRevision | None,
        now: datetime,
    ) -> bool:
        """Make the EHR say of a day what `saved` does or, with none, withdraw what it says.

        Returns False if nothing may be written at present.
        """
        stay, kind = tracked.stay, server.write_back
        risks = self.risks(server, stay)
        if not (kind and risks):
            return False
        with self.service.store.read() as tx:
            breaks = tx.feeds.breaks(server.url)
        shown = what_to_show(
            [saved.assessment if saved else self.service.assessor.withhold(stay, _GONE, day)],
            self.service.settings.cards,
            now,
            risks=risks,
            stay=stay,
            comfort_care=tracked.comfort_care,
            unread_code_status=tracked.unread_code_status,
            feed_breaks=breaks,
        )
        for estimate in self._entries(server, stay, shown, saved.confirmed_at if saved else now):
            may_create = risks[estimate.risk] and not shown.comfort_care
            if may_create and saved:
                store = self.service.store
                may_create = not was_withdrawn_by_hand(store, server, estimate, saved.assessment)
            verb = write_back(
                client,
                kind,
                estimate,
                may_create=may_create,
                labels=server.security_labels,
                dry_run=self.dry_run,
            )
            if verb:
                change = Change(stay.patient, verb, entry_name(kind, estimate))
                self._record(server, change, saved.id if saved else None, now)
        return not self.dry_run

    def _record(
        self, server: FhirServer, change: Change, assessment_id: str | None, now: datetime
    ) -> None:
        self.on_change(change)
        if not self.dry_run:
            WRITE_BACKS.labels(change.verb).inc()
            detail = f"{change.verb} {change.entry}"
            with self.service.store.write(now) as tx:
                tx.audit.record_write_back(server.url, change.patient, assessment_id, detail)

    def _entries(
        self, server: FhirServer, stay: Stay, shown: Shown, read_at: datetime
    ) -> Iterator[RiskToWrite]:
        """A score that is `unavailable` says nothing of what was written, so it is left out."""
        settings, [assessment] = self.service.settings, shown.days
        read_at = read_at.astimezone(settings.site.time_zone or stay.start.tzinfo)
        for risk, result in shown.risks.items():
            entry = withdrawal_of(stay, risk, assessment.day, "", settings)
            if risk.key in settings.schedule.write_back_codes and not entry.site_code:
                continue  # a server that needs the site's code for day 1 needs one for later days
            if isinstance(result, Estimate) and result.broken_feed:
                yield replace(entry, remarks=f"Withdrawn. {problem_of(result.feed_breaks)}.")
            elif isinstance(result, Estimate):
                remarks = _remarks(result, assessment.models[risk.key], read_at)
                unread = result.text.unread
                yield replace(entry, percent=_percent(result), remarks=remarks, unread=unread)
            elif result.status is not Status.UNAVAILABLE and self._may_exist(server, entry):
                yield replace(entry, remarks=f"Withdrawn: {result.reason}.")

    def _may_exist(self, server: FhirServer, entry: RiskToWrite) -> bool:
        """Spares the EHR a search for each later day that has never had this risk."""
        with self.service.store.read() as tx:
            return entry.day == 1 or any(
                (each.scope, each.assessment.day) == (Scope(SITE, server.url), entry.day)
                and isinstance(entry.risk.score_in(each.assessment), RiskScore)
                for each in tx.assessments.of_patient(entry.stay.patient)
            )


def _percent(estimate: Estimate) -> int | tuple[int, int]:
    """A figure in the EHR is often read without its caveats."""
    low, high = map(figures.in_hundred, estimate.text.risk_range)
    return (low, high) if estimate.crosses_warning else figures.in_hundred(estimate.score.risk)


def _remarks(estimate: Estimate, version: str, read_at: datetime) -> str:
    score, text = estimate.score, estimate.text
    figure = f"From {estimate.span}" if estimate.crosses_warning else figures.frequency(score.risk)
    sentences = [
        f"{figure.capitalize()}, estimated at ICU hour {24 * estimate.day}",
        f"by {text.model}, version {version}.",
        f"Chart as read on {read_at:%Y-%m-%d %H:%M %Z}.",
        *text.caveats,
        EXTENSION if estimate.day > 1 else "",
        "" if score.calibrated else NOT_CALIBRATED,
        JUDGEMENT,
    ]
    return " ".join(filter(None, sentences))
