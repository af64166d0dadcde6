"""A report as data, written as one self-contained HTML page and as JSON with the same numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TypeAlias

import jinja2
import msgspec
from msgspec import Struct

from training.stats.metrics import Difference, Estimate

FIGURE_CREATOR = "An icu-risk report"
"""In each figure's metadata, so that a later report removes only those that are ours."""

Cell: TypeAlias = str | int | float | Estimate | None
TableRow: TypeAlias = Mapping[str, Cell]


class Text(Struct, frozen=True, tag=True):
    text: str


class Caution(Struct, frozen=True, tag=True):
    """What a reader must not miss, such as figures from the data that a model was fitted on."""

    text: str


class Verdict(Struct, frozen=True, tag=True):
    """A conclusion in plain words, and the figures behind it."""

    text: str
    detail: str


class Table(Struct, frozen=True, tag=True):
    """Each row maps column headings to cells. The first column names the row."""

    title: str
    rows: Sequence[TableRow]
    note: str = ""
    digits: int = 3
    folded: bool = False
    """A long table starts closed."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def is_text(self, column: str) -> bool:
        return all(isinstance(row.get(column), str | None) for row in self.rows)


class Figure(Struct, frozen=True, tag=True):
    """Made by `figures.draw`. Figures that follow one another sit side by side, unless `wide`."""

    title: str
    svg: str
    note: str = ""
    wide: bool = False


ReportBlock: TypeAlias = Text | Caution | Verdict | Table | Figure


class ReportSection(Struct, frozen=True):
    title: str
    blocks: Sequence[ReportBlock]


class Report(Struct, frozen=True):
    title: str
    facts: Mapping[str, str]
    """What the report was made from, shown under its title."""
    sections: Sequence[ReportSection]

    def write(self, folder: Path) -> Path:
        """Write `report.html`, whose path is returned, `report.json` and a folder of figures."""
        page = folder / "report.html"
        numbers = msgspec.to_builtins(self)
        for section in numbers["sections"]:
            section["blocks"] = [block for block in section["blocks"] if block["type"] != "Figure"]
        html = _PAGES.get_template("report.html").render(report=self, release=version("icu-risk"))
        folder.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8")
        page.with_suffix(".json").write_bytes(msgspec.json.format(msgspec.json.encode(numbers)))
        self._write_figures(folder / "figures")
        return page

    def _write_figures(self, folder: Path) -> None:
        for earlier in folder.glob("[0-9][0-9]-*.svg"):
            if FIGURE_CREATOR.encode() in earlier.read_bytes():
                earlier.unlink()
        figures = ((s, b) for s in self.sections for b in s.blocks if isinstance(b, Figure))
        for number, (section, figure) in enumerate(figures, 1):
            name = "-".join(re.findall("[a-z0-9]+", f"{section.title} {figure.title}".lower()))
            folder.mkdir(exist_ok=True)
            (folder / f"{number:02}-{name[:100]}.svg").write_text(figure.svg, encoding="utf-8")


def shown(cell: Cell, digits: int = 3) -> str:
    """A cell in words. An estimate gives its value alone."""
    match cell:
        case Estimate():
            return shown(cell.value, digits)
        case float() if math.isfinite(cell):
            return f"{cell:z,.{digits}f}".replace("-", "−")
        case int():
            return f"{cell:,}"
        case str():
            return cell
    return "–"


def interval(cell: Cell, digits: int = 3) -> str:
    if not isinstance(cell, Estimate) or not math.isfinite(cell.value + cell.low + cell.high):
        return ""
    low, high = shown(cell.low, digits), shown(cell.high, digits)
    return "" if low == high else f"{low} to {high}"


def with_interval(cell: Cell, digits: int = 3) -> str:
    bounds = interval(cell, digits)
    return f"{shown(cell, digits)} ({bounds})" if bounds else shown(cell, digits)


def _significance(cell: Cell) -> str:
    if not isinstance(cell, Difference) or math.isnan(cell.p):
        return ""
    return "P < 0.001" if cell.p < 0.001 else f"P = {cell.p:.3f}"


_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("training.reports", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters.update(shown=shown, interval=interval, significance=_significance)
_PAGES.tests["kind"] = lambda block, name: type(block).__name__ == name
