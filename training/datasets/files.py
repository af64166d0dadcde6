"""The files that hold research tables: CSV, gzipped CSV or Parquet, in any letter case."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import duckdb

from scoring.errors import InputError
from scoring.spreadsheet import Header, column_name, decode, find_header

SUFFIXES = (".parquet", ".csv", ".csv.gz")
"""In order of preference, where a table is there twice."""
KEYS = ("patientunitstayid", "subject_id", "hadm_id", "hospitalization_id", "patient_id")
"""Every table that is read has one of these, by which its header row is known."""
MOST_TITLE_ROWS = 20
LONGEST_HEADER = 2**16

_COPIED_BYTES = 2**22
_EMPTY = ("", "NA", "NaN", "nan", "NaT", "<NA>", "n/a", "N/A", "#N/A", "NULL", "null")
"""R, pandas, spreadsheets and databases write these for a missing value."""
_KINDS = {
    "INT": "a whole number",
    "BIGINT": "a whole number",
    "DOUBLE": "a number such as 1.5",
    "BOOL": "0 or 1",
    "TIMESTAMP": "a time such as 2150-01-31 14:00:00",
    "TIMESTAMPTZ": "a time such as 2150-01-31 14:00:00+00:00",
}


def find_tables(folder: Path) -> dict[str, Path]:
    """Files by lower-case table name, in the folder or, as MIMIC-IV has them, one level down."""
    paths = sorted(folder.glob("*")) + sorted(folder.glob("*/*"))
    tables: dict[str, Path] = {}
    for suffix in SUFFIXES:
        for path in paths:
            if path.name.lower().endswith(suffix) and path.is_file():
                known = tables.setdefault(path.name.lower().removesuffix(suffix), path)
                if known.parent != path.parent:
                    raise InputError(f"{folder} holds one table twice: {known} and {path}")
    return tables


def open_table(path: Path, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
    if path.suffix.lower() == ".parquet":
        return connection.read_parquet(str(path))
    line, separator, headings = _header(path)
    return connection.read_csv(
        str(path),
        auto_detect=False,
        compression="gzip" if path.suffix.lower() == ".gz" else "none",
        skiprows=line - 1,
        header=True,
        sep=separator,
        quotechar='"',
        escapechar='"',
        columns={heading or f"unnamed {n}": "TEXT" for n, heading in enumerate(headings)},
    )


def write_plain_copy(path: Path, copy: Path) -> None:
    """Copy a CSV file line for line as DuckDB needs it: UTF-8, one line end, no line of spaces."""
    with _open(path) as source, copy.open("w", encoding="utf-8") as file:
        while lines := source.readlines(_COPIED_BYTES):
            text = re.sub(r"\r\n?", "\n", decode(b"".join(lines), path))
            file.write(re.sub(r"(?m)^[ \t]+$", "", text))


def typed(path: Path, table: duckdb.DuckDBPyRelation, columns: str) -> duckdb.DuckDBPyRelation:
    """The table's `columns`, which are declared as in `CREATE TABLE`."""
    kinds = dict(column.split() for column in columns.split(","))
    headings = {column_name(heading): heading for heading in table.columns}
    if missing := [name for name in kinds if name not in headings]:
        raise InputError(f"{path} has no column {', '.join(missing)}")
    return table.select(", ".join(_cast(headings[name], name, kinds[name]) for name in kinds))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a fault in the file into an error that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    except (duckdb.DataError, duckdb.InvalidInputException, duckdb.IOException) as error:
        # DuckDB goes on to quote the row, and to suggest options that cannot be set from here.
        if "state machine" in str(error):  # its words for this name no cause
            raise InputError(f"{path} cannot be read: a quotation mark is out of place") from error
        said = str(error).partition("Error: ")[2].partition("Possible")[0].partition("\n\n")[0]
        cause = "; ".join(line for line in said.splitlines() if not line.startswith("Original"))
        raise InputError(f"{path} cannot be read: {cause}") from error


def _open(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _header(path: Path) -> Header:
    with _open(path) as file:
        lines = file.read(LONGEST_HEADER).splitlines()[:MOST_TITLE_ROWS]
    start = b"\n".join(lines).decode("utf-8-sig", errors="replace")
    if header := find_header(start, lambda names: not names.isdisjoint(KEYS)):
        return header
    raise InputError(f"{path} has no header row with {' or '.join(KEYS)}, or is in UTF-16")


def _cast(heading: str, name: str, kind: str) -> str:
    """A cell that is neither empty nor of its column's type stops the read."""
    written = f'trim("{heading}"::TEXT)'
    cell = f"if({written} IN {_EMPTY}, NULL, {written})"
    if kind == "TEXT" and name.endswith("_id"):
        return f'{_id(cell, name)} AS "{name}"'
    if kind == "TEXT":
        return f'{cell} AS "{name}"'
    refusal = f"""error('{name} holds "' || {cell} || '", which is not {_KINDS[kind]}')"""
    # DuckDB would read a spreadsheet's 3/1/24 as a day in the year 3.
    text = f"if({cell} SIMILAR TO '[0-9]{{4}}.*', {cell}, NULL)" if "TIME" in kind else cell
    return f'coalesce(try_cast({text} AS {kind}), if({cell} IS NULL, NULL, {refusal})) AS "{name}"'


def _id(cell: str, name: str) -> str:
    """pandas writes 12345.0 in a column that has a gap. A spreadsheet's 1.2E+11 has lost digits."""
    refusal = f"""error('{name} holds "' || {cell} || '", which is an id saved as a number')"""
    return rf"""CASE WHEN suffix({cell}, '.0') THEN regexp_replace({cell}, '^(\d+)\.0$', '\1')
        WHEN contains({cell}, '+') AND {cell} SIMILAR TO '[\d.]+[eE]\+\d+' THEN {refusal}
        ELSE {cell} END"""
