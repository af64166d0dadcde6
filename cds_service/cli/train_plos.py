"""`icu-risk train plos`."""

from pathlib import Path
from typing import Any

import click

from cds_service.cli.options import with_settings
from cds_service.cli.reports import (
    DATA,
    external_option,
    out_option,
    refuse_models_in,
    resamples_option,
    show,
    today,
    write_predictions,
)
from cds_service.settings import Settings
from scoring.risks import PROLONGED_STAY


@click.command()
@click.argument("data", type=DATA)
@out_option()
@external_option
@click.option("--grid-search", is_flag=True, help="Search again for the paper's models' settings.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Of each cross-validation.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Folds to fit at once.")
@resamples_option
@with_settings
def plos(
    settings: Settings,
    data: Path,
    out: Path,
    external: tuple[Path, ...],
    jobs: int,
    **design: Any,
) -> None:
    """Rebuild the prolonged-stay study on DATA: its report, predictions and a model to serve."""
    from joblib import parallel_config

    from training.datasets import read_cases
    from training.models.provenance import list_stays_seen, write_dated
    from training.studies.plos.report import report
    from training.studies.plos.study import PlosDesign, PlosStudy
    from training.tables.sources import read_sources

    refuse_models_in(out, PROLONGED_STAY.file)
    tables = read_sources(external, settings.site)
    with parallel_config(n_jobs=jobs):
        study = PlosStudy.run(lambda: read_cases(data, settings.site), tables, PlosDesign(**design))
    show(report(study), out)
    write_dated(out / PROLONGED_STAY.file, study.file, today())
    list_stays_seen(out / PROLONGED_STAY.file, study.served.stays.table["digest"])
    write_predictions(study.predictions(), out)
