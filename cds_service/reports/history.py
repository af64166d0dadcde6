"""The store's stays, each with the outcome that the EHR knows by now."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from cds_service.auth.backend_services import own_client
from cds_service.settings import Settings
from cds_service.store import AssessmentRevision, Store, StoredOutcome, stay_key
from fhir_mapping import LivePatient, read_charts
from fhir_mapping.client import FhirClient
from fhir_mapping.errors import FhirError, RefusedError, UnavailableError
from fhir_mapping.site import Site
from fhir_mapping.stays.follow_up import FollowUp, follow_up
from scoring.chart import Chart
from scoring.risk import Outcome

AT_A_TIME = 100
_NOT_READ = FollowUp(Outcome(None, None, None), in_hospital=True, ethnicity="")


class History(NamedTuple):
    stays: list[tuple[AssessmentRevision, FollowUp]]
    problems: list[str]


def follow(store: Store, settings: Settings, stays: Sequence[AssessmentRevision]) -> History:
    """Ask the EHR how the stays ended, unless the store knows, and keep what it says.

    The days of one stay share one answer.
    """
    with store.read() as tx:
        kept = tx.outcomes.by_stay()
    known = {
        _key(saved): FollowUp(ended, False, stored.ethnicity)
        for saved in stays
        if (stored := kept.get(_key(saved)))
        for ended in [Outcome(stored.died_in_hospital, stored.died_in_icu, stored.icu_days)]
    }
    each_once = {_key(saved): saved for saved in stays}
    waiting = [s for key, s in each_once.items() if None in known.get(key, _NOT_READ).outcome]
    failures: Counter[str] = Counter()
    for url in sorted({saved.scope.server for saved in waiting}):
        asked = [saved for saved in waiting if saved.scope.server == url]
        for saved, result in _fetch_all(store, settings, url, asked):
            if isinstance(result, FhirError):
                failures[str(result)] += 1
                result = known.get(_key(saved), _NOT_READ)._replace(in_hospital=True)
            known[_key(saved)] = result
    return History(
        [(saved, known.get(_key(saved), _NOT_READ)) for saved in stays],
        [f"No outcome could be read for {n:,} of the stays: {why}." for why, n in failures.items()],
    )


def chart_for_today(store: Store, site: Site, saved: AssessmentRevision) -> Chart | None:
    """Return a stored chart, with the sources that the site now says it does not supply."""
    with store.read() as tx:
        chart = tx.assessments.chart(saved.id)
    if chart is None:  # it has just been erased
        return None
    return replace(
        chart,
        stay=replace(chart.stay, unit=saved.stay.unit, record_number=saved.stay.record_number),
        unsupplied=tuple(sorted({*chart.unsupplied, *site.unsupplied})),
    )


def _fetch_all(
    store: Store, settings: Settings, url: str, stays: Sequence[AssessmentRevision]
) -> Iterator[tuple[AssessmentRevision, FollowUp | FhirError]]:
    if (server := settings.server(url)) is None:
        yield from ((s, FhirError("their FHIR server is not in fhir_servers")) for s in stays)
        return
    client = own_client(server)
    for done in range(0, len(stays), AT_A_TIME):
        some = stays[done : done + AT_A_TIME]
        results = client.gather([partial(_fetch, client, settings.site, saved) for saved in some])
        with store.write() as tx:
            for saved, result in zip(some, results, strict=True):
                if isinstance(result, FollowUp):
                    tx.outcomes.put(StoredOutcome(*_key(saved), *result.outcome, result.ethnicity))
        yield from zip(some, results, strict=True)
        if all(isinstance(result, RefusedError | UnavailableError) for result in results):
            yield from ((saved, results[-1]) for saved in stays[done + AT_A_TIME :])
            return


def _fetch(client: FhirClient, site: Site, saved: AssessmentRevision) -> FollowUp:
    scored = saved.assessment.stay
    [live] = read_charts(LivePatient(client, scored.patient), site, datetime.now(UTC))
    namesakes = (stay for stay in live.stays() if stay.encounter == scored.encounter)
    stay = min(namesakes, key=lambda stay: abs(stay.start - scored.start), default=None)
    if stay is None:
        raise FhirError("the record no longer shows the stay that was scored")
    return follow_up(live.record, stay, site)


def _key(saved: AssessmentRevision) -> tuple[str, str, str]:
    return saved.scope.server, saved.assessment.stay.patient, stay_key(saved.assessment.stay)
