"""The reference that `doctor` sets a site against: each input's coverage and typical values."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import msgspec

from scoring.eligibility import exclusion_reason
from scoring.errors import InputError
from scoring.feeds.check import InputSummary
from scoring.feeds.inputs import INPUTS, Seen, inputs_in, values_of
from training.datasets import read_cases

FEWEST_STAYS = 20
"""With fewer, a percentile would be one patient's value."""


def write_reference(folders: Iterable[Path], path: Path) -> None:
    """Pool day 1 of adults' stays, for each input among the hospitals that record it at all."""
    hospitals: defaultdict[tuple[str, str], list[dict[str, Seen]]] = defaultdict(list)
    for case in chain.from_iterable(map(read_cases, folders)):
        if not exclusion_reason(case.chart):
            hospitals[case.dataset, case.hospital].append(inputs_in(case.chart))
    pooled: defaultdict[str, list[float | None]] = defaultdict(list)
    for stays in hospitals.values():
        for key in set[str]().union(*stays):
            pooled[key] += (value and round(value, 1) for value in values_of(key, stays))
    summaries = {key: InputSummary.of(pooled[key]) for key in INPUTS}
    lines = [
        f'  "{key}": {msgspec.json.encode(summary).decode()}'
        for key, summary in summaries.items()
        if summary.found >= FEWEST_STAYS
    ]
    if not lines:
        raise InputError(f"the data has no input for as many as {FEWEST_STAYS} stays")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
