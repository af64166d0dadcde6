"""GRACE-ICU's inputs, drivers and gaps in a clinician's words."""

from typing import Literal, NamedTuple

from scoring.assessment import Basis, GraceInput, GraceScore, NoteModelKind
from scoring.chart import AdmissionType, Stay
from scoring.grace.model import AXES, PUBLISHED
from scoring.wording.figures import number
from scoring.wording.text import HOW_ESTIMATED, RiskText, worth_naming

_NOTE_MODELS = {
    NoteModelKind.GRACE_ICU: "with its authors' note model",
    NoteModelKind.SITE: "with this hospital's note model",
    NoteModelKind.STARTER: "with the reason for admission from the note",
    NoteModelKind.NONE: "without the admission note",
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
_NOT_FOUND = "not found"
_STATUS = {
    Basis.MEASURED: "",
    Basis.ESTIMATED: "estimated",
    Basis.ASSUMED: _NOT_FOUND,
    Basis.EXPECTED: _NOT_FOUND,
    Basis.UNREAD: "in doubt",
    Basis.ENTERED: "entered",
}


class ValueUsed(NamedTuple):
    said: str
    """The value with its unit, or what stands in for it."""
    status: str
    """How it is known, unless it was simply measured."""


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
    means, readings = _dangerous_vitals(score.vitals)
    return RiskText(
        model=_model(score),
        drivers=[_finding(name, score) for name in named_drivers(score)],
        risk_range=score.risk_range,
        gaps=_gaps(score),
        note=_reason_read(score),
        range_covers_gaps=True,
        cautions=_cautions(score, stay),
        dangerous_means=means,
        dangerous_readings=readings,
    )


def named_drivers(score: GraceScore) -> list[str]:
    """A score does not keep its slope, so points are weighed as the paper weighs them."""
    slope = PUBLISHED.nomogram.slope
    return worth_naming({name: slope * score.inputs[name].excess_points for name in score.drivers})


def value(name: str, amount: float) -> str:
    """Return an input's value with its unit."""
    if name not in _NO_AND_YES:
        return f"{round(amount, 2):g} {AXES[name].unit}".replace(" /", "/").strip()
    return {0.0: "no", 1.0: "yes"}.get(amount, f"{amount:.0%} likely")


def value_used(name: str, score: GraceScore) -> ValueUsed:
    used, note = score.inputs[name], score.note
    if name == "note_score" and note.model is NoteModelKind.NONE:
        status = "not used" if note.is_off or not note_has_weight(score) else _NOT_FOUND
        return ValueUsed(f"{note.remark}: average used" if note.is_off else "average used", status)
    said = value(name, used.value)
    if name == "note_score" and note.model is NoteModelKind.STARTER:
        said = note.reason_label or "no clear reason for admission"
    if used.basis in (Basis.ASSUMED, Basis.EXPECTED):
        said = _imputation(name, used)
    return ValueUsed(said, _STATUS[used.basis])


def _imputation(name: str, used: GraceInput) -> str:
    if used.basis is Basis.EXPECTED:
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
        finding = _NO_AND_YES[name][bool(used.value)]
    elif name == "note_score":
        reason = score.note.reason_label
        finding = f"Admitted with {reason}" if reason else "What the admission note says"
        finding = finding.replace(" with ", " after ") if finding.endswith("surgery") else finding
    elif name == "charlson":
        finding = f"Age and comorbidity (Charlson {used.value:g})"
    else:
        finding = f"{AXES[name].label} {value(name, used.value)}"
    if used.basis is Basis.ESTIMATED:
        return f"{finding} ({': '.join(HOW_ESTIMATED[used.estimation])})"
    return finding if used.basis is Basis.MEASURED else f"{finding} ({_STATUS[used.basis]})"


def _reason_read(score: GraceScore) -> str:
    """A misread reason can lower the risk, and is then no driver."""
    reason, excess = score.note.reason_label, score.inputs["note_score"].excess_points
    if not (reason and excess) or "note_score" in named_drivers(score):
        return ""
    effect = "raises" if excess > 0 else "lowers"
    return f"The note's reason for admission, {reason}, {effect} the risk."


def _gaps(score: GraceScore) -> list[str]:
    """Return what was not found, ranked by how many points its usual values span."""

    def points(name: str) -> float:
        low, high = AXES[name].usual or (0, 0)
        return abs(PUBLISHED.nomogram.terms[name].weight) * (high - low)

    gaps = [name for name in score.inputs if value_used(name, score).status == _NOT_FOUND]
    return [_SOUGHT[name] for name in sorted(gaps, key=points, reverse=True)]


def _dangerous_vitals(vitals: dict[str, float]) -> tuple[list[str], list[str]]:
    """Return the dangerous means, and the dangerous readings beside a safe mean."""
    means, readings = [], []
    for name, vital in _VITALS.items():
        mean, extreme = vitals.get(f"{name}_mean"), vitals.get(f"{name}_{vital.extreme}")
        if mean is not None and vital.is_dangerous(mean, vital.mean_limit):
            means.append(f"mean {vital.phrase.format(number(mean))}")
        elif extreme is not None and vital.is_dangerous(extreme, vital.reading_limit):
            statistic = "lowest" if vital.extreme == "min" else "highest"
            readings.append(f"{statistic} {vital.phrase.format(number(extreme))}")
    return means, readings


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
