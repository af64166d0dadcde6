"""Which of a patient's code status entries applies at a given time."""

from collections.abc import Iterable
from datetime import UTC, datetime

from scoring.chart import DAY, CodeStatus, CodeStatusEntry, Stay

_UNDATED = datetime.min.replace(tzinfo=UTC)


def in_force(
    entries: Iterable[CodeStatusEntry], stay: Stay, at: datetime
) -> CodeStatusEntry | None:
    """The latest entry that has begun and not ended; of simultaneous ones, the most limiting."""

    def applies(entry: CodeStatusEntry) -> bool:
        start = entry.start or _UNDATED
        current = entry.standing or start >= stay.start - DAY
        return current and start <= at and (entry.end is None or entry.end > at)

    return max(
        filter(applies, entries),
        key=lambda entry: (entry.start or _UNDATED, list(CodeStatus).index(entry.status)),
        default=None,
    )
