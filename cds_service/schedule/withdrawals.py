"""Finding the numbers that the scheduler wrote to an EHR, and withdrawing them by hand.

The store says where to look, and the EHR says what is there. So an entry is found even if the
process died between writing it and auditing it.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from cds_service.settings import Settings
from cds_service.settings.servers import FhirServer
from cds_service.store import SITE, AssessmentRevision, Scope, Store, Transaction, stay_key
from cds_service.store.audit import SERVICE, WRITE_BACK, AuditEntry
from fhir_mapping.client import FhirClient
from fhir_mapping.r4.times import instant
from fhir_mapping.write_back import RiskToWrite, write_back
from fhir_mapping.write_back.copies import Copy, find_copy
from fhir_mapping.write_back.entries import PLAIN_FHIR, VENDOR_RULES, WriteBackType
from scoring.assessment import Assessment, GraceScore, RiskScore
from scoring.chart import Stay
from scoring.risks import RISKS, Risk
from scoring.wording.figures import in_hundred

REMARK = "Withdrawn by the hospital: do not use this estimate."
_WRITE_DELAY = timedelta(hours=1)
"""An entry is written within this long of the read that it came from."""


class WrittenEntry(NamedTuple):
    """A number that is in an EHR now."""

    kind: WriteBackType
    withdrawal: RiskToWrite
    copy: Copy
    written_at: datetime | None
    """None if neither the EHR nor the audit trail says."""
    assessment_id: str
    versions: list[str]
    """Of the models that it came from. With no audit entry, of all that it may have come from."""

    def matches(self, since: datetime | None, version: str | None) -> bool:
        is_earlier = since and self.written_at and self.written_at < since
        return not is_earlier and version in (None, *self.versions)


class History(NamedTuple):
    """What the scheduler scored and wrote for one patient on one server, oldest first."""

    revisions: list[AssessmentRevision]
    writes: list[AuditEntry]

    @classmethod
    def read(cls, tx: Transaction, server: str, patient: str) -> "History":
        scope, trail = Scope(SITE, server), tx.audit.trail(patient)
        writes = [each for each in trail if (each.server, each.action) == (server, WRITE_BACK)]
        return cls([r for r in tx.assessments.of_patient(patient) if r.scope == scope], writes)

    def may_match(self, since: datetime | None, version: str | None) -> bool:
        """Return False if the EHR need not be asked about this patient."""
        return any(
            (since is None or revision.confirmed_at + _WRITE_DELAY >= since)
            and version in (None, *revision.assessment.models.values())
            for revision in self.revisions
        )


def entry_name(kind: str, estimate: RiskToWrite) -> str:
    """Return the entry as the audit trail names it."""
    day = f" on day {estimate.day}" if estimate.day > 1 else ""
    return f"{kind} for {estimate.risk.key}{day}"


def withdrawal_of(stay: Stay, risk: Risk, day: int, remark: str, settings: Settings) -> RiskToWrite:
    """Return one day's entry, under the site's code for it, with no number."""
    site_code = settings.schedule.write_back_codes.get(risk.key + ("_daily" if day > 1 else ""))
    return RiskToWrite(stay, stay_key(stay), risk, None, remark, site_code, day=day)


def find_written(
    client: FhirClient, server: FhirServer, settings: Settings, history: History
) -> Iterator[WrittenEntry]:
    """Yield each of a patient's entries that holds a number."""
    # The site may have written another type before it changed its settings.
    audited = {word for write in history.writes for word in (write.detail or "").split()}
    kinds = [kind for kind in get_args(WriteBackType) if kind in {server.write_back, *audited}]
    rules, found = VENDOR_RULES.get(client.vendor, PLAIN_FHIR), set()
    for withdrawal, sources in _possible_entries(history.revisions, settings):
        for kind in kinds:
            copy = find_copy(client, kind, withdrawal, rules)
            if copy is None or copy.is_withdrawn or (kind, copy.id) in found:
                continue
            found.add((kind, copy.id))
            name = entry_name(kind, withdrawal)
            writes = [w for w in history.writes if _is_of(w, name) and w.assessment_id in sources]
            times = [write.at for write in writes]
            if copy.meta.last_updated:
                times.append(instant(copy.meta.last_updated))
            ids = [str(writes[-1].assessment_id)] if writes else list(sources)
            versions = sorted({version for each in ids for version in sources[each]})
            yield WrittenEntry(kind, withdrawal, copy, max(times, default=None), ids[-1], versions)


def withdraw(
    client: FhirClient, server: FhirServer, store: Store, entry: WrittenEntry, user: str
) -> None:
    kind, withdrawal = entry.kind, entry.withdrawal
    if write_back(client, kind, withdrawal, may_create=False, labels=server.security_labels):
        detail = f"withdrawn {entry_name(kind, withdrawal)}"
        with store.write() as tx:
            scope, patient = Scope(SITE, server.url), withdrawal.stay.patient
            tx.audit.record(scope, user, WRITE_BACK, patient, entry.assessment_id, detail)


def was_withdrawn_by_hand(
    store: Store, server: FhirServer, estimate: RiskToWrite, assessment: Assessment
) -> bool:
    """Return whether an operator withdrew this figure of this model, which then stays withdrawn."""
    name, risk = entry_name(str(server.write_back), estimate), estimate.risk

    def figure(source: Assessment) -> tuple[object, ...]:
        score = risk.score_in(source)
        percent = in_hundred(score.risk) if isinstance(score, RiskScore) else None
        return stay_key(source.stay), source.day, source.models.get(risk.key), percent

    with store.read() as tx:
        withdrawn = [
            entry.assessment_id
            for entry in tx.audit.trail(estimate.stay.patient)
            if entry.server == server.url and entry.viewer != SERVICE and _is_of(entry, name)
        ]
        revisions = filter(None, map(tx.assessments.get, filter(None, withdrawn)))
        return any(figure(each.assessment) == figure(assessment) for each in revisions)


def _is_of(entry: AuditEntry, name: str) -> bool:
    return entry.action == WRITE_BACK and (entry.detail or "").partition(" ")[2] == name


def _possible_entries(
    revisions: Iterable[AssessmentRevision], settings: Settings
) -> Iterator[tuple[RiskToWrite, dict[str, list[str]]]]:
    """Yield each entry that may have been written, with the model versions of each revision of it.

    A flowsheet's entry is found by its time, so each start that a stay has had is yielded.
    """
    withdrawals: dict[tuple[str, datetime], RiskToWrite] = {}
    sources: dict[str, dict[str, list[str]]] = {}
    for revision in revisions:
        assessment, stay = revision.assessment, revision.assessment.stay
        for risk in RISKS:
            if isinstance(score := risk.score_in(assessment), RiskScore):
                withdrawal = withdrawal_of(stay, risk, assessment.day, REMARK, settings)
                withdrawals[withdrawal.identifier, stay.start] = withdrawal
                models = [risk.key, "note"] if isinstance(score, GraceScore) else [risk.key]
                versions = [assessment.models[model] for model in models]
                sources.setdefault(withdrawal.identifier, {})[revision.id] = versions
    return ((each, sources[each.identifier]) for each in reversed(withdrawals.values()))
