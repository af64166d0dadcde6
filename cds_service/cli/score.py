import sys
from itertools import chain, islice
from pathlib import Path

import click

from cds_service.batch.engine import Engine
from cds_service.batch.output import write_csv, write_ndjson
from cds_service.cli.options import with_settings
from cds_service.cli.terminal import print_table, printing, remark
from cds_service.settings import Settings
from scoring.summary import COLUMNS, as_cells, as_json, as_row

ROW_MAKERS = {"table": as_cells, "json": as_json, "csv": as_row}


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(path_type=Path)
)
@click.option(
    "--format",
    "output",
    type=click.Choice(list(ROW_MAKERS), case_sensitive=False),
    default="table",
    show_default=True,
)
@click.option("--jobs", type=click.IntRange(min=1), help="Processes.  [default: every core]")
@click.option("--daily", is_flag=True, help="Score every finished ICU day, not day 1 alone.")
@with_settings
def score(
    settings: Settings, paths: tuple[Path, ...], output: str, jobs: int | None, daily: bool
) -> None:
    """Score every ICU stay in FHIR Bundles, NDJSON files or folders, each at its own hour 24."""
    engine = Engine(settings, remark, jobs)
    rows = engine.rows(engine.score(paths, ROW_MAKERS[output], daily=daily))
    first = list(islice(rows, 1))  # so that a file that cannot be read leaves nothing printed
    with printing():
        if output == "json":
            write_ndjson(sys.stdout, chain(first, rows))
        elif output == "csv":
            write_csv(sys.stdout, COLUMNS, chain(first, rows))
        elif first:
            print_table(first[0], [list(row.values()) for row in chain(first, rows)])
    for line in engine.tally.remarks():
        remark(line)
    if engine.tally.failed:
        sys.exit(1)
