"""Text and CSV files as people save them, and the tables that ship with the code."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from scoring.errors import InputError

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Those of Excel and PowerShell. Given a free choice, a short file with "°C" is read as Chinese."""
_TOTAL = re.compile(r"(grand |sub-?)?totals?( (patients|stays|beds|rows))?[\W\d]*", re.IGNORECASE)


class CsvRow(dict[str, str]):
    """Trimmed cells by `column_name`. An absent column reads as ""."""

    where: str
    """The file and line, for messages."""

    def __missing__(self, column: str) -> str:
        return ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.values() if cell]

    @property
    def is_total(self) -> bool:
        """Whether it is a report's sum. Its count can stand in any column, even that of the ids."""
        return any(map(_TOTAL.fullmatch, self.filled[:1]))


def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


class Header(NamedTuple):
    line: int
    """Counted from 1."""
    separator: str
    headings: list[str]


@cache
def bundled_table(package: str, name: str) -> list[CsvRow]:
    return _rows((files(package) / name).read_text(encoding="utf-8"), name, Header(1, ",", []))


def decode(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    if not readings:
        raise InputError(f"{path}: not text; save it as UTF-8, and a workbook as CSV")
    # Its own best guess can take valid UTF-8, such as "SpO₂", for Windows-1252.
    return str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_rows(path: Path, required_columns: Sequence[str | tuple[str, ...]]) -> list[CsvRow]:
    """Return the rows below the first line that names every required column, but no empty ones.

    Of a tuple of columns, one is enough. The file is read whole, or refused with its line.
    """
    required = [(each,) if isinstance(each, str) else each for each in required_columns]
    text = read_text(path)
    header = find_header(text, lambda names: all(names & set(each) for each in required))
    if header is None:
        columns = ", ".join(" or ".join(each) for each in required)
        raise InputError(f"{path}: no header row with the columns {columns}")
    return _rows(text, str(path), header)


def find_header(text: str, is_header: Callable[[Set[str]], bool]) -> Header | None:
    """Return the first row, under any separator, whose `column_name`s pass the test."""
    for separator in SEPARATORS:
        lines = io.StringIO(text, newline=None)
        reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
        with suppress(csv.Error):
            for cells in reader:
                if is_header(set(map(column_name, cells))):
                    return Header(line, separator, [cell.strip() for cell in cells])
                line = reader.line_num + 1
    return None


def _rows(text: str, file: str, header: Header) -> list[CsvRow]:
    (_, headings), *records = _records(text, file, header)
    names = [column_name(heading) for heading in headings]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{file}: two columns are named {twice[0]}")
    rows = []
    for where, cells in records:
        if any(cells[len(names) :]):
            raise InputError(f"{where}: more cells than the header has columns")
        if any(cells) and cells != headings:  # a report repeats its header on each page
            row = CsvRow(zip(names, cells, strict=False))
            row.where = where
            rows.append(row)
    return rows


def _records(text: str, file: str, header: Header) -> Iterator[tuple[str, list[str]]]:
    """Yield the header and each row below it, with where it begins."""
    separator = header.separator
    unpadded = re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', text)
    lines = io.StringIO(unpadded, newline=None).readlines()[header.line - 1 :]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while reader.line_num < len(lines):
        first = reader.line_num
        where = f"{file}, line {header.line + first}"
        unclosed = f"{where}: a quotation mark is not closed, or is out of place"
        try:
            cells = next(reader)
        except csv.Error:
            raise InputError(unclosed) from None
        # Two stray quotation marks make one valid cell of all the rows between them.
        widths = (line.count(separator) + 1 for line in lines[first : reader.line_num])
        if sum(width >= len(header.headings) for width in widths) > 1:
            raise InputError(unclosed)
        yield where, [cell.strip() for cell in cells]
