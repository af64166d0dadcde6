"""Whether a number may be shown, and with what range.

Cards, pages, the ward list, the family view and write-back all call `what_to_show`.
"""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import cast

from msgspec.structs import replace

from cds_service.settings.cards import CardSettings
from scoring.assessment import Assessment, Cause, RiskScore, SeverityScore, Unscored
from scoring.chart import Stay
from scoring.feeds.inputs import READ_BY_SOFA
from scoring.feeds.watch import FeedBreak, problem_of
from scoring.risks import RISKS, Risk
from scoring.wording.figures import in_hundred, percent, reaches, span
from scoring.wording.text import Remark, RiskText

CHANGE_THAT_MATTERS = 0.10
"""Two risks that are closer than this, on one side of the warning level, mean the same."""
_FAULTY = "may be wrong, as EHR data is faulty"
_OUTSIDE_PILOT = Unscored(Cause.NOT_IN_USE, "not part of this hospital's pilot")
_SETTLED = Unscored(Cause.DAY_NOT_COVERED, "the outcome is already known")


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
    latest_day: int
    """The stay's latest day that was read, whether or not the model covers it."""
    first: "Estimate | None"
    """Day 1's estimate, if this is a later one."""
    comfort_care: bool
    is_lapsed: bool
    """The time for its card has passed."""
    is_settled: bool
    """The outcome is known by now, so it is only for looking back."""
    feed_breaks: Sequence[FeedBreak] = ()
    """Those that may have taken one of its inputs from this day's chart."""

    @property
    def broken_feed(self) -> FeedBreak | None:
        """A break in a main input. The figure is then qualified, and is not kept in the EHR."""
        return next((each for each in self.feed_breaks if each.input.is_main), None)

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
    def is_wide(self) -> bool:
        """Its gaps could change a decision."""
        low, high = self.text.risk_range
        return self.crosses_warning or high - low >= CHANGE_THAT_MATTERS

    @property
    def figure(self) -> str:
        """For where there is no room to qualify it: the percentage, or the range in its place."""
        return self.span if self.crosses_warning else percent(self.score.risk)

    @property
    def qualifier(self) -> str:
        """What must be said in the same breath as the percentage, if anything."""
        if self.broken_feed:
            return _FAULTY
        low, high = map(percent, self.text.risk_range)
        reach = f"as high as {high}" if low == percent(self.score.risk) else self.span
        if self.text.dangerous_means:
            could = f"could be {reach}, or " if self.crosses_warning else "may be "
            return f"{could}much higher"
        return f"could be {reach}" if self.crosses_warning else ""

    @property
    def since_day_one(self) -> str:
        """As in "up from 18% on day 1". No direction is given for a figure that is in doubt."""
        if not (first := self.first):
            return ""
        change = in_hundred(self.score.risk) - in_hundred(first.score.risk)
        if self.qualifier or first.qualifier or not change:
            return f"day 1: {first.figure}"
        return f"{'up' if change > 0 else 'down'} from {first.figure} on day 1"

    @property
    def not_updated(self) -> list[Remark]:
        """Why the latest day has no number of its own."""
        last, result = max(self.course.items(), key=itemgetter(0))
        if isinstance(result, Unscored):
            return [Remark(f"No estimate for day {last}", f"{result.reason}.")]
        if self.day < self.latest_day and self.risk.settled_after is None:
            said = f"day {self.latest_day} has ended, and no estimate is made that late in a stay."
            return [Remark("Not updated", said)]
        return []

    @property
    def why_not_for_a_family(self) -> str | None:
        """A family is shown no figure that is uncertain, or that a later day may have overtaken."""
        if self.comfort_care:
            return "comfort measures are on record"
        if self.is_lapsed or self.day < self.latest_day:
            return f"the last estimate is for day {self.day}, and the patient may have changed"
        if self.text.dangerous_means:
            return "the estimate misses a dangerous vital sign, and may be too low"
        if self.score.doubt or self.crosses_warning or self.broken_feed:
            return "something in the chart is missing or unclear, so the estimate is in doubt"
        return None


