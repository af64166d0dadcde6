import gzip

import polars as pl
import pytest

from scoring.errors import InputError
from tests.training.datasets.synthetic_tables import hour, values, write_mimic_iv
from training.datasets import read_cases
from training.tables.stays import feature_table


@pytest.fixture
def folder(tmp_path):
    rows = [(1, 220045, hour(1), "90.5", 90.5), (1, 220045, hour(2), "99.5", 99.5)]
    return write_mimic_iv(tmp_path / "o'clock [1]", chartevents=rows)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def as_gzip(path):
    path.with_name("ChartEvents.CSV.GZ").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def as_parquet(path):
    table = pl.read_csv(path.read_bytes(), try_parse_dates=True).rename(str.upper)
    (path.parent / "icu").mkdir()
    table.write_parquet(path.parent / "icu" / "CHARTEVENTS.parquet")
    path.unlink()


def as_a_spreadsheet_saves_it(path):
    text = path.read_text().replace(",", ";").replace("itemid", "ItemID")
    path.write_text(f"\ufeffChart events\n{text};;;;\n\n")


def with_mixed_line_ends(path):
    edit(path, "90.5\n", "90.5\r\n")


def with_a_line_of_spaces(path):
    edit(path, "90.5\n", "90.5\n   \n")


def with_a_value_that_is_missing(path):
    edit(path, "90.5\n", f"90.5\n1,220045,{hour(3)},n/a,n/a\n")


def as_excels_plain_csv(path):
    path.write_bytes(path.read_text().replace("90.5,", "90.5 ±,").encode("cp1252"))


@pytest.mark.parametrize(
    "save",
    [
        *(as_gzip, as_parquet, as_a_spreadsheet_saves_it, as_excels_plain_csv),
        *(with_mixed_line_ends, with_a_line_of_spaces, with_a_value_that_is_missing),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(folder, save):
    save(folder / "chartevents.csv")
    [case] = read_cases(folder)
    assert values(case)["heart_rate_mean"] == 95


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("labevents", "valuenum", "number", "labevents.csv has no column valuenum"),
        ("chartevents", "99.5,99.5", '99.5,"99,5"', 'valuenum holds "99,5", which is not a number'),
        ("icustays", "2150-06-01", "01/06/2150", 'intime holds "01/06/2150 08:00:00", which is'),
        ("icustays", "2150-06-01", "3/1/24", 'intime holds "3/1/24 08:00:00", which is'),
        ("chartevents", "90.5\n", '"90.5\n', "chartevents.csv cannot be read.*Line: 2"),
        ("chartevents", ",90.5\n", "\r\n", "chartevents.csv cannot be read.*Line: 2"),
        ("icustays", hour(0), "NA", "icustays.csv has a row with no intime"),
        ("icustays", hour(0), "", "icustays.csv has a row with no intime"),
        ("icustays", "100,10,", "100,11,", "admissions.csv has no row for ICU stay 100"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(folder, table, old, new, message):
    edit(folder / f"{table}.csv", old, new)
    with pytest.raises(InputError, match=message):
        list(read_cases(folder))


def test_a_stay_that_ends_before_it_starts_has_no_length(folder):
    edit(folder / "icustays.csv", hour(96), hour(-1))
    [case] = read_cases(folder)
    assert case.icu_days is None


@pytest.mark.parametrize("table", ["icustays", "chartevents"])
def test_a_missing_table_is_named(folder, table):
    (folder / f"{table}.csv").unlink()
    with pytest.raises(InputError, match=f"has no table {table}"):
        list(read_cases(folder))


def test_a_download_that_was_cut_short_is_refused(folder):
    rows = "".join(f"1,220045,{hour(n / 1000)},90,90\n" for n in range(20_000))
    whole = gzip.compress(f"subject_id,itemid,charttime,value,valuenum\n{rows}".encode())
    (folder / "chartevents.csv").unlink()
    (folder / "chartevents.csv.gz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"chartevents\.csv\.gz cannot be read"):
        list(read_cases(folder))


def test_two_databases_in_one_folder_are_refused(folder):
    write_mimic_iv(folder.parent / "another")
    with pytest.raises(InputError, match="holds one table twice"):
        list(read_cases(folder.parent))


def test_data_with_no_stay_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        list(read_cases(tmp_path / "absent"))
    with pytest.raises(InputError, match="nor tables of eICU"):
        list(read_cases(tmp_path))
    with pytest.raises(InputError, match="no ICU stay"):
        feature_table(read_cases(write_mimic_iv(tmp_path, icustays=[])))


def test_a_folder_of_several_databases_is_not_read_as_one_of_them(tmp_path):
    for table in ("eicu/lab.csv", "mimic/icustays.csv"):
        (tmp_path / table).parent.mkdir()
        (tmp_path / table).touch()
    with pytest.raises(InputError, match="more than one of eICU"):
        next(read_cases(tmp_path))
