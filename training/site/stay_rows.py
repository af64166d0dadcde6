"""The file of `evaluate --stays`, from which each figure of the report can be worked out again."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from scoring.grace.model import AXES
from scoring.risks import RISKS
from training.reports.subgroups import BANDS, NAMED
from training.site.sample import DIED_IN_ICU, Sample
from training.site.targets import TARGETS
from training.tables.stays import with_features

_POINTS = ("saps_ii", "authors_gcs", "authors_charlson")
_INPUTS = {name: f"grace_{name}" for name in AXES if name not in BANDS}


def stay_rows(sample: Sample, others: Sequence[str]) -> pl.DataFrame:
    """Return a row for each stay and day. `others` are the columns of further models' risks."""
    days = sample.every_day().partition_by("day")
    rows = pl.concat(_rows(replace(sample, table=day), others) for day in days)
    return rows.sort(pl.int_range(pl.len()).min().over("patient", "stay"), "day")


def _rows(sample: Sample, others: Sequence[str]) -> pl.DataFrame:
    outcomes, scores = [], []
    for risk in RISKS:
        target = TARGETS[risk]
        defined = DIED_IN_ICU.keep if target.icu_survivors_only else pl.lit(True)
        outcomes.append(pl.when(defined).then(pl.col(target.outcome)))
        failed = (pl.when(~keep).then(pl.lit(reason)) for reason, keep in sample.rules(risk))
        left_out = pl.coalesce(f"{risk.key}_reason", *failed)
        scores += [pl.col(f"{risk.key}_status"), left_out.alias(f"{risk.key}_left_out")]
    comparators = [column for target in TARGETS.values() for column in target.comparators]
    imputed = [pl.when(pl.col(f"assumed_{name}") == 1).then(pl.lit(name)) for name in AXES]
    needed = [*BANDS, *_POINTS, *_INPUTS.values(), *comparators, *others]
    rows = with_features(sample.table, [*needed, *(f"assumed_{name}" for name in AXES)]).select(
        "patient",
        "stay",
        *outcomes,
        *(risk.key for risk in RISKS),
        *BANDS,
        *NAMED,
        "died_in_icu",
        "icu_days",
        pl.col("admitted").cast(pl.String),
        *scores,
        *(f"{risk.key}_{end}" for risk in RISKS for end in ("low", "high")),
        "day",
        "year",
        "group",
        *(pl.col(column).alias(name) for name, column in _INPUTS.items()),
        pl.concat_str(imputed, separator=" ", ignore_nulls=True).alias("assumed"),
        "note_reason",
        *_POINTS,
        *comparators,
        *others,
    )
    return rows.with_columns(pl.col(pl.Boolean).cast(pl.Int8))
