"""The risk models that are shipped: pLOS, and the published GRACE-ICU with its later days."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path

import msgspec
import polars as pl

from scoring.assessment import NoteModelKind
from scoring.assessor import NoteScorer
from scoring.errors import InputError
from scoring.grace.model import AXES, PUBLISHED, GraceModel
from scoring.model_folder import ModelFile
from scoring.models import load_assessor
from scoring.risks import MORTALITY, PROLONGED_STAY, RISKS
from training import datasets
from training.models import links
from training.models.accuracy import accuracy
from training.models.provenance import provenance, write_dated
from training.reports.by_day import by_day_tables, by_day_verdict, each_day
from training.reports.progress import progress
from training.reports.report import ReportSection
from training.reports.validation import Validation
from training.site.sample import Sample
from training.stats.metrics import RESAMPLES
from training.studies.plos.model_file import train_served
from training.tables.assessed import assessed_table
from training.tables.columns import DIED
from training.tables.stays import feature_table

METHOD = (
    "Day 1 is the published model, which was not fitted on these stays, though the starter note "
    "model's weights come from APACHE IVa's predictions for them. Later days are held out, in "
    f"{links.FOLDS} folds by hospital."
)
NOT_FITTED = "Day 1 is the published model, which was not fitted on these stays."


def write_risk_models(data: Path, notes: NoteScorer, out: Path, today: date) -> ReportSection:
    """Write both risks' files, and return the held-out figures of the later days."""
    cases = list(progress(datasets.read_cases(data, None, links.LAST_DAY), "Reading stays"))
    grace_icu, held_out = _grace_icu(cases, notes)
    plos = train_served(feature_table(case for case in cases if case.chart.day == 1))
    write_dated(out / MORTALITY.file, grace_icu, today)
    write_dated(out / PROLONGED_STAY.file, plos, today)
    return ReportSection("Later days", [by_day_verdict(held_out), *by_day_tables(held_out)])


def _grace_icu(
    cases: Iterable[datasets.Case], notes: NoteScorer
) -> tuple[ModelFile[GraceModel], Validation]:
    """Return the published model with a link for later days, and those days' held-out risks."""
    every_day = links.for_everyone(PUBLISHED, groups=[""])
    assessor = load_assessor(None, notes).with_models(grace_icu=every_day)
    levels = {risk: risk.warning_level for risk in RISKS}
    sample = Sample.of("", assessed_table(cases, assessor), levels, RESAMPLES, daily=True)
    later = sample.later_days()
    days = links.supported(later.table)
    if days.is_empty():
        raise InputError(f"day 2 needs {links.FEWEST_FOR_A_DAY} deaths, and as many survivors")
    risks = links.held_out_risks(PUBLISHED.nomogram, days, by_hospital=True)
    held_out = replace(later, table=days.with_columns(pl.Series(MORTALITY.key, risks)))
    day_one = sample.validation(MORTALITY)
    measured = accuracy(day_one, METHOD, notes.version, each_day(held_out))
    structured = replace(day_one, models={"structured_risk": "Without the note"})
    without_note = accuracy(structured, NOT_FITTED, NoteModelKind.NONE)
    file = ModelFile(
        features=list(AXES),
        provenance=provenance("icu-risk train bundled", days.unique("digest"), DIED)
        | {"fitted": "only the link for later days"},
        accuracy=msgspec.structs.replace(measured, without_note=without_note),
        model=links.with_links(PUBLISHED, [links.fit_link(PUBLISHED.nomogram, days)]),
    )
    return file, held_out
