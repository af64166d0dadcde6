"""`icu-risk train notes` and `icu-risk train starter`."""

from pathlib import Path
from typing import Any

import click

from cds_service.cli.options import with_settings
from cds_service.cli.reports import DATA, out_option, refuse_models_in
from cds_service.settings import Settings
from scoring.model_folder import BUNDLED
from scoring.notes.folder import NOTE_MODEL_FILE, READER_FILE, WEIGHT_FILES, read_manifest
from scoring.notes.link import FittedLink
from training.notes.recipe import PAPER_SEARCH, Recipe


@click.command()
@click.argument("data", nargs=-1, required=True, type=DATA)
@out_option()
@click.option("--base", default=Recipe.base, help="The model to start from: a hub name or folder.")
@click.option(
    "--learning-rate",
    "learning_rates",
    type=click.FloatRange(0, 1, min_open=True),
    multiple=True,
    default=Recipe.learning_rates,
    help="Repeat it to try several and keep the best.",
)
@click.option("--search", is_flag=True, help="Try the paper's five learning rates, 1e-5 to 5e-5.")
@click.option("--epochs", type=click.IntRange(1), default=Recipe.epochs)
@click.option("--batch-size", type=click.IntRange(1), default=Recipe.batch_size)
@click.option("--all-stays", is_flag=True, help="Learn from stays outside the paper's cohort too.")
@click.option("--temporal-from", type=int, metavar="YEAR", help="Leave out this year and later.")
@click.option("--each-section", is_flag=True, help="Also rank the sections, by a model for each.")
@with_settings
def notes(
    settings: Settings, data: tuple[Path, ...], out: Path, search: bool, **recipe: Any
) -> None:
    """Fine-tune a note classifier on DATA. Run it again to resume."""
    refuse_models_in(out, WEIGHT_FILES)

    from training.notes.finetune import check_base, fine_tune
    from training.tables.sources import read_pooled

    check_base(recipe["base"])
    if search:
        recipe["learning_rates"] = PAPER_SEARCH
    _show(fine_tune(read_pooled(data, settings.site), Recipe(**recipe), out), out)


@click.command()
@click.argument("data", type=DATA)
@out_option()
def starter(data: Path, out: Path) -> None:
    """Rebuild the starter note model. DATA is eICU, for APACHE IVa's predictions."""
    if out.resolve() != BUNDLED.resolve():
        refuse_models_in(out, WEIGHT_FILES, NOTE_MODEL_FILE)

    from training.notes.starter import train_starter

    train_starter(data, out)
    click.echo(f"Wrote {out / NOTE_MODEL_FILE} and {out / READER_FILE}")


def _show(provenance: dict[str, Any], out: Path) -> None:
    from training.reports.report import with_interval

    click.echo("Held out: {stays} stays, {deaths} deaths".format(**provenance["measured_on"]))
    for model, figures in provenance["figures"].items():
        cells = (f"{name} {with_interval(estimate)}" for name, estimate in figures.items())
        click.echo(f"  {model.replace('_', ' '):16}{'   '.join(cells)}")
    if "sections" in provenance:
        click.echo("Fine-tuned on one section, for those with enough deaths:")
        for section, found in provenance["sections"].items():
            auroc = with_interval(found["auroc"])
            click.echo(f"  {section:28}auroc {auroc}, {found['stays']} stays")
    if isinstance(link := read_manifest(out).link, FittedLink):
        click.echo(f"The note's weight is {link.weight:g}, from 0 (ignored) to 1 (the paper's).")
    click.echo(f"The rest is in {out / NOTE_MODEL_FILE}")
