"""GRACE-ICU's inputs, drivers and gaps in a clinician's words."""

from typing import Literal, NamedTuple

from scoring.assessment import Basis, GraceInput, GraceScore, NoteModelKind
from scoring.chart import AdmissionType, Stay
from scoring.grace.model import AXES
from scoring.wording.figures import listing, number, span
from scoring.wording.text import RiskText

_NOTE_MODELS = {
    NoteModelKind.GRACE_ICU: "with its authors' note model",
    NoteModelKind.SITE: "with this hospital's note model",
    NoteModelKind.STARTER: "with the starter note model",
    NoteModelKind.NONE: "without a note model",
}
_NO_AND_YES = {
    "code_status": ("Full code", "Limited code status"),
    "bedbound": ("Out of bed", "Bedbound"),
    "ventilation": ("Not ventilated", "Mechanically ventilated"),
}
_SOUGHT = {
    "note_score": "admission note",
    "code_status": "code status",
    "bedbound": "activity",
    "ventilation": "ventilation",
    "lactate": "lactate",
    "charlson": "comorbidities",
    "braden": "Braden score",
}


class _Vital(NamedTuple):
    """A vital sign that the linear nomogram rewards without limit in one direction."""

    phrase: str
    extreme: Literal["min", "max"]
    mean_limit: float
    reading_limit: float
    """The outermost band of NEWS2 (Royal College of Physicians, 2017)."""

    def is_dangerous(self, amount: float, limit: float) -> bool:
        return amount <= limit if self.extreme == "min" else amount >= limit


_VITALS = {
    "heart_rate": _Vital("heart rate {}/min", "min", 50, 40),
    "systolic": _Vital("systolic pressure {} mmHg", "max", 180, 220),
    "respiratory_rate": _Vital("respiratory rate {}/min", "min", 10, 8),
    "temperature": _Vital("temperature {} °C", "max", 39, 39.1),
}


def describe(score: GraceScore, stay: Stay) -> RiskText:
    gaps = _gaps(score)
    not_counted, averaged_out = _dangerous_vitals(score.vitals)
    return RiskText(
        model=_model(score),
        drivers=[_finding(name, score) for name in score.drivers[:3]],
        gaps=list(gaps),
        risk_range=score.risk_range,
        cautions=_cautions(score, stay),
        assumptions=_assumptions(score, gaps),
        not_counted=not_counted,
        averaged_out=averaged_out,
        note="" if "note_score" in score.drivers[:3] else score.note.reason_label or "",
    )


def value(name: str, amount: float) -> str:
    """Return an input's value with its unit."""
    if name not in _NO_AND_YES:
        return f"{round(amount, 2):g} {AXES[name].unit}".replace(" /", "/").strip()
    return {0.0: "no", 1.0: "yes"}.get(amount, f"{amount:.0%} likely")


def imputation(name: str, used: GraceInput) -> str:
    if used.basis is Basis.EXPECTED or name == "note_score":
        return "average used"
    if name in _NO_AND_YES:
        return f"taken as {_NO_AND_YES[name][bool(used.value)].lower()}"
    return {"lactate": "adds nothing", "charlson": "age alone"}.get(name, f"{used.value:g} used")


def note_has_weight(score: GraceScore) -> bool:
    """A site's refit gives the note none if it adds nothing there."""
    note = score.inputs["note_score"]
    return bool(note.points or note.excess_points)


def _finding(name: str, score: GraceScore) -> str:
    used = score.inputs[name]
    if name in _NO_AND_YES:
        return _NO_AND_YES[name][bool(used.value)]
    if name == "note_score":
        reason = score.note.reason_label
        return (
            f"Admission note: {reason}"
            if reason
            else f"Admission note score {used.value:.2g} of 10"
        )
    estimated = " (estimated)" if used.basis is Basis.ESTIMATED else ""
    return f"{AXES[name].label} {value(name, used.value)}{estimated}"


def _gaps(score: GraceScore) -> dict[str, str]:
    """Return what was looked for and not found, each with what is imputed for it."""
    return {
        _SOUGHT[name]: imputation(name, used)
        for name, used in score.inputs.items()
        if used.basis in (Basis.ASSUMED, Basis.EXPECTED)
        and (name != "note_score" or (note_has_weight(score) and not score.note.is_off))
    }


def _assumptions(score: GraceScore, gaps: dict[str, str]) -> str:
    if not gaps:
        return ""
    listed = ", ".join(f"{sought} ({instead})" for sought, instead in gaps.items())
    if not (reach := span(score.risk_range)):
        return f"{listed}. Usual values would not move the risk."
    also = " and of what was not understood" if score.doubt else ""
    return f"{listed}. From the best to the worst of usual values{also}, the risk would be {reach}."


def _dangerous_vitals(vitals: dict[str, float]) -> tuple[str, str]:
    """Return what is said of dangerous means, and of dangerous readings beside a safe mean."""
    means, readings = [], []
    for name, vital in _VITALS.items():
        mean, extreme = vitals.get(f"{name}_mean"), vitals.get(f"{name}_{vital.extreme}")
        if mean is not None and vital.is_dangerous(mean, vital.mean_limit):
            means.append(f"mean {vital.phrase.format(number(mean))}")
        elif extreme is not None and vital.is_dangerous(extreme, vital.reading_limit):
            statistic = "lowest" if vital.extreme == "min" else "highest"
            readings.append(f"{statistic} {vital.phrase.format(number(extreme))}")
    as_good = "this for a good sign" if len(means) == 1 else "these for good signs"
    not_counted = f"The model takes {as_good}, so the true risk may be much higher."
    averaged_out = "The model sees only the day's means, so the true risk may be higher."
    return (
        f"{listing(means)}. {not_counted}" if means else "",
        f"{listing(readings)}. {averaged_out}" if readings else "",
    )


def _cautions(score: GraceScore, stay: Stay) -> list[str]:
    said = []
    if "code_status" in score.drivers:
        said.append("Code status reflects treatment decisions and is no reason to limit care.")
    if stay.admission is AdmissionType.UNKNOWN:
        said.append("Admission type unknown: not valid after planned surgery.")
    return said


def _model(score: GraceScore) -> str:
    if not note_has_weight(score):
        return "GRACE-ICU with no weight on the note"
    remark = f" ({score.note.remark})" if score.note.remark else ""
    return f"GRACE-ICU {_NOTE_MODELS[score.note.model]}{remark}"
