"""What the commands that write a report share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from training.evaluation.report import Report

DATA = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

resamples_option = click.option(
    "--resamples", type=click.IntRange(20, 100_000), default=500, help="For the 95 % intervals."
)


def out_option(default: str | None = None) -> Callable[[Any], Any]:
    folder = click.Path(file_okay=False, path_type=Path)
    given: dict[str, Any] = {"default": default} if default else {"required": True}
    return click.option("--out", type=folder, help="The folder to write into.", **given)


def show(report: "Report", out: Path) -> None:
    """Write the report, and print its first section."""
    from training.evaluation.terminal import print_section

    page = report.write(out)
    print_section(report.sections[0])
    click.echo(f"The full report is {page}")
