"""A report's section on the terminal."""

from collections.abc import Iterator

from rich import box
from rich import table as grid
from rich.console import Console

from training.reports.report import Caution, ReportSection, Table, Text, Verdict, with_interval

MOST_COLUMNS, MOST_TURNED = 5, 2


def print_section(section: ReportSection) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for block in section.blocks:
        match block:
            case Table():
                console.print(*_grids(block))
            case Caution():
                console.print(f"Caution: {block.text}")
            case Verdict():
                console.print(f"{block.text} {block.detail}\n")
            case Text():
                console.print(block.text)


def _grids(table: Table) -> Iterator[grid.Table]:
    """A table that would be too wide is turned on its side, and then printed in parts."""
    turned = len(table.columns) > MOST_COLUMNS
    words = [[with_interval(row.get(c), table.digits) for c in table.columns] for row in table.rows]
    lines = list(zip(table.columns, *words, strict=True)) if turned else [table.columns, *words]
    width = MOST_TURNED if turned else MOST_COLUMNS
    for start in range(1, len(lines[0]), width):
        headings, *rows = ([line[0], *line[start : start + width]] for line in lines)
        columns = (grid.Column(heading, overflow="fold") for heading in headings)
        title = table.title if start == 1 else None
        drawn = grid.Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
        for row in rows:
            drawn.add_row(*row)
        yield drawn
