"""The cards that were shown, and what their readers made of them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import msgspec
from msgspec import Raw, Struct
from sqlalchemy import bindparam, exists, func, insert, select

from cds_service.store.assessments import AssessmentRevision
from cds_service.store.database import Repository
from cds_service.store.scope import Scope, stay_key
from cds_service.store.tables import assessments, cards, feedback
from scoring.chart import Stay

OVERRIDDEN = "overridden"


class HasUuid(Protocol):
    @property
    def uuid(self) -> str | None: ...


class Feedback(Struct, frozen=True, kw_only=True):
    card: str
    outcome: str
    """`accepted` or `overridden`."""
    at: datetime
    reason: str | None = None
    """The override reason's code."""
    comment: str | None = None
    suggestions: tuple[str, ...] = ()


class CardShowing(Struct, frozen=True):
    user: str
    at: datetime
    card: Raw
    """The card's JSON, as sent."""


class CardResponse(Struct, frozen=True):
    """What became of a card: `at` is its first showing, and `outcome` None if it was ignored."""

    card: str
    at: datetime
    outcome: str | None
    reason: str | None
    indicator: str
    """`warning` or `info`."""


_ADD = insert(cards)
_STAY = ("patient", "server", "stay_key", "tenant")
_LAST_SHOWINGS = (
    select(func.max(cards.c.id))
    .join(assessments)
    .where(*(assessments.c[name] == bindparam(name) for name in _STAY))
    .where(cards.c.viewer == bindparam("viewer"))
    .group_by(cards.c.uuid)
    .correlate(None)
)
_IS_OVERRIDDEN = exists().where(
    feedback.c.card == cards.c.uuid,
    feedback.c.assessment_id == cards.c.assessment_id,
    feedback.c.outcome == OVERRIDDEN,
)
_SHOWN = (
    select(cards.c.card, cards.c.uuid, _IS_OVERRIDDEN)
    .where(cards.c.id.in_(_LAST_SHOWINGS))
    .order_by(cards.c.id)
)


class CardRepository(Repository):
    def show(self, saved: AssessmentRevision, user: str, shown: Sequence[HasUuid]) -> None:
        about = {"assessment_id": saved.id, "viewer": user, "shown_at": self.now}
        if rows := [{"uuid": card.uuid or "", "card": card, **about} for card in shown]:
            self.db.execute(_ADD, rows)

    def dismissed(self, scope: Scope, stay: Stay, user: str) -> set[str]:
        """Return the uuid of the last card of each topic that the user saw, if it was overridden.

        An earlier dismissal has lapsed, so a risk that falls and then rises again is shown.
        """
        key = (stay.patient, scope.server, stay_key(stay), scope.tenant)
        rows = self.db.execute(_SHOWN, dict(zip(_STAY, key, strict=True), viewer=user))
        last = {
            msgspec.json.decode(card)["source"]["topic"]["code"]: uuid if is_overridden else ""
            for card, uuid, is_overridden in rows
        }
        return set(last.values()) - {""}

    def give_feedback(self, tenant: str, given: Feedback) -> bool:
        """False, with nothing kept, unless that tenant was shown the card. A repeat counts once.

        Feedback names no user, so it is put down to whoever last saw the card.
        """
        showing = self.db.execute(
            select(cards.c.assessment_id, cards.c.viewer)
            .join(assessments)
            .where(cards.c.uuid == given.card, cards.c.uuid != "", assessments.c.tenant == tenant)
            .order_by(cards.c.id.desc())
            .limit(1)
        ).first()
        if showing:
            self.insert_new(feedback, **msgspec.structs.asdict(given), **showing._asdict())
        return showing is not None

    def shown(self, assessment_id: str) -> list[CardShowing]:
        query = select(cards.c.viewer, cards.c.shown_at, cards.c.card).order_by(cards.c.id)
        rows = self.db.execute(query.where(cards.c.assessment_id == assessment_id))
        return [CardShowing(*row) for row in rows]

    def feedback(self, assessment_id: str) -> list[Feedback]:
        query = select(*feedback.c[Feedback.__struct_fields__]).order_by(feedback.c.at)
        rows = self.db.execute(query.where(feedback.c.assessment_id == assessment_id))
        return [Feedback(**row._asdict()) for row in rows]

    def responses(self) -> list[CardResponse]:
        """Each card that was shown, once, with the last feedback on it."""
        firsts = select(func.min(cards.c.id)).where(cards.c.uuid != "").group_by(cards.c.uuid)
        query = (
            select(cards.c.card, cards.c.uuid, cards.c.shown_at)
            .add_columns(feedback.c.outcome, feedback.c.reason)
            .outerjoin(feedback, feedback.c.card == cards.c.uuid)
            .where(cards.c.id.in_(firsts))
            .order_by(feedback.c.at)
        )
        last = {}
        for sent, uuid, at, outcome, reason in self.db.execute(query):
            indicator = msgspec.json.decode(sent)["indicator"]
            last[uuid] = CardResponse(uuid, at, outcome, reason, indicator)
        return list(last.values())
