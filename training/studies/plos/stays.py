"""A cohort as the arrays that the candidates are fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scoring.assessment import Feature
from scoring.features import Features
from scoring.plos.inputs import BLOCK_OF, INPUTS, Block, Mask, input_values
from training.stats.regression import Floats
from training.tables.stays import DESCRIPTION, PROLONGED

COLUMN = {name: column for column, name in enumerate(INPUTS)}
COLUMNS_OF = {block: [COLUMN[n] for n, b in BLOCK_OF.items() if b is block] for block in Block}


@dataclass(frozen=True)
class PlosCohort:
    """`values` has a row for each row of `table` and a column for each input; NaN is unknown."""

    table: pl.DataFrame
    values: Floats

    @classmethod
    def of(cls, table: pl.DataFrame) -> "PlosCohort":
        values = np.empty((len(table), len(INPUTS)))
        for index, features in enumerate(features_of(table)):
            values[index] = list(input_values(features).values())
        return cls(table, values)

    @property
    def outcome(self) -> Floats:
        return self.table[PROLONGED].cast(pl.Float64).to_numpy()

    def __getitem__(self, rows: NDArray[np.intp]) -> "PlosCohort":
        return PlosCohort(self.table[rows], self.values[rows])

    def shuffled(self, seed: int) -> "PlosCohort":
        """With each outcome given to another stay, so that there is nothing to learn."""
        return replace(self, table=self.table.with_columns(pl.col(PROLONGED).shuffle(seed)))

    def blind_to_hour_24(self) -> "PlosCohort":
        """Among stays of any length, treatment at hour 24 gives away who was still in ICU."""
        values = self.values.copy()
        values[:, [COLUMN[name] for name in INPUTS if name.endswith("_at_24h")]] *= 0
        return replace(self, values=values)


def features_of(table: pl.DataFrame) -> Iterator[Features]:
    for row in table.drop(*DESCRIPTION).iter_rows(named=True):
        yield {name: Feature(value) for name, value in row.items() if value is not None}


def by_unknown_blocks(values: Floats) -> Iterator[tuple[Mask, NDArray[np.bool_]]]:
    """Each set of blocks that some stays lack, with those stays."""
    lacking = np.column_stack([np.isnan(values[:, COLUMNS_OF[block][0]]) for block in Block])
    for pattern in np.unique(lacking, axis=0):
        blocks = tuple(block for block, gone in zip(Block, pattern, strict=True) if gone)
        yield blocks, (lacking == pattern).all(axis=1)
