"""A registry's file of outcomes, as people save it."""

from datetime import date

import polars as pl
import pytest

from scoring.errors import InputError
from training.site.registry import Registry

STAYS = pl.DataFrame(
    {
        "stay": ["a", "b", "c"],
        "patient": ["p1", "p2", "p2"],
        "record_number": ["0091", "0092", "0092"],
        "admitted": [date(2024, 3, 2), date(2024, 3, 20), date(2024, 3, 21)],
        "died_in_hospital": False,
        "died_in_icu": False,
        "icu_days": [3.4, 0.8, 5.0],
        "prolonged": [True, False, True],
    }
)


@pytest.fixture
def applied(tmp_path):
    def apply(text):
        (path := tmp_path / "registry.csv").write_text(text)
        return Registry.read(path).applied_to(STAYS)

    return apply


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d", "%Y%m%d", "%d.%m.%y", "%d/%m/%Y"),
        *("%-m/%-d/%y %I:%M %p", "%d-%b-%y", "%d %B %Y", '"%b %d, %Y"'),
    ],
)
def test_a_day_picks_the_stay_however_it_is_written(applied, form):
    first, last = date(2024, 3, 1), date(2024, 3, 21)
    text = f"MRN,ICU admitted,Died in hospital\n91,{first:{form}},Alive\n92,{last:{form}},Expired"
    assert applied(text)[0]["died_in_hospital"].to_list() == [False, False, True]


def test_rounded_days_that_change_an_outcome_are_counted(applied):
    _, [caution] = applied("stay,died_in_hospital,icu_days\na,0,3\nb,0,1\nc,0,5")
    assert "1 stays cross 3 days" in caution.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stay,died_in_hospital\nother,1", "no row's stay is that of a stay"),
        ("name,died_in_hospital\nAnn,1", "no column names the stays"),
        ("stay,died_in_hospital\na,perhaps", "line 2: died_in_hospital is 'perhaps'"),
        ("patient,died_in_hospital\np1,1\np1,0", "line 3: an earlier row is about the same"),
        ("patient,died_in_hospital\np2,1", "line 2: fits 2 stays"),
        ("mrn,icu_admitted,died_in_hospital\n91,01/03/2024,1", "day first or month first"),
        ("mrn,icu_admitted,died_in_hospital\n91,45353,1", "line 2: icu_admitted is '45353'"),
        ("stay,died_in_hospital,died_in_icu\na,0,1", "died in ICU, but not in hospital"),
    ],
)
def test_a_registry_that_cannot_be_trusted_is_refused(applied, text, cause):
    with pytest.raises(InputError, match=cause):
        applied(text)
