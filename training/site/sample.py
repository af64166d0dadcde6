"""The stays behind a report, and those of them on which each risk can fairly be measured."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

import polars as pl
from sklearn.isotonic import IsotonicRegression

from scoring.assessment import Status
from scoring.errors import InputError
from scoring.risk import Outcome
from scoring.risks import MORTALITY, RISKS, Risk
from training.reports.by_day import DAY_ONE
from training.reports.report import Caution
from training.reports.validation import Validation, WarningLevel
from training.site.targets import TARGETS, with_outcomes
from training.stats.metrics import means_differ
from training.stats.regression import logit
from training.tables.cohorts import Cohort, Rule, select
from training.tables.columns import DIED, admitted
from training.tables.stays import SHIFTED_DATE, with_features

MOST_AWAITED = 0.05
"""Deaths and short stays end first, so a day with more outcomes still to come is biased."""
LONGEST_WAIT = timedelta(days=120)
"""An admission that has been open for longer was probably never closed."""
MOST_UNKNOWN = 0.1
"""Of the stays or, if those of unknown outcome were sicker than the rest, of the events."""
MOST_LACKING_DATA = 0.2

NOT_ENOUGH_DATA, UNKNOWN = "Not enough data", "Outcome unknown"
DIED_IN_ICU = Rule("Died in ICU", pl.col("died_in_icu").ne_missing(True))

_OUTCOMES = list(dict.fromkeys([*Outcome._fields, *(each.outcome for each in TARGETS.values())]))


@dataclass(frozen=True)
class Sample:
    name: str
    table: pl.DataFrame
    """Day 1 of each stay, from `assessed_table`."""
    warning_levels: Mapping[Risk, float]
    resamples: int
    remarks: Sequence[Caution] = ()
    later: pl.DataFrame | None = None
    """The later days, if they were read. They take their outcomes from `table`."""
    group: str = ""
    """The group in which mortality is measured. With none, it is the paper's cohort."""

    @classmethod
    def of(
        cls,
        name: str,
        days: pl.DataFrame,
        levels: Mapping[Risk, float],
        resamples: int,
        daily: bool = False,
    ) -> Self:
        days = with_outcomes(days)
        first, later = days.filter(day=1), days.filter(pl.col("day") > 1)
        return cls(name, first, levels, resamples, later=later if daily else None)

    @property
    def is_research_data(self) -> bool:
        """Whether its dates are hidden or shifted, as a hospital's own are not."""
        return self.table.filter(~SHIFTED_DATE).is_empty()

    def facts(self) -> dict[str, str]:
        table = self.table
        counts = ((table[place].drop_nulls().n_unique(), place) for place in ("hospital", "unit"))
        where = next((f" in {count} {place}s" for count, place in counts if count > 1), "")
        return {
            "Data": f"{self.name} ({', '.join(sorted(set(table['dataset'])))})",
            "Admitted": " to ".join(admitted(table)) or "The data gives no dates",
            "Patients": f"{table['patient'].n_unique():,}, with {len(table):,} ICU stays{where}",
        }

    def rules(self, risk: Risk) -> list[Rule]:
        """Return what the service excludes, in its own words, and then what follow-up does."""
        target, status = TARGETS[risk], pl.col(f"{risk.key}_status")
        # Cut what a reason quotes from the chart, but not a setting's ["value"].
        reason = pl.col(f"{risk.key}_reason").str.replace(r'(?s)(^|[^\[])".*"', "$1…")
        ineligible, lacking = (
            self.table.filter(status == each.value).select(reason).to_series().sort()
            for each in (Status.INELIGIBLE, Status.INSUFFICIENT_DATA)
        )
        usually = f" (most often, {lacking.mode().min()!s})" if len(lacking) else ""
        unscored = {
            Status.TOO_EARLY: "Not yet 24 h in ICU",
            Status.INSUFFICIENT_DATA: f"{NOT_ENOUGH_DATA}{usually}",
            Status.UNAVAILABLE: "The record or the note could not be read",
        }
        rules = [
            *(Rule(f"Not eligible: {r}", reason.ne_missing(r)) for r in dict.fromkeys(ineligible)),
            *(Rule(label, status != each.value) for each, label in unscored.items()),
        ]
        scored = self.table.drop_nulls(risk.key)
        if risk is MORTALITY and (scored["group"] != self.group).any():
            in_group = pl.col("group") == self.group
            rules.append(Rule("Outside the paper's cohort, so measured apart", in_group))
        if day := _first_immature_day(scored, target.awaited):
            label = f"Follow-up not mature: admitted from {day}, when many had not yet left"
            rules.append(Rule(label, pl.col("admitted") < day))
        known = pl.col(target.outcome).is_not_null()
        if target.icu_survivors_only:
            return [*rules, Rule(UNKNOWN, known & pl.col("died_in_icu").is_not_null()), DIED_IN_ICU]
        return [*rules, Rule(UNKNOWN, known)]

    def cohort(self, risk: Risk) -> Cohort:
        return select(self.table, self.rules(risk))

    def validation(self, risk: Risk, others: Mapping[str, str] | None = None) -> Validation:
        """Return a risk's cohort, with those of the `others` that add something."""
        target, stays = TARGETS[risk], with_features(self.cohort(risk).table, others or ())
        models = {risk.key: risk.model} | {
            column: name
            for column, name in (others or {}).items()
            if ((stays[column] - stays[risk.key]).abs() > 1e-9).any()
        }
        warning = self.warning(risk)
        return Validation(stays, target.outcome, models, self.resamples, target.cut_off, warning)

    def groups(self) -> dict[str, Self]:
        """Return each group outside the paper's cohort that has a risk of death."""
        names = set(self.table.drop_nulls(MORTALITY.key)["group"]) - {""}
        return {name: self._in_group(name) for name in sorted(names)}

    def later_days(self) -> Validation:
        """Return the group's later days that have a risk of death, beside day 1's risk."""
        days = self.every_day().filter(pl.col("day") > 1, group=self.group)
        cohorts = (
            replace(self, table=day).cohort(MORTALITY).table for day in days.partition_by("day")
        )
        pooled = pl.concat([days.clear(), *cohorts]).sort("day", maintain_order=True)
        models = {MORTALITY.key: "The day's estimate", DAY_ONE: "Day 1's estimate"}
        return Validation(pooled, DIED, models, self.resamples, warning=self.warning(MORTALITY))

    def every_day(self) -> pl.DataFrame:
        first = self.table.with_columns(pl.col(MORTALITY.key).alias(DAY_ONE))
        if self.later is None:
            return first
        of_the_stay = first.select("digest", DAY_ONE, *_OUTCOMES)
        later = self.later.drop(_OUTCOMES).join(of_the_stay, "digest", maintain_order="left")
        return pl.concat([first, later], how="diagonal")

    def _in_group(self, name: str) -> Self:
        return replace(self, table=self.table.filter(group=name), group=name)

    def warning(self, risk: Risk) -> WarningLevel:
        return WarningLevel(self.warning_levels[risk])

    def bias_from_unknown(self, risk: Risk) -> str | None:
        """Say why the stays whose outcome is known may not stand for the rest, if they may not."""
        target, rules = TARGETS[risk], self.rules(risk)
        place = [rule.reason for rule in rules].index(UNKNOWN)
        due = select(self.table, rules[:place]).table
        known = due.filter(rules[place].keep)
        # One disposition that means death, and is not understood, is few stays but many deaths.
        lost = due.filter(pl.col(target.outcome).is_null(), ~target.awaited)[risk.key].to_numpy()
        rest = known[risk.key].to_numpy()
        if len(due) - len(known) > MOST_UNKNOWN * len(due):
            cause = f"{len(due) - len(known):,} of {len(due):,} stays is unknown"
        elif (
            len(lost) > MOST_UNKNOWN * len(known.filter(target.outcome))
            and lost.mean() > rest.mean()
            and means_differ(logit(lost), logit(rest), standard_errors=2.5)
        ):
            cause = (
                f"{len(lost):,} stays is unknown, and their mean risk is {lost.mean():.0%} against "
                f"{rest.mean():.0%}"
            )
        else:
            return None
        return (
            f"the outcome of {cause}, so the rest may not be typical; icu-risk doctor lists the "
            "discharge dispositions, and --outcomes takes a registry's"
        )

    def refusal(self, causes: Iterable[str]) -> InputError:
        """Return the error for too few usable stays, with the remarks that may explain it."""
        return InputError("\n".join([*causes, *(remark.text for remark in self.remarks)]))

    def cautions(self) -> Iterator[Caution]:
        yield from self.remarks
        for risk in RISKS:
            step = next(s for s in self.cohort(risk).flow if s.reason.startswith(NOT_ENOUGH_DATA))
            if step.excluded > MOST_LACKING_DATA * (due := step.excluded + step.remaining):
                lacks = f"{risk.model} has no risk for {step.excluded:,} of {due:,} eligible stays"
                yield Caution(f"{lacks}. {step.reason}.")
            scored, ranged = (
                self.table[column].count() for column in (risk.key, f"{risk.key}_low")
            )
            if ranged > MOST_LACKING_DATA * scored:
                yield Caution(
                    f"{risk.model} is in doubt for {ranged:,} of {scored:,} scored stays, whose "
                    "cards give a range. It is measured by the rows that could be read; "
                    "icu-risk doctor says what to map, or to declare in site.unsupplied."
                )
            if reason := self.bias_from_unknown(risk):
                yield Caution(f"For {risk.model}, {reason}.")


def _first_immature_day(stays: pl.DataFrame, awaited: pl.Expr) -> date | None:
    """Fit the share of outcomes still to come as rising with the day of admission."""
    day = pl.col("admitted")
    stays = stays.drop_nulls("admitted").select(
        day, open=awaited & (day > day.max() - LONGEST_WAIT)
    )
    if not stays["open"].any():
        return None
    share = IsotonicRegression().fit_transform(stays["admitted"].cast(pl.Float64), stays["open"])
    first: date | None = stays.filter(share > MOST_AWAITED).select(day.min()).item()
    return first
