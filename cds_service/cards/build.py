"""The cards that are due for a stay, as CDS Hooks has them."""

from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import product
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from cds_service.cards import text
from cds_service.cards.structs import Card, CardCoding, CardLink, CardSource
from cds_service.cards.suggestions import suggest
from cds_service.settings.cards import CardSettings, Consult
from cds_service.shown import CHANGE_THAT_MATTERS, Estimate, Shown
from scoring.assessment import Status, Unscored
from scoring.risks import RISKS, Risk
from scoring.wording import figures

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


def build_cards(
    shown: Shown,
    *,
    viewing: str | None,
    link: CardLink | None,
    now: datetime,
    settings: CardSettings,
    dismissed: Collection[str] = (),
) -> list[Card]:
    """Return the cards in the order of the risks. Those with no number share one card.

    Uuids are made from `viewing`, which names the user and the stay; with None, no card can be
    dismissed. `dismissed` has the uuids of those that were. Times are in the zone of `now`.
    """
    stay = shown.days[-1].stay
    unscored = {risk: why for risk, why in shown.on_cards.items() if isinstance(why, Unscored)}
    failed = {risk: why for risk, why in unscored.items() if why.status is not Status.INELIGIBLE}
    outside = [
        f"No {r.subject} estimate: {w.reason}." for r, w in unscored.items() if r not in failed
    ]
    cards = []
    for risk, result in shown.on_cards.items():
        if isinstance(result, Estimate):
            if dismissed and any(
                _uuid(viewing, *each) in dismissed for each in _similar_headlines(result)
            ):
                continue
            uuid = _uuid(viewing, *_headline(result))
            consults = map(Consult, risk.consults if result.is_high else ())
            suggestions = suggest(consults, stay, uuid, settings)
            card = Card(
                uuid=uuid,
                summary=text.summary(result),
                detail=text.detail(result, outside),
                indicator="warning" if result.is_high else "info",
                source=_source(risk),
                suggestions=suggestions,
                selection_behavior="any" if suggestions else None,
                override_reasons=OVERRIDE_REASONS if uuid else [],
                links=[_opening_at(risk, link)] if link else [],
            )
            cards.append(card)
        elif risk is next(iter(failed), None):
            uuid = _uuid(viewing, *((each.key, why.cause.value) for each, why in failed.items()))
            if uuid not in dismissed:
                summary, detail = text.no_number(failed, shown.days[-1], now, outside)
                card = Card(
                    uuid=uuid, summary=summary, detail=detail, indicator="info", source=_NO_SCORE
                )
                if link and any(why.status is Status.INSUFFICIENT_DATA for why in failed.values()):
                    links = [replace(_opening_at(risk, link), label="See what is missing")]
                    card = replace(card, links=links)
                cards.append(card)
    return cards


def notice(summary: str, detail: str = "") -> Card:
    """A card about the set-up rather than the patient. Both arguments are plain text."""
    return Card(
        summary=text.one_line(summary),
        detail=text.escaped(detail) or None,
        indicator="info",
        source=_NO_SCORE,
    )


def _source(risk: Risk) -> CardSource:
    """Only a published model's name means something to a clinician."""
    label = f"icu-risk: {risk.model}" if risk.url else "icu-risk"
    return CardSource(label, CardCoding(_TOPICS, risk.topic, risk.title), risk.url)


def _opening_at(risk: Risk, link: CardLink) -> CardLink:
    """The explanation opens at the first risk, unless it is told another."""
    if risk is RISKS[0]:
        return link
    if link.app_context:
        return replace(link, app_context=f"{link.app_context}.{risk.key}")
    return replace(link, url=f"{link.url}?risk={risk.key}")


def _uuid(viewing: str | None, *headline: object) -> str | None:
    return viewing and str(uuid5(NAMESPACE_OID, repr((viewing, headline))))


def _headline(estimate: Estimate) -> tuple[str, int, bool, bool]:
    """Return the parts of a card by which it is the same as one that was dismissed."""
    percent = figures.in_hundred(estimate.score.risk)
    return estimate.risk.key, percent, estimate.is_high, bool(estimate.qualifier)


def _similar_headlines(estimate: Estimate) -> Iterator[tuple[str, int, bool, bool]]:
    """Yield the headline of every card whose dismissal also hides this one.

    A card is shown again if its figure moves far enough, or it gains a warning or a qualifier.
    """
    key, percent, is_high, is_doubted = _headline(estimate)
    reach = round(100 * CHANGE_THAT_MATTERS)
    near = range(percent - reach + 1, percent + reach)
    return product([key], near, {is_high, True}, {is_doubted, True})
