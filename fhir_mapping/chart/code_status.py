"""Code status, from Observations, ServiceRequests, Consents, Flags, Procedures and Conditions."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from fhir_mapping.chart import named_rows, values
from fhir_mapping.chart.conditions import is_current, recorded_at
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.r4.datatypes import CodeableConcept, Period
from fhir_mapping.r4.resources import (
    Clinical,
    Condition,
    Consent,
    Flag,
    Procedure,
    Provision,
    ServiceRequest,
)
from fhir_mapping.terminology.answers import SILENT, answer, may_contradict
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, CodeTable, KnownBy
from scoring.builder import excerpt
from scoring.chart import Airway, CodeStatus, CodeStatusEntry
from scoring.code_status import in_force
from scoring.periods import next_after

FULL, LIMITED, UNREAD = CodeStatus.FULL, CodeStatus.LIMITED, CodeStatus.UNREAD

# What yes and no mean. Wanting to be intubated says nothing about CPR.
_YES_NO: dict[str, dict[str, str]] = {
    "cpr_wanted": {"yes": FULL, "no": LIMITED},
    "dnr_ordered": {"yes": LIMITED, "no": FULL},
    "intubation_wanted": {"yes": SILENT, "no": LIMITED},
}
_TREATMENTS = {"resuscitation", "cpr_wanted", "intubation", "intubation_wanted", "airway"}
_LONGEST_AFTERMATH = timedelta(days=60)
_IN_FORCE = {"active", "in-progress", "unknown"}
_ENDED = {"revoked", "completed", "inactive"}


class _Stated(NamedTuple):
    """A status, and the value that it was read from."""

    status: CodeStatus
    value: CodeableConcept

    @property
    def rank(self) -> int:
        return list(CodeStatus).index(self.status)

    @property
    def unread_text(self) -> str:
        return excerpt(values.label(self.value)) if self.status is UNREAD else ""


def add_code_status(mapper: Mapper, rows: dict[str, list[FlowsheetRow]]) -> None:
    record = mapper.record
    charted = [row for name in sorted(CODE_STATUS_QUESTIONS) for row in rows.get(name, ())]
    observed = [(row, entry) for row in charted if (entry := _observed(mapper, row))]
    found = [
        *(
            (entry, False)
            for row, entry in observed
            if row.concept.known_by is not KnownBy.LIKENESS
        ),
        *mapper.read_each(record.all(Condition), lambda condition: _listed(mapper, condition)),
        *mapper.read_each(record.all(ServiceRequest), lambda request: _ordered(mapper, request)),
        *mapper.read_each(record.all(Flag), lambda flag: _flagged(mapper, flag)),
        *mapper.read_each(record.all(Consent), lambda consent: _consented(mapper, consent)),
        *mapper.read_each(record.all(Procedure), lambda procedure: _performed(mapper, procedure)),
    ]
    # A row that may not be the code status matters only if it would change the one that stands.
    certain = [entry for entry, _ in found]
    found += [
        (replace(entry, status=UNREAD, text=excerpt(named_rows.quoted(row))), False)
        for row, entry in observed
        if row.concept.known_by is KnownBy.LIKENESS
        and entry.status is not _status_at(row.time, certain, mapper)
    ]
    starts = sorted(entry.start for entry, _ in found if entry.start)
    for entry, revoked in found:
        if revoked:
            # It stood until the next one. With none, when it was revoked is anyone's guess.
            following = next_after(entry.start, starts) if entry.start else None
            if following is None:
                mapper.drop("code_status", DropReason.NO_TIME, entry.source)
                continue
            entry = replace(entry, end=following)
        if entry.status is UNREAD:
            mapper.drop("code_status", DropReason.NOT_UNDERSTOOD, entry.source)
        mapper.builder.code_status.append(entry)


def meaning(code: CodeableConcept, codes: CodeTable, refused: bool = False) -> CodeStatus | None:
    """Return what it means to order `code` or, if `refused`, to forbid it."""
    concept = codes.find(code)
    if refused and concept and concept.name in _TREATMENTS and concept.answer != "non-invasive":
        return LIMITED
    if refused and not concept and _is_life_support(code, codes):
        return LIMITED
    if concept and concept.name not in CODE_STATUS_QUESTIONS:
        return None
    stated = _status(codes.answer("order", code))
    if refused and stated:
        return LIMITED if stated is FULL else UNREAD
    return stated


def _status_at(time: datetime, entries: list[CodeStatusEntry], mapper: Mapper) -> CodeStatus:
    standing = in_force(entries, mapper.stay, time)
    return standing.status if standing else FULL


def _is_life_support(code: CodeableConcept, codes: CodeTable) -> bool:
    """Return whether a name such as "CPR" or "Intubation" limits care when it is forbidden."""
    limits = any(answer("code_status", f"no {name}") == LIMITED for name in code.wordings)
    return limits or codes.answer("oxygen_device", code) == Airway.INVASIVE


def _status(found: str) -> CodeStatus | None:
    return None if found in (SILENT, "no") else CodeStatus(found or UNREAD)


def _observed(mapper: Mapper, row: FlowsheetRow) -> CodeStatusEntry | None:
    name, part, codes = row.concept.name, row.part, mapper.codes
    if row.concept.answer:
        found = values.finding("code_status", row.concept.answer, part, codes)
    else:
        by_yes_or_no = _YES_NO.get(name, {}).get(values.answer("answer", part, codes))
        found = by_yes_or_no or values.answer("code_status", part, codes)
    if (status := _status(found)) is None:
        return None
    period = row.observation.effective_period or Period()
    flowsheet = name == "code_status" and not row.concept.answer
    # What was observed in an earlier visit, unlike an order or a directive, lapsed with that visit.
    lapsed = name == "code_status_order" and mapper.is_earlier_visit(row.observation.encounter)
    return CodeStatusEntry(
        status=status,
        start=row.time,
        end=mapper.roughly(period.end) if period.end and period.end != period.start else None,
        standing=bool(period.start) or not (flowsheet or lapsed),
        source=row.source,
        text=excerpt(values.text(part)) if status is UNREAD else "",
    )


def _ordered(mapper: Mapper, request: ServiceRequest) -> tuple[CodeStatusEntry, bool] | None:
    if request.intent in ("proposal", "plan", "option"):
        return None
    stated = max(_order_statuses(request, mapper.codes), key=lambda s: s.rank, default=None)
    period = request.occurrence_period
    start = period.start or request.occurrence_date_time or request.authored_on
    return _entry(mapper, request, stated, start, period.end)


def _order_statuses(request: ServiceRequest, codes: CodeTable) -> list[_Stated]:
    """Return what an order's name and details say. One named "Code status" leaves it to these."""
    named = meaning(request.code, codes, request.do_not_perform)
    if request.do_not_perform and meaning(request.code, codes) is LIMITED:
        named = LIMITED  # the flag only repeats the "do not" of the code
    found = [_Stated(named, request.code)] if named and named is not UNREAD else []
    remarks = []
    for detail in request.order_detail:
        said = _status(codes.answer("code_status", detail)) if named else None
        may_limit = named is FULL and may_contradict("code_status", detail.label, FULL)
        if said is UNREAD and not may_limit and meaning(detail, codes) is None:
            remarks.append(_Stated(UNREAD, detail))  # such as who was present
        elif status := said or meaning(detail, codes):
            found.append(_Stated(status, detail))
    return found or remarks or ([_Stated(named, request.code)] if named else [])


