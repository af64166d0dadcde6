"""How each model's calibration is refitted. With few events, only its intercept moves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from scoring.assessment import NoteModelKind
from scoring.assessor import Assessor
from scoring.grace.model import AXES, NEUTRAL_NOTE_SCORE, GraceModel, Nomogram, Term
from scoring.model_folder import fingerprint
from scoring.plos.model import PlosModel, known_inputs
from scoring.risks import MORTALITY, PROLONGED_STAY, Risk
from training.models.nomogram import PAPER, can_weigh, columns, risks
from training.stats.regression import Floats, expit, fit, fit_intercept, logit, with_intercept
from training.tables.columns import NOTE_SCORE, STRUCTURED, deaths
from training.tables.stays import PROLONGED


class Refit(NamedTuple):
    model: GraceModel | PlosModel
    features: list[str]
    risk: Callable[[pl.DataFrame], Floats]
    changes: dict[str, tuple[float, float]]
    """Each parameter, before and after."""
    remark: str = ""


def recalibrated(nomogram: Nomogram, cohort: pl.DataFrame, intercept_only: bool) -> Nomogram:
    """Refit the intercept, slope and note weight. The structured inputs keep their points.

    The note earns from no weight up to the paper's, and none if too few stays have one.
    """
    outcome, terms = deaths(cohort), dict(nomogram.terms)
    structured = nomogram.points(columns(cohort, STRUCTURED))
    note = cohort[NOTE_SCORE].to_numpy() - NEUTRAL_NOTE_SCORE
    if "note_score" not in terms or not can_weigh(note, outcome):
        step = 0.0
    elif intercept_only:
        step = nomogram.slope * terms["note_score"].weight
    else:
        most = PAPER.slope * PAPER.terms["note_score"].weight
        step = float(fit(with_intercept(structured, note), outcome)[-1].clip(0, most))
    if intercept_only:
        slope = nomogram.slope
        intercept = fit_intercept(outcome, slope * structured + step * note)
    else:
        intercept, slope = fit(with_intercept(structured), outcome, step * note).tolist()
    if "note_score" in terms:
        terms["note_score"] = Term(round(step / slope, 4))
    return Nomogram(terms, round(intercept - step * NEUTRAL_NOTE_SCORE, 4), round(slope, 6))


def _grace_icu(assessor: Assessor, cohort: pl.DataFrame, intercept_only: bool) -> Refit:
    served = assessor.grace_icu
    old, new = served.nomogram, recalibrated(served.nomogram, cohort, intercept_only)
    without_note = served.structured or Nomogram(
        {n: old.terms[n] for n in STRUCTURED}, 0, old.slope
    )
    structured = recalibrated(without_note, cohort, intercept_only)
    old_note, new_note = (float(each.terms["note_score"].weight) for each in (old, new))
    note_version = assessor.notes.version if new_note else None
    model = GraceModel(
        version=f"{served.version}+{fingerprint([new, structured, note_version])}",
        nomogram=new,
        structured=structured,
        note_version=note_version,
    )
    changes = {
        "Intercept": (old.intercept, new.intercept),
        "Log-odds a point": (old.slope, new.slope),
        "Points a step of the note score": (old_note, new_note),
    }
    remark = "" if new_note else "The note is not shown to add anything here, and gets no weight."
    if assessor.notes.version == NoteModelKind.NONE:
        remark = "No note model ran, so the note gets no weight."
    return Refit(model, list(AXES), lambda stays: risks(new, stays), changes, remark)


def _plos(assessor: Assessor, cohort: pl.DataFrame, intercept_only: bool) -> Refit:
    def design(stays: pl.DataFrame) -> Floats:
        return with_intercept(logit(stays[PROLONGED_STAY.key].to_numpy()))

    outcome, inputs = cohort[PROLONGED].cast(pl.Float64).to_numpy(), design(cohort)
    line = np.round(
        [fit_intercept(outcome, inputs[:, 1]), 1] if intercept_only else fit(inputs, outcome), 6
    )
    old, new = assessor.plos, assessor.plos.recalibrated(*line.tolist())
    changes = {"Intercept": (old.intercept, new.intercept), "Slope": (old.slope, new.slope)}
    return Refit(new, list(known_inputs()), lambda stays: expit(design(stays) @ line), changes)


REFITS: dict[Risk, Callable[[Assessor, pl.DataFrame, bool], Refit]] = {
    MORTALITY: _grace_icu,
    PROLONGED_STAY: _plos,
}
