"""The stays that a note model can learn from."""

import numpy as np
import polars as pl

from scoring.chart import Note, Section
from scoring.errors import InputError
from scoring.notes.text import chunks, too_long
from training.stats.metrics import require_both_outcomes
from training.stats.regression import Floats
from training.tables import cohorts
from training.tables.columns import DIED
from training.tables.stays import notes_of

STAY = ["dataset", "stay"]
OUTCOME_WORDS = (
    *("expired", "deceased", "died", "dead", "death", "passed away", "pronounced", "autopsy"),
    *("postmortem", "morgue", "discharge", "discharged"),
)
FEWEST_LEAKS, LEAK_RATIO = 5, 4


def with_chunks(table: pl.DataFrame) -> pl.DataFrame:
    """The stays with an outcome and a usable note.

    They gain the columns `chunks`, and `in_cohort` for those that GRACE-ICU's study would take.
    """

    def read(note: Note | None) -> list[str]:
        return [] if note is None or too_long(note) else chunks(note)

    cohort = cohorts.select(table, cohorts.GRACE_ICU).table
    examples = table.with_columns(
        chunks=pl.Series([read(note) for note in notes_of(table)], dtype=pl.List(pl.String)),
        in_cohort=pl.struct(STAY).is_in(cohort.select(pl.struct(STAY)).to_series().implode()),
    ).filter(pl.col("chunks").list.len() > 0, pl.col(DIED).is_not_null())
    if examples.is_empty():
        raise InputError("no stay has both a note and a hospital outcome")
    require_both_outcomes(examples.filter("in_cohort")[DIED], "death in GRACE-ICU's cohort")
    refuse_leakage(examples)
    return examples


def with_only(examples: pl.DataFrame, section: Section) -> pl.DataFrame:
    """The examples that have this section, with the chunks of it alone."""
    texts = examples["note"].struct.field(section.value)
    alone = [chunks(Note({section: text or ""})) for text in texts]
    examples = examples.with_columns(chunks=pl.Series(alone, dtype=pl.List(pl.String)))
    return examples.filter(pl.col("chunks").list.len() > 0)


def refuse_leakage(examples: pl.DataFrame) -> None:
    """Raise `InputError` if a word that tells the outcome is far commoner with one outcome."""
    text = pl.col("chunks").list.join(" ")
    for word in OUTCOME_WORDS:
        has_word = examples.select(text.str.contains(rf"\b{word}\b")).to_series()
        died, survived = has_word.filter(examples[DIED]), has_word.filter(~examples[DIED])
        rarer, commoner = sorted((died, survived), key=_share)
        if commoner.sum() >= FEWEST_LEAKS and _share(commoner) > LEAK_RATIO * _share(rarer) + 0.02:
            raise InputError(
                f'the notes give away the outcome: "{word}" is in {_share(died):.0%} of those of '
                f"patients who died, and {_share(survived):.0%} of the others. Remove what was "
                "written after ICU day 1"
            )


def _share(flags: pl.Series) -> float:
    return float(flags.to_numpy().mean())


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
