"""The risk of more than three days in ICU (pLOS), and each clinical quantity's share of it.

The log-odds are a sum of ramps, trees or both. Every share is measured from a reference patient
whose inputs are all normal, so a normal input has none and the shares add up exactly.
"""

from collections.abc import Mapping, Set
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from scoring.assessment import Cause, PlosScore, Unscored
from scoring.chart import Stay
from scoring.doubt import with_doubt
from scoring.eligibility import day_one_only
from scoring.features import Features
from scoring.logistic import expit
from scoring.model_folder import fingerprint
from scoring.plos.contributions import NOT_FOUND, describe, drives, mark_doubts
from scoring.plos.inputs import INPUTS, MASKS, QUANTITIES, Block, Mask, input_values, unknown_blocks
from scoring.risk import ChartedDay
from scoring.severity import saps_ii

PROLONGED_DAYS = 3
FEWEST_MEASURED = 8
"""Of SAPS II's 12 physiological variables."""
SMALLEST_DRIVER = 0.05
"""In log-odds: about one point of risk."""


class Ramp(Struct, frozen=True, array_like=True):
    """0 at `start`, rising evenly to 1 at `end`, and level beyond both."""

    input: str
    start: float
    end: float

    def height(self, value: float) -> float:
        return min(max((value - self.start) / (self.end - self.start), 0), 1)


class Fit(Struct, frozen=True):
    """A weight for each ramp, fitted with the blocks in `without` masked."""

    without: Mask
    intercept: float
    weights: tuple[float, ...]


class TreeSplit(Struct, frozen=True, array_like=True):
    input: str
    threshold: float
    below: "Node"
    above: "Node"
    unknown_is_below: bool

    def follow(self, value: float | None) -> "Node":
        below = self.unknown_is_below if value is None else value < self.threshold
        return self.below if below else self.above


class Node(Struct, frozen=True, array_like=True):
    """`log_odds` is that of the leaf that the reference patient would reach from here."""

    log_odds: float
    split: TreeSplit | None = None

    def inputs(self) -> set[str]:
        split = self.split
        return {split.input, *split.below.inputs(), *split.above.inputs()} if split else set()


class PlosModel(Struct, frozen=True, kw_only=True):
    """logit(risk) = intercept + slope x (the fit for the blocks that are known + the trees)."""

    version: str
    calibrated: bool = False
    """At the site that serves it."""
    intercept: float = 0.0
    slope: float = 1.0
    ramps: tuple[Ramp, ...]
    fits: tuple[Fit, ...]
    trees: tuple[Node, ...] = ()

    def __post_init__(self) -> None:
        used = {ramp.input for ramp in self.ramps}.union(*(tree.inputs() for tree in self.trees))
        if unknown := sorted(used - known_inputs()):
            raise ValueError(
                f"it needs inputs that this release does not make: {', '.join(unknown)}"
            )
        if sorted(fit.without for fit in self.fits) != sorted(MASKS):
            raise ValueError("it needs one fit for each set of masked blocks")
        if any(len(fit.weights) != len(self.ramps) for fit in self.fits):
            raise ValueError("each fit needs one weight for each ramp")

    def exclusion(self, stay: Stay, day: int) -> Unscored | None:
        return day_one_only(day)

    def estimate(self, day: ChartedDay) -> PlosScore | Unscored:
        return with_doubt(self.score, day.features, day.alternatives, mark_doubts)

    def score(self, features: Features) -> PlosScore | Unscored:
        unknown = unknown_blocks(features)
        if gap := too_little_measured(features) or _blind_to_ventilation(features, unknown):
            return Unscored(Cause.MISSING_DATA, gap)
        fit = next(fit for fit in self.fits if fit.without == unknown)
        values = input_values(features)
        shares = self._shares(fit, values)
        reference = fit.intercept + sum(tree.log_odds for tree in self.trees)
        baseline = self.intercept + self.slope * reference
        ranked = sorted(
            ((quantity, describe(quantity, features, unknown, shares)) for quantity in QUANTITIES),
            key=lambda pair: -pair[1].log_odds,
        )
        raising = {name: max(share, 0) for name, share in shares.items()}
        return PlosScore(
            risk=expit(baseline + sum(shares.values())),
            baseline_log_odds=baseline,
            contributions=tuple(share for _, share in ranked),
            drivers=tuple(
                replace(share, finding=describe(quantity, features, unknown, raising).finding)
                for quantity, share in ranked
                if share.log_odds >= SMALLEST_DRIVER and drives(quantity, values, shares)
            ),
            missing=tuple(q.label for q, share in ranked if q.main and share.finding == NOT_FOUND),
            calibrated=self.calibrated,
        )

    def recalibrated(self, intercept: float, slope: float) -> Self:
        """The model whose log-odds are `intercept + slope x` this one's, as fitted at a site."""
        return replace(
            self,
            version=f"{self.version}+{fingerprint([intercept, slope])}",
            calibrated=True,
            intercept=intercept + slope * self.intercept,
            slope=slope * self.slope,
        )

    def _shares(self, fit: Fit, values: Mapping[str, float | None]) -> dict[str, float]:
        shares = dict.fromkeys(INPUTS, 0.0)
        for ramp, weight in zip(self.ramps, fit.weights, strict=True):
            if (value := values[ramp.input]) is not None:
                shares[ramp.input] += self.slope * weight * ramp.height(value)
        for node in self.trees:
            while split := node.split:
                child = split.follow(values[split.input])
                shares[split.input] += self.slope * (child.log_odds - node.log_odds)
                node = child
        return shares


def too_little_measured(features: Features) -> str | None:
    points = saps_ii.physiology(features)
    found = {name for name, each in points.items() if each is not None}
    if "icu_gcs_min" in features:  # this model reads a sedated patient's GCS too
        found.add("gcs")
    if (measured := len(found)) >= FEWEST_MEASURED:
        return None
    return (
        f"day 1 has {measured} of SAPS II's {len(points)} measurements, "
        f"and {FEWEST_MEASURED} are needed"
    )


def _blind_to_ventilation(features: Features, unknown: Mask) -> str | None:
    """With no FiO2 either, ventilated patients' mean risk is over 10 points short of the truth."""
    if Block.VENTILATION in unknown and "fio2_last" not in features:
        return "this site does not supply ventilation, and day 1 has no FiO2 to stand in for it"
    return None


def known_inputs() -> Set[str]:
    return INPUTS.keys()
