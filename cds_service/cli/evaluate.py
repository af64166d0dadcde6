"""`icu-risk evaluate`: the served models against outcomes, or anyone's predictions in a file."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cds_service.batch.output import Output
from cds_service.cli.reports import FILE, out_option, outside_option, show, write_rows
from cds_service.cli.sources import Source, with_source
from scoring.risks import MORTALITY, PROLONGED_STAY, RISKS

if TYPE_CHECKING:
    from training.reports.report import Report

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@with_source
@out_option("evaluation")
@click.option("--stays", type=click.Path(path_type=Path), help="Also write each stay to this CSV.")
@click.option("--compare", type=_FOLDER, help="A folder of new models, to set beside the served.")
@click.option("--compare-note-model", help="A new note model, to set beside the served one.")
@click.option("--threshold", type=click.FloatRange(0, 1), help="A warning level to try.")
@outside_option
@click.option("--outside-plos", type=FILE, help="The same, for a prolonged stay.")
@click.option("--outcome", help="A predictions file's column of outcomes.  [default: outcome]")
@click.option("--model", "models", multiple=True, help="Its columns of risks.  [default: all]")
def evaluate(
    source: Source,
    out: Path,
    threshold: float | None,
    outcome: str | None,
    models: tuple[str, ...],
    **options: Any,
) -> None:
    """Measure models against outcomes, and write a report.

    DATA is a FHIR export, CLIF, eICU or MIMIC; with none, the store is read. The models in the
    settings score each stay. DATA may also be a CSV file of outcomes and anyone's predictions.
    """
    from training.site.evaluation import predictions_report

    path = source.data
    if path and path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        if any(options.values()) or source.outcomes or source.has_dates or source.daily:
            raise click.UsageError("a predictions file takes only --outcome, --model, --threshold")
        report = predictions_report(path, outcome or "outcome", models, threshold, source.resamples)
    elif outcome or models:
        raise click.UsageError("--outcome and --model go with a predictions file")
    else:
        report = _served_report(source, threshold, **options)
    show(report, out)


def _served_report(
    source: Source,
    threshold: float | None,
    stays: Path | None,
    compare: Path | None,
    compare_note_model: str | None,
    outside: Path | None,
    outside_plos: Path | None,
) -> "Report":
    from training.models.served import Models
    from training.site.evaluation import sample_report
    from training.site.stay_rows import stay_rows
    from training.tables.predictions import ExternalPredictions

    if stays:
        read = (source.data, source.outcomes, outside, outside_plos)
        if stays.exists() and any(stays.samefile(path) for path in read if path):
            raise click.UsageError(f"--stays would overwrite {stays}, which is being read")
        stays.parent.mkdir(parents=True, exist_ok=True)
    settings, output = source.settings, Output(stays) if stays else None
    files = {MORTALITY: outside, PROLONGED_STAY: outside_plos}
    others = {risk: ExternalPredictions.read(file, risk.key) for risk, file in files.items()}
    served, candidate = Models.load(settings.models, settings.note_model), None
    if compare or compare_note_model:
        candidate = Models.load(
            compare or settings.models, compare_note_model or settings.note_model
        )
    audit_as = "evaluate --stays" if stays else None
    sample = source.sample(served.assessor, candidate.assessor if candidate else None, audit_as)
    for predictions in others.values():
        sample = replace(sample, table=predictions.joined(sample.table)[0])
    if output:
        outside_columns = [column for each in others.values() for column in each.names]
        compared = [f"{risk.key}_candidate" for risk in RISKS if candidate]
        write_rows(stay_rows(sample, [*compared, *outside_columns]), output)
    if threshold is not None:
        sample = replace(sample, warning_levels=dict.fromkeys(RISKS, threshold))
    return sample_report(sample, served, {r: o.names for r, o in others.items()}, candidate)
