"""Between probabilities and log-odds."""

from math import exp, log


def expit(log_odds: float) -> float:
    odds = exp(-abs(log_odds))
    return 1 / (1 + odds) if log_odds >= 0 else odds / (1 + odds)


def logit(probability: float) -> float:
    return log(probability / (1 - probability))
