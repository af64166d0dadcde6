"""What a risk is: all that the rest of the service needs to know in order to serve one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from scoring.assessment import Assessment, Cause, NoteScore, RiskScore, Unscored
from scoring.chart import NOT_SEEN, ONLY_IN_NOTE, Chart, Stay, Unread
from scoring.doubt import Alternatives
from scoring.features import Features
from scoring.wording.text import RiskText, unseen


class Outcome(NamedTuple):
    """How a stay ended. None is unknown."""

    died_in_hospital: bool | None
    died_in_icu: bool | None
    icu_days: float | None


class ChartedDay(NamedTuple):
    """What a model is given."""

    chart: Chart
    features: Features
    alternatives: Sequence[Alternatives]
    """The features as the rows in doubt might make them, for `with_doubt`."""
    score_note: Callable[[], NoteScore | Unscored]
    """It runs the note model, so it is called only once a number is sure to follow."""


class RiskModel(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def calibrated(self) -> bool: ...

    def exclusion(self, stay: Stay, day: int) -> Unscored | None:
        """Return why the model is not for this patient or this day, whatever the chart holds."""

    def estimate(self, day: ChartedDay) -> RiskScore | Unscored: ...


@dataclass(frozen=True, kw_only=True)
class Risk:
    key: str
    """Its name in an `Assessment`, JSON, CSV, settings and a model folder."""
    model: str
    """The name of its model, for people."""
    subject: str
    """As in "no mortality estimate"."""
    outcome: str
    happened: Callable[[Outcome], bool | None]
    load: Callable[[Path | None], RiskModel]
    """It takes the site's model folder, if there is one."""
    features: frozenset[str]
    """All that its models may read. A row in doubt matters only if some score reads it."""
    wording: Callable[[Any, Stay], RiskText]
    warning_level: float
    warning_setting: str
    """The name under `[cards]` by which a site changes the warning level."""
    topic: str
    """Its card's topic code. Epic takes only letters and digits, and ties overrides to it."""
    url: str | None = None
    consults: tuple[str, ...] = ()
    """What a warning card may suggest."""
    card_lasts: timedelta | None = None
    """How long after its day the card shows. With none, for the whole stay."""
    settled_after: timedelta | None = None
    """The time in ICU after which the outcome is known, so that an estimate says nothing."""

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def code(self) -> str:
        """Its code in the EHR, when it is written back."""
        return self.key.replace("_", "-")

    @property
    def file(self) -> str:
        return f"{self.key}.json"

    @property
    def title(self) -> str:
        """As in "Risk of death in hospital"."""
        first, _, rest = self.outcome.partition(" ")
        return f"Risk of {first if first.isupper() else first.lower()} {rest}"

    def score_in(self, assessment: Assessment) -> RiskScore | Unscored:
        added_since = Unscored(Cause.NOT_IN_USE, "it was not in use when this day was scored")
        return assessment.risks.get(self.key, added_since)

    def describe(self, score: RiskScore, stay: Stay, unread: Sequence[Unread] = ()) -> RiskText:
        """Return what is said beside the risk. `unread` is the assessment's.

        A row is named if it could move the risk, or is a reading of something that it uses.
        """
        text, moving = self.wording(score, stay), score.doubt.unread if score.doubt else ()
        used = [
            row
            for row in unread
            if row.why not in (NOT_SEEN, ONLY_IN_NOTE)
            and any(feature.startswith(f"{row.concept}_") for feature in self.features)
        ]
        gaps = dict.fromkeys([*unseen(moving), *text.gaps])
        return text._replace(gaps=list(gaps), unread=[*moving, *used])
