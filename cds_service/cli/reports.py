"""What the commands that write a report or a model share."""

import os
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cds_service.batch.output import Output
from scoring.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from training.reports.report import Report

DATA = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

resamples_option = click.option(
    "--resamples", type=click.IntRange(20, 100_000), default=500, help="For the 95 % intervals."
)
external_option = click.option(
    "--external", multiple=True, type=DATA, help="A dataset to validate on. Repeatable."
)
outside_option = click.option(
    "--outside", type=FILE, help="Other models' risks of death: a CSV file by `stay`."
)


def out_option(default: str | None = None) -> Callable[[Any], Any]:
    folder = click.Path(file_okay=False, path_type=Path)
    given: dict[str, Any] = {"default": default} if default else {"required": True}
    return click.option(
        "--out", type=folder, callback=_writable, help="The folder to write into.", **given
    )


def refuse_models_in(out: Path, *patterns: str) -> None:
    if found := next((path for pattern in patterns for path in out.glob(pattern)), None):
        raise InputError(
            f"{out} already holds a {found.name}, which may be in use: name a new folder"
        )


def today() -> date:
    return datetime.now(UTC).date()


def write_rows(rows: "pl.DataFrame", output: Output) -> None:
    output.write(rows.iter_rows(named=True), rows.schema.to_python())


def write_predictions(predictions: "pl.DataFrame", out: Path) -> None:
    write_rows(predictions, Output(out / "predictions.csv"))


def show(report: "Report", out: Path) -> None:
    """Write the report, and print its first section."""
    from training.reports.terminal import print_section

    page = report.write(out)
    click.echo("".join(f"{name}: {fact}\n" for name, fact in report.facts.items()))
    print_section(report.sections[0])
    click.echo(f"The full report is {page}")


def _writable(_context: click.Context, _option: click.Parameter, out: Path) -> Path:
    """Known now, and not after hours of work whose results could then not be kept."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"cannot write {out}: {nearest} is not a folder that you may write in")
    return out
