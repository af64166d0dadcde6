"""Whether a number may be shown, and with what range.

Cards, pages, the ward list, the family view and write-back all call `what_to_show`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from msgspec.structs import replace

from cds_service.settings.cards import CardSettings
from scoring.assessment import Assessment, Cause, RiskScore, Unscored
from scoring.chart import Stay
from scoring.risks import RISKS, Risk
from scoring.wording.figures import reaches, span
from scoring.wording.text import RiskText

_OUTSIDE_PILOT = Unscored(Cause.NOT_IN_USE, "not part of this hospital's pilot")


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A risk's latest number, and how it may be shown."""

    risk: Risk
    day: int
    score: RiskScore
    text: RiskText
    warning_level: float
    course: dict[int, RiskScore | Unscored]
    """The result of each day that the model covers, in order. Those after `day` have no number."""
    comfort_care: bool
    is_lapsed: bool
    """The time for its card has passed."""
    is_settled: bool
    """The outcome is known by now, so it is only for looking back."""

    @property
    def span(self) -> str:
        """The range that gaps and doubts leave, or nothing if both its ends read the same."""
        return span(self.text.risk_range)

    @property
    def crosses_warning(self) -> bool:
        """The range then stands in the first line, and is all that is written back."""
        low, high = self.text.risk_range
        return reaches(high, self.warning_level) and not reaches(low, self.warning_level)

    @property
    def is_high(self) -> bool:
        guides_care = not (self.comfort_care or self.is_lapsed)
        return guides_care and reaches(self.score.risk, self.warning_level)

    @property
    def suits_a_family(self) -> bool:
        """A family is shown no figure that is uncertain, or that a later day may have overtaken."""
        uncertain = self.score.doubt or self.crosses_warning or self.text.not_counted
        overtaken = self.is_lapsed or self.day < max(self.course)
        return not (uncertain or overtaken or self.comfort_care)


@dataclass(frozen=True)
class Shown:
    days: list[Assessment]
    """In order, with no trace of the numbers that are withheld."""
    risks: dict[Risk, Estimate | Unscored]
    """Those that this user may see."""
    on_cards: dict[Risk, Estimate | Unscored]
    """Those of them for which a card is due."""
    comfort_care: bool

    @property
    def estimates(self) -> dict[Risk, Estimate]:
        return {risk: each for risk, each in self.risks.items() if isinstance(each, Estimate)}


def what_to_show(
    days: Sequence[Assessment],
    settings: CardSettings,
    now: datetime,
    *,
    risks: Collection[Risk] = RISKS,
    stay: Stay | None = None,
    comfort_care: bool = False,
    unread_code_status: str | None = None,
) -> Shown:
    """Decide what is shown of one stay, given an assessment for each of one or more of its days.

    `risks` are those that the mode and the pilot allow. `stay`, `comfort_care` and
    `unread_code_status` (a reason) are as last read, which may be later than the assessments.
    """
    days = [_restricted(each, risks) for each in sorted(days, key=lambda each: each.day)]
    if unread_code_status:
        why = Unscored(Cause.UNREAD_CODE_STATUS, unread_code_status)
        days = [each.withheld(why) for each in days]
    stay = stay or days[-1].stay
    results = {risk: _latest(risk, days, stay, settings, now, comfort_care) for risk in risks}
    on_cards = {
        risk: result
        for risk, result in results.items()
        if not (comfort_care or _is_lapsed(risk, stay, now))
    }
    return Shown(days, results, on_cards, comfort_care)


def _restricted(assessment: Assessment, risks: Collection[Risk]) -> Assessment:
    allowed = {risk.key: risk.score_in(assessment) for risk in risks}
    return replace(assessment, risks=dict.fromkeys(assessment.risks, _OUTSIDE_PILOT) | allowed)


def _latest(
    risk: Risk,
    days: list[Assessment],
    stay: Stay,
    settings: CardSettings,
    now: datetime,
    comfort_care: bool,
) -> Estimate | Unscored:
    """Return the last number or, with none, the last reason."""
    covered = [each for each in days if _covers(risk.score_in(each))] or days[:1]
    for assessment in reversed(covered):
        if isinstance(score := risk.score_in(assessment), RiskScore):
            in_icu = min(stay.end or now, now) - stay.start
            return Estimate(
                risk=risk,
                day=assessment.day,
                score=score,
                text=risk.describe(score, assessment.stay, assessment.unread),
                warning_level=settings.warning_level(risk),
                course={each.day: risk.score_in(each) for each in covered},
                comfort_care=comfort_care,
                is_lapsed=_is_lapsed(risk, stay, now),
                is_settled=risk.settled_after is not None and in_icu > risk.settled_after,
            )
    return cast(Unscored, risk.score_in(covered[-1]))


def _covers(score: RiskScore | Unscored) -> bool:
    return not (isinstance(score, Unscored) and score.cause is Cause.DAY_NOT_COVERED)


def _is_lapsed(risk: Risk, stay: Stay, now: datetime) -> bool:
    """A finished stay gets cards only in a sandbox of historic patients, which wants them all."""
    is_over = stay.end is not None and stay.end <= now
    return risk.card_lasts is not None and now > stay.due + risk.card_lasts and not is_over