@dataclass(frozen=True)
class Shown:
    days: list[Assessment]
    """In order, with no trace of the numbers that are withheld."""
    risks: dict[Risk, Estimate | Unscored]
    """Those that this user may see."""
    on_cards: dict[Risk, Estimate | Unscored]
    """Those of them for which a card is due."""
    comfort_care: bool
    feed_breaks: Sequence[FeedBreak]

    @property
    def estimates(self) -> dict[Risk, Estimate]:
        return {risk: each for risk, each in self.risks.items() if isinstance(each, Estimate)}

    @property
    def latest_sofa(self) -> tuple[int, SeverityScore | Unscored]:
        """The last day that has a SOFA, and that SOFA. With none, the last day and its reason."""
        scored = [each for each in self.days if isinstance(each.sofa, SeverityScore)]
        last = (scored or self.days)[-1]
        return last.day, last.sofa

    def sofa_qualifier(self, day: int) -> str:
        """Return what must be said with a day's SOFA, if a feed that it reads was broken."""
        window = self.days[-1].stay.window(day)
        breaks = (each for each in self.feed_breaks if each.key in READ_BY_SOFA)
        return _FAULTY if any(each.affects(window) for each in breaks) else ""


def what_to_show(
    days: Sequence[Assessment],
    settings: CardSettings,
    now: datetime,
    *,
    risks: Collection[Risk] = RISKS,
    stay: Stay | None = None,
    comfort_care: bool = False,
    unread_code_status: str | None = None,
    feed_breaks: Sequence[FeedBreak] = (),
    drop_settled: bool = False,
) -> Shown:
    """Decide what is shown of one stay, given an assessment for each of one or more of its days.

    `risks` are those that the mode and the pilot allow. `stay`, `comfort_care` and
    `unread_code_status` (a reason) are as last read, which may be later than the assessments.
    `drop_settled` is for a list of present risks, which has no place for one that is settled.
    """
    days = [_restricted(each, risks) for each in sorted(days, key=lambda each: each.day)]
    if unread_code_status:
        why = Unscored(Cause.UNREAD_CODE_STATUS, unread_code_status)
        days = [each.withheld(why) for each in days]
    stay = stay or days[-1].stay
    settled = {risk.key: _SETTLED for risk in risks if _is_settled(risk, stay, now)}
    if drop_settled and settled:
        days = [replace(each, risks=each.risks | settled) for each in days]
    results = {risk: _latest(risk, days, stay, settings, now, comfort_care) for risk in risks}
    for risk, result in results.items():
        if isinstance(result, Estimate) and feed_breaks:
            results[risk] = _with_breaks(result, stay, feed_breaks)
    on_cards = {
        risk: result
        for risk, result in results.items()
        if not (comfort_care or _is_lapsed(risk, stay, now))
    }
    return Shown(days, results, on_cards, comfort_care, feed_breaks)


def _with_breaks(estimate: Estimate, stay: Stay, breaks: Sequence[FeedBreak]) -> Estimate:
    day = stay.window(estimate.day)
    found = [each for each in breaks if each.affects(day) and each.input.is_read_by(estimate.risk)]
    cautions = [*([f"{problem_of(found)}."] if found else []), *estimate.text.cautions]
    return dataclasses.replace(
        estimate,
        feed_breaks=found,
        text=estimate.text._replace(cautions=cautions),
        first=estimate.first and _with_breaks(estimate.first, stay, breaks),
    )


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
            first = None
            if assessment.day > 1 and days[0].day == 1:
                first = _latest(risk, days[:1], stay, settings, now, comfort_care)
            return Estimate(
                risk=risk,
                day=assessment.day,
                score=score,
                text=risk.describe(score, assessment.stay, assessment.unread),
                warning_level=settings.warning_level(risk),
                course={each.day: risk.score_in(each) for each in covered},
                latest_day=days[-1].day,
                first=first if isinstance(first, Estimate) else None,
                comfort_care=comfort_care,
                is_lapsed=_is_lapsed(risk, stay, now),
                is_settled=_is_settled(risk, stay, now),
            )
    return cast(Unscored, risk.score_in(covered[-1]))


def _covers(score: RiskScore | Unscored) -> bool:
    return not (isinstance(score, Unscored) and score.cause is Cause.DAY_NOT_COVERED)


def _is_settled(risk: Risk, stay: Stay, now: datetime) -> bool:
    in_icu = min(stay.end or now, now) - stay.start
    return risk.settled_after is not None and in_icu > risk.settled_after


def _is_lapsed(risk: Risk, stay: Stay, now: datetime) -> bool:
    """A finished stay gets cards only in a sandbox of historic patients, which wants them all."""
    is_over = stay.end is not None and stay.end <= now
    return risk.card_lasts is not None and now > stay.due + risk.card_lasts and not is_over
