import polars as pl
import pytest

from scoring.errors import InputError
from training.tables import splits

STAYS = pl.DataFrame(
    {
        "dataset": "synthetic",
        "patient": [str(n % 100) for n in range(130)],
        "hospital": [str(n % 7) for n in range(130)],
        "year": [2010 + n // 20 for n in range(130)],
        "died": [n % 5 == 0 for n in range(130)],
    }
)


def patients(table):
    return set(table["patient"])


def test_a_random_split_is_by_patient_whatever_the_order_of_the_rows():
    development, validation = splits.random_split(STAYS, 0.1)
    assert len(patients(validation)) == 10
    assert patients(development).isdisjoint(patients(validation))
    assert len(development) + len(validation) == len(STAYS)
    assert patients(splits.random_split(STAYS[::-1], 0.1).validation) == patients(validation)


def test_a_temporal_split_validates_only_on_patients_not_seen_before():
    development, validation = splits.temporal_split(STAYS, 2014)
    assert development["year"].max() == 2013
    assert patients(validation) == {str(n) for n in range(80, 100)}


def test_an_external_set_loses_patients_of_the_same_dataset_only():
    assert len(splits.external_split(STAYS[:50], STAYS).validation) == 50
    elsewhere = STAYS.with_columns(dataset=pl.lit("other"))
    assert len(splits.external_split(STAYS, elsewhere).validation) == len(STAYS)


@pytest.mark.parametrize("group", ["patient", "hospital"])
def test_folds_test_each_stay_once_and_never_share_a_patient(group):
    folds = list(splits.folds(STAYS, "died", by_hospital=group == "hospital"))
    assert sorted(row for _, test in folds for row in test) == list(range(len(STAYS)))
    for train, test in folds:
        assert patients(STAYS[train]).isdisjoint(patients(STAYS[test]))
        assert set(STAYS[train][group]).isdisjoint(STAYS[test][group])


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (lambda: splits.temporal_split(STAYS, 2030), "before and from 2030"),
        (lambda: splits.temporal_split(STAYS.with_columns(year=None), 2014), "every stay's year"),
        (lambda: splits.external_split(STAYS, STAYS), "also in development"),
        (lambda: splits.external_split(STAYS, STAYS[:0], "export"), "export has no stay"),
        (lambda: list(splits.folds(STAYS, "died", 8, by_hospital=True)), "8 hospitals"),
        (lambda: list(splits.folds(STAYS.filter("died"), "died")), "each died class; one has 0"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(split, message):
    with pytest.raises(InputError, match=message):
        split()
