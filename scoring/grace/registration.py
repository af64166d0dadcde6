"""The risk of death in hospital, as it is served."""

from pathlib import Path

from scoring.grace import wording
from scoring.grace.inputs import FEATURES
from scoring.grace.model import AXES, PUBLISHED, GraceModel
from scoring.model_folder import BUNDLED, read_model, refuse_unknown
from scoring.risk import Outcome, Risk


def load(folder: Path | None) -> GraceModel:
    """A site's folder never gets our links, which would put an unchecked number before its own."""
    path = (folder or BUNDLED) / MORTALITY.file
    if not path.is_file():
        return PUBLISHED
    file = read_model(path, GraceModel)
    refuse_unknown(path, {*file.features, *file.model.nomogram.terms}, AXES.keys())
    return file.model


def died(outcome: Outcome) -> bool | None:
    return outcome.died_in_hospital


MORTALITY: Risk = Risk(
    key="grace_icu",
    model="GRACE-ICU",
    subject="mortality",
    outcome="Death in hospital",
    happened=died,
    load=load,
    features=FEATURES,
    wording=wording.describe,
    warning_level=0.30,
    warning_setting="mortality_warning",
    topic="hospitalMortality",
    url="https://doi.org/10.1038/s41746-025-01875-w",
    consults=("goals_of_care", "geriatrics"),
)
