"""Where the risk of death goes beyond the paper: on later days, and for other patients."""

from collections.abc import Iterator

import polars as pl

from scoring.assessment import Status
from scoring.risks import MORTALITY
from training.reports.by_day import by_day_tables, by_day_verdict
from training.reports.report import ReportBlock, ReportSection, Table, TableRow, Text
from training.reports.warning_levels import at_level
from training.site.sample import Sample


def later_days_summary(sample: Sample) -> Iterator[ReportBlock]:
    if sample.later is None:
        return
    days = sample.later_days()
    if days.table.is_empty():
        yield Text(
            "No later day has both a risk of death and an outcome. A hospital's own model folder "
            "gives such risks once it has been made with icu-risk calibrate --daily."
        )
    else:
        yield by_day_verdict(days)


def extension_sections(sample: Sample) -> Iterator[ReportSection]:
    groups = sample.groups()
    rows: list[TableRow] = []
    for name, group in groups.items():
        day_one = group.validation(MORTALITY)
        warnings = at_level(day_one, sample.warning(MORTALITY))
        rows.append({"Group": name, **day_one.summary(("auroc", "slope", "oe_ratio")), **warnings})
    if rows:
        yield ReportSection("Outside the paper's cohort", [Table("On day 1", rows, digits=2)])
    titled = {"Later days": sample} | {f"Later days: {name}": g for name, g in groups.items()}
    for title, group in titled.items():
        if len((days := group.later_days()).table):
            yield ReportSection(title, [*by_day_tables(days), _without_a_number(group)])


def _without_a_number(sample: Sample) -> Table:
    """The figures by day stand only for the days that could be scored."""
    days = sample.every_day().filter(pl.col("day") > 1, group=sample.group).sort("day")
    status = pl.col(f"{MORTALITY.key}_status")
    counts = days.group_by(pl.format("Day {}", "day").alias("ICU day"), maintain_order=True).agg(
        pl.len().alias("Finished it in ICU"),
        *((status == each.value).sum().alias(each.value) for each in Status),
    )
    return Table("Who had a number", counts.to_dicts(), "By the status that the service gave.")
