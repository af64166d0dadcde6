"""A toy risk, with invented weights: the one file that a new risk needs."""

from dataclasses import dataclass

from scoring.assessment import Cause, RiskScore, Unscored
from scoring.doubt import with_doubt
from scoring.eligibility import day_one_only
from scoring.logistic import expit
from scoring.risk import Risk
from scoring.wording.text import RiskText


@dataclass(frozen=True)
class ToyModel:
    version: str = "toy-1"
    calibrated: bool = False

    def exclusion(self, stay, day):
        return day_one_only(day)

    def estimate(self, day):
        return with_doubt(self._score, day.features, day.alternatives)

    def _score(self, features):
        if "magnesium_max" not in features:
            return Unscored(Cause.MISSING_DATA, "no magnesium was found")
        return RiskScore(risk=expit(features["magnesium_max"].value - 2), calibrated=False)


def describe(score, stay):
    ends = (score.doubt.low, score.doubt.high) if score.doubt else (score.risk, score.risk)
    return RiskText(model="a toy", drivers=["Magnesium"], risk_range=ends)


TOY = Risk(
    key="toy",
    model="Toy",
    subject="toy",
    outcome="Death in ICU",
    happened=lambda outcome: outcome.died_in_icu,
    load=lambda folder: ToyModel(),
    features=frozenset({"magnesium_max"}),
    wording=describe,
    warning_level=0.5,
    warning_setting="toy_warning",
    topic="toy",
)
