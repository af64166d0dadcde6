"""The model to serve, as a file with its provenance."""

from collections.abc import Sequence

import polars as pl

from scoring.errors import InputError
from scoring.model_folder import ModelFile
from scoring.plos.model import PlosModel, known_inputs
from scoring.risks import PROLONGED_STAY
from training.models.accuracy import accuracy
from training.models.provenance import provenance
from training.reports.validation import Validation, WarningLevel
from training.stats import metrics
from training.studies.plos.nested import SELECTED, Fold, cross_validate, risks_of
from training.studies.plos.selection import SERVABLE, Choice, choose
from training.studies.plos.stays import PlosCohort
from training.tables import cohorts
from training.tables.stays import PROLONGED

FEWEST_OF_EACH_OUTCOME = 30
METHOD = "It was fitted on these stays, so each risk is held out, by nested cross-validation."


def train_served(table: pl.DataFrame) -> ModelFile[PlosModel]:
    """From a feature table to the same file that the whole study writes."""
    stays = trainable(cohorts.select(table, cohorts.PLOS_SERVED))
    return model_file(stays, choose(stays, SERVABLE), cross_validate(stays))


def trainable(cohort: cohorts.Cohort) -> PlosCohort:
    if fault := metrics.shortfall(cohort.table[PROLONGED], PROLONGED, FEWEST_OF_EACH_OUTCOME):
        raise InputError(f"{fault} {cohort.left_out()}")
    return PlosCohort.of(cohort.table)


def model_file(stays: PlosCohort, choice: Choice, folds: Sequence[Fold]) -> ModelFile[PlosModel]:
    risks = stays.table.join(risks_of(folds)["stay", SELECTED], "stay", maintain_order="left")
    warning = WarningLevel(PROLONGED_STAY.warning_level)
    held_out = Validation(risks, PROLONGED, {SELECTED: ""}, warning=warning, fit_calibration=False)
    return ModelFile(
        features=list(known_inputs()),
        provenance=provenance("icu-risk train plos", stays.table, PROLONGED)
        | {"chosen": str(choice.ridge.settings)},
        accuracy=accuracy(held_out, METHOD),
        model=choice.served(),
    )
