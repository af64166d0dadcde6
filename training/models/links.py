"""Links from GRACE-ICU's points to a risk, for later days and for patients outside its cohort."""

from collections.abc import Sequence
from itertools import combinations, takewhile

import numpy as np
import polars as pl
from msgspec import to_builtins
from msgspec.structs import replace

from scoring.assessment import Cause
from scoring.eligibility import FROM_GRACE_ICU
from scoring.grace.model import GraceModel, Link, Nomogram, group_name
from scoring.model_folder import fingerprint
from training.models.nomogram import columns
from training.stats.metrics import shortfall
from training.stats.regression import Floats, expit, fit
from training.tables.columns import DIED, deaths
from training.tables.splits import folds

LAST_DAY = 7
FOLDS = 5
FEWEST_FOR_A_DAY = 10
"""Deaths, and survivors, for a day to have an intercept."""
PRIOR_DEATHS = 50
"""With this many deaths, the slope lies halfway between the nomogram's and the fitted one."""

_CAUSES = [exclusion.cause for exclusion in FROM_GRACE_ICU]
GROUPS: dict[str, tuple[Cause, ...]] = {
    group_name(group): group
    for size in range(len(_CAUSES) + 1)
    for group in combinations(_CAUSES, size)
}


def for_everyone(model: GraceModel, groups: Sequence[str] = tuple(GROUPS)) -> GraceModel:
    """Return the model with its own line as every link, to learn the points of any ICU day."""
    intercepts = dict.fromkeys(range(1, LAST_DAY + 1), model.nomogram.intercept)
    slope = model.nomogram.slope
    links = (Link(group=GROUPS[name], intercepts=intercepts, slope=slope) for name in groups)
    return replace(model, links=tuple(links))


def with_links(model: GraceModel, links: Sequence[Link]) -> GraceModel:
    added = fingerprint(to_builtins(links, str_keys=True))
    version = f"{model.version}+{added}" if links else model.version
    return replace(model, version=version, links=tuple(links))


def supported(days: pl.DataFrame) -> pl.DataFrame:
    """Keep the days before the first that has too few deaths or survivors."""
    by_day = days.sort("day").partition_by("day")
    enough = takewhile(lambda day: not shortfall(day[DIED], DIED, FEWEST_FOR_A_DAY), by_day)
    return pl.concat([days.clear(), *enough])


def fit_link(nomogram: Nomogram, days: pl.DataFrame) -> Link:
    """Fit an intercept for each day of one group's stays, and one shrunk slope."""
    numbers, points, outcome = days["day"].unique().sort(), _points(nomogram, days), deaths(days)
    is_day = (days["day"].to_numpy()[:, None] == numbers.to_numpy()).astype(float)
    fitted = fit(np.column_stack([is_day, points - points.mean()]), outcome)[-1]
    died = days.filter(DIED)["patient"].n_unique()
    slope = float(np.average([nomogram.slope, fitted], weights=[PRIOR_DEATHS, died]).round(6))
    log_odds = slope * points
    intercepts = fit(is_day, outcome, log_odds - log_odds.mean()) - log_odds.mean()
    return Link(
        group=GROUPS[days["group"][0]],
        intercepts=dict(zip(numbers, intercepts.round(4).tolist(), strict=True)),
        slope=slope,
    )


def link_risks(nomogram: Nomogram, link: Link, days: pl.DataFrame) -> Floats:
    intercepts = days["day"].replace_strict(link.intercepts).to_numpy()
    return expit(intercepts + link.slope * _points(nomogram, days))


def held_out_risks(nomogram: Nomogram, days: pl.DataFrame, by_hospital: bool = False) -> Floats:
    """Return each day's risk from a link that saw no day of that patient, or of that hospital."""
    risks = np.empty(len(days))
    for train, test in folds(days, DIED, FOLDS, by_hospital=by_hospital):
        risks[test] = link_risks(nomogram, fit_link(nomogram, days[train]), days[test])
    return risks


def _points(nomogram: Nomogram, days: pl.DataFrame) -> Floats:
    return nomogram.points(columns(days, list(nomogram.terms)))
