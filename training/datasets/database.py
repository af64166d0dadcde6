"""A folder of research tables, queried on disk through DuckDB so that size does not matter."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias

import duckdb
import polars as pl

from scoring.chart import DAY
from scoring.errors import InputError
from scoring.spreadsheet import column_name
from training.datasets.files import find_tables, open_table, reading, typed, write_plain_copy

DAY_SECONDS = int(DAY.total_seconds())
MEMORY_LIMIT = "2GB"
MOST_THREADS = 4  # each holds buffers of its own, which must fit in the limit


class Event(NamedTuple):
    """One row of a table, about one stay."""

    time: datetime
    label: str
    value: float | None
    text: str


Events: TypeAlias = Mapping[str, Sequence[Event]]
"""A day's events by table, in order of time. A table with none gives an empty list."""


class Database:
    """Readers `gather` and `load` each table's rows, then take them a day at a time."""

    def __init__(
        self, folder: Path, connection: duckdb.DuckDBPyConnection, scratch: Path, last_day: int
    ) -> None:
        self.folder, self.last_day = folder, last_day
        self._days: list[tuple[int, int, datetime]] = []
        self.tables = find_tables(folder)
        self._connection, self._scratch = connection, scratch
        self._asked: list[tuple[str, str, str]] = []
        self._copies: dict[str, Path] = {}
        connection.execute(
            "CREATE TABLE events (stay INTEGER, day INTEGER, source VARCHAR, second BIGINT,"
            " label VARCHAR, value DOUBLE, text VARCHAR)"
        )

    def columns(self, table: str) -> set[str]:
        with reading(self._path(table)):
            return set(map(column_name, open_table(self._path(table), self._connection).columns))

    def read(self, table: str, columns: str, query: str) -> list[tuple[Any, ...]]:
        """Run a query on `source`: the table's `columns`, declared as in `CREATE TABLE`."""
        with reading(self._path(table)):
            try:
                self._typed(table, columns).create_view("source")
                return self._connection.execute(query).fetchall()
            except duckdb.InvalidInputException as error:
                if table in self._copies or "CSV" not in str(error):
                    raise
            # DuckDB's own lenient mode drops rows in silence. A table can be too large to copy
            # without need, so that waits until its strict mode has refused the file.
            self._copies[table] = self._scratch / f"{table}.csv"
            write_plain_copy(self._path(table), self._copies[table])
        return self.read(table, columns, query)

    def records(self, table: str, columns: str, required: int) -> list[tuple[Any, ...]]:
        """A small table's distinct rows. The first `required` columns may not be left empty."""
        rows = [
            row for row in self.read(table, columns, "SELECT DISTINCT * FROM source") if any(row)
        ]
        for place, column in enumerate(columns.split(",")[:required]):
            if any(row[place] is None for row in rows):
                raise InputError(f"{self.tables[table]} has a row with no {column.split()[0]}")
        return rows

    def gather(
        self, table: str, columns: str, query: str, standing: str = "false", entered: str = "second"
    ) -> None:
        """Ask for a query's rows of stay number, seconds since its start, label, value and text.

        A day gets the rows that were `entered` by its end, from the day before it or, where they
        are `standing`, from any time. Both are SQL, which may name further columns of the query.
        Rows are read by `load`, so that a missing table or column is named before the long wait.
        """
        insert = f"""INSERT INTO events
            SELECT stay, day, '{table}', second, coalesce(label, ''), value, coalesce(text, '')
            FROM ({query}) AS found(stay, second, label, value, text) JOIN days USING (stay)
            WHERE {entered} <= day * {DAY_SECONDS}
                AND (second >= (day - 2) * {DAY_SECONDS} OR {standing})"""
        with reading(self._path(table)):
            self._typed(table, columns)
        self._asked.append((table, columns, insert))

    def load(self, stays: Iterable[tuple[datetime, datetime | None]]) -> None:
        """Read day 1 and the later whole days of stay 0, 1, 2 and so on, by its start and end."""
        self._days = [
            (number, day, start)
            for number, (start, end) in enumerate(stays)
            for day in range(1, max(min(((end or start) - start) // DAY, self.last_day), 1) + 1)
        ]
        self.store("days", "stay INT, day INT", [(stay, day) for stay, day, _ in self._days])
        for table, columns, insert in self._asked:
            self.read(table, columns, insert)

    def store(self, name: str, columns: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Make a small table that queries can join."""
        self._connection.execute(f"CREATE TABLE {name} ({columns})")
        if rows:
            frame = pl.DataFrame(rows, orient="row", infer_schema_length=None)
            self._connection.from_arrow(frame.to_arrow()).insert_into(name)

    def query(self, query: str) -> list[tuple[Any, ...]]:
        """Ask about what has been stored and gathered."""
        return self._connection.execute(query).fetchall()

    def events(self) -> Iterator[tuple[int, int, Events]]:
        """Yield each stay's number with each of its days, and the events that bear on that day."""
        groups = groupby(self._sorted_rows(), key=itemgetter(0, 1))
        found, rows = next(groups, (None, iter(())))
        for stay, day, start in self._days:
            events = defaultdict(list)
            if found == (stay, day):
                for _, _, source, second, label, value, text in rows:
                    events[source].append(Event(start + timedelta(0, second), label, value, text))
                found, rows = next(groups, (None, iter(())))
            yield stay, day, events

    def _sorted_rows(self) -> Iterator[tuple[Any, ...]]:
        result = self._connection.execute(
            "FROM events ORDER BY stay, day, second, label, value, text"
        )
        while rows := result.fetchmany(10_000):
            yield from rows

    def _typed(self, table: str, columns: str) -> duckdb.DuckDBPyRelation:
        path = self._path(table)
        return typed(path, open_table(self._copies.get(table, path), self._connection), columns)

    def _path(self, table: str) -> Path:
        if table not in self.tables:
            raise InputError(f"{self.folder} has no table {table} (.csv, .csv.gz or .parquet)")
        return self.tables[table]


@contextmanager
def open_database(folder: Path, last_day: int = 1) -> Iterator[Database]:
    """Working files go in a private temporary folder, which is removed afterwards."""
    settings: dict[str, Any] = {
        "memory_limit": MEMORY_LIMIT,
        "threads": min(pl.thread_pool_size(), MOST_THREADS),
        "preserve_insertion_order": False,
        # A compressed file's size cannot be judged, so keep joins as written: the small side last.
        "disabled_optimizers": "join_order,build_side_probe_side",
    }
    with (
        TemporaryDirectory(prefix="icu-risk-") as scratch,
        duckdb.connect(Path(scratch, "events.duckdb"), config=settings) as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield Database(folder, connection, Path(scratch), last_day)
