"""The study as a report, in the paper's order, and as a model that the service takes."""

import polars as pl

from scoring.grace.model import AXES, GraceModel
from scoring.model_folder import ModelFile, fingerprint
from scoring.risks import MORTALITY
from training.models import nomogram
from training.models.accuracy import accuracy
from training.models.conventions import conventions_table
from training.models.provenance import provenance
from training.models.served import Models
from training.reports import papers
from training.reports.performance import account
from training.reports.report import (
    Caution,
    Report,
    ReportBlock,
    ReportSection,
    Table,
    TableRow,
    Text,
)
from training.reports.validation import Validation
from training.reports.verdict import verdict
from training.studies.grace.comparators import Tuned
from training.studies.grace.learners import Refit
from training.studies.grace.nomogram_figure import nomogram_figure
from training.studies.grace.notes_report import notes_section
from training.studies.grace.study import FOLDS, INTERNAL, GraceStudy, has_notes
from training.studies.grace.variables_report import model_section, selection_section
from training.tables.cohorts import flow_table
from training.tables.columns import DIED, NOTE_PROBABILITY
from training.tables.stays import SEVERITY_SCORES
from training.tables.table_one import TESTS, grace_icu_table

NOTE_ALONE = f"{NOTE_PROBABILITY} alone"
TUNED = {"random_forest": "Random forest", "xgboost": "XGBoost"}
MODELS = {
    "refit": "GRACE-ICU, refitted",
    "refit_structured": "Structured only",
    NOTE_ALONE: "Note only",
    **SEVERITY_SCORES,
    "grace_icu": "GRACE-ICU, published",
    "structured": "Published, without the note",
    "selected": "Selected afresh",
    **TUNED,
}


def study_report(study: GraceStudy) -> Report:
    validations = {name: _validation(study, name) for name in study.sets}
    held_out = study.design.held_out
    internal = f"{held_out:.0%} of patients" if held_out else f"{FOLDS} folds"
    return Report(
        "The GRACE-ICU study",
        {
            "Development": f"{len(study.development):,} stays, of whom "
            f"{study.development[DIED].sum():,} died in hospital",
            "Internal validation": f"{internal}, split by patient",
            "Note model": study.notes.model.version,
            "Refitted model": _refitted(study).version,
        },
        [
            _summary(study, validations),
            _cohort(study),
            _published(study),
            selection_section(study),
            model_section(study),
            *(
                ReportSection(name, list(account(validation)))
                for name, validation in validations.items()
            ),
            notes_section(study),
            _tuning(study),
        ],
    )


def model_file(study: GraceStudy) -> ModelFile[GraceModel]:
    held_out = study.validation(INTERNAL, {"refit": ""})
    method = "Each stay's risk is from a fit that did not see that patient."
    return ModelFile(
        features=list(AXES),
        provenance=provenance("icu-risk train grace-icu", study.development, DIED),
        accuracy=accuracy(held_out, method, study.notes.model.version)
        if held_out.measurable
        else None,
        model=_refitted(study),
    )


def predictions(study: GraceStudy) -> pl.DataFrame:
    """Every held-out risk, in the form that `icu-risk evaluate` reads."""
    tables = (
        table.select(
            "stay",
            "patient",
            set=pl.lit(name),
            outcome=pl.col(DIED).cast(pl.Int8),
            **{c.replace(" ", "_"): c for c in _validation(study, name).models},
        )
        for name, table in study.sets.items()
    )
    return pl.concat(tables, how="diagonal")


def _refitted(study: GraceStudy) -> GraceModel:
    """Not `calibrated`: that is claimed only by a hospital, for its own patients."""
    whole, structured = (study.model(n, Refit).nomogram for n in ("refit", "refit_structured"))
    note_version = study.notes.model.version if whole.terms["note_score"].weight else None
    return GraceModel(
        version=f"refit-{fingerprint([whole, structured, note_version])}",
        nomogram=whole,
        structured=structured,
        note_version=note_version,
    )


def _validation(study: GraceStudy, name: str) -> Validation:
    table = study.sets[name]
    models = {
        column: label
        for column, label in (MODELS | dict(study.design.outside)).items()
        if column in table.columns and table[column].count()
        if column not in (NOTE_ALONE, "structured") or has_notes(table)
    }
    return study.validation(name, models)


def _summary(study: GraceStudy, validations: dict[str, Validation]) -> ReportSection:
    measured = {name: v.estimates for name, v in validations.items() if v.measurable}
    labels = MODELS | dict(study.design.outside)
    counts: list[TableRow] = [
        {"Model": count} | {name: v.counts()[count] for name, v in validations.items()}
        for count in ("Stays", "Events")
    ]
    aurocs: list[TableRow] = [
        {"Model": label} | cells
        for column, label in labels.items()
        if (cells := {name: e[column]["auroc"] for name, e in measured.items() if column in e})
    ]
    blocks: list[ReportBlock] = [
        Text(
            "No model fitted here is measured on its own patients. Imputation, selection and "
            "tuning see training stays only."
        )
    ]
    events, weights = int(study.development[DIED].sum()), len(AXES)
    if events < 20 * weights:
        blocks.append(
            Caution(
                f"The refit has {events} deaths for {weights} weights, so it is unstable. Prefer "
                "the published model, recalibrated, unless the refit clearly beats it below."
            )
        )
    if _refitted(study).note_version is None:
        blocks.append(Text("The note earned no weight, so the refit is the structured model."))
    everyone = pl.concat(table["dataset", "digest", "admitted"] for table in study.sets.values())
    published = Models(study.notes.assessor, None, study.design.note_model)
    blocks += published.cautions(MORTALITY, everyone, "The published ")
    verdicts = [verdict(f"The refit ({name})", v) for name, v in validations.items()]
    note = "A model that lacks some of a set's stays is in that set's own section."
    return ReportSection(
        "Summary",
        [
            *verdicts,
            *blocks,
            Table("AUROC as measured here", counts + aurocs, note),
            papers.GRACE_ICU,
        ],
    )


def _cohort(study: GraceStudy) -> ReportSection:
    sets = {"Development": study.development} | {
        name: table
        for name, table in study.sets.items()
        if name != INTERNAL or not study.fold_models
    }
    tables = [
        Table(f"Patients: {name}", grace_icu_table(table).to_dicts(), TESTS, folded=index > 0)
        for index, (name, table) in enumerate(sets.items())
    ]
    return ReportSection("Cohort", [flow_table(study.flows), *tables])


def _published(study: GraceStudy) -> ReportSection:
    conventions = conventions_table(study.sets, nomogram.PAPER, study.design.resamples)
    picture = nomogram_figure("The published nomogram", nomogram.PAPER)
    return ReportSection("The published model", [conventions, picture])


def _tuning(study: GraceStudy) -> ReportSection:
    rows: list[TableRow] = [
        {"Model": label, "Setting": setting, "Value": value}
        for column, label in TUNED.items()
        for setting, value in study.model(column, Tuned).settings.items()
    ]
    note = f"The best of {study.design.trials} trials of Bayesian search, on the development set."
    return ReportSection("Tuning", [Table("The comparators' settings", rows, note)])
