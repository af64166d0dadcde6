"""The risk of more than three days in ICU, as it is served."""

from datetime import timedelta
from pathlib import Path

from scoring.model_folder import BUNDLED, read_model, refuse_unknown
from scoring.plos import wording
from scoring.plos.inputs import QUANTITIES
from scoring.plos.model import PROLONGED_DAYS, PlosModel, known_inputs
from scoring.risk import Outcome, Risk


def load(folder: Path | None) -> PlosModel:
    name = PROLONGED_STAY.file
    path = folder / name if folder and (folder / name).is_file() else BUNDLED / name
    file = read_model(path, PlosModel)
    refuse_unknown(path, set(file.features), known_inputs())
    return file.model


def was_prolonged(outcome: Outcome) -> bool | None:
    return None if outcome.icu_days is None else outcome.icu_days > PROLONGED_DAYS


PROLONGED_STAY: Risk = Risk(
    key="plos",
    model="pLOS",
    subject="prolonged-stay",
    outcome="ICU stay over 3 days",
    happened=was_prolonged,
    load=load,
    features=frozenset(name for quantity in QUANTITIES for name in quantity.features),
    wording=wording.describe,
    warning_level=0.60,
    warning_setting="plos_warning",
    topic="prolongedStay",
    consults=("discharge_planning",),
    # Past hour 36, having stayed so long says more about the stay than day 1 does.
    card_lasts=timedelta(hours=12),
    settled_after=timedelta(days=PROLONGED_DAYS),
)
