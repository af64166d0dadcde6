"""What a validation shows, in plain words. Only what an interval shows is called a fault."""

from training.reports.report import Verdict, with_interval
from training.reports.validation import ENOUGH_EVENTS, FEWEST_FOR_CURVES, Validation
from training.reports.warning_levels import in_words

USEFUL_AUROC = 0.6
"""A model is taken to discriminate when the whole interval of its AUROC is above this."""


def discriminates(validation: Validation) -> bool:
    auroc = validation.estimates[validation.subject]["auroc"]
    return auroc.value > USEFUL_AUROC and not auroc.low <= USEFUL_AUROC


def miscalibration(validation: Validation) -> str:
    """Return how the subject's risks are wrong, or "" if the intervals show nothing."""
    found = validation.estimates[validation.subject]
    ratio, slope = found["oe_ratio"], found.get("slope")
    faults = {
        "too low on average": ratio.low > 1,
        "too high on average": ratio.high < 1,
        "too extreme (calibration slope below 1)": slope and slope.high < 1,
        "not extreme enough (calibration slope above 1)": slope and slope.low > 1,
    }
    return " and ".join(fault for fault, shown in faults.items() if shown)


def verdict(name: str, validation: Validation) -> Verdict:
    if reason := validation.shortfall():
        return Verdict(f"{name} cannot be judged yet.", f"The cause: {reason}.")
    found = validation.estimates[validation.subject]
    detail = (
        f"It predicted {found['expected'].value:.1%}, and {found['observed'].value:.1%} of "
        f"{len(validation.table):,} stays had the outcome. Its AUROC is "
        f"{with_interval(found['auroc'], 2)}. {in_words(validation)}"
    )
    return Verdict(f"{name} {_conclusion(validation)}.", detail.strip())


def _conclusion(validation: Validation) -> str:
    if not validation.has_curves:
        return f"cannot be judged yet: that takes {FEWEST_FOR_CURVES} stays with each outcome"
    if not discriminates(validation):
        return "is not shown to tell high risk from low here, and should not be relied on"
    if faults := miscalibration(validation):
        return f"ranks patients usefully, but needs recalibration: its risks are {faults}"
    if validation.shortfall(ENOUGH_EVENTS):
        return (
            f"ranks patients usefully; it takes {ENOUGH_EVENTS} events to confirm its calibration"
        )
    return "ranks patients usefully, and the intervals show no miscalibration"
