"""`icu-risk train`: either study, a note model, or the models that are bundled."""

from pathlib import Path
from typing import Any

import click

from cds_service.cli.options import with_settings
from cds_service.cli.reports import (
    DATA,
    external_option,
    out_option,
    outside_option,
    refuse_models_in,
    resamples_option,
    show,
    today,
    write_predictions,
)
from cds_service.cli.train_notes import notes, starter
from cds_service.cli.train_plos import plos
from cds_service.settings import Settings
from scoring.model_folder import BUNDLED
from scoring.notes.folder import NOTE_MODEL_FILE, READER_FILE, WEIGHT_FILES
from scoring.risks import MORTALITY, RISKS


@click.group(commands=[plos, notes, starter], context_settings={"show_default": True})
def train() -> None:
    """Rebuild either study, a note model or the bundled models."""


@train.command("grace-icu")
@click.argument("data", nargs=-1, required=True, type=DATA)
@out_option()
@external_option
@click.option("--temporal-from", type=int, metavar="YEAR", help="Validate on this year and later.")
@click.option(
    "--held-out",
    type=click.FloatRange(0.05, 0.5),
    help="Validate on this share of patients, as the paper did with 0.1, and not in 5 folds.",
)
@outside_option
@click.option("--trials", type=click.IntRange(1), default=12, help="For each tuned comparator.")
@click.option("--shap-notes", type=click.IntRange(2), default=60, help="For the strongest words.")
@resamples_option
@with_settings
def grace_icu(
    settings: Settings,
    data: tuple[Path, ...],
    out: Path,
    external: tuple[Path, ...],
    outside: Path | None,
    **design: Any,
) -> None:
    """Rebuild the GRACE-ICU study on DATA: its report, predictions and a model to serve.

    Notes are scored by the note model in the settings.
    """
    from training.models.provenance import list_stays_seen, write_dated
    from training.studies.grace import study_report
    from training.studies.grace.rebuild import run_study
    from training.studies.grace.study import GraceDesign
    from training.tables.predictions import ExternalPredictions

    refuse_models_in(out, MORTALITY.file)
    study = run_study(
        data,
        external,
        ExternalPredictions.read(outside),
        GraceDesign(**design),
        settings.site,
        settings.note_model,
    )
    show(study_report.study_report(study), out)
    write_dated(out / MORTALITY.file, study_report.model_file(study), today())
    list_stays_seen(out / MORTALITY.file, study.development["digest"])
    write_predictions(study_report.predictions(study), out)


@train.command()
@click.argument("data", type=DATA)
@out_option()
def bundled(data: Path, out: Path) -> None:
    """Rebuild the starter note model, pLOS and GRACE-ICU's later days from DATA, the eICU demo.

    With `--out scoring/bundled`, in a checkout, they replace the ones that are shipped.
    """
    from scoring.notes import load_note_model
    from training.bundled import write_risk_models
    from training.notes.starter import train_starter
    from training.reports.terminal import print_section

    files = [risk.file for risk in RISKS]
    if out.resolve() != BUNDLED.resolve():
        refuse_models_in(out, *files, WEIGHT_FILES, NOTE_MODEL_FILE)
    train_starter(data, out)
    print_section(write_risk_models(data, load_note_model(out), out, today()))
    click.echo(f"Wrote {', '.join(files)}, {NOTE_MODEL_FILE} and {READER_FILE} in {out}")


@train.command()
@click.argument("data", nargs=-1, required=True, type=DATA)
@out_option()
def inputs(data: tuple[Path, ...], out: Path) -> None:
    """Rebuild `doctor`'s reference from DATA, the eICU and MIMIC-III demos.

    With `--out scoring/feeds/data`, in a checkout, it replaces the one that is shipped.
    """
    from scoring.feeds.check import OPEN_DATA
    from training.open_inputs import write_reference

    out.mkdir(parents=True, exist_ok=True)
    write_reference(data, out / OPEN_DATA.name)
    click.echo(f"Wrote {out / OPEN_DATA.name}")
