from pathlib import Path

import click
import msgspec

from cds_service.cli.options import with_settings
from cds_service.cli.terminal import print_table, printable
from cds_service.reports.doctor import examine, write_map
from cds_service.settings import Settings
from fhir_mapping.doctor.text import Listing, prefetch_sheet, report_parts, verdict_parts
from fhir_mapping.doctor.verdict import is_ready, next_steps
from scoring.errors import InputError

NOT_READY = 3


@click.command()
@click.argument("sources", nargs=-1, metavar="[PATH... | URL]")
@click.option(
    "--patient", "patients", multiple=True, metavar="ID", help="On a server, whom to read."
)
@click.option(
    "--sample", type=click.IntRange(1), default=100, show_default=True, help="ICU stays to look at."
)
@click.option(
    "--map",
    "map_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a code map to edit: the site's own, and every unknown code and wording.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON.")
@with_settings
def doctor(
    settings: Settings,
    sources: tuple[str, ...],
    patients: tuple[str, ...],
    sample: int,
    map_file: Path | None,
    as_json: bool,
) -> None:
    """Say whether an export or a FHIR server is ready to be scored, and exit with 3 if it is not.

    With no source, it prints only the prefetch sheet for Epic.
    """
    if map_file and (map_file.exists() or not sources):
        raise click.UsageError("--map needs a source to read, and the name of a new file")
    if not sources:
        _show(prefetch_sheet(settings.site))
        return
    server: list[str | Listing] = []
    try:
        report = examine(sources, patients, sample, settings, server.append)
    except InputError:  # what the server refused is the likely cause
        _show(*server if not as_json else ())
        raise
    steps = next_steps(report, settings.site)
    if map_file:
        write_map(map_file, report, settings.site)
    if as_json:
        tried = [part._asdict() if isinstance(part, Listing) else part for part in server]
        verdict = {"ready": is_ready(steps), "steps": [step._asdict() for step in steps]}
        click.echo(msgspec.json.encode({**verdict, **msgspec.to_builtins(report), "server": tried}))
    else:
        _show(*verdict_parts(report, steps), *report_parts(report), *server)
    if not is_ready(steps):
        raise SystemExit(NOT_READY)


def _show(*parts: str | Listing) -> None:
    for part in parts:
        if isinstance(part, str):
            click.echo(printable(part))
        elif part.rows:
            click.echo(f"\n{part.title}")
            shown = part.rows[: part.limit]
            print_table(part.columns, shown)
            if len(part.rows) > len(shown):
                click.echo(f"and {len(part.rows) - len(shown)} more")