def _flagged(mapper: Mapper, flag: Flag) -> tuple[CodeStatusEntry, bool] | None:
    status = meaning(flag.code, mapper.codes)
    stated = _Stated(status, flag.code) if status else None
    return _entry(mapper, flag, stated, flag.period.start, flag.period.end)


def _listed(mapper: Mapper, condition: Condition) -> tuple[CodeStatusEntry, bool] | None:
    """A limit may stand on the problem list. A full code there is never taken to lift one."""
    status = meaning(condition.code, mapper.codes)
    if status is None or status is FULL or not is_current(mapper, condition):
        return None
    if condition.code.label.strip().upper() == "CMO":  # also cystoid macular oedema
        status = UNREAD
    start, text = (
        mapper.time(recorded_at(mapper, condition)),
        _Stated(status, condition.code).unread_text,
    )
    return CodeStatusEntry(status=status, start=start, source=condition.source, text=text), False


def _performed(mapper: Mapper, procedure: Procedure) -> tuple[CodeStatusEntry, bool] | None:
    """Comfort care and the withdrawal of life support are also recorded as Procedures."""
    status, period = meaning(procedure.code, mapper.codes), procedure.performed_period
    start = procedure.performed_date_time or period.start
    if status is None or status is FULL or mapper.is_earlier_visit(procedure.encounter):
        return None
    # Its end is that of the act, such as a terminal extubation, and not of the decision.
    return _entry(mapper, procedure, _Stated(status, procedure.code), start, "")


