"""How much weight a note model's probability has earned beside GRACE-ICU's other inputs."""

import numpy as np
import polars as pl

from scoring.grace.model import NEUTRAL_NOTE_SCORE, PUBLISHED
from scoring.notes.link import FittedLink
from training.models.nomogram import risks
from training.stats import metrics
from training.stats.metrics import Estimate
from training.stats.regression import Floats, deviance, fit_intercept, logit
from training.tables.columns import NOTE_SCORE, deaths

WEIGHTS = [step / 10 for step in range(11)]
"""From ignoring the note to the weight that the paper gives its own model, and never more."""
REPORTED = ("auroc", "brier", "oe_ratio")


def fit_link(cohort: pl.DataFrame, probability: Floats) -> FittedLink:
    """The lightest link that is within a standard error of the best, on stays held out of training.

    So a weight that a few deaths favour by chance is not given. The intercept is left free, so that
    the note is not made to correct the overall risk.
    """
    died = deaths(cohort)

    def misfit(link: FittedLink) -> float:
        offset = logit(grace_risk(cohort, scores(link, probability)))
        return deviance(died, fit_intercept(died, offset) + offset)

    mean = round(float(probability.mean()), 6)
    links = [FittedLink(mean, weight) for weight in WEIGHTS]
    deviances = {link: misfit(link) for link in links}
    return next(link for link in links if deviances[link] <= min(deviances.values()) + 1)


def held_out_figures(
    cohort: pl.DataFrame, probability: Floats, note_scores: Floats
) -> dict[str, dict[str, Estimate]]:
    """The note model alone, GRACE-ICU with and without it, and the difference between the two."""
    died, patients = deaths(cohort), cohort["patient"]
    with_note, without = grace_risk(cohort, note_scores), grace_risk(cohort, NEUTRAL_NOTE_SCORE)
    models = {"note_alone": probability, "with_note": with_note, "without_note": without}
    figures = {}
    for name, risk in models.items():
        estimates = metrics.bootstrap(died, risk, patients=patients)
        figures[name] = {metric: estimates[metric] for metric in REPORTED}
    gain = metrics.compare(died, with_note, without, patients=patients)["auroc_gain"]
    return figures | {"gain_from_note": {"auroc": gain}}


def grace_risk(cohort: pl.DataFrame, note_score: Floats | float) -> Floats:
    return risks(PUBLISHED.nomogram, cohort.with_columns(pl.lit(note_score).alias(NOTE_SCORE)))


def scores(link: FittedLink, probability: Floats) -> Floats:
    return np.array([link.score(value) for value in probability])
