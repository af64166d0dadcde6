"""One patient's ICU stays, the chart of each, and what could not be mapped."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile

from msgspec.structs import replace

from fhir_mapping.chart.build import build_chart
from fhir_mapping.chart.issues import MappingReport
from fhir_mapping.chart.timeline import Timeline
from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from fhir_mapping.stays.find import StayIssue, as_of, find_stays, stay_issues
from scoring.chart import Chart, Stay


class PatientCharts:
    """Iterate for every stay's day 1. Nothing is worked out until it is asked for."""

    def __init__(self, record: Record, site: Site, now: datetime) -> None:
        self.record, self.site, self.now = record, site, now
        self.reports: dict[Stay, MappingReport] = {}
        """What was left out of day 1, for each stay whose chart has been built."""
        self._timelines: dict[Stay, Timeline] = {}

    def __iter__(self) -> Iterator[Chart]:
        return self.charts()

    def charts(self, daily: bool = False) -> Iterator[Chart]:
        for stay in self.stays():
            yield from self.days(stay) if daily else [self.chart(stay)]

    def stays(self) -> list[Stay]:
        return find_stays(self.record, self.site)

    def stay_issues(self, *, current: bool = False) -> list[StayIssue]:
        """Return why there may be an ICU stay, or a `current` one, that was not found."""
        return stay_issues(self.record, self.site, self.now if current else None)

    def chart(self, stay: Stay, day: int = 1) -> Chart:
        read_at = as_of(self.record, stay, self.now, day)
        if day == 1:  # as it is usually the only one, it is not worth an index
            chart = self._build(stay, read_at)
        else:
            record = self._timeline(stay).record_for(day)
            chart = build_chart(record, stay, self.site, None, read_at, day)
        overdue = chart.too_early and self.now >= chart.window.end
        return replace(chart, exported_early=True) if overdue else chart

    def days(self, stay: Stay) -> Iterator[Chart]:
        """Yield day 1, finished or not, and then each later day that the record shows whole."""
        yield self.chart(stay)
        spent_in_icu = takewhile(lambda d: not stay.end or stay.window(d).end <= stay.end, count(2))
        yield from takewhile(lambda c: not c.too_early, (self.chart(stay, d) for d in spent_in_icu))

    def _build(self, stay: Stay, read_at: datetime, day: int = 1) -> Chart:
        report = MappingReport()
        if day == 1:
            self.reports[stay] = report
        return build_chart(self.record, stay, self.site, report, read_at, day)

    def _timeline(self, stay: Stay) -> Timeline:
        if stay not in self._timelines:
            self._timelines[stay] = Timeline(self.record, stay, self.site)
        return self._timelines[stay]
