"""The groups of patients in which a model is also measured."""

from itertools import pairwise
from math import inf

import polars as pl

FEWEST_PATIENTS = 20
"""A smaller group shows nothing about a model, and its counts could point to a person."""
NAMED = {
    "sex": "Sex",
    "ethnicity": "Race and ethnicity",
    "hospital": "Hospital",
    "unit": "Unit",
    "comfort_care": "Comfort measures at 24 h",
}
# The lowest whole value of each band. The GRACE-ICU paper's share their ends (SOFA 2-4, 4-6).
BANDS = {
    "age": ("Age", (0, 65, 80)),
    "charlson": ("Charlson", (0, 6)),
    "sofa": ("SOFA", (0, 3, 5, 7, 9, 11, 13)),
}


def subgroups(table: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return each subgroup that is large enough and not everyone, with its condition."""
    groups = {}
    for column, label in NAMED.items():
        if column in table.columns:
            for name in table[column].drop_nulls().unique().sort():
                groups[f"{label}: {name}"] = pl.col(column) == name
    for column, (label, starts) in BANDS.items():
        if column in table.columns:
            for start, end in pairwise((*starts, inf)):
                span = f"{start} and over" if end == inf else f"{start} to {end - 1}"
                groups[f"{label} {span}"] = pl.col(column).is_between(start, end, closed="left")
    patient = pl.col("patient") if "patient" in table.columns else pl.int_range(pl.len())
    return {
        name: member
        for name, member in groups.items()
        if table.select(patient.filter(member).n_unique()).item() >= FEWEST_PATIENTS
        and table.select(member.sum()).item() < len(table)
    }
