"""The report of `icu-risk monitor`: risks against outcomes, inputs and cards, over time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from scoring.errors import InputError
from scoring.feeds.inputs import INPUTS
from scoring.risks import RISKS, Risk
from training.reports import figures
from training.reports.report import (
    Caution,
    Report,
    ReportBlock,
    ReportSection,
    Table,
    TableRow,
    Text,
    Verdict,
)
from training.reports.validation import Validation
from training.reports.warning_levels import WARNINGS
from training.site.drift import (
    FEWEST_STAYS,
    MOST_PERIODS,
    PERIODS,
    by_period,
    completeness,
    input_drift,
    input_values,
    model_drift,
)
from training.site.evaluation import risk_blocks, summary
from training.site.extensions import extension_sections, later_days_summary
from training.site.sample import Sample
from training.stats import metrics

BY_PERIOD = ("expected", "observed", "oe_ratio", "auroc", "brier")
_CARD_COLUMNS = {"at": pl.Date()} | dict.fromkeys(("indicator", "outcome", "reason"), pl.String())


def monitor_report(
    sample: Sample, period: str, cards: Sequence[Mapping[str, object]] | None, inputs: Sequence[str]
) -> tuple[Report, list[str]]:
    """Return the report, and the findings of drift with which it opens. Files have no `cards`."""
    if (table := by_period(sample.table, period)).is_empty():
        raise InputError(f"{sample.name} gives no date or year of admission to monitor by")
    sample = replace(sample, table=table)
    validations = {risk: sample.validation(risk) for risk in RISKS}
    in_feeds, in_models = list(input_drift(table, inputs)), list(model_drift(sample))
    remarks = [*later_days_summary(sample), *sample.cautions()]
    overall = summary({risk.model: v for risk, v in validations.items()}, remarks)
    sections = [
        ReportSection("Summary", [*_opening(table, in_feeds, in_models), *overall.blocks]),
        *(ReportSection(r.model, list(_over_time(sample, r, v))) for r, v in validations.items()),
        *extension_sections(sample),
        ReportSection("Inputs", [_inputs(table, inputs)]),
    ]
    if cards is not None:
        shown = pl.DataFrame(cards, _CARD_COLUMNS).sort("at")
        shown = shown.with_columns(period=pl.col("at").dt.strftime(PERIODS[period]))
        sections.append(ReportSection("Cards", _cards(shown)))
    return Report("Monitoring", sample.facts(), sections), [*in_feeds, *in_models]


def _opening(table: pl.DataFrame, in_feeds: list[str], in_models: list[str]) -> list[ReportBlock]:
    if in_feeds or in_models:
        advice = "The inputs arrive as before, so look at the figures by model version."
        if in_feeds:
            advice = (
                "Mend the feed first, with icu-risk doctor. It may be the cause of all that "
                "follows, and a model must not be calibrated on these stays."
            )
        return [
            *(Caution(f"A broken feed. {each}") for each in in_feeds),
            *(Caution(f"A recent break. {each}") for each in in_models),
            Text(f"{advice} The verdicts below average over the whole time."),
        ]
    recent = table["period"].unique_counts().reverse().cum_sum().head(MOST_PERIODS)
    if not any(FEWEST_STAYS <= stays <= len(table) - FEWEST_STAYS for stays in recent):
        needs = f"That takes {FEWEST_STAYS} in the last {MOST_PERIODS} periods, and as many before."
        return [Verdict("There are too few stays to look for a break.", needs)]
    return [Verdict("No recent break was found.", f"The last period is {table['period'][-1]}.")]


def _over_time(sample: Sample, risk: Risk, known: Validation) -> Iterator[ReportBlock]:
    scored, level = _groups(sample.table.drop_nulls(risk.key)), sample.warning(risk)
    periods = {name: known.where(pl.col("period") == name) for name in scored}
    rows: list[TableRow] = [
        {
            "Period": name,
            "Scored": len(stays),
            WARNINGS: float(100 * level.warns(stays, risk.key).sum() / len(stays)),
            **periods[name].summary(BY_PERIOD),
        }
        for name, stays in scored.items()
    ]
    if len(known.table):
        yield figures.draw(
            "Observed and predicted, over time",
            lambda axes: _paint_rates(axes, periods),
            note="Bars are 95 % Wilson intervals. One period in 20 will miss by chance.",
            wide=True,
            height=3,
        )
    note = "Warnings are of all that were scored; the rest, of the stays with mature follow-up."
    yield Table("By period", rows, note, digits=2)
    versions: list[TableRow] = [
        {"Version": version, **replace(known, table=stays).summary(BY_PERIOD)}
        for version, stays in _groups(known.table, f"{risk.key}_version").items()
    ]
    yield Table("By model version", versions)
    yield from risk_blocks(sample, risk, known)


def _paint_rates(axes: Axes, periods: Mapping[str, Validation]) -> None:
    rates = np.full((len(periods), 4), np.nan)
    for row, v in zip(rates, periods.values(), strict=True):
        if found := metrics.in_the_large(v.events, v.column(v.subject)):
            observed = found["observed"]
            row[:] = found["expected"].value, observed.value, observed.low, observed.high
    places, (predicted, value, low, high) = np.arange(len(periods)), rates.T
    axes.vlines(places, low, high, color=figures.COLOURS[0])
    axes.plot(places, value, "o", color=figures.COLOURS[0], label="Observed")
    axes.plot(places, predicted, "s--", color=figures.COLOURS[1], label="Mean predicted risk")
    every = -(-len(periods) // 8)
    axes.set_xticks(places[::every], list(periods)[::every])
    axes.set(ylim=(0, None), xlim=(-0.5, len(periods) - 0.5))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)


def _inputs(table: pl.DataFrame, keys: Sequence[str]) -> Table:
    values = input_values(table, [key for key in keys if INPUTS[key].is_main])
    found = values.with_columns(pl.exclude("period").is_not_null())
    shares = [each.group_by("period").mean() for each in (completeness(table), found)]
    counts = table.group_by("period", maintain_order=True).len("Stays")
    joined = pl.concat([counts, *shares], how="align_left").rename({"period": "Period"})
    note = (
        "Enough data is out of the eligible stays that were assessed from hour 24, and the outcome "
        "out of the admissions that have ended. Inputs are out of all adults' stays past hour 24. "
        "A treatment is found only in those who had it."
    )
    rows = joined.with_columns(pl.exclude("Period", "Stays") * 100).to_dicts()
    return Table("What was found, %", rows, note, digits=0)


def _cards(cards: pl.DataFrame) -> list[ReportBlock]:
    if cards.is_empty():
        return [Text("No card was shown in this time.")]
    blocks: list[ReportBlock] = []
    for indicator, alike in sorted(_groups(cards, "indicator").items(), reverse=True):
        rows: list[TableRow] = [
            {
                "Period": period,
                "Shown": len(shown),
                "Accepted": len(shown.filter(outcome="accepted")),
                "Overridden": len(overridden := shown.filter(outcome="overridden")),
                "Share overridden": metrics.proportion(len(overridden), len(shown)),
            }
            for period, shown in _groups(alike).items()
        ]
        note = "A card counts once, in the period in which it was first shown."
        blocks.append(Table(f"{indicator.capitalize()} cards", rows, note))
    reasons = cards.filter(outcome="overridden").group_by(
        Card="indicator", Reason=pl.col("reason").fill_null("none given")
    )
    counts = reasons.len("Cards").sort("Card", "Cards", "Reason", descending=True)
    return [*blocks, Table("Reasons for overriding", counts.to_dicts())]


def _groups(table: pl.DataFrame, column: str = "period") -> dict[str, pl.DataFrame]:
    return {name: rows for (name,), rows in table.group_by(column, maintain_order=True)}
