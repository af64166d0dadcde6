"""What a CDS client sends. Unknown fields are ignored, as later versions and vendors add them."""

from datetime import MAXYEAR, MINYEAR, datetime
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from werkzeug.exceptions import BadRequest

from cds_service.store import Feedback
from fhir_mapping.r4.decoding import without_lone_surrogates

_Message = TypeVar("_Message")
_Name = Annotated[str, Meta(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*\Z")]
_Comment = Annotated[str, Meta(max_length=10_000, pattern=r"^[^\x00]*\Z")]
_EPIC_REASON = "com.epic.cdshooks.feedback.overrideReason.reason"


class Context(Struct, rename="camel"):
    user_id: _Name
    patient_id: _Name
    encounter_id: str | None = None

    @property
    def user_is_patient_or_relative(self) -> bool:
        return not {"Patient", "RelatedPerson"}.isdisjoint(self.user_id.split("/")[:-1])


class Authorization(Struct):
    access_token: Annotated[str, Meta(pattern=r"^[\x21-\x7e]+\Z")]


class HookCall(Struct, rename="camel"):
    hook: Literal["patient-view"]
    hook_instance: _Name
    context: Context
    fhir_server: str | None = None
    fhir_authorization: Authorization | None = None
    prefetch: dict[str, Raw] | None = None


class _Coding(Struct):
    code: _Name | None = None


class _EpicReason(Struct, rename=lambda name: f"{_EPIC_REASON}{name.title()}"):
    """One of the hospital's own reasons, which Epic sends in place of one of the card's."""

    category: _Comment | None = None
    display: _Comment | None = None


class _Override(Struct, rename="camel"):
    reason: _Coding | None = None
    user_comment: _Comment | None = None
    extension: _EpicReason | None = None

    @property
    def code(self) -> str | None:
        if self.reason and self.reason.code:
            return self.reason.code
        own = self.extension
        return f"epic-{own.category} {own.display or ''}".strip() if own and own.category else None


class _Accepted(Struct):
    id: _Name


class _FeedbackItem(Struct, rename="camel"):
    card: _Name
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: Annotated[datetime, Meta(tz=True)]
    accepted_suggestions: Annotated[list[_Accepted], Meta(max_length=100)] = []
    override_reason: _Override | None = None
    override_reasons: _Override | None = None
    """Epic's spelling."""

    def __post_init__(self) -> None:
        if not MINYEAR < self.outcome_timestamp.year < MAXYEAR:  # in UTC it could overflow
            raise ValueError("`outcomeTimestamp` is out of range")

    def as_feedback(self) -> Feedback:
        override = self.override_reason or self.override_reasons or _Override()
        return Feedback(
            card=self.card,
            outcome=self.outcome,
            at=self.outcome_timestamp,
            reason=override.code,
            comment=override.user_comment,
            suggestions=tuple(suggestion.id for suggestion in self.accepted_suggestions),
        )


class FeedbackBatch(Struct):
    feedback: Annotated[list[_FeedbackItem], Meta(max_length=1000)]


def read_message(body: bytes, kind: type[_Message]) -> _Message:
    try:
        return _decode(body, kind)
    except msgspec.ValidationError as error:
        raise BadRequest(f"the request does not follow CDS Hooks: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"the request is not JSON: {error}") from None
    except RecursionError:
        raise BadRequest("the request is nested too deeply") from None


def _decode(body: bytes, kind: type[_Message]) -> _Message:
    """JSON allows half a surrogate pair, as when text is cut inside an emoji; msgspec does not."""
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError:
        return msgspec.json.decode(without_lone_surrogates(body), type=kind)
