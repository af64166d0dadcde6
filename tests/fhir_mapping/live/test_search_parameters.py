"""Servers that ignore or refuse a search parameter give the chart that the files give."""

from datetime import timedelta

import pytest

from fhir_mapping import read_charts
from fhir_mapping.client import FhirClient
from fhir_mapping.client.profile import Profile
from fhir_mapping.doctor.probe import probe
from fhir_mapping.live import census
from fhir_mapping.site import Site
from tests import resources as r
from tests.fhir_mapping.live.test_long_histories import NOW, hours_ago, live, note, order
from tests.fhir_server import running_server
from tests.vendors.plain import Plain, Reply, error
from tests.vendors.repositories import InterSystems, Microsoft

pytestmark = pytest.mark.integration

LABORATORY = [r.coded(r.CATEGORY, "laboratory")]
UNDATED = [
    r.observation("2524-7", 9, "mmol/L", effectiveDateTime=None, issued=r.at(20)),
    note("PMH: asthma", 2, context={"period": r.period(1, 2)}) | {"date": None},
]
DATED = [
    r.patient(),
    r.icu_encounter(),
    *r.vitals(),
    r.observation("2524-7", 4, "mmol/L", 3, category=LABORATORY),
    *(r.observation("718-7", 12, "g/dL", hour) for hour in hours_ago(120)),
    *(note("HPI: an old illness", hour) for hour in hours_ago(30)),
    note("HPI: septic shock", 1),
    order("DNI", -9000, "revoked", occurrencePeriod=r.period(-9000, 30)),
]
OLD_ORDERS = [order("Chest X-ray", hour, "completed") for hour in hours_ago(120)]


def serving(resources):
    with running_server() as real:
        real.load_as_dated([each | {"meta": {"lastUpdated": r.at(-1000)}} for each in OLD_ORDERS])
        real.load(resources)
        [chart] = next(read_charts(r.bundle(*resources, *OLD_ORDERS), Site(), NOW))
        yield real, chart


@pytest.fixture(scope="module")
def all_dated():
    yield from serving(DATED)


@pytest.fixture(scope="module")
def some_undated():
    yield from serving([*DATED, *UNDATED])


@pytest.fixture(scope="module")
def crowded():
    vitals = (row for hour in range(24) for row in r.vitals(hour + 0.5))
    yield from serving([*DATED[:2], *vitals, order("DNR", -5000)])


def lacking(front, parameter, refusal, totals=True):
    """With no `refusal` it ignores the parameter."""

    def answer(request):
        if refusal and parameter in request.query:
            return refusal
        query = {name: value for name, value in request.query.items() if name != parameter}
        reply = front.forward(request._replace(query=query))
        return reply if totals else reply._replace(body=reply.body | {"total": None})

    front.answer = answer


def read(front):
    patient = live(front, background=True)
    return patient.chart(*patient.stays())


REFUSALS = {
    "ignored": None,
    "invalid": error(400, "invalid"),
    "not-supported": error(400, "not-supported"),
    "forbidden": error(403, "forbidden"),
    "exception": error(500, "exception"),
}


@pytest.mark.parametrize("how", REFUSALS)
def test_what_has_no_date_is_found_without_missing(some_undated, how):
    real, from_files = some_undated
    with Plain(real) as front:
        lacking(front, "date:missing", REFUSALS[how])
        assert read(front) == from_files


def test_without_totals_too_a_short_history_shows_an_observation_with_no_date(some_undated):
    real, from_files = some_undated
    with Plain(real) as front:
        lacking(front, "date:missing", None, totals=False)
        assert read(front).readings == from_files.readings


@pytest.mark.parametrize("how", ["ignored", "invalid"])
@pytest.mark.parametrize("parameter", ["date:missing", "occurrence"])
def test_history_that_cannot_matter_is_still_not_paged_through(all_dated, parameter, how):
    real, from_files = all_dated
    with Plain(real) as front:
        lacking(front, parameter, REFUSALS[how])
        assert read(front) == from_files and from_files.code_status
        assert not [each for each in front.log if "_offset" in each.path]


