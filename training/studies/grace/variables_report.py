"""The report's account of which variables were chosen, and what weight they were given."""

from math import exp

import numpy as np
from matplotlib.axes import Axes

from scoring.assessment import NoteModelKind
from scoring.grace.model import AXES
from scoring.notes import NoteModel
from training.models.nomogram import PAPER
from training.reports import figures
from training.reports.report import Cell, ReportBlock, ReportSection, Table, TableRow, Text
from training.stats.metrics import Estimate
from training.studies.grace import odds
from training.studies.grace.candidates import candidates
from training.studies.grace.learners import Refit
from training.studies.grace.nomogram_figure import nomogram_figure
from training.studies.grace.selection import KEPT, LASSO_FOLDS, PENALTIES, SelectedModel, Selection
from training.studies.grace.study import GraceStudy
from training.tables.columns import deaths

NO_RATIO = "A dash means that the variable does not vary here, or has no finite odds ratio."


def selection_section(study: GraceStudy) -> ReportSection:
    selected = study.model("selected", SelectedModel)
    selection, outcome = selected.selection, deaths(study.development)
    values = candidates(study.development)
    filled = selected.imputer.fill(values)
    alone = odds.univariable(filled, outcome)
    missing = {column.name: 100 * column.null_count() / len(column) for column in values}
    univariable: list[TableRow] = [
        {"Variable": name, "Missing, %": missing.get(name), "Odds ratio": alone.get(name)}
        for name in filled.columns
    ]
    inputs = selected.inputs(study.development)
    together = odds.multivariable(inputs, outcome)
    blocks: list[ReportBlock] = [
        Text(
            f"Of {filled.width} candidates and missing flags, LASSO kept {len(selection.lasso)} "
            f"and stepwise AIC {len(selection.stepwise)}. Up to {KEPT} of those (the largest "
            "standardised coefficients, and no flag) join the note in the model called Selected "
            "afresh. The paper's own steps left 35, 11 and 10."
        ),
        Table(
            "Univariable analysis",
            univariable,
            "For one unit. A variable missing in under 30 % of stays takes the median; any other "
            f"takes zero and a flag (FiO2 takes 21). {NO_RATIO}",
            folded=True,
        ),
        figures.draw(
            "Choosing the LASSO penalty",
            lambda axes: _lasso_path(axes, selection),
            note=f"Mean and standard error over {LASSO_FOLDS} folds. The line marks the choice.",
        ),
        figures.forest(
            "The variables that were kept",
            {
                name: _per(together[name], float(np.std(inputs[name].to_numpy())))
                for name in together
            },
            "Odds ratio for one standard deviation",
            reference=1,
            log=True,
        ),
        Table(
            "Selection, step by step",
            [
                _selection_row(study, selection, name) | {"Odds ratio": together.get(name)}
                for name in _ranked(selection)
            ],
            "Coefficients are log-odds for one standard deviation. Odds ratios are for one unit in "
            "the final model; they take no account of the selection, so they look surer than they "
            "are. A variable kept in few folds was kept by chance.",
        ),
    ]
    return ReportSection("Variable selection", blocks)


def model_section(study: GraceStudy) -> ReportSection:
    refit, outcome = study.model("refit", Refit).nomogram, deaths(study.development)
    structured = study.model("refit_structured", Refit).nomogram
    inputs = study.development.select(**{name: f"grace_{name}" for name in AXES})
    alone, together = odds.univariable(inputs, outcome), odds.multivariable(inputs, outcome)
    papers_ratios = {name: exp(PAPER.slope * term.weight) for name, term in PAPER.terms.items()}
    notes = study.notes.model
    if not (isinstance(notes, NoteModel) and notes.kind is NoteModelKind.GRACE_ICU):
        del papers_ratios["note_score"]
    rows: list[TableRow] = [
        {
            "Input": axis.label,
            "Univariable OR": alone.get(name),
            "Multivariable OR": together.get(name),
            "Paper's OR": papers_ratios.get(name),
            "Paper's points": float(PAPER.terms[name].weight),
            "Refitted points": refit.terms[name].weight,
            "Without the note": structured.terms[name].weight if name in structured.terms else None,
        }
        for name, axis in AXES.items()
    ]
    note = (
        f"For one unit. {NO_RATIO} The paper's odds ratios are recovered from its points; the "
        "note's is shown only with the authors' note model, as others have another scale. In the "
        "refit, an input that these stays cannot weigh, or weigh against the paper's direction, "
        "keeps the paper's points. The note earns between none and the paper's."
    )
    return ReportSection(
        "The model",
        [
            Table("Odds ratios and points of the eleven inputs", rows, note),
            nomogram_figure("The refitted nomogram", refit),
        ],
    )


def _ranked(selection: Selection) -> list[str]:
    strength = {n: (abs(selection.stepwise.get(n, 0)), abs(w)) for n, w in selection.lasso.items()}
    return sorted(strength, key=strength.__getitem__, reverse=True)


def _selection_row(study: GraceStudy, selection: Selection, name: str) -> dict[str, Cell]:
    row: dict[str, Cell] = {
        "Variable": name,
        "LASSO": selection.lasso[name],
        "Stepwise AIC": selection.stepwise.get(name),
    }
    fits = [fold["selected"] for fold in study.fold_models]
    if kept := [name in fit.selection.kept for fit in fits if isinstance(fit, SelectedModel)]:
        row[f"Kept in folds, of {len(kept)}"] = sum(kept)
    return row


def _per(ratio: Estimate, units: float) -> Estimate:
    return Estimate(ratio.value**units, ratio.low**units, ratio.high**units)


def _lasso_path(axes: Axes, selection: Selection) -> None:
    deviances = selection.deviances
    error = deviances.std(axis=0, ddof=1) / np.sqrt(len(deviances))
    axes.errorbar(PENALTIES, deviances.mean(axis=0), error, fmt="o", color=figures.COLOURS[0], ms=4)
    axes.axvline(selection.penalty, color=figures.GREY, linewidth=0.8)
    axes.set(xscale="log", xlabel="Penalty (lambda)", ylabel="Held-out deviance")
    axes.xaxis.set_major_formatter("{x:g}")
