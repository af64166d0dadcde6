"""A cohort's flow as a report's table."""

from collections.abc import Mapping, Sequence

from training.cohorts import Step
from training.evaluation.report import Cell, Table


def flow_table(flows: Mapping[str, Sequence[Step]], title: str = "Who was left out") -> Table:
    """A column for each source: its stays, those that each rule took out, and those left."""
    rows: dict[str, dict[str, Cell]] = {}
    for source, (everyone, *steps) in flows.items():
        rows.setdefault(everyone.reason, {})[source] = everyone.remaining
        for step in steps:
            rows.setdefault(f"− {step.reason}", {})[source] = step.excluded
    rows["In the cohort"] = {source: steps[-1].remaining for source, steps in flows.items()}
    return Table(title, [{"Step": reason, **counts} for reason, counts in rows.items()])
