"""`icu-risk calibrate`: the served models, recalibrated on local outcomes."""

from pathlib import Path

import click

from cds_service.cli.reports import out_option, refuse_models_in, show
from cds_service.cli.sources import Source, with_source


@click.command(context_settings={"show_default": True})
@with_source
@out_option()
def calibrate(source: Source, out: Path) -> None:
    """Refit the models' calibration on local outcomes, into a new model folder.

    DATA is a FHIR export, CLIF, eICU or MIMIC; with none, the store is read. A model needs 50
    events for a new intercept, and 100 for a new slope too.
    """
    from training.models.served import Models
    from training.site import calibration
    from training.site.targets import TARGETS

    refuse_models_in(out, *(target.model_file for target in TARGETS.values()))
    served = Models.load(source.settings.models, source.settings.note_model, to_refit=True)
    show(calibration.calibrate(source.sample(served.assessor), served, out), out)
    click.echo(f'To serve it, set models = "{out}" or ICU_RISK_MODELS.')
