"""A report's section on the terminal."""

from rich import box
from rich import table as grid
from rich.console import Console

from training.evaluation.report import Caution, Section, Table, Text, interval, shown

MOST_COLUMNS = 5


def print_section(section: Section) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for block in section.blocks:
        match block:
            case Table():
                console.print(_grid(block))
            case Caution():
                console.print(f"Caution: {block.text}")
            case Text():
                console.print(block.text)


def _grid(table: Table) -> grid.Table:
    """A table that would be too wide is turned on its side."""
    turned = len(table.columns) > MOST_COLUMNS
    cells = [[row.get(column) for column in table.columns] for row in table.rows]
    words = [[f"{shown(c)} ({interval(c)})" if interval(c) else shown(c) for c in r] for r in cells]
    lines = [table.columns, *words]
    headings, *rows = zip(*lines, strict=True) if turned else lines
    columns = (grid.Column(heading, overflow="fold") for heading in headings)
    drawn = grid.Table(*columns, title=table.title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        drawn.add_row(*row)
    return drawn
