"""eICU saves a whole list (of treatments, say) whenever it changes, and records no stop times."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import TypeVar

from training.datasets.database import Event

_Kind = TypeVar("_Kind")


def listed_periods(
    entries: Sequence[Event], kind_of: Callable[[str], _Kind | None]
) -> Iterator[tuple[_Kind, datetime, datetime | None]]:
    """Each kind of entry, from when it joined the list until the list was saved without it."""
    since: dict[_Kind, datetime] = {}
    for time, saved in groupby(entries, key=lambda entry: entry.time):
        listed = [kind for entry in saved if (kind := kind_of(entry.text))]
        yield from ((kind, start, time) for kind, start in since.items() if kind not in listed)
        since = {kind: since.get(kind, time) for kind in listed}
    yield from ((kind, start, None) for kind, start in since.items())
