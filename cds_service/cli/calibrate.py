"""`icu-risk calibrate`: the served models, recalibrated on local outcomes."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cds_service.cli.options import with_settings
from cds_service.cli.reports import DATA, out_option, resamples_option, show

if TYPE_CHECKING:
    from cds_service.settings import Settings


@click.command(context_settings={"show_default": True})
@click.argument("data", type=DATA)
@out_option()
@resamples_option
@with_settings
def calibrate(settings: "Settings", data: Path, out: Path, resamples: int) -> None:
    """Refit intercept, slope and note weight on DATA, into a new model folder.

    DATA is a FHIR export with outcomes, eICU or MIMIC. A model needs 50 events to be refitted.
    """
    from training.datasets import read_cases
    from training.validation import calibration
    from training.validation.served import Served

    calibration.require_no_model(out)
    served = Served.load(settings.models, settings.note_model)
    table = served.table(read_cases(data, settings.site))
    show(calibration.calibrate(data.resolve().name, table, served, out, resamples), out)
    click.echo(f'To serve it, set models = "{out}" or ICU_RISK_MODELS.')
