"""How fresh and how complete a ward list is, in the same words on screen, paper and CSV."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from cds_service.reports.ward import WardRow
from cds_service.store.ward import CensusState
from scoring.wording import figures

MOST_CAUSES = 4
NO_CENSUS = "the scheduler has not run for this EHR"


class ListStatus(NamedTuple):
    facts: list[str]
    warnings: list[str]
    """Whole sentences, for a clinician."""
    causes: str
    """A sentence for whoever runs the service, which may quote a server or a parser."""

    def __str__(self) -> str:
        return " ".join([*map(figures.sentence, self.facts), *self.warnings, self.causes]).strip()


def list_status(
    census: CensusState | None,
    rows: Sequence[WardRow],
    now: datetime,
    *,
    outside_pilot: int = 0,
    refused: int = 0,
    unchecked: int = 0,
    outage: str = "",
) -> ListStatus:
    """The counts are of patients who are left out.

    The EHR could not be asked about the user's access to the `unchecked`.
    """
    census = census or CensusState(
        read_at=None, due_at=now, problem=NO_CENSUS, listed=0, waiting=0, unread=0, warnings=()
    )
    facts = [figures.counted(len(rows), "patient")]
    if refused:
        facts.append(f"{refused} more that the EHR does not let you see")
    if outside_pilot:
        facts.append(f"{outside_pilot} more outside the pilot")
    if census.read_at:
        read = "Census last read" if census.problem else "Census read"
        facts.append(f"{read} {figures.clock(census.read_at, now)}")
    problems = [row.bed.problem for row in rows if row.bed.problem]
    warnings = [
        *_out_of_date(census, len(problems), outage),
        *_not_listed(census, unchecked),
        *map(figures.sentence, census.warnings),
    ]
    if not (rows or warnings):
        warnings.append("Nobody is listed. If the unit is not empty, tell whoever runs icu-risk.")
    distinct = list(dict.fromkeys(filter(None, [census.problem, outage, *problems])))
    causes = "; ".join(distinct[:MOST_CAUSES])
    return ListStatus(facts, warnings, causes and f"For whoever runs icu-risk: {causes}.")


def _out_of_date(census: CensusState, behind: int, outage: str) -> list[str]:
    if not census.read_at:
        state, reasons = "is not complete", ["no census has been read"]
    else:
        state = "may be out of date"
        reasons = ["admissions and discharges are not being read"] if census.problem else []
    if outage:  # which is why the census fails, if it does
        reasons = ["the EHR is not answering"]
    if behind:
        reasons.append(f"the scores of {figures.counted(behind, 'patient')} are not being updated")
    return [f"This list {state}: {', and '.join(reasons)}."] if reasons else []


def _not_listed(census: CensusState, unchecked: int) -> list[str]:
    counts = {
        "whose record could not be read": census.unread,
        "still to be read": census.waiting,
        "for whom your access could not be checked": unchecked,
    }
    said = [f"{figures.counted(count, 'patient')} {why}" for why, count in counts.items() if count]
    return [f"Not listed: {figures.listing(said)}."] if said else []
