"""SAPS II (Le Gall et al. 1993), with mimic-code's windows and bands."""

from math import log1p

from scoring.assessment import Cause, SeverityScore, Unscored
from scoring.features import Features
from scoring.logistic import expit
from scoring.severity.bands import Bands

AGE = Bands(0, {40: 7, 60: 12, 70: 15, 75: 16, 80: 18})
PHYSIOLOGY = {
    "heart_rate": Bands(11, {40: 2, 70: 0, 120: 4, 160: 7}),
    "systolic": Bands(13, {70: 5, 100: 0, 200: 2}),
    "temperature": Bands(0, {39: 3}),
    "ventilated_pf_ratio": Bands(11, {100: 9, 200: 6}),
    "urine": Bands(11, {500: 4, 1000: 0}),
    "bun": Bands(0, {28: 6, 84: 10}),
    "wbc": Bands(12, {1: 0, 20: 3}),
    "potassium": Bands(3, {3: 0, 5: 3}),
    "sodium": Bands(5, {125: 0, 145: 1}),
    "bicarbonate": Bands(6, {15: 3, 20: 0}),
    "bilirubin": Bands(0, {4: 4, 6: 9}),
    "gcs": Bands(26, {6: 13, 9: 7, 11: 5, 14: 0}),
}
CHRONIC_DISEASE = {"has_saps_aids": 17, "has_saps_haematological": 10, "has_saps_metastatic": 9}
SCHEDULED_SURGERY, MEDICAL, UNSCHEDULED_SURGERY = 0, 6, 8
FEATURES = {
    **{name: (f"icu_{name}_min", f"icu_{name}_max") for name in PHYSIOLOGY},
    "urine": ("urine_ml",),
    "gcs": ("icu_unsedated_gcs_min", "icu_unsedated_gcs_max"),
    "age": ("age",),
    "chronic_disease": tuple(CHRONIC_DISEASE),
    "admission": ("surgical", "elective"),
}


def score(features: Features) -> SeverityScore | Unscored:
    parts = physiology(features)
    if all(points is None for points in parts.values()):
        return Unscored(Cause.MISSING_DATA, "none of its measurements was found")
    parts["age"] = AGE.worst(features, "age")
    parts["chronic_disease"] = max(p * (name in features) for name, p in CHRONIC_DISEASE.items())
    parts["admission"] = _admission(features)
    return SeverityScore(points=sum(filter(None, parts.values())), parts=parts, features=FEATURES)


def physiology(features: Features) -> dict[str, int | None]:
    """Points for the worst value of each of the 12 measured variables; None if not measured."""
    return {name: bands.worst(features, *feature_names(name)) for name, bands in PHYSIOLOGY.items()}


def feature_names(variable: str) -> tuple[str, ...]:
    return FEATURES[variable]


def mortality(points: float) -> float:
    return expit(-7.7631 + 0.0737 * points + 0.9971 * log1p(points))


def _admission(features: Features) -> int:
    if not features["surgical"].value:
        return MEDICAL
    elective = "elective" in features and features["elective"].value
    return SCHEDULED_SURGERY if elective else UNSCHEDULED_SURGERY
