"""The GRACE-ICU paper's subgroups, with sex and ethnicity."""

from itertools import pairwise
from math import inf

import polars as pl

# The lowest whole value of each band. The paper's bands share their ends (SOFA 2-4, 4-6).
BANDS = {
    "age": ("Age", (0, 65, 80)),
    "charlson": ("Charlson", (0, 6)),
    "sofa": ("SOFA", (0, 3, 5, 7, 9, 11, 13)),
}


def subgroups(table: pl.DataFrame) -> dict[str, pl.Expr]:
    """Each subgroup that the table has the column for, with the condition for being in it."""
    groups = {}
    for column, (label, starts) in BANDS.items():
        if column in table.columns:
            for start, end in pairwise((*starts, inf)):
                span = f"{start} and over" if end == inf else f"{start} to {end - 1}"
                groups[f"{label} {span}"] = pl.col(column).is_between(start, end, closed="left")
    if "female" in table.columns:
        groups |= {"Female": pl.col("female") == 1, "Male": pl.col("female") == 0}
    if "ethnicity" in table.columns:
        for name in table["ethnicity"].drop_nulls().unique().sort():
            groups[f"Ethnicity: {name}"] = pl.col("ethnicity") == name
    return groups
