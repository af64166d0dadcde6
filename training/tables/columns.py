"""The columns that GRACE-ICU is fitted and measured on."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from scoring.grace.model import AXES
from training.stats.regression import Floats

DIED = "died_in_hospital"
NOTE_SCORE, NOTE_PROBABILITY = "grace_note_score", "note_probability"
STRUCTURED = tuple(name for name in AXES if name != "note_score")


def deaths(table: pl.DataFrame) -> Floats:
    return table[DIED].cast(pl.Float64).to_numpy()


def inputs(table: pl.DataFrame, names: Iterable[str] = AXES) -> Floats:
    """A column for each of the nomogram's inputs that is named."""
    return np.asarray(table.select(f"grace_{name}" for name in names).to_numpy(), dtype=float)


def admitted(table: pl.DataFrame) -> list[str]:
    """Return the first and last day of admission, or the years where the data hides the days."""
    known = table["admitted" if table["admitted"].count() else "year"].drop_nulls()
    return [str(known.min()), str(known.max())] if len(known) else []
