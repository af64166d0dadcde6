"""Research databases and FHIR exports, read into `Case`s one stay at a time."""

from collections.abc import Iterator
from pathlib import Path

from scoring.errors import InputError
from training.datasets.case import Case
from training.datasets.database import open_database
from training.datasets.eicu import read_eicu

__all__ = ["Case", "read_cases"]


def read_cases(path: Path) -> Iterator[Case]:
    """Every ICU stay in a folder, whose layout is recognised by its tables."""
    with open_database(path) as database:
        if "patient" not in database.tables:
            raise InputError(f"{path} is not in a known layout")
        yield from read_eicu(database)
