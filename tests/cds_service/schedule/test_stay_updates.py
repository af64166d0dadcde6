"""What each check of a patient reads, and what it finds."""

import re
from collections import Counter

import pytest
from msgspec import structs

from cds_service.reports.ward import ward_row
from cds_service.schedule import scheduler
from scoring.assessment import Status
from tests import resources as fhir
from tests.cds_service.schedule.hospital import (
    COMFORT_CARE,
    admitted,
    lactate,
    order,
    result,
    visit,
    watching,
)
from tests.vendors import Plain

pytestmark = pytest.mark.integration


def asked(ehr):
    """The types that were asked for since the last call, apart from the census."""
    paths = (line.split()[1] for line in ehr.requests_seen() if "status=in-progress" not in line)
    return Counter(match[1] for path in paths if (match := re.match(r"/fhir/([A-Z]\w+)", path)))


def test_between_reads_of_a_day_only_the_patient_and_the_code_status_are_read(ehr, tmp_path):
    ehr.load(admitted("long"))
    with Plain(ehr, last_updated=False) as front, watching(front, tmp_path) as watch:
        watch.at(198)
        asked(ehr)
        watch.at(198, 59)
        assert asked(ehr) == {}
        for hour in range(199, 204):
            bed = watch.at(hour)["long"]
            kinds = ("Patient", "ServiceRequest", "Consent", "Flag", "Observation")
            assert asked(ehr) == dict.fromkeys(kinds, 1)
        assert (bed.checked_at, bed.days[-1].confirmed_at < watch.now) == (watch.now, True)
        assert watch.at(204)["long"].days[-1].confirmed_at == watch.now


@pytest.mark.parametrize("hour", [5, 30, 200])
def test_comfort_care_and_its_end_reach_the_list_within_an_hour(ehr, watch, hour):
    name = f"comfort-{hour}"
    ehr.load(admitted(name))
    assert not watch.at(hour)[name].comfort_care
    ehr.load([order(name, COMFORT_CARE, hour + 0.01)])
    assert watch.at(hour, 59)[name].comfort_care
    ehr.load([order(name, {"text": "Full code"}, hour + 1)])
    assert not watch.at(hour + 1, 58)[name].comfort_care


def test_comfort_care_is_followed_for_a_patient_who_gets_no_score(ehr, watch):
    ehr.load([*admitted("child"), fhir.patient(id="child", birthDate="2010-01-01")])
    watch.at(100)
    ehr.load([order("child", COMFORT_CARE, 100.5)])
    assert [watch.at(hour)["child"].comfort_care for hour in (101, 102)] == [True, True]


def test_an_unread_code_status_hides_the_numbers_but_leaves_no_stale_entry(ehr, watch):
    ehr.load(admitted("unclear"))
    watch.at(24)
    unclear = result("unclear", fhir.observation("75320-2", "Category B", hour=24.1))
    ehr.load([unclear, lactate("unclear", 9)])

    bed, service = watch.at(25)["unclear"], watch.service
    shown = ward_row(bed, service.assessor, service.settings.cards, watch.now).shown.days[0]
    assert {score.status for score in shown.risks.values()} == {Status.INSUFFICIENT_DATA}
    assert '"Category B"' in shown.plos.reason
    assert watch.written("unclear")["grace-icu"]["status"] == "entered-in-error"

    watch.at(60)
    ehr.load([order("unclear", {"text": "Full code"}, 60.5)])
    assert watch.at(61)["unclear"].unread_code_status is None


def test_no_entry_is_created_while_the_code_status_is_unread(ehr, watch):
    unclear = result("unsure", fhir.observation("75320-2", "Category B", hour=24.1))
    ehr.load([*admitted("unsure"), unclear])
    watch.at(25)
    assert watch.written("unsure") == {}
    ehr.load([order("unsure", {"text": "Full code"}, 25.5)])
    watch.at(26)
    assert len(watch.written("unsure")) == 2


def test_a_patient_who_has_left_icu_but_not_the_census_is_not_polled(ehr, watch):
    places = [
        {"location": fhir.ref("Location/bed-1"), "period": fhir.period(0, 60)},
        {"location": fhir.ref("Location/ward"), "period": fhir.period(60)},
    ]
    ehr.load(admitted("recovering", location=places))
    assert watch.at(100) == {}
    asked(ehr)
    watch.at(100, 45)
    assert asked(ehr) == {}
    back = {"location": fhir.ref("Location/sicu"), "period": fhir.period(110)}
    places[1]["period"] = fhir.period(60, 110)
    ehr.load([visit("recovering", location=[*places, back])])
    assert list(watch.at(110, 5)) == ["recovering"]


def test_a_new_model_scores_the_ward_again_at_the_next_check(ehr, watch):
    ehr.load(admitted("refit"))
    watch.at(200)
    served = watch.service.assessor
    watch.service.assessor = served.with_models(plos=structs.replace(served.plos, version="refit"))
    days = watch.at(201)["refit"].days
    assert [each.assessment.models["plos"] for each in days] == ["refit"] * 8


def test_a_new_code_map_does_too(ehr, tmp_path):
    local = fhir.observation(fhir.coded("urn:example:lab", "4711"), 9, "mmol/L")
    ehr.load([*admitted("mapped"), result("mapped", local)])
    (code_map := tmp_path / "map.csv").write_text("system,code,concept\nurn:example:lab,X,sodium")
    risks = []
    for hour in (200, 201):
        with watching(ehr, tmp_path, site={"code_map": code_map}) as watch:
            risks.append(watch.at(hour)["mapped"].saved.assessment.grace_icu.risk)
        code_map.write_text("system,code,concept\nurn:example:lab,4711,lactate")
    assert risks[1] > risks[0]


def test_a_chart_that_stays_unreadable_is_in_the_end_read_only_hourly(ehr, watch, monkeypatch):
    monkeypatch.setattr(scheduler, "LAST_TRY", 1)
    ehr.load([*admitted("broken"), lactate("broken", 9, valueInteger="nine")])
    watch.at(24)
    ehr.load([order("broken", COMFORT_CARE, 24)])
    assert watch.at(24, 1)["broken"].comfort_care
    assert (watch.failing()["broken"].due_at - watch.now).total_seconds() == 60 * 60
