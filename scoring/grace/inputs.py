"""GRACE-ICU's ten structured inputs: the authors' rounding, and what stands in for a gap."""

from scoring.assessment import Basis, Cause, Feature, Unscored
from scoring.chart import Chart, quoted
from scoring.features import Features, bedside, charlson
from scoring.variables import Variable

# The paper excludes a patient whose day's aggregate is missing or outside these ranges.
REQUIRED = {
    "heart_rate_mean": ("heart rate", 30, 300),
    "systolic_mean": ("systolic pressure", 30, 250),
    "respiratory_rate_mean": ("respiratory rate", 3, 60),
    "temperature_mean": ("temperature", 25, 43),
    "gcs_min": ("GCS", 3, 15),
}
FEATURES = frozenset(
    {*REQUIRED, "age", "code_status_limited", "bedbound", "ventilation", "lactate_max"}
    | {"charlson_diseases", "braden_min", "braden_activity_max"}
)
MEDIAN_BRADEN = 14

# Means in the eICU demo's GRACE-ICU cohort, for sites that do not supply the source.
EXPECTED_VENTILATION = 0.34
EXPECTED_DISEASE_POINTS = 2.4


def structured_inputs(features: Features, day: int = 1) -> dict[str, Feature] | Unscored:
    if gaps := _gaps(features):
        return Unscored(Cause.MISSING_DATA, f"day {day} has no {', no '.join(gaps)}")
    return {
        "shock_index": _shock_index(features["heart_rate_mean"], features["systolic_mean"]),
        "code_status": features.get("code_status_limited", Feature(0, Basis.ASSUMED)),
        "bedbound": features.get("bedbound") or _bedbound_by_braden(features),
        "ventilation": features.get("ventilation", Feature(EXPECTED_VENTILATION, Basis.EXPECTED)),
        "lactate": features.get("lactate_max", Feature(0, Basis.ASSUMED)),
        "charlson": _charlson(features),
        "respiratory_rate": _to_one_decimal(features["respiratory_rate_mean"]),
        "temperature": _to_one_decimal(features["temperature_mean"]),
        "gcs": features["gcs_min"],
        "braden": features.get("braden_min", Feature(MEDIAN_BRADEN, Basis.ASSUMED)),
    }


def obstacle(chart: Chart, features: Features) -> Unscored | None:
    """Return why there can be no number: a needed input was not read, or was not found."""
    inputs = _unread_gcs(chart, features) or structured_inputs(features, chart.day)
    if not isinstance(inputs, Unscored):
        return None
    lacking = REQUIRED.keys() - features
    rows = [row for row in chart.unread if f"{row.concept}_mean" in lacking]
    if rows and inputs.cause is Cause.MISSING_DATA:
        reason = f"{inputs.reason} (could not be read: {quoted(rows[:3])})"
        return Unscored(Cause.UNREAD_INPUT, reason)
    return inputs


def _unread_gcs(chart: Chart, features: Features) -> Unscored | None:
    """An unread GCS may be the day's lowest, so it leaves no number until one is entered."""
    if "gcs_min" in features and features["gcs_min"].basis is Basis.ENTERED:
        return None
    if rows := bedside.unsettled(chart, Variable.GCS):
        reason = f"a GCS could not be read, and may be the day's lowest ({quoted(rows[:3])})"
        return Unscored(Cause.UNREAD_INPUT, reason)
    return None


def _gaps(features: Features) -> list[str]:
    return [
        f"plausible {label}" if name in features else label
        for name, (label, low, high) in REQUIRED.items()
        if name not in features or not low <= features[name].value <= high
    ]


def _shock_index(heart_rate: Feature, systolic: Feature) -> Feature:
    entered = Basis.ENTERED in (heart_rate.basis, systolic.basis)
    return Feature(
        round(heart_rate.value / systolic.value, 2),
        Basis.ENTERED if entered else Basis.MEASURED,
        tuple(dict.fromkeys(heart_rate.evidence + systolic.evidence)),
        f"mean heart rate {heart_rate.value:.1f} / mean systolic pressure {systolic.value:.1f}",
    )


def _bedbound_by_braden(features: Features) -> Feature:
    best = features.get("braden_activity_max", Feature(1))
    method = f"from the best Braden activity score, {best.value:g}" if best.evidence else ""
    return Feature(float(best.value == 1), Basis.ASSUMED, best.evidence, method)


def _charlson(features: Features) -> Feature:
    diseases = features.get("charlson_diseases", Feature(EXPECTED_DISEASE_POINTS, Basis.EXPECTED))
    age = int(features["age"].value)
    terms = [f"{charlson.age_points(age)} for age {age}"]
    if diseases.value:
        terms.append(diseases.method or f"{diseases.value:g} for diseases")
    total = diseases.value + charlson.age_points(age)
    return Feature(total, diseases.basis, diseases.evidence, " + ".join(terms))


def _to_one_decimal(feature: Feature) -> Feature:
    return Feature(round(feature.value, 1), feature.basis, feature.evidence)
