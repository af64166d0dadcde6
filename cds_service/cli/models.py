"""`icu-risk models`: see the models in use, take one offline, or import the authors'."""

import shutil
from pathlib import Path

import click

from cds_service.cli.options import with_settings
from cds_service.cli.reports import FILE, out_option, refuse_models_in
from cds_service.cli.terminal import print_table
from cds_service.settings import Settings
from scoring.notes import find_note_model, load_note_model, note_folder
from scoring.notes.folder import NOTE_MODEL_FILE, WEIGHT_FILES, model_files
from scoring.risks import RISKS
from training.notes.recipe import PAPER_BASE


@click.group()
def models() -> None:
    """List, fetch or import models."""


@models.command("list")
@with_settings
def list_models(settings: Settings) -> None:
    """Show the models that the settings choose."""
    sources = {risk.key: _source(settings.models, risk.file) for risk in RISKS}
    sources["note"] = settings.note_model
    versions = settings.assessor().versions.items()
    print_table(("MODEL", "VERSION", "FROM"), [(name, v, sources[name]) for name, v in versions])


@models.command()
@click.argument("name", default="starter")
@out_option()
def fetch(name: str, out: Path) -> None:
    """Download a note model into a folder that works with no network.

    NAME is `starter`, the default, or a classifier's name on huggingface.co.
    """
    refuse_models_in(out, WEIGHT_FILES, NOTE_MODEL_FILE)
    find_note_model(name).warm_up()  # so that nothing is copied of a model that would be refused
    out.mkdir(parents=True, exist_ok=True)
    for path in model_files(note_folder(name)):
        shutil.copyfile(path, out / path.name)
    _prove(out)


@models.command("import")
@click.argument("checkpoint", type=FILE)
@out_option()
@click.option("--tokenizer", default=PAPER_BASE, show_default=True, help="A hub name or a folder.")
def import_model(checkpoint: Path, out: Path, tokenizer: str) -> None:
    """Convert the checkpoint of GRACE-ICU's authors, without running any code in it."""
    refuse_models_in(out, WEIGHT_FILES, NOTE_MODEL_FILE)

    from training.notes.checkpoint import import_checkpoint

    import_checkpoint(checkpoint, tokenizer, out)
    _prove(out)


def _source(folder: Path | None, file: str) -> str:
    return str(folder / file) if folder and (folder / file).is_file() else "bundled"


def _prove(out: Path) -> None:
    click.echo(f'{load_note_model(out).version} is ready: set note_model = "{out.resolve()}"')
