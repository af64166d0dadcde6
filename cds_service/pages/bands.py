"""The bands of SAPS II and SOFA, with the one that earned each part its points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scoring.features import Features
from scoring.severity import saps_ii, sofa
from scoring.severity.bands import Bands

_NO_SEDATED_GCS = "A GCS taken while intubated does not count."
REMARKS = {
    "saps_ii": f"The worst value of each part counts. {_NO_SEDATED_GCS}",
    "sofa": "The worst value of each organ counts. Respiration earns 3 or 4 points only on "
    f"invasive ventilation, and not on a mask or high flow. {_NO_SEDATED_GCS}",
}
ADMISSIONS = {
    saps_ii.SCHEDULED_SURGERY: "scheduled surgery",
    saps_ii.MEDICAL: "medical (no surgical service is recorded)",
    saps_ii.UNSCHEDULED_SURGERY: "unscheduled surgery",
}
_DISEASES = ("AIDS", "blood cancer", "metastatic cancer")


class BandScale(NamedTuple):
    label: str
    """The feature that it grades, where a part has several."""
    bands: list[tuple[str, int]]
    earned: int | None
    """The place of the patient's band."""


def scales(score: str, part: str, points: int | None, features: Features) -> list[BandScale]:
    if score == "sofa":
        graded = sofa.ORGANS[part].items()
        found = [_graded(name, bands, [name], features) for name, bands in graded]
        return [*found, *(_drugs(features) if part == "circulation" else ())]
    if bands := {"age": saps_ii.AGE, **saps_ii.PHYSIOLOGY}.get(part):
        return [_graded("", bands, saps_ii.FEATURES[part], features)]
    diseases = dict(zip(saps_ii.CHRONIC_DISEASE.values(), _DISEASES, strict=True))
    kinds = ADMISSIONS if part == "admission" else {0: "none", **diseases}
    return [_listed("", {kind.partition(" (")[0]: n for n, kind in sorted(kinds.items())}, points)]


def _graded(label: str, bands: Bands, names: Sequence[str], features: Features) -> BandScale:
    values = [features[name].value for name in names if name in features]
    earned = bands.place(max(values, key=bands.points)) if values else None
    return BandScale(label, bands.printed(), earned)


def _listed(label: str, kinds: dict[str, int], points: int | None) -> BandScale:
    earned = next((place for place, n in enumerate(kinds.values()) if n == points), None)
    return BandScale(label, list(kinds.items()), earned)


def _drugs(features: Features) -> Iterator[BandScale]:
    for drug, (any_dose, steps) in sofa.DRUGS.items():
        doses = ["any dose", *(f">{step:g} µg/kg/min" for step in steps)]
        kinds = {dose: any_dose + n for n, dose in enumerate(doses)}
        yield _listed(drug, kinds, sofa.drug_points(features, drug))
