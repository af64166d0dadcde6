"""The result for one ICU day: each score, or the reason that there is none.

These are stored as JSON, so a field or a tag cannot be renamed without a migration.
The numerous ones have `gc=False`: they hold no cycle, and a ward list loads thousands.
"""

from enum import StrEnum, auto
from typing import ClassVar, Self, cast

from msgspec import Struct
from msgspec.structs import replace

from scoring.chart import Stay, Unread


class Basis(StrEnum):
    """How a value is known."""

    MEASURED = "measured"
    ESTIMATED = "estimated"
    """Worked out from related measurements, like the GCS of an intubated patient."""
    ASSUMED = "assumed"
    """Not found, so a default is imputed."""
    EXPECTED = "expected"
    """The site does not supply its source, so a cohort's average is used."""
    UNREAD = "unread"
    """A row that could not be read may change it. The value is that of the readable rows."""
    ENTERED = "entered"
    """Typed in to try a change. Never part of a charted result."""

    @property
    def assumed(self) -> bool:
        return self in (Basis.ASSUMED, Basis.EXPECTED, Basis.UNREAD)


class Estimation(StrEnum):
    """Why a scale's total is estimated."""

    CANNOT_SPEAK = "cannot-speak"
    NO_VERBAL_PART = "no-verbal-part"
    CARRIED_FORWARD = "carried-forward"


class Feature(Struct, frozen=True, gc=False):
    value: float
    basis: Basis = Basis.MEASURED
    evidence: tuple[str, ...] = ()
    method: str = ""
    """How an estimated value was reached, as a clause."""
    estimation: Estimation | None = None


class Status(StrEnum):
    SCORED = "scored"
    TOO_EARLY = "too-early"
    INELIGIBLE = "ineligible"
    INSUFFICIENT_DATA = "insufficient-data"
    UNAVAILABLE = "unavailable"


class Cause(StrEnum):
    """Why there is no number. Code goes by this, and never by the wording of a reason."""

    LEFT_ON_DAY_ONE = auto()
    CHILD = auto()
    UNDER_65 = auto()
    ELECTIVE = auto()
    READMISSION = auto()
    DAY_NOT_COVERED = auto()
    """The score is not made for this day of the stay."""
    NOT_IN_USE = auto()
    """A pilot leaves the risk out, or it was added after the assessment was stored."""
    WITHDRAWN = auto()
    DAY_NOT_OVER = auto()
    EXPORTED_EARLY = auto()
    MISSING_DATA = auto()
    UNREAD_INPUT = auto()
    UNREAD_CODE_STATUS = auto()
    READ_FAILED = auto()
    NOTE_FAILED = auto()
    NOTE_MODEL_NOT_LOADED = auto()


_STATUS_OF = {
    Cause.DAY_NOT_OVER: Status.TOO_EARLY,
    Cause.EXPORTED_EARLY: Status.TOO_EARLY,
    Cause.MISSING_DATA: Status.INSUFFICIENT_DATA,
    Cause.UNREAD_INPUT: Status.INSUFFICIENT_DATA,
    Cause.UNREAD_CODE_STATUS: Status.INSUFFICIENT_DATA,
    Cause.READ_FAILED: Status.UNAVAILABLE,
    Cause.NOTE_FAILED: Status.UNAVAILABLE,
    Cause.NOTE_MODEL_NOT_LOADED: Status.UNAVAILABLE,
}


class Unscored(Struct, frozen=True, tag="Unscored"):
    """No number. `reason` is a clause in lower case, fit to follow a colon."""

    cause: Cause
    reason: str

    @property
    def status(self) -> Status:
        return _STATUS_OF.get(self.cause, Status.INELIGIBLE)


class Doubt(Struct, frozen=True):
    """What unread rows leave open: the score (a risk, or points) is from `low` to `high`."""

    unread: tuple[Unread, ...]
    """The rows that could move this score."""
    low: float
    high: float


class Scored(Struct, frozen=True, kw_only=True, gc=False):
    status: ClassVar[Status] = Status.SCORED
    doubt: Doubt | None = None


class RiskScore(Scored, frozen=True, kw_only=True, tag="RiskScore"):
    risk: float
    calibrated: bool
    """At the site that served it."""


class NoteModelKind(StrEnum):
    GRACE_ICU = "grace-icu"
    SITE = "site"
    STARTER = "starter"
    NONE = "none"


