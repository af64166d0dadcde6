"""The risks that are served. Scoring, cards, pages, write-back and reports iterate over them."""

from scoring.grace.registration import MORTALITY
from scoring.plos.registration import PROLONGED_STAY
from scoring.risk import Risk

__all__ = ["MORTALITY", "PROLONGED_STAY", "RISKS", "Risk"]

RISKS: tuple[Risk, ...] = (MORTALITY, PROLONGED_STAY)
