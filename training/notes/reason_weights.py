"""Each reason's weight, recovered from APACHE IVa's predictions in eICU. No outcome is read.

APACHE IVa's log-odds are a sum of terms for physiology, age, chronic illness, the route of
admission and the admission diagnosis. A ridge regression on those inputs gives back the last.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from sklearn.preprocessing import SplineTransformer

from scoring.eligibility import GRACE_ICU_AGE
from scoring.errors import InputError
from scoring.grace.model import NEUTRAL_NOTE_SCORE, PUBLISHED
from scoring.notes.reasons import REASONS
from scoring.spreadsheet import bundled_table
from training.datasets.database import open_database
from training.stats.regression import logit

PRIOR_STAYS = 5
"""A reason with this many stays is shrunk half way to its group, as a group is to the mean."""
FEWEST_STAYS = 200
STEP = PUBLISHED.nomogram.slope * PUBLISHED.nomogram.terms["note_score"].weight
"""The log-odds of one step of the note score."""

_CURVED = ("acutephysiologyscore", "age", "gcs", "days_before")
_CATEGORIES = (
    *("admitsource", "electivesurgery", "meds", "ventday1", "thrombolytics", "aids", "lymphoma"),
    *("hepaticfailure", "metastaticcancer", "leukemia", "immunosuppression", "cirrhosis"),
)
_UNPENALISED = 100
"""A column that is this much larger is, in effect, not shrunk."""


class ReasonWeights(NamedTuple):
    weights: dict[str, float]
    """In steps of the note score, about the mean of unplanned admissions at 65 and over."""
    stays: dict[str, int]
    r_squared: float


def fit_weights(eicu: Path) -> ReasonWeights:
    stays = _apache_stays(eicu)
    if len(stays) < FEWEST_STAYS:
        raise InputError(
            f"{eicu} has {len(stays)} APACHE IVa predictions; {FEWEST_STAYS} are needed"
        )
    groups = sorted({reason.group for reason in REASONS.values()})
    membership = np.array([[r.group == group for group in groups] for r in REASONS.values()])
    coding = np.hstack([np.eye(len(REASONS)), membership])
    has_reason = stays["reason"].to_numpy()[:, None] == np.array(list(REASONS))
    others = np.hstack(
        [
            SplineTransformer(n_knots=5).fit_transform(stays.select(_CURVED).to_numpy()),
            stays.select(_CATEGORIES).to_dummies().to_numpy(),
        ]
    )
    inputs = np.hstack([has_reason @ coding, _UNPENALISED * others])
    log_odds = logit(stays["predictedhospitalmortality"].to_numpy())
    ridge = Ridge(PRIOR_STAYS).fit(inputs, log_odds)
    effects = coding @ ridge.coef_[: coding.shape[1]]
    served = stays.select(
        (pl.col("age") >= GRACE_ICU_AGE) & pl.col("electivesurgery").ne_missing(1)
    ).to_series()
    centred = (effects - (has_reason[served.to_numpy()] @ effects).mean()) / STEP
    steps = centred.clip(-NEUTRAL_NOTE_SCORE, NEUTRAL_NOTE_SCORE).round(2)
    return ReasonWeights(
        dict(zip(REASONS, steps.tolist(), strict=True)),
        dict(zip(REASONS, has_reason.sum(0).tolist(), strict=True)),
        round(float(ridge.score(inputs, log_odds)), 3),
    )


@cache
def reason_of(diagnosis: str) -> str | None:
    """Return the reason that an APACHE admission diagnosis belongs to: the first that matches."""
    name = re.sub(r"\(for [^)]*\)", "", diagnosis.lower())
    table = bundled_table(__package__, "data/apache_diagnoses.csv")
    return next((row["reason"] for row in table if re.search(row["pattern"], name)), None)


def _apache_stays(eicu: Path) -> pl.DataFrame:
    tables = {
        "patient": "apacheadmissiondx TEXT, hospitaladmitoffset DOUBLE",
        "apachepatientresult": "apacheversion TEXT, acutephysiologyscore DOUBLE, "
        "predictedhospitalmortality DOUBLE",
        "apachepredvar": ", ".join(
            f"{name} DOUBLE" for name in ("age", "eyes", "verbal", "motor", *_CATEGORIES)
        ),
    }
    with open_database(eicu) as database:
        frames = []
        for table, columns in tables.items():
            declared = f"patientunitstayid BIGINT, {columns}"
            rows = database.read(table, declared, "SELECT DISTINCT * FROM source")
            names = [column.split()[0] for column in declared.split(",")]
            frames.append(pl.DataFrame(rows, names, orient="row", infer_schema_length=None))
    return (
        pl.concat(frames, how="align_inner")
        .filter(pl.col("apacheversion") == "IVa", pl.col("predictedhospitalmortality") > 0)
        .with_columns(
            pl.col("age").fill_null(90),  # eICU withholds ages over 89
            gcs=pl.sum_horizontal("eyes", "verbal", "motor"),
            days_before=(-pl.col("hospitaladmitoffset") / 1440).clip(0, 30).sqrt(),
            reason=pl.col("apacheadmissiondx").map_elements(reason_of, pl.String),
        )
        .drop_nulls(["reason", *_CURVED])
    )
