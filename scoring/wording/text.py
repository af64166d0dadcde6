"""What is said beside a risk."""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from scoring.assessment import Estimation, SeverityScore, Unscored
from scoring.chart import NOT_SEEN, ONLY_IN_NOTE, Unread, quoted
from scoring.wording.figures import listing, span

MOST_QUOTED, MOST_DRIVERS = 5, 3
SMALLEST_ODDS_RATIO = 1.3
NOT_UNDERSTOOD, NOTE_ALONE, NOT_FOUND = "Not understood", "Only in the note", "Not found"
EXTENSION = "Less well tested after day 1."
JUDGEMENT = "Supports, and does not replace, clinical judgement."
NOT_CALIBRATED = "Not calibrated for this hospital."
NO_DRIVERS = "No single finding raises the risk much."
HOW_ESTIMATED = {
    Estimation.CANNOT_SPEAK: ("verbal part estimated", "the patient could not speak"),
    Estimation.NO_VERBAL_PART: ("verbal part estimated", "none was charted"),
    Estimation.CARRIED_FORWARD: ("part carried forward",),
    None: ("estimated",),
}
"""What was done and, where that is not plain, why."""
_UNSEEN = {"airway": "ventilation record", "vasopressor": "infusion record"}


class Remark(NamedTuple):
    heading: str
    said: str

    def __str__(self) -> str:
        return f"{self.heading}: {self.said}"


class RiskText(NamedTuple):
    """The facts that a risk's card, its pages, the ward list and the EHR put into words."""

    model: str
    drivers: list[str]
    risk_range: tuple[float, float]
    """From the best to the worst that the unread rows, and perhaps the gaps, allow."""
    gaps: Sequence[str] = ()
    """The inputs that were not found, with those that could matter most first."""
    note: str = ""
    """A sentence on what was read from the admission note, unless a driver says it."""
    range_covers_gaps: bool = False
    cautions: Sequence[str] = ()
    unread: Sequence[Unread] = ()
    """The rows in doubt that are about this risk's inputs."""
    dangerous_means: Sequence[str] = ()
    """Vital signs whose mean is dangerous, and which the model takes for good signs."""
    dangerous_readings: Sequence[str] = ()
    """Likewise single readings, beside a mean that is safe."""

    def underrated(self, readings: bool = True) -> list[Remark]:
        """Return what makes the figure too low, leaving out single readings if asked."""
        found = {
            "May be much higher": self.dangerous_means,
            "May be higher": self.dangerous_readings if readings else (),
        }
        return [
            Remark(heading, f"the estimate misses the danger of {listing(signs)}.")
            for heading, signs in found.items()
            if signs
        ]

    def not_found(self, most: int | None = None) -> list[Remark]:
        names = [*self.gaps[:most], *_more(self.gaps, most)]
        return [Remark(NOT_FOUND, f"{listing(names)}.")] if names else []

    @property
    def caveats(self) -> list[str]:
        """All that qualifies the figure, as plain sentences, with the gravest first."""
        remarks = [*unread_remarks(self.unread), *self.underrated(), *self.not_found()]
        reach = span(self.risk_range)
        return [
            *map(str, remarks),
            *([f"The risk could be {reach}."] if reach else ()),
            *self.cautions,
        ]


def worth_naming(log_odds: Mapping[str, float]) -> list[str]:
    """Return the first few drivers that raise the odds by enough to change someone's mind."""
    large = [name for name, added in log_odds.items() if added >= log(SMALLEST_ODDS_RATIO)]
    return large[:MOST_DRIVERS]


def points(score: SeverityScore | Unscored) -> str:
    """Return a severity score or, where rows in doubt leave one, its range."""
    if isinstance(score, Unscored):
        return "none"
    doubt = score.doubt
    return f"{doubt.low:g} to {doubt.high:g}" if doubt else str(score.points)


def unread_remarks(rows: Sequence[Unread], most: int = MOST_QUOTED) -> list[Remark]:
    """Quote the rows that were not understood, and the treatments that only the note states."""
    unclear = [row for row in rows if row.why not in (NOT_SEEN, ONLY_IN_NOTE)]
    stated = [f'"{row.text}"' for row in rows if row.why == ONLY_IN_NOTE]
    said = {
        NOT_UNDERSTOOD: quoted_briefly(unclear, most),
        NOTE_ALONE: stated and f"{listing(stated)}, so not counted",
    }
    return [Remark(heading, f"{words}.") for heading, words in said.items() if words]


def unseen(rows: Sequence[Unread]) -> list[str]:
    """Name the kinds of entry of which the chart has none, so that "none given" is unconfirmed."""
    return [_UNSEEN.get(row.concept, row.concept) for row in rows if row.why == NOT_SEEN]


def quoted_briefly(rows: Sequence[Unread], most: int = MOST_QUOTED) -> str:
    """Quote the first few wordings. A flowsheet can hold hundreds."""
    distinct = list({(row.concept, row.text): row for row in rows}.values())
    return "; and ".join([quoted(distinct[:most]), *_more(distinct, most)])


def _more(items: Sequence[object], most: int | None) -> list[str]:
    return [f"{len(items) - most} more"] if most and len(items) > most else []
