"""A folder of research tables, queried on disk through DuckDB so that size does not matter."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple, TypeAlias

import duckdb
import polars as pl

from scoring.errors import InputError

MEMORY_LIMIT = "2GB"
MOST_THREADS = 4  # each holds buffers of its own, which must fit in the limit
SUFFIXES = (".parquet", ".csv", ".csv.gz")
"""In order of preference, where a table is there twice."""
_KINDS = {
    "INT": "a whole number",
    "BIGINT": "a whole number",
    "DOUBLE": "a number such as 1.5",
    "BOOL": "0 or 1",
    "TIMESTAMP": "a time such as 2150-01-31 14:00:00",
}


class Event(NamedTuple):
    """One row of a table, about one stay."""

    time: datetime
    label: str
    value: float | None
    text: str


Events: TypeAlias = Mapping[str, Sequence[Event]]
"""A stay's events by table, in order of time. A table with none gives an empty list."""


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


class Database:
    """Readers `gather` and `load` each table's rows of day 1, then take them a stay at a time."""

    def __init__(self, folder: Path, connection: duckdb.DuckDBPyConnection) -> None:
        self.folder = folder
        self.tables = find_tables(folder)
        self._connection = connection
        self._asked: list[tuple[str, duckdb.DuckDBPyRelation, str]] = []
        connection.execute(
            "CREATE TABLE events (stay INTEGER, source VARCHAR, second BIGINT,"
            " label VARCHAR, value DOUBLE, text VARCHAR)"
        )

    def columns(self, table: str) -> set[str]:
        with self._reading(table):
            return {heading.strip().lower() for heading in self._file(table).columns}

    def read(self, table: str, columns: str, query: str) -> list[tuple[Any, ...]]:
        """Run a query on `source`: the table's `columns`, declared as in `CREATE TABLE`."""
        with self._reading(table):
            self._typed(table, columns).create_view("source")
            return self._connection.execute(query).fetchall()

    def records(self, table: str, columns: str, required: int) -> list[tuple[Any, ...]]:
        """A small table's distinct rows. The first `required` columns may not be left empty."""
        rows = [
            row for row in self.read(table, columns, "SELECT DISTINCT * FROM source") if any(row)
        ]
        for place, column in enumerate(columns.split(",")[:required]):
            if any(row[place] is None for row in rows):
                raise InputError(f"{self.tables[table]} has a row with no {column.split()[0]}")
        return rows

    def gather(self, table: str, columns: str, query: str) -> None:
        """Ask for a query's rows of stay number, seconds since its start, label, value and text.

        They are read by `load`, so that a missing table or column is named before the long wait.
        """
        insert = f"""INSERT INTO events
            SELECT stay, '{table}', second, coalesce(label, ''), value, coalesce(text, '')
            FROM ({query}) AS found(stay, second, label, value, text)"""
        with self._reading(table):
            self._asked.append((table, self._typed(table, columns), insert))

    def load(self) -> None:
        for table, source, insert in self._asked:
            with self._reading(table):
                source.create_view("source")
                self._connection.execute(insert)

    def store(self, name: str, columns: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Make a small table that queries can join."""
        self._connection.execute(f"CREATE TABLE {name} ({columns})")
        if rows:
            frame = pl.DataFrame(rows, orient="row", infer_schema_length=None)
            self._connection.from_arrow(frame.to_arrow()).insert_into(name)

    def query(self, query: str) -> list[tuple[Any, ...]]:
        """Ask about what has been stored and gathered."""
        return self._connection.execute(query).fetchall()

    def events(self, starts: Sequence[datetime]) -> Iterator[Events]:
        """The events of stay 0, 1, 2 and so on, given when each began."""
        groups = groupby(self._sorted_rows(), key=itemgetter(0))
        stay, rows = next(groups, (None, iter(())))
        for number, start in enumerate(starts):
            events = defaultdict(list)
            if stay == number:
                for _, source, second, label, value, text in rows:
                    events[source].append(Event(start + timedelta(0, second), label, value, text))
                stay, rows = next(groups, (None, iter(())))
            yield events

    def _sorted_rows(self) -> Iterator[tuple[Any, ...]]:
        result = self._connection.execute("FROM events ORDER BY stay, second, label, value, text")
        while rows := result.fetchmany(10_000):
            yield from rows

    def _typed(self, table: str, columns: str) -> duckdb.DuckDBPyRelation:
        types = dict(column.split() for column in columns.split(","))
        file = self._file(table)
        headings = {heading.strip().lower(): heading for heading in file.columns}
        if missing := [name for name in types if name not in headings]:
            raise InputError(f"{self.tables[table]} has no column {', '.join(missing)}")
        typed = (_cast(headings[name], name, kind) for name, kind in types.items())
        return file.select(", ".join(typed))

    def _file(self, table: str) -> duckdb.DuckDBPyRelation:
        if table not in self.tables:
            raise InputError(f"{self.folder} has no table {table} (.csv, .csv.gz or .parquet)")
        path = self.tables[table]
        if path.suffix.lower() == ".parquet":
            return self._connection.read_parquet(str(path))
        compression: Literal["gzip", "none"] = "gzip" if path.suffix.lower() == ".gz" else "none"
        # Left to itself, read_csv would work out the layout anew at each step of a query.
        [(separator, title_rows, columns)] = self._connection.execute(
            """SELECT Delimiter, SkipRows, Columns FROM sniff_csv(?, compression = ?, header = true,
            all_varchar = true, quote = '"', escape = '"', comment = '', sample_size = 2048)""",
            [str(path), compression],
        ).fetchall()
        return self._connection.read_csv(
            str(path),
            auto_detect=False,
            compression=compression,
            sep=separator,
            skiprows=title_rows,
            header=True,
            columns={column["name"]: "TEXT" for column in columns},
            quotechar='"',
            escapechar='"',
        )

    @contextmanager
    def _reading(self, table: str) -> Iterator[None]:
        try:
            yield
        except (duckdb.DataError, duckdb.InvalidInputException, duckdb.IOException) as error:
            cause = str(error).splitlines()[0].partition("Error: ")[2]
            raise InputError(f"{self.tables[table]} cannot be read: {cause}") from error


def _cast(heading: str, name: str, kind: str) -> str:
    """A cell that is neither empty nor of its column's type stops the read."""
    cell = f"""nullif(trim("{heading}"::TEXT), '')"""
    if kind == "TEXT":
        return f'{cell} AS "{name}"'
    refusal = f"""error('{name} holds "' || {cell} || '", which is not {_KINDS[kind]}')"""
    return f'coalesce(try_cast({cell} AS {kind}), if({cell} IS NULL, NULL, {refusal})) AS "{name}"'


@contextmanager
def open_database(folder: Path) -> Iterator[Database]:
    """Working files go in a private temporary folder, which is removed afterwards."""
    settings: dict[str, Any] = {
        "memory_limit": MEMORY_LIMIT,
        "threads": min(pl.thread_pool_size(), MOST_THREADS),
        "preserve_insertion_order": False,
    }
    with (
        TemporaryDirectory(prefix="icu-risk-") as scratch,
        duckdb.connect(Path(scratch, "events.duckdb"), config=settings) as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield Database(folder, connection)
