"""What the two papers printed, to stand beside what is measured here."""

from training.reports.report import Table
from training.stats.metrics import Estimate

_GRACE_ICU_SETS = ("Internal (MIMIC)", "Temporal (MIMIC)", "External (eICU)")
_GRACE_ICU_AUROCS = {
    "GRACE-ICU": ((0.843, 0.822, 0.862), (0.853, 0.832, 0.873), (0.800, 0.769, 0.825)),
    "Structured only": ((0.810, 0.787, 0.831), (0.820, 0.798, 0.843), (0.832, 0.807, 0.857)),
    "Note only": ((0.782, 0.757, 0.804), (0.793, 0.766, 0.819), (0.669, 0.632, 0.703)),
    "SAPS II": ((0.746, 0.719, 0.772), (0.744, 0.718, 0.770), (0.776, 0.741, 0.810)),
    "SOFA": ((0.711, 0.680, 0.741), (0.736, 0.708, 0.761), (0.705, 0.673, 0.738)),
}
GRACE_ICU = Table(
    "AUROC as the paper printed it",
    [
        {"Model": model} | {s: Estimate(*e) for s, e in zip(_GRACE_ICU_SETS, aurocs, strict=True)}
        for model, aurocs in _GRACE_ICU_AUROCS.items()
    ],
    "Liu et al., npj Digital Medicine 2025: 29,761 development, 2,793 temporal and 2,283 external "
    "stays, of whom 15.2, 14.5 and 10.7 % died. GRACE-ICU's Brier score was 0.097 in internal and "
    "0.090 in temporal validation. These figures were not measured here.",
)

_PLOS_COLUMNS = [
    f"{data} {metric}"
    for data in ("eICU", "MIMIC-III")
    for metric in ("Brier", "AUROC", "AUPRC", "ECI")
]
_PLOS_FIGURES = {
    "Customised SAPS II": (0.181, 0.667, 0.439, 9.028, 0.175, 0.669, 0.402, 8.742),
    "Random forest": (0.166, 0.735, 0.530, 8.317, 0.169, 0.745, 0.530, 8.469),
    "SVM": (0.183, 0.690, 0.480, 9.137, 0.172, 0.716, 0.482, 8.577),
    "MLP": (0.164, 0.742, 0.536, 8.223, 0.171, 0.743, 0.527, 8.551),
    "GBDT": (0.164, 0.742, 0.537, 8.224, 0.166, 0.747, 0.536, 8.294),
}
PLOS = Table(
    "As the paper printed it",
    [
        {"Model": model, **dict(zip(_PLOS_COLUMNS, printed, strict=True))}
        for model, printed in _PLOS_FIGURES.items()
    ],
    "Table 4 of the prolonged-stay paper: 117,306 eICU and 42,932 MIMIC-III stays, with those "
    "under 24 h. These figures were not measured here. Its ECI is 50 times its Brier score in "
    "every row, so it cannot be compared with the ECI in this report.",
)