class NoteScore(Struct, frozen=True):
    """A note as GRACE-ICU takes it: `score` is on the nomogram's axis of 0 to 10."""

    stored_as: ClassVar[str] = "NoteScore"

    model: NoteModelKind
    score: float
    probability: float | None = None
    evidence: tuple[str, ...] = ()
    remark: str | None = None
    """With no model, why: the chart has no note, or the service has no note model."""
    is_off: bool = False
    """The site scores without notes, so this one's absence is no gap in the chart."""
    reason: str | None = None
    """The key of the reason for ICU admission that was read from the note."""
    reason_label: str | None = None
    sentence: str | None = None
    """The words of the note that gave that reason."""


class GraceInput(Feature, frozen=True, kw_only=True):
    points: float
    excess_points: float
    """Points above the reference patient's, by which drivers are ranked."""
    possible: tuple[float, float] | None = None
    """The lowest and highest value that unread rows allow, if its basis is `UNREAD`."""


class GraceScore(RiskScore, frozen=True, kw_only=True, tag="GraceScore"):
    points: float
    structured_risk: float
    note: NoteScore
    inputs: dict[str, GraceInput]
    drivers: tuple[str, ...]
    """The inputs that raise the risk, largest first. None is normal or assumed."""
    risk_range: tuple[float, float]
    """The risk if every assumed or unread input were at its best, and at its worst."""
    vitals: dict[str, float] = {}
    """Each vital sign's mean as used, and its lowest and highest reading, by feature name."""


class Contribution(Struct, frozen=True, gc=False):
    """One clinical quantity's share of the pLOS estimate."""

    label: str
    finding: str
    """Its value with the unit, in words for a clinician, or that it was not found."""
    log_odds: float
    measured: bool
    features: tuple[str, ...] = ()
    """The features that it reads."""


class PlosScore(RiskScore, frozen=True, kw_only=True, tag="PlosScore"):
    """logit(risk) is `baseline_log_odds` plus every contribution."""

    baseline_log_odds: float
    contributions: tuple[Contribution, ...]
    drivers: tuple[Contribution, ...]
    """The contributions that raise the risk, largest first. None is normal or assumed."""
    missing: tuple[str, ...]
    """Labels of the main inputs that were not found."""


class SeverityScore(Scored, frozen=True, kw_only=True, tag="SeverityScore"):
    """SAPS II or SOFA. A part that was not measured is None and scores 0."""

    points: int
    parts: dict[str, int | None]
    features: dict[str, tuple[str, ...]] = {}
    """The features that each part reads."""

    @property
    def unmeasured(self) -> list[str]:
        return [part for part, points in self.parts.items() if points is None]


class Assessment(Struct, frozen=True, kw_only=True):
    stay: Stay
    day: int = 1
    risks: dict[str, GraceScore | PlosScore | RiskScore | Unscored]
    """By the key of each risk that was registered when it was made."""
    saps_ii: SeverityScore | Unscored
    sofa: SeverityScore | Unscored
    models: dict[str, str]
    """The version of each risk's model, and of the `note` model."""
    unread: tuple[Unread, ...] = ()
    dropped: tuple[Unread, ...] = ()
    comfort_care: bool = False
    """As the chart had it when this was made. The numbers should then guide no care."""

    @property
    def grace_icu(self) -> GraceScore | Unscored:
        return cast(GraceScore | Unscored, self.risks["grace_icu"])

    @property
    def plos(self) -> PlosScore | Unscored:
        return cast(PlosScore | Unscored, self.risks["plos"])

    @property
    def scores(self) -> dict[str, RiskScore | SeverityScore | Unscored]:
        """The risks and the severity scores, by their names in JSON."""
        return {**self.risks, "saps_ii": self.saps_ii, "sofa": self.sofa}

    def withheld(self, why: Unscored) -> Self:
        """Return the assessment with no number in it. An ineligible score keeps its own reason."""

        def instead(score: RiskScore | SeverityScore | Unscored) -> Unscored:
            is_outside = isinstance(score, Unscored) and score.status is Status.INELIGIBLE
            return cast(Unscored, score) if is_outside else why

        risks = {key: instead(score) for key, score in self.risks.items()}
        return replace(self, risks=risks, saps_ii=instead(self.saps_ii), sofa=instead(self.sofa))

    def reasons(self, status: Status) -> list[str]:
        """Return why the scores with this status have no number."""
        unscored = (score for score in self.scores.values() if isinstance(score, Unscored))
        return [score.reason for score in unscored if score.status is status]

    @property
    def is_complete(self) -> bool:
        """No score is `unavailable`, so trying again would change nothing."""
        return not self.reasons(Status.UNAVAILABLE)
