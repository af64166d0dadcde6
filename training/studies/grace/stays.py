"""A dataset's GRACE-ICU cohort, with its note scores and every fixed model's risk."""

from collections.abc import Iterable, Sequence

import polars as pl
from msgspec.structs import replace

from scoring.grace.model import NEUTRAL_NOTE_SCORE
from training.datasets import Case
from training.models.nomogram import PAPER, risks
from training.studies.grace.note_scores import NoteScores
from training.tables import cohorts
from training.tables.columns import NOTE_SCORE
from training.tables.stays import authors_inputs, feature_table

_NOTE_SCORED = cohorts.Rule(
    "The note could not be read or scored", pl.col(NOTE_SCORE).is_not_null()
)


def read_table(cases: Iterable[Case]) -> pl.DataFrame:
    """Return the feature table as served, with the inputs as the authors define them too."""
    return feature_table(replace(c, outside=c.outside | authors_inputs(c.chart)) for c in cases)


def scored_cohort(
    whole: pl.DataFrame, rules: Sequence[cohorts.Rule], notes: NoteScores
) -> cohorts.Cohort:
    """Return the cohort with its note scores, and the published model's two risks."""
    table, flow = cohorts.select(whole, rules)
    table, (_, failed) = cohorts.select(table.hstack(notes.scores(table)), [_NOTE_SCORED])
    without_note = table.with_columns(pl.lit(NEUTRAL_NOTE_SCORE).alias(NOTE_SCORE))
    table = table.with_columns(grace_icu=risks(PAPER, table), structured=risks(PAPER, without_note))
    return cohorts.Cohort(table, [*flow, failed] if failed.excluded else flow)
