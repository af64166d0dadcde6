"""eICU saves a whole list (of treatments, say) whenever it changes, and records no stop times."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from training.datasets.database import Event


def listed_periods(
    entries: Sequence[Event], words: str
) -> Iterator[tuple[datetime, datetime | None]]:
    """From each time that `words` joined the list until the list was saved without them."""
    start, pattern = None, re.compile(words)
    for time, saved in groupby(entries, key=lambda entry: entry.time):
        if any(pattern.search(entry.text) for entry in saved):
            start = start or time
        elif start:
            yield start, time
            start = None
    if start:
        yield start, None
