"""Which cards an assessment gets, and what each says."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from cds_service.cards import wording
from cds_service.cards.structs import Card, CardCoding, CardLink, CardSource
from cds_service.cards.suggestions import suggest
from cds_service.settings.cards import CardSettings, Consult
from cds_service.shown import Estimate, Shown
from scoring.assessment import Assessment, Cause, Status, Unscored
from scoring.chart import Stay
from scoring.risks import Risk

SUMMARY_LIMIT = 139

_TOPICS = "urn:icu-risk:topic"
# Cards without a number have their own topic, so that dismissing "too early" does not hide the
# risk that follows.
_NO_SCORE = CardSource("icu-risk", CardCoding(_TOPICS, "noScore", "No ICU risk estimate"))
_HL7_REASONS = "http://terminology.hl7.org/CodeSystem/non-adherence-reason-codes"
OVERRIDE_REASONS = [
    CardCoding("urn:icu-risk:override-reason", "already-known", "Already known to the team"),
    CardCoding(_HL7_REASONS, "recipient-does-not-trust", "Does not fit my assessment"),
    CardCoding(_HL7_REASONS, "need-more-info", "Data are wrong or missing"),
    CardCoding(_HL7_REASONS, "patient-ineligible", "Does not apply to this patient"),
    CardCoding(_HL7_REASONS, "inappropriate-recipient", "Not my patient"),
]
# GitHub's Markdown, which CDS Hooks prescribes, also makes a link of a bare address.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


class _Draft(NamedTuple):
    risk: Risk | None
    """None for the card with no number."""
    summary: str
    paragraphs: list[str]
    warning: bool = False
    when: str = ""
    """The end of the summary, which changes by the minute."""
    lacks_data: bool = False


def build_cards(
    shown: Shown,
    *,
    viewing: str | None,
    link: CardLink | None,
    now: datetime,
    settings: CardSettings,
) -> list[Card]:
    """Return the cards that are due. Times are written in the zone of `now`.

    A card's uuid is made from `viewing`, which names the user and the stay, and from what the card
    says. So a dismissed card returns only when that changes. With None, none can be dismissed.
    """
    cards = []
    for draft in _drafts(shown, now):
        detail = "\n\n".join(filter(None, draft.paragraphs))
        uuid = viewing and str(
            uuid5(NAMESPACE_OID, repr((viewing, draft.summary, detail, draft.warning)))
        )
        consults = map(Consult, draft.risk.consults if draft.risk and draft.warning else ())
        suggestions = suggest(consults, shown.days[-1].stay, uuid, settings)
        card = Card(
            uuid=uuid,
            summary=_one_line(draft.summary + draft.when),
            detail=detail,
            indicator="warning" if draft.warning else "info",
            source=_source(draft.risk),
            suggestions=suggestions,
            selection_behavior="any" if suggestions else None,
            override_reasons=OVERRIDE_REASONS if uuid and draft.risk else [],
            links=_links(link, draft),
        )
        cards.append(card)
    return cards


def notice(summary: str, detail: str = "") -> Card:
    """A card about the set-up rather than the patient. Both arguments are plain text."""
    return Card(
        summary=_one_line(summary),
        detail=_text(detail) or None,
        indicator="info",
        source=_NO_SCORE,
    )


def _source(risk: Risk | None) -> CardSource:
    if risk is None:
        return _NO_SCORE
    topic = CardCoding(_TOPICS, risk.topic, risk.title)
    return CardSource(f"icu-risk: {risk.model}", topic, risk.url)


def _drafts(shown: Shown, now: datetime) -> Iterator[_Draft]:
    """In the order of the risks. Those with no number share one card."""
    latest, stay = shown.days[-1], shown.days[-1].stay
    unscored = {r.subject: s for r, s in shown.on_cards.items() if isinstance(s, Unscored)}
    failed = {name: why for name, why in unscored.items() if why.status is not Status.INELIGIBLE}
    outside = " ".join(
        f"No {name} estimate: {_text(why.reason)} (outside the model's cohort)."
        for name, why in unscored.items()
        if name not in failed
    )
    for risk, estimate in shown.on_cards.items():
        if isinstance(estimate, Estimate):
            text = estimate.text
            paragraphs = [
                _drivers(text),
                *(f"**{heading}:** {_text(said)}" for heading, said in text.remarks.items()),
                " ".join(text.cautions),
                outside,
                _provenance(text.model, estimate.score.calibrated, stay, now),
            ]
            when = f", estimated at ICU hour 24, {wording.relative(stay.due, now)}"
            yield _Draft(risk, _summary(estimate), paragraphs, estimate.is_high, when)
        elif risk.subject == next(iter(failed), None):
            yield _no_score(failed, latest, now, outside)


def _summary(estimate: Estimate) -> str:
    """Many users read only this line, so it says when the figure may be too low."""
    risk, text = estimate.score.risk, estimate.text
    said = wording.frequency(risk)
    if text.not_counted:
        said = "may be too low: see the vital signs below"
    elif text.unread_span:
        said = f"{text.unread_span}, given unread entries"
    elif estimate.crosses_warning:
        said = f"{estimate.span}, given gaps"
    return f"{estimate.risk.title} {wording.percent(risk)} ({said})"


def _no_score(
    failed: dict[str, Unscored], assessment: Assessment, now: datetime, outside: str
) -> _Draft:
    """One card, however many scores are missing."""
    first, stay = next(iter(failed.values())), assessment.stay
    if first.status is Status.TOO_EARLY:
        summary = f"Too early for day-1 ICU risk: due {wording.clock(stay.due, now)}"
        paragraphs = ["It needs the first 24 h in ICU.", outside]
        return _Draft(None, summary, paragraphs, when=f" ({wording.relative(stay.due, now)})")
    subject = "ICU risk" if len(failed) > 1 else next(iter(failed))
    if first.status is Status.UNAVAILABLE:
        cause, advice = "the record could not be read or scored", "Open the chart again to retry."
    elif first.cause in (Cause.UNREAD_INPUT, Cause.UNREAD_CODE_STATUS):
        cause, advice = "an entry was not understood", "It counts once it is corrected."
    else:
        cause, advice = "too little data", "Late entries about day 1 count once they are charted."
    reasons = dict.fromkeys(wording.sentence(why.reason) for why in failed.values())
    said = " ".join(reasons)
    detail = f"{_text(said)} This does not mean that the risk is low. {advice}"
    unread = wording.quoted_briefly(
        [row for row in assessment.unread if f'"{row.text}"' not in said]
    )
    return _Draft(
        None,
        f"No {subject} estimate: {cause}",
        [detail, unread and f"**Not understood:** {_text(unread)}.", outside],
        lacks_data=any(why.status is Status.INSUFFICIENT_DATA for why in failed.values()),
    )


def _links(link: CardLink | None, draft: _Draft) -> list[CardLink]:
    """Of cards with no number, only "too little data" has a page worth opening."""
    if link and draft.risk:
        return [link]
    return [replace(link, label="See what is missing")] if link and draft.lacks_data else []


def _drivers(text: wording.RiskText) -> str:
    if listed := "".join(f"\n- {_text(finding)}" for finding in text.drivers):
        return f"**Main drivers**\n{listed}"
    return "" if text.warnings else wording.NO_DRIVERS


def _provenance(model: str, calibrated: bool, stay: Stay, now: datetime) -> str:
    made = f"{_text(model[0].upper() + model[1:])}, on data up to {wording.clock(stay.due, now)}."
    calibration = "" if calibrated else f" {wording.NOT_CALIBRATED}"
    return f"*{made}{calibration} {wording.JUDGEMENT}*"


def _text(plain: str) -> str:
    """Clients render Markdown and some render HTML, so neither may get through."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain.split()))


def _one_line(summary: str) -> str:
    line = " ".join(summary.split())
    return line if len(line) <= SUMMARY_LIMIT else f"{line[: SUMMARY_LIMIT - 1]}…"
