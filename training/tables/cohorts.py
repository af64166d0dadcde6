"""Who each study takes: its rules in order, and how many stays each of them excludes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from scoring import eligibility
from scoring.chart import Section
from scoring.eligibility import ADULT, GRACE_ICU_AGE
from scoring.plos.model import FEWEST_MEASURED
from scoring.severity.saps_ii import PHYSIOLOGY
from training.datasets.mimic.stays import Edition
from training.reports.report import Cell, Table
from training.tables.splits import stable_hash
from training.tables.stays import with_features

SAPS_II_VARIABLES = 17


class Rule(NamedTuple):
    """A stay for which `keep` is false or null is excluded, for the stated reason."""

    reason: str
    keep: pl.Expr


class Step(NamedTuple):
    reason: str
    excluded: int
    remaining: int


class Cohort(NamedTuple):
    table: pl.DataFrame
    flow: list[Step]

    def left_out(self) -> str:
        """Return the flow in words, for a message that says why too few stays are left."""
        counts = (f"{step.reason}, {step.excluded:,}" for step in self.flow if step.excluded)
        return f"(left out: {'; '.join(counts) or 'none'})"


def select(table: pl.DataFrame, rules: Sequence[Rule]) -> Cohort:
    """Apply the rules in turn. The flow's first step counts all stays."""
    flow = [Step("ICU stays", 0, len(table))]
    for reason, keep in rules:
        table = with_features(table, keep.meta.root_names()).filter(keep)
        flow.append(Step(reason, flow[-1].remaining - len(table), len(table)))
    return Cohort(table, flow)


def flow_table(flows: Mapping[str, Sequence[Step]]) -> Table:
    """Return a column for each source: its stays, those that each rule took out, those left."""
    rows: dict[str, dict[str, Cell]] = {}
    for source, (everyone, *steps) in flows.items():
        rows.setdefault(everyone.reason, {})[source] = everyone.remaining
        for step in steps:
            rows.setdefault(f"− {step.reason}", {})[source] = step.excluded
    rows["In the cohort"] = {source: steps[-1].remaining for source, steps in flows.items()}
    return Table("Who was left out", [{"Step": step, **counts} for step, counts in rows.items()])


def apart_from(*development: pl.DataFrame) -> tuple[Rule, ...]:
    """Both MIMICs hold the stays of 2008 to 2012, under other ids, so one copy must go."""
    learned_from = {name for table in development for name in table["dataset"].unique()}
    dataset, year = pl.col("dataset"), pl.col("year")
    if Edition.IV in learned_from:
        return (Rule("Also in MIMIC-IV", (dataset != Edition.III.value) | (year < 2008)),)
    if Edition.III in learned_from:  # MIMIC-IV's years are known to within one
        return (Rule("May also be in MIMIC-III", (dataset != Edition.IV.value) | (year > 2013)),)
    return ()


def _unless(reason: str, *exclusions: eligibility.Exclusion) -> Rule:
    """Return a rule that excludes whom the service does."""
    applies = (pl.col("exclusions").list.contains(each.cause.value) for each in exclusions)
    return Rule(reason, ~pl.any_horizontal(applies))


_age, _days, _measured = pl.col("age"), pl.col("icu_days"), pl.col("saps_ii_measured")
_history = pl.col("note").struct.field(Section.PAST_HISTORY.value).is_not_null()
_has_notes = pl.col("note").is_not_null().any().over("dataset")
_stay_hash = pl.col("stay").map_elements(stable_hash, pl.String)

_READABLE = Rule("Record could not be read in full", pl.col("readable"))
_REACHED_24H = _unless("Less than 24 h in ICU", eligibility.ENDED_ON_DAY_ONE, eligibility.TOO_EARLY)
_LENGTH_KNOWN = Rule("Length of ICU stay unknown", _days.is_not_null())
_SURVIVED_ICU = Rule("Died in ICU, or not known to have left it alive", ~pl.col("died_in_icu"))

GRACE_ICU = (
    _READABLE,
    _unless(f"Under {GRACE_ICU_AGE}, or age unknown", eligibility.UNDER_65, eligibility.NO_AGE),
    _unless("Not the admission's first ICU stay", eligibility.READMISSION),
    _REACHED_24H,
    _unless("Elective admission", eligibility.ELECTIVE),
    Rule(
        "No heart rate, systolic pressure, respiratory rate, temperature or GCS",
        pl.col("grace_scorable"),
    ),
    Rule(
        "No mean arterial pressure or SpO2",
        pl.col("map_mean").is_between(20, 200) & pl.col("spo2_min").is_not_null(),
    ),
    Rule("No past medical history, in data that has notes", _history | ~_has_notes),
    Rule("Hospital outcome unknown", pl.col("died_in_hospital").is_not_null()),
)
"""Liu et al. 2025, Fig. 1b."""

PLOS_PAPER_EXTERNAL = (
    _READABLE,
    Rule(f"Not aged {ADULT} to 90", _age.is_between(ADULT, 90)),
    Rule(
        "Over 30 % of the SAPS II variables missing",
        (len(PHYSIOLOGY) - _measured) / SAPS_II_VARIABLES <= 0.3,
    ),
    _LENGTH_KNOWN,
    Rule("Length of stay above the 99th percentile", _days <= _days.quantile(0.99).over("dataset")),
    _SURVIVED_ICU,
)
"""The prolonged-stay paper's validation cohort, which keeps every stay of an admission."""

PLOS_PAPER = (
    *PLOS_PAPER_EXTERNAL,
    Rule(
        "Another stay of the admission was drawn",
        _stay_hash == _stay_hash.min().over("dataset", "admission"),
    ),
)
"""Its development cohort."""

PLOS_SERVED = (
    _READABLE,
    _unless(f"Under {ADULT}, or age unknown", eligibility.CHILD, eligibility.NO_AGE),
    _REACHED_24H,
    Rule(
        f"Fewer than {FEWEST_MEASURED} of SAPS II's {len(PHYSIOLOGY)} measurements",
        pl.col("plos_scorable"),
    ),
    _LENGTH_KNOWN,
    _SURVIVED_ICU,
)
"""The patients whom the service scores, if they leave ICU alive."""
