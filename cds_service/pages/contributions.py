"""The prolonged-stay estimate as steps from the reference patient's risk to this patient's."""

from typing import NamedTuple

from scoring.assessment import Contribution, PlosScore
from scoring.chart import Chart
from scoring.features import day_features
from scoring.logistic import expit
from scoring.plos.inputs import QUANTITIES, input_values, unknown_blocks
from scoring.plos.model import PlosModel, Ramp


class WaterfallStep(NamedTuple):
    contribution: Contribution
    before: float
    after: float


class RampShare(NamedTuple):
    """One of the model's weights, and the part of it that the patient's value earns."""

    label: str
    finding: str
    ramp: Ramp
    weight: float
    height: float


def steps(score: PlosScore) -> list[WaterfallStep]:
    """Whatever moves the risk at all, so the last step ends at the risk that is shown."""
    taken, log_odds = [], score.baseline_log_odds
    for contribution in score.contributions:
        if contribution.log_odds:
            before, log_odds = log_odds, log_odds + contribution.log_odds
            taken.append(WaterfallStep(contribution, expit(before), expit(log_odds)))
    return taken


def ramps(model: PlosModel, chart: Chart) -> list[RampShare]:
    """Return the weights that apply to this patient, of the fit that their gaps call for."""
    features = day_features(chart)
    values, unknown = input_values(features), unknown_blocks(features)
    [fit] = (each for each in model.fits if each.without == unknown)
    return [
        RampShare(quantity.label, each.phrase.format(value), ramp, model.slope * weight, height)
        for quantity in QUANTITIES
        for each in quantity.inputs
        if (value := values[each.name]) is not None
        for ramp, weight in zip(model.ramps, fit.weights, strict=True)
        if ramp.input == each.name and weight and (height := ramp.height(value))
    ]
