"""The stays that `evaluate`, `calibrate` and `monitor` read: from files, or from the store."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from cds_service.cli.options import operator, with_settings
from cds_service.cli.reports import DATA, FILE, resamples_option
from cds_service.settings import Settings
from scoring.errors import InputError
from scoring.risks import RISKS

if TYPE_CHECKING:
    from scoring.assessor import Assessor
    from training.datasets import Case
    from training.site.sample import Sample

_DAY = click.DateTime(["%Y-%m-%d"])


@dataclass(frozen=True)
class Source:
    settings: Settings
    data: Path | None
    since: date | None
    until: date | None
    outcomes: Path | None
    resamples: int
    daily: bool

    def sample(
        self,
        assessor: "Assessor | None",
        candidate: "Assessor | None" = None,
        audit_as: str | None = None,
    ) -> "Sample":
        """Assess every stay. With no `assessor`, stored stays keep the risks that were given.

        `audit_as` is the action to record for each stored stay, if its row is to be disclosed.
        """
        from training.datasets import read_cases
        from training.models.links import LAST_DAY
        from training.reports.progress import progress
        from training.reports.report import Caution
        from training.site.registry import Registry
        from training.site.sample import Sample
        from training.site.targets import with_outcomes
        from training.tables.assessed import assessed_table

        registry = Registry.read(self.outcomes) if self.outcomes else None
        name = self.data.resolve().name if self.data else "the store"
        problems: list[str] = []
        last_day = LAST_DAY if self.daily else 1
        cases: Iterator[Case]
        if self.data:
            cases = filter(self._covers_case, read_cases(self.data, self.settings.site, last_day))
        else:
            cases = self._stored(problems, audit_as)
        table = assessed_table(progress(cases, "Assessing stays"), assessor, candidate)
        if table.is_empty():
            held = "ICU stay" if self.data else "assessment"
            dated = " of those dates" if self.has_dates else ""
            raise InputError("\n".join([f"{name} holds no {held}{dated}", *problems]))
        levels = {risk: self.settings.cards.warning_level(risk) for risk in RISKS}
        sample = Sample.of(name, table, levels, self.resamples, self.daily)
        table, remarks = registry.applied_to(sample.table) if registry else (sample.table, [])
        remarks = [*map(Caution, problems), *remarks]
        return replace(sample, table=with_outcomes(table), remarks=remarks)

    @property
    def has_dates(self) -> bool:
        return bool(self.since or self.until)

    def covers(self, first: date, last: date) -> bool:
        return last >= (self.since or date.min) and first <= (self.until or date.max)

    def day(self, time: datetime) -> date:
        return time.astimezone(self.settings.site.time_zone or time.tzinfo).date()

    def _covers_case(self, case: "Case") -> bool:
        if case.admitted:
            return self.covers(case.admitted.date(), case.admitted.date())
        if case.year:
            return self.covers(date(case.year, 1, 1), date(case.year, 12, 31))
        return not self.has_dates

    def _stored(self, problems: list[str], audit_as: str | None) -> Iterator["Case"]:
        from cds_service.reports.history import chart_for_today, follow
        from cds_service.service import open_store
        from training.datasets.fhir import fhir_case

        site = self.settings.site
        demos = {server.url for server in self.settings.fhir_servers if server.demo_data}
        with closing(open_store(self.settings)) as store:
            with store.read() as tx:
                stays = [
                    saved
                    for saved in tx.assessments.last_of_each_stay(self.daily)
                    if self.covers(day := self.day(saved.assessment.stay.start), day)
                ]
            real = [saved for saved in stays if saved.scope.server not in demos]
            if left_out := len(stays) - len(real):
                problems.append(f"Stays of servers with demo_data are left out ({left_out:,}).")
            history = follow(store, self.settings, real)
            problems += history.problems
            for saved, follow_up in history.stays:
                if chart := chart_for_today(store, site, saved):
                    if audit_as:
                        with store.write() as tx:
                            patient = chart.stay.patient
                            tx.audit.record(saved.scope, operator(), audit_as, patient, saved.id)
                    yield structs.replace(
                        fhir_case(chart, follow_up, site), served=saved.assessment
                    )


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Add DATA and the options that choose its stays, and hand the command its `source`."""

    @click.argument("data", type=DATA, required=False)
    @click.option("--since", type=_DAY, help="Only ICU admissions from this day on.")
    @click.option("--until", type=_DAY, help="Only ICU admissions up to and on this day.")
    @click.option("--outcomes", type=FILE, help="A registry's CSV file of outcomes.")
    @click.option("--daily", is_flag=True, help="Also the risk of death on each later ICU day.")
    @resamples_option
    @with_settings
    @wraps(command)
    def with_chosen_source(**options: Any) -> None:
        chosen = {name: options.pop(name) for name in Source.__dataclass_fields__}
        days = {name: chosen[name] and chosen[name].date() for name in ("since", "until")}
        command(source=Source(**chosen | days), **options)

    return with_chosen_source
