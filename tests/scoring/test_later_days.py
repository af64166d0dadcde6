"""Each later day is scored from its own 24 hours, and only through a link."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from fhir_mapping import read_charts
from fhir_mapping.site import Site
from scoring.assessment import Cause
from scoring.assessor import NoNoteModel
from scoring.grace.model import PUBLISHED, Link
from scoring.logistic import expit
from scoring.models import load_assessor
from tests import resources as r

LINK = Link(intercepts={2: -7.0, 3: -6.5}, slope=0.06)


def days(*resources, links=(LINK,), end=100, born="1944-01-15", **bundle):
    signs = [row for hour in range(2, 100, 8) for row in r.vitals(hour)]
    record = r.bundle(
        r.patient(birthDate=born), r.icu_encounter(end=end), *signs, *resources, **bundle
    )
    assessor = load_assessor(None, NoNoteModel("off"))
    assessor = assessor.with_models(grace_icu=replace(PUBLISHED, links=links))
    [patient] = read_charts(record, Site(unsupplied=()), r.START + timedelta(days=400))
    return [assessor.assess(chart) for chart in patient.days(patient.stays()[0])]


def test_a_day_has_its_own_measurements_and_intercept():
    lactates = (r.observation("2524-7", v, "mmol/L", hour) for hour, v in ((23, 9), (50, 4)))
    first, second, third, fourth = days(*lactates)
    scores = [each.grace_icu for each in (first, second, third)]
    assert [score.inputs["lactate"].value for score in scores] == [9, 0, 4]
    assert first.grace_icu.risk == pytest.approx(expit(-7.7555 + 0.067325 * scores[0].points))
    assert third.grace_icu.risk == pytest.approx(expit(-6.5 + 0.06 * scores[2].points))
    for score in (fourth.grace_icu, second.plos, second.saps_ii):
        assert score.cause is Cause.DAY_NOT_COVERED
    assert fourth.sofa.points == 1


def test_treatments_and_code_status_follow_the_day():
    made = days(r.procedure("40617009", 1, 30), r.order("DNR", 60))[:3]
    assert [each.grace_icu.inputs["ventilation"].value for each in made] == [1, 1, 0]
    assert [each.grace_icu.inputs["code_status"].value for each in made] == [0, 0, 1]


def test_only_days_that_were_finished_in_icu_and_exported_whole_are_given():
    assert [each.day for each in days(end=71)] == [1, 2]
    assert [each.day for each in days(end=None, timestamp=r.at(73))] == [1, 2, 3]
    assert [each.day for each in days(end=None, timestamp=None)] == [1, 2, 3, 4]


def test_a_link_serves_its_own_group_and_no_other():
    assert days(links=())[1].grace_icu.cause is Cause.DAY_NOT_COVERED
    assert {each.grace_icu.cause for each in days(born="1980-01-01")} == {Cause.UNDER_65}
    young = Link(group=(Cause.UNDER_65,), intercepts={1: -8.0}, slope=0.06, calibrated=True)
    first, second, *_ = days(born="1980-01-01", links=(LINK, young))
    assert first.grace_icu.risk == pytest.approx(expit(-8 + 0.06 * first.grace_icu.points))
    assert first.grace_icu.calibrated
    assert second.grace_icu.cause is Cause.DAY_NOT_COVERED
