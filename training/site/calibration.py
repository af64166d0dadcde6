"""`icu-risk calibrate`: whether a model may be refitted, and may then be called calibrated."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from scoring.model_folder import ModelFile, write_model
from scoring.risks import RISKS, Risk
from training.models.provenance import (
    CALIBRATED,
    TRAINED,
    fitted_on,
    list_stays_seen,
    provenance,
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
    with_interval,
)
from training.reports.validation import ENOUGH_EVENTS, Validation
from training.reports.verdict import USEFUL_AUROC, discriminates, miscalibration
from training.reports.warning_levels import in_words, warning_blocks
from training.site.breaks import by_period, calibration_breaks
from training.site.refits import REFITS
from training.site.sample import Sample, admitted
from training.site.targets import TARGETS
from training.tables import splits
from training.tables.cohorts import flow_table

FEWEST_EVENTS = 50
FOLDS = 5


@dataclass(frozen=True)
class Recalibration:
    file: ModelFile[Any]
    stays: list[str]
    summary: list[ReportBlock]
    blocks: list[ReportBlock]


def calibrate(sample: Sample, served: Models, out: Path) -> Report:
    """Write the new folder's models. One that is refused stays as it was served."""
    refusals = {risk: reason for risk in RISKS if (reason := _refusal(sample, risk))}
    refused = {risk: f"{risk.model} was not recalibrated" for risk in refusals}
    if len(refusals) == len(RISKS):
        raise sample.refusal(f"{refused[risk]}: {reason}" for risk, reason in refusals.items())
    done = {risk: _recalibrate(sample, served, risk) for risk in RISKS if risk not in refusals}
    summary: list[ReportBlock] = []
    for risk, result in done.items():
        write_model(path := out / TARGETS[risk].model_file, result.file)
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
            *(ReportSection(risk.model, result.blocks) for risk, result in done.items()),
        ],
    )


def _refusal(sample: Sample, risk: Risk) -> str | None:
    before = sample.validation(risk)
    if reason := before.shortfall(FEWEST_EVENTS):
        return f"{reason} {sample.cohort(risk).left_out()}"
    if not discriminates(before):
        return (
            f"it does not discriminate here, as its AUROC of "
            f"{with_interval(before.estimates[risk.key]['auroc'], 2)} is not clearly above "
            f"{USEFUL_AUROC}; check the mapping with icu-risk doctor"
        )
    return sample.bias_from_unknown(risk)


def _doubt(sample: Sample, served: Models, risk: Risk, pair: Validation) -> str | None:
    """Say why a refitted model may not be called calibrated. `pair` has its held-out risks."""
    if sample.is_research_data:
        return "a research database is not this hospital"
    if served.trained_on(risk, pair.table):
        return "the model, or its note model, was trained on some of these stays; use later ones"
    if faults := miscalibration(pair):
        return f"its held-out risks are still {faults}"
    held_out = by_period(pair.table.with_columns(pl.col("after").alias(risk.key)), "month")
    if recent := next(calibration_breaks(risk, held_out), None):
        return f"it does not fit the latest stays. {recent.removesuffix('.')}"
    return None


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
    final, doubt = refit(served.assessor, stays, intercept_only), _doubt(sample, served, risk, pair)
    updated = "intercept" if intercept_only else "intercept and slope"
    base = served.file(risk)
    made = provenance("icu-risk calibrate", stays, pair.outcome, pair.estimates) | {
        "data": sorted({*stays["dataset"], *(fitted_on(base) if base else ())}),
        "recalibrates": served.assessor.versions[risk.key],
        "admitted": admitted(stays),
        "updated": updated,
    }
    model = msgspec.structs.replace(final.model, calibrated=not doubt)
    claim = f"refitted, but cards will still say not calibrated: {doubt}" if doubt else "calibrated"
    few = f" The slope is kept, since it takes {ENOUGH_EVENTS} events." if intercept_only else ""
    detail = f"The {updated} came from {pair.size()}{few} {in_words(pair)} {final.remark}"
    summary: list[ReportBlock] = [
        Verdict(f"{risk.model} is {claim}{'' if doubt else ' for this hospital'}.", detail.strip()),
        comparison_verdict(f"The new {risk.model}", pair),
        *served.cautions(risk, stays, "The served "),
        Table(risk.model, pair.rows(("brier", "slope", "oe_ratio"))),
    ]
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
    file = ModelFile(features=final.features, provenance=made, model=model)
    return Recalibration(file, stays["digest"].to_list(), summary, blocks)
