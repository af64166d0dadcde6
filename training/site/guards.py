"""Whether a site's stays may refit a model, and whether the result may be called calibrated."""

import polars as pl

from scoring.risks import Risk
from training.models.served import Models
from training.reports.report import with_interval
from training.reports.validation import Validation
from training.reports.verdict import USEFUL_AUROC, discriminates, miscalibration
from training.site.drift import by_period, calibration_drift
from training.site.sample import Sample

FEWEST_EVENTS = 50


def refusal(sample: Sample, risk: Risk) -> str | None:
    """Say why the sample's stays may not refit a model, if they may not."""
    before = sample.validation(risk)
    if reason := before.shortfall(FEWEST_EVENTS):
        return f"{reason} {sample.cohort(risk).left_out()}"
    if not discriminates(before):
        return (
            f"it does not discriminate here, as its AUROC of "
            f"{with_interval(before.estimates[risk.key]['auroc'], 2)} is not clearly above "
            f"{USEFUL_AUROC}; check the mapping with icu-risk doctor"
        )
    return sample.bias_from_unknown(risk)


def doubt(sample: Sample, served: Models, risk: Risk, held_out: Validation) -> str | None:
    """Say why a refitted model may not be called calibrated, if it may not."""
    if sample.is_research_data:
        return "a research database is not this hospital"
    if served.trained_on(risk, held_out.table):
        return "the model, or its note model, was trained on some of these stays; use later ones"
    if faults := miscalibration(held_out):
        return f"its held-out risks are still {faults}"
    # The test for drift counts rows as independent, so it gets one day of each stay.
    stays = held_out.table.filter(day=pl.min("day"))
    by_month = by_period(stays.with_columns(pl.col(held_out.subject).alias(risk.key)), "month")
    if recent := next(calibration_drift(risk, by_month), None):
        return f"it does not fit the latest stays. {recent.removesuffix('.')}"
    return None
