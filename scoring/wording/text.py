"""What is said beside a risk."""

from collections.abc import Sequence
from typing import NamedTuple

from scoring.assessment import Doubt
from scoring.chart import Unread, quoted
from scoring.wording.figures import span

MOST_QUOTED = 5


class RiskText(NamedTuple):
    """The words on a risk's card, on its pages, in the ward list and in the EHR."""

    model: str
    drivers: list[str]
    gaps: list[str]
    """The main inputs that were not found."""
    risk_range: tuple[float, float]
    """From the best to the worst that the gaps and the unread rows allow."""
    cautions: list[str]
    assumptions: str = ""
    not_understood: str = ""
    unread_span: str = ""
    """The range that the unread rows alone leave, unless both its ends read the same."""
    not_counted: str = ""
    """Dangerous means that the model takes for good signs."""
    averaged_out: str = ""
    """Dangerous single readings, which only move a mean in the direction that it rewards."""
    note: str = ""
    """The reason for admission that was read from the note."""

    @property
    def remarks(self) -> dict[str, str]:
        """What there is to say, by its heading, with the gravest first."""
        headed = {
            "Not understood": self.not_understood,
            "Not counted": self.not_counted,
            "Averaged out": self.averaged_out,
            "Admission note": self.note and f"{self.note}.",
            "Not found": self.assumptions,
        }
        return {heading: said for heading, said in headed.items() if said}

    @property
    def warnings(self) -> list[str]:
        """The remarks by which the figure may be too low. Nothing beside them may reassure."""
        return list(filter(None, [self.not_understood, self.not_counted, self.averaged_out]))

    @property
    def caveats(self) -> list[str]:
        """The remarks and the cautions, as plain sentences."""
        return [*(f"{heading}: {said}" for heading, said in self.remarks.items()), *self.cautions]


def quoted_briefly(rows: Sequence[Unread]) -> str:
    """Quote the first few wordings. A flowsheet can hold hundreds."""
    distinct = list({(row.concept, row.text): row for row in rows}.values())
    more = len(distinct) - MOST_QUOTED
    return quoted(distinct[:MOST_QUOTED]) + (f"; and {more} more" if more > 0 else "")


def with_unread(text: RiskText, doubt: Doubt | None, unread: Sequence[Unread]) -> RiskText:
    """Name the unread rows, those that could move this risk first, and the range they leave."""
    if not (listed := quoted_briefly([*(doubt.unread if doubt else ()), *unread])):
        return text
    if reach := doubt and span(text.risk_range):
        said = f"{listed}. Depending on what was meant, the risk would be {reach}."
        return text._replace(not_understood=said, unread_span=reach)
    return text._replace(not_understood=f"{listed}. The estimate rests on the other entries.")
