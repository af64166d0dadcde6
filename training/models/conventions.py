"""GRACE-ICU with its inputs as the authors define them, beside the served definitions."""

import polars as pl

from scoring.grace.model import Nomogram
from training.models.nomogram import risks
from training.reports.report import Table, TableRow
from training.reports.validation import Validation
from training.tables.columns import DIED
from training.tables.stays import with_features

CONVENTIONS: dict[str, tuple[str, ...]] = {
    "As served": (),
    "Authors' GCS": ("gcs",),
    "Authors' Charlson": ("charlson",),
    "Authors' GCS and Charlson": ("gcs", "charlson"),
}


def conventions_table(sets: dict[str, pl.DataFrame], nomogram: Nomogram, resamples: int) -> Table:
    rows: list[TableRow] = []
    for name, stays in sets.items():
        cohort = with_features(stays, ("authors_gcs", "authors_charlson"))
        under = {
            label: risks(nomogram, cohort.with_columns(_authors(input) for input in changed))
            for label, changed in CONVENTIONS.items()
        }
        models = {label: label for label in under}
        validation = Validation(
            cohort.with_columns(**under), DIED, models, resamples, fit_calibration=False
        )
        found = validation.rows(("auroc", "brier", "expected", "oe_ratio"))
        rows += [{"Set": name, **row} for row in found]
    return Table(
        "The authors' conventions beside the served ones",
        rows,
        "The authors count any intubated assessment as GCS 15, and take Charlson from discharge "
        "codes. Neither can be served: one calls a comatose patient normal, and the other is not "
        "known at hour 24. Here those codes are added to what was known by then, earlier "
        "admissions' codes included, which the authors did not count. eICU has no discharge "
        "codes, so Charlson is the same there.",
    )


def _authors(name: str) -> pl.Expr:
    return pl.coalesce(f"authors_{name}", f"grace_{name}").alias(f"grace_{name}")
