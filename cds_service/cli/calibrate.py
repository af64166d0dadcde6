"""`icu-risk calibrate`: the served models, recalibrated on local outcomes."""

from pathlib import Path

import click

from cds_service.cli.reports import out_option, refuse_models_in, show, today
from cds_service.cli.sources import Source, with_source
from scoring.risks import RISKS


@click.command(context_settings={"show_default": True})
@with_source
@out_option()
def calibrate(source: Source, out: Path) -> None:
    """Refit the models' calibration on local outcomes, into a new model folder.

    DATA is a FHIR export, CLIF, eICU or MIMIC; with none, the store is read. A model needs 50
    events for a new intercept, and 100 for a new slope too. Patients under 65, elective or
    readmitted get a risk of death where their own stays pass the same guards.
    """
    from training.models.links import for_everyone
    from training.models.served import Models
    from training.site import calibration

    refuse_models_in(out, *(risk.file for risk in RISKS))
    served = Models.load(source.settings.models, source.settings.note_model)
    assessor = served.assessor.with_models(grace_icu=for_everyone(served.assessor.grace_icu))
    show(calibration.calibrate(source.sample(assessor), served, out, today()), out)
    click.echo(f'To serve it, set models = "{out}" or ICU_RISK_MODELS.')
