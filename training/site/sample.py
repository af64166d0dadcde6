"""The stays behind a report, and those of them on which each risk can fairly be measured."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
from sklearn.isotonic import IsotonicRegression

from scoring.assessment import Status
from scoring.errors import InputError
from scoring.risks import RISKS, Risk
from training.reports.report import Caution
from training.reports.subgroups import BANDS, NAMED
from training.reports.validation import Validation, WarningLevel
from training.site.targets import TARGETS
from training.stats.metrics import means_differ
from training.stats.regression import logit
from training.tables.cohorts import Cohort, Rule, select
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


@dataclass(frozen=True)
class Sample:
    name: str
    table: pl.DataFrame
    """From `assessed_table`."""
    warning_levels: Mapping[Risk, float]
    resamples: int
    remarks: Sequence[Caution] = ()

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
        if day := _first_immature_day(self.table.drop_nulls(risk.key), target.awaited):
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
            if reason := self.bias_from_unknown(risk):
                yield Caution(f"For {risk.model}, {reason}.")

    def stay_rows(self) -> pl.DataFrame:
        """Return the rows of `--stays`."""
        outcomes, scores = [], []
        for risk in RISKS:
            target = TARGETS[risk]
            defined = DIED_IN_ICU.keep if target.icu_survivors_only else pl.lit(True)
            outcomes.append(pl.when(defined).then(pl.col(target.outcome)))
            failed = (pl.when(~keep).then(pl.lit(reason)) for reason, keep in self.rules(risk))
            left_out = pl.coalesce(f"{risk.key}_reason", *failed)
            scores += [
                pl.col(f"{risk.key}_status"),
                left_out.alias(f"{risk.key}_left_out"),
            ]
        rows = with_features(self.table, BANDS).select(
            "patient",
            "stay",
            *outcomes,
            *(risk.key for risk in RISKS),
            *BANDS,
            *NAMED,
            "died_in_icu",
            "icu_days",
            pl.col("admitted").cast(pl.String),
            *scores,
        )
        return rows.with_columns(pl.col(pl.Boolean).cast(pl.Int8))


def admitted(table: pl.DataFrame) -> list[str]:
    """Return the first and last day of admission, or the years where the data hides the days."""
    known = table["admitted" if table["admitted"].count() else "year"].drop_nulls()
    return [str(known.min()), str(known.max())] if len(known) else []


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
