"""`icu-risk calibrate`: the refitted models, their folder and their report."""

import shutil
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scoring.grace.model import GraceModel
from scoring.model_folder import ModelFile
from scoring.risks import MORTALITY, RISKS, Risk
from training.models.accuracy import accuracy
from training.models.links import with_links
from training.models.provenance import (
    CALIBRATED,
    TRAINED,
    fitted_on,
    list_stays_seen,
    provenance,
    write_dated,
)
from training.models.served import Models
from training.reports.comparison import comparison, comparison_verdict
from training.reports.report import (
    Report,
    ReportBlock,
    ReportSection,
    Table,
    TableRow,
    Text,
    Verdict,
)
from training.reports.validation import ENOUGH_EVENTS
from training.reports.warning_levels import in_words, warning_blocks
from training.site import guards
from training.site.local_links import LinkTrial, trial_sections, try_links
from training.site.refits import REFITS
from training.site.sample import Sample
from training.tables import splits
from training.tables.cohorts import flow_table
from training.tables.columns import admitted

FOLDS = 5


@dataclass(frozen=True)
class Recalibration:
    file: ModelFile[Any]
    stays: list[str]
    summary: list[ReportBlock]
    sections: list[ReportSection]


def calibrate(sample: Sample, served: Models, out: Path, today: date) -> Report:
    """Write the new folder's models. One that is refused stays as it was served."""
    causes = {
        risk: guards.refusal(sample, risk) if risk in REFITS else "its model has no refit"
        for risk in RISKS
    }
    refusals = {risk: cause for risk, cause in causes.items() if cause}
    refused = {risk: f"{risk.model} was not recalibrated" for risk in refusals}
    if len(refusals) == len(RISKS):
        raise sample.refusal(f"{refused[risk]}: {reason}" for risk, reason in refusals.items())
    done = {risk: _recalibrate(sample, served, risk) for risk in RISKS if risk not in refusals}
    summary: list[ReportBlock] = []
    for risk, result in done.items():
        write_dated(path := out / risk.file, result.file, today)
        list_stays_seen(path, served.seen(risk, TRAINED))
        list_stays_seen(path, served.seen(risk, CALIBRATED).union(result.stays), CALIBRATED)
        summary += result.summary
    for risk, reason in refusals.items():
        summary.insert(0, Verdict(f"{refused[risk]}.", f"It stays as it was served: {reason}."))
        if served.folder:
            for kept in served.folder.glob(f"{risk.key}.*"):
                shutil.copy(kept, out)
    return Report(
        "Recalibration",
        sample.facts() | {risk.model: result.file.model.version for risk, result in done.items()},
        [
            ReportSection("Summary", [*summary, *sample.remarks]),
            *(section for result in done.values() for section in result.sections),
        ],
    )


def _recalibrate(sample: Sample, served: Models, risk: Risk) -> Recalibration:
    before, refit = sample.validation(risk), REFITS[risk]
    stays, intercept_only = before.table, bool(before.shortfall(ENOUGH_EVENTS))
    held_out = np.empty(len(stays))
    for train, test in splits.folds(stays, before.outcome, FOLDS):
        held_out[test] = refit(served.assessor, stays[train], intercept_only).risk(stays[test])
    pair = replace(
        before,
        table=stays.with_columns(after=held_out, before=risk.key),
        models={"after": "After, held out", "before": "Before"},
    )
    final, doubt = (
        refit(served.assessor, stays, intercept_only),
        guards.doubt(sample, served, risk, pair),
    )
    updated = "intercept" if intercept_only else "intercept and slope"
    base = served.file(risk)
    made = provenance("icu-risk calibrate", stays, pair.outcome) | {
        "data": sorted({*stays["dataset"], *(fitted_on(base) if base else ())}),
        "recalibrates": served.assessor.versions[risk.key],
        "admitted": admitted(stays),
        "updated": updated,
    }
    model = msgspec.structs.replace(final.model, calibrated=not doubt)
    trials: list[LinkTrial] = []
    if isinstance(model, GraceModel):
        trials = list(try_links(sample, served, model))
        model = with_links(model, [trial.link for trial in trials if trial.link])
    claim = f"refitted, but cards will still say not calibrated: {doubt}" if doubt else "calibrated"
    few = f" The slope is kept, since it takes {ENOUGH_EVENTS} events." if intercept_only else ""
    detail = f"The {updated} came from {pair.size()}{few} {in_words(pair)} {final.remark}"
    summary: list[ReportBlock] = [
        Verdict(f"{risk.model} is {claim}{'' if doubt else ' for this hospital'}.", detail.strip()),
        comparison_verdict(f"The new {risk.model}", pair),
        *(trial.verdict() for trial in trials if trial.link or not trial.group),
        *served.cautions(risk, stays, "The served "),
        Table(risk.model, pair.rows(("brier", "slope", "oe_ratio"))),
    ]
    if risk is MORTALITY and sample.later is None:
        summary.insert(2, Text("The new folder has no estimate for later days: --daily adds them."))
    changes: list[TableRow] = [
        {"Parameter": n, "Before": a, "After": b} for n, (a, b) in final.changes.items()
    ]
    blocks: list[ReportBlock] = [
        Text(
            f"Each stay's risk after is from a fit on the other {FOLDS - 1} of {FOLDS} folds of "
            "patients. The model that is written is fitted on them all."
        ),
        flow_table({"Stays": sample.cohort(risk).flow}),
        Table("What changed", changes, digits=4),
        *comparison(pair, sample.warning(risk)),
        *warning_blocks(pair),
    ]
    measured = accuracy(
        pair,
        f"Each stay's risk is from a fit on the other {FOLDS - 1} of {FOLDS} folds of patients.",
        served.assessor.notes.version if risk is MORTALITY else None,
        {name: each for trial in trials for name, each in trial.held_out().items()},
    )
    file = ModelFile(features=final.features, provenance=made, accuracy=measured, model=model)
    seen = [stays, *(trial.days.table for trial in trials if trial.link)]
    digests = [digest for table in seen for digest in table["digest"]]
    return Recalibration(
        file, digests, summary, [ReportSection(risk.model, blocks), *trial_sections(trials)]
    )