@pytest.mark.parametrize(("parameter", "how"), [("date", "invalid"), ("status", "forbidden")])
def test_a_refused_filter_is_left_out(all_dated, parameter, how):
    real, from_files = all_dated
    with Plain(real) as front:
        lacking(front, parameter, REFUSALS[how])
        assert read(front) == from_files


@pytest.mark.parametrize("refusal", [error(403, "forbidden"), error(413, "too-costly")])
def test_a_search_that_is_forbidden_as_too_wide_is_made_by_category(all_dated, refusal):
    real, from_files = all_dated
    with Plain(real) as front:
        front.spoil = lambda request, reply: (
            refusal
            if request.path == "Observation" and not request.query.keys() & {"category", "code"}
            else reply
        )
        assert read(front) == from_files


def test_a_gateways_bare_refusal_of_the_wide_search_is_not_believed_without_a_setting(all_dated):
    real, from_files = all_dated
    with Plain(real) as front:
        front.spoil = lambda request, reply: (
            Reply(400, b"<html>Bad request</html>")
            if request.path == "Observation" and not request.query.keys() & {"category", "code"}
            else reply
        )
        assert "400" in read(front).unreadable
        advice = list(probe(FhirClient(front.base), "p1", Site(), NOW))
        assert '    not_offered = ["Observation?date"]' in advice
        patient = live(front, profile=Profile(not_offered=frozenset(["Observation?date"])))
        assert patient.chart(*patient.stays()) == from_files


@pytest.mark.parametrize("missing", ["works", "ignored"])
def test_an_observation_with_no_date_is_found_where_a_category_is_needed(some_undated, missing):
    real, from_files = some_undated
    with Plain(real) as front:
        if missing == "ignored":
            lacking(front, "date:missing", None)
        front.spoil = lambda request, reply: (
            error(400, "required")
            if request.path == "Observation" and not request.query.keys() & {"category", "code"}
            else reply
        )
        assert read(front) == from_files


@pytest.mark.parametrize("background", [True, False])
def test_a_search_with_too_many_matches_is_narrowed_and_never_widened(crowded, background):
    real, from_files = crowded
    with InterSystems(real) as front:
        front.most_matches = 40
        patient = live(front, background=background)
        assert patient.chart(*patient.stays()) == from_files and from_files.code_status
        refused = [each.path for each in front.log if each.status == 413]
    assert {path.partition("?")[0].rpartition("/")[2] for path in refused} == {
        "Observation",
        "ServiceRequest",
    }
    assert all("date=ge" in path for path in refused if "/Observation" in path)


def test_a_census_whose_included_places_are_cut_short_reads_them_itself(fhir_server):
    for bed in "abc":
        place = [{"location": r.ref(f"Location/{bed}"), "period": r.period(0)}]
        visit = r.encounter(bed, 0, location=place, subject=r.ref(f"Patient/{bed}"))
        fhir_server.load([r.patient(id=bed), r.location(bed, "ICU"), visit])
    with Microsoft(fhir_server) as front:
        front.most_included = 1
        found = census.read(census.SEARCH, FhirClient(front.base), Site())
    assert found.listings.keys() >= set("abc")


def test_last_updated_that_is_not_supported_does_not_mean_no_change(all_dated):
    with Plain(all_dated[0]) as front:
        lacking(front, "_lastUpdated", REFUSALS["not-supported"])
        patient = live(front)
        assert patient.has_newer_observations(*patient.stays(), 1, NOW - timedelta(hours=1))


def test_a_server_with_no_statement_is_not_asked_for_one_at_each_read(all_dated):
    with Plain(all_dated[0]) as front:
        front.spoil = lambda request, reply: (
            error(404, "not-found") if request.path == "metadata" else reply
        )
        assert live(front).stays() == live(front).stays()
        assert sum(each.path.endswith("metadata") for each in front.log) == 1
