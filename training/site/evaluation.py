"""The reports of `icu-risk evaluate`: on assessed stays, or on a file of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from scoring.errors import InputError
from scoring.grace.model import AXES
from scoring.risks import MORTALITY, RISKS, Risk
from training.models.conventions import conventions_table
from training.models.served import Models
from training.reports import papers
from training.reports.comparison import comparison, comparison_verdict
from training.reports.performance import account
from training.reports.report import Report, ReportBlock, ReportSection, Table, TableRow
from training.reports.validation import Validation, WarningLevel
from training.reports.verdict import verdict
from training.reports.warning_levels import at_level
from training.site.extensions import extension_sections, later_days_summary
from training.site.sample import DIED_IN_ICU, Sample
from training.site.targets import TARGETS
from training.tables.cohorts import Rule, flow_table, select
from training.tables.predictions import read_predictions


def sample_report(
    sample: Sample,
    served: Models,
    outside: Mapping[Risk, Mapping[str, str]],
    candidate: Models | None = None,
) -> Report:
    """`outside` names the further columns of the sample's table that a risk is compared with."""
    validations = {
        risk: sample.validation(risk, {**TARGETS[risk].comparators, **outside.get(risk, {})})
        for risk in RISKS
    }
    if not any(validation.measurable for validation in validations.values()):
        raise sample.refusal(
            f"{risk.model} cannot be measured: {v.shortfall()} {sample.cohort(risk).left_out()}"
            for risk, v in validations.items()
        )
    remarks: list[ReportBlock] = []
    sections = []
    for risk, validation in validations.items():
        blocks = list(risk_blocks(sample, risk, validation))
        if risk is MORTALITY and validation.measurable:
            nomogram = served.assessor.grace_icu.nomogram
            blocks += [
                _inputs(validation.table),
                conventions_table({sample.name: validation.table}, nomogram, sample.resamples),
            ]
        sections.append(
            ReportSection(risk.outcome, [*blocks, *filter(None, [TARGETS[risk].paper])])
        )
        remarks += served.cautions(risk, validation.table)
        if candidate:
            new = f"{risk.key}_candidate"
            pair = replace(validation, models={new: "New", risk.key: "Served"}).only(new, risk.key)
            remarks.insert(0, comparison_verdict(f"The new {risk.model}", pair))
            remarks += candidate.cautions(risk, pair.table, "The new ")
            blocks = list(comparison(pair, sample.warning(risk)))
            sections.append(ReportSection(f"The new {risk.model}", blocks))
    named = {risk.model: validation for risk, validation in validations.items()}
    facts = sample.facts() | served.versions()
    if candidate:
        facts["Compared with"] = ", ".join(candidate.versions().values())
    remarks += served.link_cautions(sample.later_days().table)
    cautions = [*dict.fromkeys(remarks), *sample.cautions()]
    opening = summary(named, [*later_days_summary(sample), *cautions])
    sections += extension_sections(sample)
    return Report("Evaluation of the served models", facts, [opening, *sections])


def predictions_report(
    path: Path, outcome: str, models: Sequence[str], threshold: float | None, resamples: int
) -> Report:
    table, names = read_predictions(path, outcome, models)
    subject = next(iter(names))
    rules = [
        Rule("No outcome", pl.col("outcome").is_not_null()),
        Rule(f"No risk from {names[subject]}", pl.col(subject).is_not_null()),
    ]
    table, flow = select(table, rules)
    table = table.rename({"outcome": outcome})
    warning = None if threshold is None else WarningLevel(threshold, on_cards=False)
    whole = Validation(table, outcome, names, resamples, threshold, warning)
    if not whole.measurable:
        raise InputError(f"{path}: {whole.shortfall()}")
    sets = {s: whole.where(pl.col("set") == s) for s in table["set"].unique(maintain_order=True)}
    return Report(
        "Evaluation of predictions",
        {"File": path.name, "Outcome": outcome, "Patients": whole.size()},
        [
            summary({f"{names[subject]} ({name})": v for name, v in sets.items()}),
            *(ReportSection(name, list(account(v))) for name, v in sets.items()),
            ReportSection("The file", [flow_table({path.name: flow})]),
            ReportSection("The papers", [papers.GRACE_ICU, papers.PLOS]),
        ],
    )


def summary(
    validations: Mapping[str, Validation], remarks: Sequence[ReportBlock] = ()
) -> ReportSection:
    rows: list[TableRow] = [{"Model": name, **v.summary()} for name, v in validations.items()]
    glance = Table("At a glance", rows, "On the stays that have a risk and mature follow-up.")
    verdicts = [verdict(name, validation) for name, validation in validations.items()]
    return ReportSection("Summary", [*verdicts, *remarks, glance])


def risk_blocks(sample: Sample, risk: Risk, validation: Validation) -> Iterator[ReportBlock]:
    yield flow_table({"Stays": sample.cohort(risk).flow})
    yield from account(validation)
    if TARGETS[risk].icu_survivors_only:
        everyone = select(sample.table, [r for r in sample.rules(risk) if r is not DIED_IN_ICU])
        alone = validation.only(risk.key)
        sets = {"Left ICU alive": alone, "ICU deaths kept in": replace(alone, table=everyone.table)}
        rows: list[TableRow] = [
            {"Patients": name, **v.summary(("auroc", "slope", "oe_ratio"))}
            | at_level(v, sample.warning(risk))
            for name, v in sets.items()
        ]
        note = (
            "The model assumes that the patient leaves ICU alive, but its card is shown before "
            "that is known. Here a stay that ended in death counts by its length, like any other."
        )
        yield Table("With ICU deaths kept in", rows, note, digits=2)


def _inputs(cohort: pl.DataFrame) -> Table:
    rows: list[TableRow] = [
        {
            "Input": axis.label,
            "Imputed, %": cohort.select(100 * pl.mean(f"assumed_{name}")).item(),
            "Mean as scored": cohort.select(pl.mean(f"grace_{name}")).item(),
        }
        for name, axis in AXES.items()
    ]
    note = "An input that is not found is imputed. For ventilation, that means not ventilated."
    return Table("Inputs", rows, note, digits=2)
