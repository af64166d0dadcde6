"""One entry for each stay and risk, created, corrected and withdrawn as each server allows."""

from itertools import count

import pytest
from msgspec.structs import replace

from fhir_mapping.client import FhirClient
from fhir_mapping.errors import FhirError, NotOfferedError
from fhir_mapping.write_back import RiskToWrite, write_back
from scoring.chart import Unread
from scoring.risks import RISKS
from tests.resources import chart_of
from tests.vendors import Epic, Oracle, Plain
from tests.vendors.epic import suppressed
from tests.vendors.plain import Reply, outcome

RISK, LABEL = RISKS[0], "http://terminology.hl7.org/CodeSystem/v3-ActCode|NOPAT"
_patients = count()


class Chart:
    """One patient's entries on a server."""

    def __init__(self, front):
        self.front, self.patient = front, f"written-{next(_patients)}"
        scopes = ["system/Observation.read", "system/Observation.write"]
        token = None if type(front) is Plain else front.new_token(scopes)
        self.client = FhirClient(front.base, lambda: token)
        stay = replace(chart_of().stay, patient=self.patient)
        remarks = "By version 1. " + "It supports clinical judgement. " * 20
        self.estimate = RiskToWrite(
            stay, "key", RISK, 40, remarks, front.write_back_codes.get(RISK.key)
        )

    def write(self, kind=None, options=None, **changes):
        estimate, kind = replace(self.estimate, **changes), kind or self.front.write_back
        return write_back(self.client, kind, estimate, may_create=True, **options or {})

    def entries(self):
        found = self.front.matches(self.front.write_back, {"patient": [self.patient]})
        return sorted(found, key=lambda entry: entry.get("effectiveDateTime", ""))


@pytest.fixture(params=[Plain, Epic, Oracle])
def chart(request, fhir_server):
    with request.param(fhir_server) as front:
        yield Chart(front)


def test_an_entry_is_created_corrected_withdrawn_and_restored_once_each(chart):
    for percent, done in (
        (40, "created"),
        (45, "corrected"),
        (None, "withdrawn"),
        (45, "corrected"),
    ):
        assert chart.write(percent=percent, options={"dry_run": True}) == done
        assert [chart.write(percent=percent) for _ in range(2)] == [done, None]
    *earlier, latest = chart.entries()
    assert len(earlier) == (3 if type(chart.front) is Epic else 0)
    assert 45 in (latest.get("valueQuantity") or latest["prediction"][0]).values()


def test_a_change_of_model_that_moves_no_number_changes_nothing(chart):
    chart.write()
    before = chart.entries()
    assert chart.write(remarks="By version 2, with another note model.") is None
    assert chart.entries() == before


def test_a_new_doubt_at_the_same_number_is_written_and_later_lifted(chart):
    chart.write()
    clotted, lost = ([Unread("lactate", "Observation/9", text)] for text in ("clotted", "lost"))
    assert chart.write(unread=clotted, remarks="A long remark. " * 30) == "corrected"
    assert chart.write(unread=clotted, remarks="The same, in other words.") is None
    assert [chart.write(unread=lost), chart.write()] == ["corrected", "corrected"]


def test_a_search_that_may_have_missed_the_entry_writes_no_second_one(chart):
    chart.write()
    partial = {
        "resourceType": "Bundle",
        "entry": [{"resource": outcome(suppressed("Observation - Labs"))}],
    }
    chart.front.spoil = lambda request, reply: Reply(200, partial)
    with pytest.raises(FhirError):
        chart.write(percent=45)
    assert len(chart.entries()) == 1


def test_security_labels_are_on_every_version(fhir_server):
    with Plain(fhir_server) as front:
        chart = Chart(front)
        for percent in (40, 45, None):
            chart.write(percent=percent, options={"labels": [LABEL]})
            [entry] = chart.entries()
            assert ["|".join(label.values()) for label in entry["meta"]["security"]] == [LABEL]


def test_a_server_with_no_risk_assessment_is_not_sent_one(fhir_server):
    with Oracle(fhir_server) as front, pytest.raises(NotOfferedError, match="RiskAssessment"):
        Chart(front).write("RiskAssessment")


def test_a_withdrawn_entry_is_not_restored_where_none_may_be_created(chart):
    chart.write(), chart.write(percent=None)
    assert not write_back(chart.client, chart.front.write_back, chart.estimate, may_create=False)


def test_a_sign_in_page_is_not_taken_for_a_write(chart):
    chart.write()
    page = Reply(200, b"<html>Sign in</html>", {"Content-Type": "text/html"})
    chart.front.spoil = lambda request, reply: reply if request.method == "GET" else page
    with pytest.raises(FhirError, match="sign-in"):
        chart.write(percent=45)


def test_an_entry_is_still_corrected_once_the_site_has_a_code_of_its_own(fhir_server):
    with Plain(fhir_server) as front:
        chart = Chart(front)
        chart.write("Observation")
        assert chart.write("Observation", percent=45, site_code="urn:site|7") == "corrected"


def test_an_entry_on_a_later_page_is_found(fhir_server):
    with Plain(fhir_server) as front:
        chart = Chart(front)
        chart.write()
        link = {"relation": "next", "url": f"RiskAssessment?patient={chart.patient}"}
        short_page = Reply(200, {"resourceType": "Bundle", "link": [link]})
        front.spoil = lambda request, reply: short_page if "identifier" in request.query else reply
        assert chart.write(percent=45) == "corrected"
