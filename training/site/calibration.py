"""`icu-risk calibrate`: the refitted models, their folder and their report."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from scoring.grace.model import GraceModel
from scoring.grace.registration import load as load_grace_icu
from scoring.model_folder import ModelFile
from scoring.plos.model import PlosModel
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
from training.reports.validation import ENOUGH_EVENTS, Validation
from training.reports.warning_levels import in_words, warning_blocks
from training.site import guards
from training.site.local_links import LinkTrial, trial_sections, try_links
from training.site.refits import REFITS, Refit
from training.site.sample import Sample
from training.tables import splits
from training.tables.cohorts import flow_table
from training.tables.columns import admitted

FOLDS = 5
METHOD = (
    f"Each stay's new risk is from a fit on the other {FOLDS - 1} of {FOLDS} folds of patients."
)
NO_LATER_DAYS = "The new folder has no estimate for later days. That takes {}enough deaths."


def calibrate(sample: Sample, served: Models, out: Path, today: date) -> Report:
    """Write the new folder's models. One that is refused stays as it was served."""
    causes = {
        risk: guards.refusal(sample, risk) if risk in REFITS else "its model has no refit"
        for risk in RISKS
    }
    if all(causes.values()):
        raise sample.refusal(f"{r.model} was not recalibrated: {why}" for r, why in causes.items())
    done = [Recalibration.of(sample, served, risk) for risk, why in causes.items() if not why]
    out.mkdir(parents=True, exist_ok=True)
    summary: list[ReportBlock] = []
    for risk, why in causes.items():
        if why:
            kept = f"It stays as it was served: {why}."
            summary.append(Verdict(f"{risk.model} was not recalibrated.", kept))
            for path in served.folder.glob(f"{risk.key}.*") if served.folder else ():
                shutil.copy(path, out)
    for result in done:
        result.write(out, today)
        summary += result.summary()
    if not any(2 in link.intercepts for link in load_grace_icu(out).links):
        summary.append(Text(NO_LATER_DAYS.format("--daily and " if sample.later is None else "")))
    sections = [section for result in done for section in result.sections()]
    return Report(
        "Recalibration",
        sample.facts() | {result.risk.model: result.model.version for result in done},
        [ReportSection("Summary", [*summary, *sample.cautions()]), *sections],
    )


@dataclass(frozen=True)
class Recalibration:
    sample: Sample
    served: Models
    risk: Risk
    pair: Validation
    """The stays, with their held-out risks after the refit, and then their risks before it."""
    refit: Refit
    intercept_only: bool
    doubt: str | None
    trials: list[LinkTrial]
    model: GraceModel | PlosModel

    @classmethod
    def of(cls, sample: Sample, served: Models, risk: Risk) -> Self:
        before, fit = sample.validation(risk), partial(REFITS[risk], served.assessor)
        stays, intercept_only = before.table, bool(before.shortfall(ENOUGH_EVENTS))
        held_out = np.empty(len(stays))
        for train, test in splits.folds(stays, before.outcome, FOLDS):
            held_out[test] = fit(stays[train], intercept_only).risk(stays[test])
        pair = replace(
            before,
            table=stays.with_columns(after=held_out, before=risk.key),
            models={"after": "After, held out", "before": "Before"},
        )
        refit, doubt = fit(stays, intercept_only), guards.doubt(sample, served, risk, pair)
        model, trials = msgspec.structs.replace(refit.model, calibrated=not doubt), []
        if isinstance(model, GraceModel):
            trials = list(try_links(sample, served, model))
            model = with_links(model, [trial.link for trial in trials if trial.link])
        return cls(sample, served, risk, pair, refit, intercept_only, doubt, trials, model)

    @property
    def updated(self) -> str:
        return "intercept" if self.intercept_only else "intercept and slope"

    def write(self, out: Path, today: date) -> None:
        served, risk, stays = self.served, self.risk, self.pair.table
        base = served.file(risk)
        made = provenance("icu-risk calibrate", stays, self.pair.outcome) | {
            "data": sorted({*stays["dataset"], *(fitted_on(base) if base else ())}),
            "recalibrates": served.assessor.versions[risk.key],
            "admitted": admitted(stays),
            "updated": self.updated,
        }
        note_model = served.assessor.notes.version if risk is MORTALITY else None
        linked = {name: each for trial in self.trials for name, each in trial.held_out().items()}
        file = ModelFile(
            features=self.refit.features,
            provenance=made,
            accuracy=accuracy(self.pair, METHOD, note_model, linked),
            model=self.model,
        )
        seen = (each.table["digest"] for each in (self.pair, *linked.values()))
        write_dated(path := out / risk.file, file, today)
        list_stays_seen(path, served.seen(risk, TRAINED))
        list_stays_seen(path, served.seen(risk, CALIBRATED).union(*seen), CALIBRATED)

    def summary(self) -> Iterator[ReportBlock]:
        name, pair = self.risk.model, self.pair
        claim = "calibrated for this hospital"
        if self.doubt:
            claim = f"refitted, but cards will still say not calibrated: {self.doubt}"
        sentences = [
            f"The {self.updated} came from {pair.size()}",
            in_words(pair),
            self.refit.remark,
        ]
        if self.intercept_only:
            sentences.insert(1, f"The slope is kept, since it takes {ENOUGH_EVENTS} events.")
        yield Verdict(f"{name} is {claim}.", " ".join(filter(None, sentences)))
        yield comparison_verdict(f"The new {name}", pair)
        yield from (trial.verdict() for trial in self.trials if trial.link or not trial.group)
        yield from self.served.cautions(self.risk, pair.table, "The served ")
        yield Table(name, pair.rows(("brier", "slope", "oe_ratio")))

    def sections(self) -> Iterator[ReportSection]:
        changes: list[TableRow] = [
            {"Parameter": name, "Before": before, "After": after}
            for name, (before, after) in self.refit.changes.items()
        ]
        blocks: list[ReportBlock] = [
            Text(f"{METHOD} The model that is written is fitted on them all."),
            flow_table({"Stays": self.sample.cohort(self.risk).flow}),
            Table("What changed", changes, digits=4),
            *comparison(self.pair, self.sample.warning(self.risk)),
            *warning_blocks(self.pair),
        ]
        yield ReportSection(self.risk.model, blocks)
        yield from trial_sections(self.trials)
