"""A site's own links, for later days and for patients outside the paper's cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl
from msgspec import structs

from scoring.grace.model import GraceModel, Link
from scoring.risks import MORTALITY
from training.models.links import fit_link, held_out_risks, supported
from training.models.served import Models
from training.reports.by_day import by_day_tables, each_day
from training.reports.report import ReportSection, Table, TableRow, Verdict
from training.reports.validation import Validation
from training.site import guards
from training.site.sample import Sample


class LinkTrial(NamedTuple):
    """One group's day 1 or later days, and the link that they earned, if any."""

    group: str
    later: bool
    days: Validation
    """With held-out risks, if there is a link."""
    link: Link | None
    fault: str | None
    """Why there is no link, or no calibrated one."""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.group, "later days" if self.later else "")))

    def verdict(self) -> Verdict:
        if not self.link:
            return Verdict(f"There is no estimate for: {self.name}.", f"The cause: {self.fault}.")
        claim = f"not calibrated: {self.fault}" if self.fault else "calibrated for this hospital"
        return Verdict(f"There is an estimate for: {self.name}.", f"It is {claim}.")

    def held_out(self) -> dict[str, Validation]:
        by_day = each_day(self.days).items() if self.link else ()
        return {", ".join(filter(None, (day, self.group))): each for day, each in by_day}


def try_links(sample: Sample, served: Models, model: GraceModel) -> Iterator[LinkTrial]:
    """`model` is as recalibrated for day 1. A group gets later days only if it gets day 1."""
    daily = sample.later is not None
    if daily:
        yield _trial(sample, served, model, later=True)
    for group in sample.groups().values():
        yield (day_one := _trial(group, served, model, later=False))
        if daily and day_one.link:
            yield _trial(group, served, model, later=True)


def trial_sections(trials: Sequence[LinkTrial]) -> Iterator[ReportSection]:
    rows: list[TableRow] = [
        {"For": trial.name, **trial.days.counts()}
        | (trial.days.summary(("auroc", "slope", "oe_ratio")) if trial.link else {})
        | {"Result": "Added" if trial.link else f"Not added: {trial.fault}"}
        for trial in trials
    ]
    if rows:
        note = "Each must pass the guards of day 1. Figures are held out, in folds of patients."
        yield ReportSection("Beyond the paper", [Table("Links", rows, note, digits=2)])
    for trial in trials:
        if trial.link and trial.later:
            yield ReportSection(trial.name.capitalize(), list(by_day_tables(trial.days)))


def _trial(sample: Sample, served: Models, model: GraceModel, later: bool) -> LinkTrial:
    days = sample.later_days() if later else sample.validation(MORTALITY)
    first_day = sample.every_day().filter(day=2 if later else 1, group=sample.group)
    if fault := guards.refusal(replace(sample, table=first_day), MORTALITY):
        return LinkTrial(sample.group, later, days, None, fault)
    stays = supported(days.table)
    held_out = pl.Series(MORTALITY.key, held_out_risks(model.nomogram, stays))
    days = replace(days, table=stays.with_columns(held_out))
    fault = guards.doubt(sample, served, MORTALITY, days)
    # An uncalibrated link must never stand before a calibrated day 1, or reach new patients.
    if fault and (model.calibrated or sample.group):
        return LinkTrial(sample.group, later, days, None, fault)
    link = structs.replace(fit_link(model.nomogram, stays), calibrated=not fault)
    return LinkTrial(sample.group, later, days, link, fault)
