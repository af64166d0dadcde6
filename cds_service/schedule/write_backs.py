"""Keeping the EHR's copy of each risk up to date: the cards' figures, with the cards' caveats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from prometheus_client import Counter

from cds_service.cards import wording
from cds_service.schedule.withdrawals import entry_name, was_withdrawn_by_hand
from cds_service.service import Service
from cds_service.settings.pilot import Mode
from cds_service.settings.servers import FhirServer
from cds_service.shown import Estimate, Shown, what_to_show
from cds_service.store import TrackedStay, stay_key
from fhir_mapping.client import FhirClient
from fhir_mapping.write_back import RiskToWrite, write_back
from scoring.assessment import Assessment, Cause, Status, Unscored
from scoring.chart import Stay
from scoring.risks import RISKS, Risk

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
        assessment: Assessment | None,
        now: datetime,
    ) -> bool:
        """Make the EHR say what the assessment does, or with none, withdraw what it says.

        Returns False if nothing may be written at present.
        """
        stay, kind = tracked.stay, server.write_back
        risks = self.risks(server, stay)
        if not (kind and risks):
            return False
        shown = what_to_show(
            [assessment or self.service.assessor.withhold(stay, _GONE)],
            self.service.settings.cards,
            now,
            risks=risks,
            stay=stay,
            comfort_care=tracked.comfort_care,
            unread_code_status=tracked.unread_code_status,
        )
        for estimate in self._entries(stay, shown):
            may_create = risks[estimate.risk] and not shown.comfort_care
            if may_create and assessment:
                store = self.service.store
                may_create = not was_withdrawn_by_hand(store, server, estimate, assessment)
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
                self._record(server, change, tracked.assessment_id, now)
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

    def _entries(self, stay: Stay, shown: Shown) -> Iterator[RiskToWrite]:
        """A score that is `unavailable` says nothing of what was written, so it is left out."""
        for risk, result in shown.risks.items():
            site_code = self.service.settings.schedule.write_back_codes.get(risk.key)
            key = stay, stay_key(stay), risk
            if isinstance(result, Estimate):
                remarks = _remarks(result, shown.days[-1].models[risk.key])
                yield RiskToWrite(
                    *key, _percent(result), remarks, site_code, result.text.not_understood
                )
            elif result.status is not Status.UNAVAILABLE:
                yield RiskToWrite(*key, None, f"Withdrawn: {result.reason}.", site_code)


def _percent(estimate: Estimate) -> int | tuple[int, int]:
    """A figure in the EHR is often read without its caveats."""
    low, high = map(wording.in_hundred, estimate.text.risk_range)
    return (low, high) if estimate.crosses_warning else wording.in_hundred(estimate.score.risk)


def _remarks(estimate: Estimate, version: str) -> str:
    score, text = estimate.score, estimate.text
    figure = f"From {estimate.span}" if estimate.crosses_warning else wording.frequency(score.risk)
    sentences = [
        f"{figure.capitalize()}, estimated at ICU hour 24",
        f"by {text.model}, version {version}.",
        *text.caveats,
        "" if score.calibrated else wording.NOT_CALIBRATED,
        wording.JUDGEMENT,
    ]
    return " ".join(filter(None, sentences))
