"""Records that were merged more than once, or whose links run one way or in a circle."""

import pytest

from tests import resources as fhir
from tests.cds_service.schedule.hospital import admitted, lactate, visit

pytestmark = pytest.mark.integration


def linked(patient, kind, other):
    return fhir.patient(id=patient, link=[{"type": kind, "other": fhir.ref(f"Patient/{other}")}])


@pytest.mark.parametrize("kind", ["replaces", "replaced-by"])
@pytest.mark.parametrize("admitted_as", [0, 2])
def test_the_survivor_of_two_merges_is_scored_from_every_record(ehr, watch, kind, admitted_as):
    first, second, last = ids = [f"{kind}-{admitted_as}-{n}" for n in range(3)]
    pairs = [(first, second), (second, last)]
    links = [
        linked(new, kind, old) if kind == "replaces" else linked(old, kind, new)
        for old, new in pairs
    ]
    ehr.load([*admitted(ids[admitted_as]), lactate(ids[2 - admitted_as], 12)])
    ehr.load([fhir.patient(id=each) for each in ids])
    ehr.load(links)
    watch.at(24, 30)
    [(patient, bed)] = watch.at(24, 40).items()
    assert (patient, bed.saved.assessment.grace_icu.inputs["lactate"].value) == (last, 12)


def test_links_in_a_circle_do_not_keep_the_scheduler_busy(ehr, watch):
    ehr.load(admitted("hen"))
    watch.at(24, 5)
    ehr.load([linked("hen", "replaced-by", "egg"), linked("egg", "replaced-by", "hen")])
    assert watch.at(28) == {}
    ehr.load([visit("hen", end=29, status="entered-in-error")])
    ehr.requests_seen()
    for hour in range(30, 35):
        watch.at(hour)
    assert len([line for line in ehr.requests_seen() if "/Patient/" in line]) < 20