def _consented(mapper: Mapper, consent: Consent) -> tuple[CodeStatusEntry, bool] | None:
    """The most limiting of its provisions that cover the end of the day; failing those, its kind.

    To deny "not for resuscitation" is written both for a DNR order and for lifting one, so it is
    unread unless the Consent's kind settles it.
    """
    root = consent.provision
    kinds = [
        (_Stated(status, kind), root.period)
        for kind in (*consent.category, consent.policy_rule)
        if (status := meaning(kind, mapper.codes))
        and not (status is UNREAD and mapper.codes.find(kind))  # a heading, as "Advance directive"
    ]
    settled = [pair for pair in kinds if pair[0].status is not UNREAD][:1]
    provisions = list(_provisions(mapper, root, root.type, root.period))
    readable = [pair for pair in provisions if pair[0].status is not UNREAD]
    unanswered = [
        (_Stated(UNREAD, code), root.period)
        for code in root.code
        if _is_unknown(code, mapper.codes)
    ]
    stated, period = max(
        (readable or unanswered or settled) if settled else (provisions or kinds),
        key=lambda pair: (_covers(mapper, pair[1], mapper.window.end), pair[0].rank),
        default=(None, root.period),
    )
    return _entry(mapper, consent, stated, period.start or consent.date_time, period.end)


def _provisions(
    mapper: Mapper, provision: Provision, kind: str, period: Period
) -> Iterator[tuple[_Stated, Period]]:
    for code in provision.code:
        if status := meaning(code, mapper.codes, refused=kind == "deny"):
            yield _Stated(status, code), period
        elif kind == "permit" and _is_cpr(code, mapper.codes):
            yield _Stated(FULL, code), period
    for exception in provision.provision:
        opposite = {"deny": "permit", "permit": "deny"}.get(kind, "")
        within = Period(exception.period.start or period.start, exception.period.end or period.end)
        yield from _provisions(mapper, exception, exception.type or opposite, within)


def _is_unknown(code: CodeableConcept, codes: CodeTable) -> bool:
    """Return whether a provision names neither a status nor a treatment, as "Unknown" does not."""
    return not (codes.find(code) or codes.answer("code_status", code) not in ("", SILENT))


def _is_cpr(code: CodeableConcept, codes: CodeTable) -> bool:
    return codes.name(code) == "resuscitation" or codes.answer("code_status", code) == FULL


def _covers(mapper: Mapper, period: Period, time: datetime) -> bool:
    return (mapper.time(period.start) or time) <= time <= (mapper.time(period.end) or time)


def _entry(
    mapper: Mapper, resource: Clinical, stated: _Stated | None, start: str, end: str
) -> tuple[CodeStatusEntry, bool] | None:
    """Return the entry, and whether it was revoked at an unknown time."""
    if stated is None or resource.status not in _IN_FORCE | _ENDED:
        return None
    entry = CodeStatusEntry(
        status=stated.status,
        start=mapper.time(start),
        end=mapper.time(end),
        source=resource.source,
        text=stated.unread_text,
    )
    # An order withdrawn early may still show the distant end that was first planned for it.
    ended = entry.end and entry.end < (mapper.stay.end or mapper.window.end) + _LONGEST_AFTERMATH
    if resource.status in _IN_FORCE or ended:
        return entry, False
    if entry.start is None or entry.start < mapper.arrival:
        return None
    return entry, resource.status != "completed"
