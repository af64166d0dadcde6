"""A record's entries by time, so that each day of a long stay reads only its own."""

from bisect import bisect_left, bisect_right
from datetime import datetime
from functools import cache
from operator import itemgetter

from fhir_mapping.chart.infusions import drug_in
from fhir_mapping.chart.medications import product_names
from fhir_mapping.chart.observations import parts_of
from fhir_mapping.chart.recognition import concept_of
from fhir_mapping.chart.times import OUTLAST_THE_DAY
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import MedicationAdministration, Observation
from fhir_mapping.r4.times import Clock, TimeError, has_time_of_day
from fhir_mapping.site import Site
from scoring.chart import Stay

_time = itemgetter(0)


class Timeline:
    def __init__(self, record: Record, stay: Stay, site: Site) -> None:
        self._record, self._stay, self._codes = record, stay, site.codes
        self._clock = Clock(site.time_zone)
        self._by_code = cache(site.codes.find)
        self._observations = record.all(Observation)
        times = list(map(self._only_time_of, self._observations))
        self._timed = sorted((time, place) for place, time in enumerate(times) if time)
        self._of_any_day = [place for place, time in enumerate(times) if time is None]
        self._given = [(each, self._span_of(each)) for each in record.all(MedicationAdministration)]

    def record_for(self, day: int) -> Record:
        """Return the record without the entries that cannot bear on a day."""
        window = self._stay.window(day)
        first = bisect_left(self._timed, window.read_since, key=_time)
        last = bisect_right(self._timed, window.end, key=_time)
        places = sorted([*self._of_any_day, *(place for _, place in self._timed[first:last])])
        observations = [self._observations[place] for place in places]
        given = [
            each
            for each, span in self._given
            if span is None or (span[0] <= window.end and span[1] >= window.read_since)
        ]
        return self._record.listing_only(
            {Observation: observations, MedicationAdministration: given}
        )

    def _only_time_of(self, observation: Observation) -> datetime | None:
        """Return the one instant that an Observation is about, or None if it may bear on others."""
        written = observation.effective_date_time or observation.effective_instant
        if observation.effective_period or observation.has_member or not has_time_of_day(written):
            return None
        codes = self._codes
        for part in parts_of(observation, codes) if observation.component else (observation,):
            concept = self._by_code(part.code) or concept_of(part, codes, observation)
            if concept and concept.name in OUTLAST_THE_DAY:
                return None
        try:
            return self._clock.latest(written)
        except TimeError:
            return None

    def _span_of(self, given: MedicationAdministration) -> list[datetime] | None:
        """Return when a drug began and ended, or None if it may bear on other times.

        A vasopressor may: each of its entries can end an earlier one, or continue a run of doses.
        """
        start = given.effective_date_time or given.effective_period.start
        written = start, given.effective_period.end or start
        if given.status == "in-progress" or not all(map(has_time_of_day, written)):
            return None
        if drug_in(product_names(given, self._record), self._codes):
            return None
        try:
            return sorted(map(self._clock.latest, written))
        except TimeError:
            return None
