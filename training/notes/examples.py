"""The stays that a note model can learn from."""

import numpy as np
import polars as pl

from scoring.chart import Note, Section
from scoring.errors import InputError
from scoring.notes.text import chunks, too_long
from training import cohorts
from training.evaluation.metrics import require_both_outcomes
from training.evaluation.regression import Floats
from training.grace.columns import DIED
from training.table import notes_of

STAY = ["dataset", "stay"]


def with_chunks(table: pl.DataFrame, section: Section | None = None) -> pl.DataFrame:
    """The stays with an outcome and a usable note, or with that one section of it.

    They gain the columns `chunks`, and `in_cohort` for those that GRACE-ICU's study would take.
    """

    def read(note: Note | None) -> list[str]:
        if note is None or too_long(note):
            return []
        return chunks(Note({section: note.sections.get(section, "")}) if section else note)

    cohort = cohorts.select(table, cohorts.GRACE_ICU).table
    examples = table.with_columns(
        chunks=pl.Series([read(note) for note in notes_of(table)], dtype=pl.List(pl.String)),
        in_cohort=pl.struct(STAY).is_in(cohort.select(pl.struct(STAY)).to_series().implode()),
    ).filter(pl.col("chunks").list.len() > 0, pl.col(DIED).is_not_null())
    if examples.is_empty():
        raise InputError(f"no stay has both a {section or 'note'} and a hospital outcome")
    require_both_outcomes(examples.filter("in_cohort")[DIED], "death in GRACE-ICU's cohort")
    return examples


def by_chunk(examples: pl.DataFrame) -> pl.DataFrame:
    """A row for each chunk, with its stay's `row` number and outcome."""
    rows = examples.select("chunks", DIED).with_row_index("row")
    return rows.explode("chunks", empty_as_null=False).rename({"chunks": "text"})


def stay_means(rows: pl.DataFrame, probability: Floats) -> Floats:
    """From a probability for each row of `by_chunk`, the mean for each stay."""
    stay = rows["row"].to_numpy()
    return np.asarray(np.bincount(stay, probability) / np.bincount(stay))


def counts(examples: pl.DataFrame) -> dict[str, int]:
    return {"stays": len(examples), "deaths": int(examples[DIED].sum())}
