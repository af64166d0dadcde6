"""Development and validation sets. No patient is ever on both sides of a split."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from scoring.errors import InputError

_PATIENT = pl.concat_str("dataset", "patient", separator="/")


class Split(NamedTuple):
    development: pl.DataFrame
    validation: pl.DataFrame


def random_split(table: pl.DataFrame, held_out: float) -> Split:
    """Holds out that share of the patients, whatever order the rows are in."""
    patients = sorted(set(_patients(table)), key=stable_hash)
    chosen = _PATIENT.is_in(patients[: round(held_out * len(patients))])
    return _split(table.filter(~chosen), table.filter(chosen), "too few patients to split")


def temporal_split(table: pl.DataFrame, first_validation_year: int) -> Split:
    """A patient seen in both periods keeps only the earlier stays."""
    if table["year"].has_nulls():
        raise InputError("a temporal split needs every stay's year, which this data does not give")
    late = pl.col("year") >= first_validation_year
    return _split(
        table.filter(~late),
        table.filter(late.all().over(_PATIENT)),
        f"a temporal split needs patients both before and from {first_validation_year}",
    )


def seen_only_before(table: pl.DataFrame, year: int) -> pl.DataFrame:
    """The patients whom no cohort's `temporal_split` at that year can validate on."""
    later = _patients(table.filter(pl.col("year") >= year))
    return temporal_split(table, year).development.filter(~_PATIENT.is_in(later))


def external_split(
    development: pl.DataFrame, external: pl.DataFrame, name: str = "the external set"
) -> Split:
    """Leaves out of the external set any patient who is also in development."""
    if external.is_empty():
        raise InputError(f"{name} has no stay in the study's cohort")
    unseen = external.filter(~_PATIENT.is_in(_patients(development)))
    return _split(development, unseen, f"every patient of {name} is also in development")


def folds(
    table: pl.DataFrame, outcome: str, count: int = 5, seed: int = 0, by_hospital: bool = False
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Row numbers to train and to test on, stratified by the outcome.

    A patient seen at two hospitals is left out of training when either is being tested.
    """
    patients = np.unique(_patients(table), return_inverse=True)[1]
    hospitals = table.select(pl.concat_str("dataset", "hospital", separator="/")).to_series()
    groups = hospitals.to_numpy() if by_hospital else patients
    if (found := len(set(groups))) < count:
        kind = "hospitals" if by_hospital else "patients"
        raise InputError(f"{count} folds need {count} {kind}, and the data has {found}")
    labels = table[outcome].to_numpy()
    if (rarer := min(labels.sum(), len(labels) - labels.sum())) < count:
        raise InputError(
            f"{count} folds need {count} stays of each {outcome} class; one has {rarer}"
        )
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    for train, test in splitter.split(labels, labels, groups):
        yield train[~np.isin(patients[train], patients[test])], test


def stable_hash(name: str) -> str:
    """A place in a random order that is the same on every machine and library version."""
    return sha256(f"0/{name}".encode()).hexdigest()


def _patients(table: pl.DataFrame) -> list[str]:
    return table.select(_PATIENT).to_series().to_list()


def _split(development: pl.DataFrame, validation: pl.DataFrame, if_empty: str) -> Split:
    if development.is_empty() or validation.is_empty():
        raise InputError(if_empty)
    return Split(development, validation)
