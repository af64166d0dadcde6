"""SOFA (Vincent et al. 1996), with mimic-code's windows."""

from scoring.assessment import Cause, SeverityScore, Unscored
from scoring.chart import Drug
from scoring.features import Features
from scoring.logistic import expit
from scoring.severity.bands import Bands, highest

ORGANS = {
    "respiration": {
        "pf_ratio_min": Bands(2, {300: 1, 400: 0}),
        "invasive_pf_ratio_min": Bands(4, {100: 3, 200: 0}),
    },
    "coagulation": {"platelets_min": Bands(4, {20: 3, 50: 2, 100: 1, 150: 0})},
    "liver": {"bilirubin_max": Bands(0, {1.2: 1, 2: 2, 6: 3, 12: 4})},
    "circulation": {"map_min": Bands(1, {70: 0})},
    "brain": {"unsedated_gcs_min": Bands(4, {6: 3, 10: 2, 13: 1, 15: 0})},
    "kidney": {
        "creatinine_max": Bands(0, {1.2: 1, 2: 2, 3.5: 3, 5: 4}),
        "urine_ml": Bands(4, {200: 3, 500: 0}),
    },
}
# Points for any dose, and the rates in µg/kg/min above which each further point is given.
DRUGS: dict[Drug, tuple[int, tuple[float, ...]]] = {
    Drug.DOBUTAMINE: (2, ()),
    Drug.DOPAMINE: (2, (5, 15)),
    Drug.EPINEPHRINE: (3, (0.1,)),
    Drug.NOREPINEPHRINE: (3, (0.1,)),
}
SCORED_BY_RATE = {drug for drug, (_, steps) in DRUGS.items() if steps}
FEATURES = {organ: tuple(measures) for organ, measures in ORGANS.items()}
FEATURES["circulation"] += tuple(f"{drug}{end}" for drug in DRUGS for end in ("", "_rate_max"))


def score(features: Features) -> SeverityScore | Unscored:
    parts = {
        organ: highest(bands.worst(features, name) for name, bands in measures.items())
        for organ, measures in ORGANS.items()
    }
    parts["circulation"] = highest(
        [parts["circulation"], *(drug_points(features, d) for d in DRUGS)]
    )
    if all(points is None for points in parts.values()):
        return Unscored(Cause.MISSING_DATA, "none of its measurements was found")
    return SeverityScore(points=sum(filter(None, parts.values())), parts=parts, features=FEATURES)


def mortality(points: float) -> float:
    """The conversion that the GRACE-ICU authors use in their comparisons."""
    return expit(-3.3890 + 0.2439 * points)


def drug_points(features: Features, drug: Drug) -> int | None:
    if drug not in features or not features[drug].value:
        return None
    any_dose, steps = DRUGS[drug]
    rate = features.get(f"{drug}_rate_max")
    return any_dose + sum(rate is not None and rate.value > step for step in steps)
