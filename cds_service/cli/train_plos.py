"""`icu-risk train plos`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cds_service.cli.options import with_settings
from cds_service.cli.reports import DATA, out_option, resamples_option, show
from cds_service.csv_output import write_csv
from scoring.errors import InputError

if TYPE_CHECKING:
    from cds_service.settings import Settings


@click.command(context_settings={"show_default": True})
@click.argument("data", type=DATA)
@out_option()
@click.option("--external", multiple=True, type=DATA, help="A dataset to validate on. Repeatable.")
@click.option("--grid-search", is_flag=True, help="Search again for the paper's models' settings.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Of each cross-validation.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Folds to fit at once.")
@resamples_option
@with_settings
def plos(
    settings: "Settings",
    data: Path,
    out: Path,
    external: tuple[Path, ...],
    jobs: int,
    **design: Any,
) -> None:
    """Rebuild the prolonged-stay study on DATA: its report, predictions and a model to serve."""
    from joblib import parallel_config

    from scoring.model_folder import write_model
    from scoring.models import PLOS_FILE
    from training.datasets import read_cases
    from training.plos.report import report
    from training.plos.study import Design, Study
    from training.table import feature_table

    if (out / PLOS_FILE).exists():
        raise InputError(f"{out} already holds a {PLOS_FILE}: choose another folder")
    tables = {str(path): feature_table(read_cases(path, settings.site)) for path in external}
    with parallel_config(n_jobs=jobs):
        study = Study.run(lambda: read_cases(data, settings.site), tables, Design(**design))
    show(report(study), out)
    write_model(out / PLOS_FILE, study.file)
    predictions = study.predictions()
    with (out / "predictions.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, predictions.columns, predictions.iter_rows(named=True))
