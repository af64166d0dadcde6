"""`icu-risk train plos`."""

from pathlib import Path
from typing import Any

import click

from scoring.errors import InputError

_DATA = click.Path(exists=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("data", type=_DATA)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the report and the model, which the `models` setting can then name.",
)
@click.option("--external", type=_DATA, multiple=True, help="Data to validate on. Repeatable.")
@click.option("--grid-search", is_flag=True, help="Search for the paper's models' settings again.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Of each cross-validation.")
@click.option("--resamples", type=click.IntRange(20), default=500, help="For each interval.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Folds to fit at once.")
def plos(data: Path, out: Path, external: tuple[Path, ...], jobs: int, **design: Any) -> None:
    """Rebuild the prolonged-stay study on DATA, and the model to serve."""
    from joblib import parallel_config

    from cds_service.csv_output import write_csv
    from scoring.model_folder import write_model
    from scoring.models import PLOS_FILE
    from training.datasets import read_cases
    from training.plos.report import report
    from training.plos.study import Design, Study
    from training.table import feature_table

    if (out / PLOS_FILE).exists():
        raise InputError(f"{out} already holds a {PLOS_FILE}: choose another folder")
    others = {str(path): feature_table(read_cases(path)) for path in external}
    with parallel_config(n_jobs=jobs):
        study = Study.run(lambda: read_cases(data), others, Design(**design))
    results, predictions = report(study), study.predictions()
    page = results.write(out)
    write_model(out / PLOS_FILE, study.file)
    with (out / "predictions.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, predictions.columns, predictions.iter_rows(named=True))
    click.echo(page)
