"""The datasets that a command is given, as feature tables by name."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import polars as pl

from fhir_mapping.site import Site
from scoring.errors import InputError
from training import datasets
from training.reports.progress import progress
from training.tables.stays import feature_table


def read_sources(
    paths: Sequence[Path],
    site: Site,
    tabulate: Callable[[Iterable[datasets.Case]], pl.DataFrame] = feature_table,
) -> dict[str, pl.DataFrame]:
    """A name is the last part of a path, so that a report shows nothing else of the machine."""
    named = {path.resolve().name: path for path in paths}
    if len(named) < len(paths):
        raise InputError("two datasets have the same name, by which the report tells them apart")
    return {
        name: tabulate(progress(datasets.read_cases(path, site), f"Reading {name}"))
        for name, path in named.items()
    }


def read_pooled(paths: Sequence[Path], site: Site) -> pl.DataFrame:
    return pl.concat(read_sources(paths, site).values(), how="diagonal")
