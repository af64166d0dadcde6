"""Each finished ICU day, in the hook, on the ward list and in the EHR."""

import json
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner

from benchmarks.inputs import note_text, record
from cds_service.cli import main
from cds_service.reports.ward import ward_row
from cds_service.store import SITE
from scoring.assessment import Cause, NoteModelKind, NoteScore
from scoring.errors import NoteModelError
from scoring.risks import MORTALITY
from scoring.wording.figures import percent, span
from tests import resources as fhir
from tests.cds_service.schedule.hospital import (
    SUPPLIED,
    UNITS,
    admitted,
    day_of,
    order,
    says,
    stamped,
    visit,
    watching,
)
from tests.ehr import prefetch_of
from tests.vendors import Epic, Oracle

pytestmark = pytest.mark.integration


@pytest.fixture
def watch(watch_supplied):
    return watch_supplied


def staying(patient, days, **fields):
    later = (row for day in range(2, days + 1) for row in day_of(patient, day, lactate_mmol_l=day))
    return [*admitted(patient, **fields), *later]


def on_list(watch, bed):
    row = ward_row(bed, watch.service.assessor, watch.service.settings.cards, watch.now)
    return row.shown.risks[MORTALITY]


def leads_with(cards, score):
    [card] = (each for each in cards if each["source"]["topic"]["code"] == MORTALITY.topic)
    summary = card["summary"]
    return re.search(r"\d+%( to \d+%)?", summary)[0] in (
        percent(score.risk).lstrip("<>"),
        span(score.risk_range),
    )


def days_read_by_hooks(watch, patient):
    with watch.store.read() as tx:
        theirs = (each for each in tx.assessments.of_patient(patient) if each.scope.tenant != SITE)
        return sorted(each.assessment.day for each in theirs if each.confirmed_at == watch.now)


def scored_daily(resources, folder):
    (file := folder / "week.json").write_text(json.dumps(fhir.bundle(*resources)))
    command = ["score", str(file), "--daily", "--format", "json"]
    variables = {"ICU_RISK_NOTE_MODEL": "none", "ICU_RISK_SITE": json.dumps(SUPPLIED)}
    printed = CliRunner().invoke(main, command, env=variables, catch_exceptions=False).stdout
    return {(row["patient"], row["day"]): row for row in map(json.loads, printed.splitlines())}


def test_over_a_week_the_hook_the_list_the_ehr_and_score_agree(ehr, watch, tmp_path):
    week = range(1, 8)
    charted = {
        "worsens": {day: day_of("worsens", day, 15 - day, 2 * day) for day in week},
        "recovers": {day: day_of("recovers", day, 7 + day, 15 - 2 * day) for day in week},
    }
    arrivals = [row for name in charted for row in (fhir.patient(id=name), visit(name))]
    rows = [row for days in charted.values() for day in week for row in days[day]]
    discharges = [visit(name, end=170) for name in charted]
    by_score = scored_daily([*UNITS, *arrivals[::2], *discharges, *rows], tmp_path)

    ehr.load_as_dated(stamped(arrivals, 0))
    for day in week:
        ehr.load_as_dated(
            stamped([r for days in charted.values() for r in days[day]], 24 * day - 12)
        )
        ward = watch.at(24 * day, 1)
        watch.at(24 * day, 5)  # too late for the hook to reuse the scheduler's result
        for name, bed in ward.items():
            truth, estimate = by_score[name, day], on_list(watch, bed)
            risk = truth["grace_icu"]["risk"]
            assert (estimate.day, estimate.score.risk) == (day, pytest.approx(risk, abs=1e-4))
            assert bed.days[-1].assessment.sofa.points == truth["sofa"]["points"]
            assert leads_with(watch.hook(name), estimate.score)
            entries = watch.written(name)
            assert len(entries) == day
            for earlier in week[:day]:
                entry = entries["grace-icu" + (f"-day-{earlier}" if earlier > 1 else "")]
                risk = by_score[name, earlier]["grace_icu"]["risk"]
                assert says(entry, risk, estimate.course[earlier].risk_range)
                assert entry["status"] == "final"
        assert ward.keys() == charted.keys()

    worsens, recovers = ([by_score[name, d]["grace_icu"]["risk"] for d in week] for name in charted)
    assert worsens[-1] > 3 * worsens[0]
    assert recovers[-1] < recovers[0] / 3
    codes = {
        key: entry["code"]["coding"][0]["code"] for key, entry in watch.written("worsens").items()
    }
    assert (codes["grace-icu"], codes["grace-icu-day-5"]) == ("grace-icu", "grace-icu-daily")


def test_a_patient_first_seen_late_gets_each_day_with_a_risk_and_the_last_week(ehr, watch):
    young = fhir.patient(id="young", birthDate="1972-01-01")
    ehr.load([*staying("old", 20), *staying("young", 20), young])
    ward = watch.at(20 * 24 + 1)
    days = {name: [each.assessment.day for each in bed.days] for name, bed in ward.items()}
    assert days == {"old": [*range(1, 8), *range(14, 21)], "young": [1, *range(14, 21)]}
    assert ward["young"].days[-1].assessment.sofa.points == 1
    assert on_list(watch, ward["old"]).day == 7
    assert (len(watch.written("old")), list(watch.written("young"))) == (8, ["plos"])


def test_a_hook_asks_no_more_on_day_30_than_on_day_9(ehr, watch):
    ehr.load(staying("month", 30))
    asked = []
    for day in (8, 9, 30):  # the first fills the client's caches
        watch.now = fhir.START.replace(day=1 + day, hour=9)
        ehr.requests_seen()
        assert watch.hook("month")
        asked.append(len(ehr.requests_seen()))
        assert days_read_by_hooks(watch, "month") == [1, 7, day]
    assert asked[1] == asked[2]


def test_a_whole_prefetch_gives_later_days_with_no_server_and_a_part_gives_none(ehr, watch):
    ehr.load(resources := staying("sent", 3))
    estimate = on_list(watch, watch.at(73)["sent"])
    prefetch = prefetch_of([*resources, *UNITS])
    cards = watch.hook("sent", fhirServer=None, prefetch=prefetch)
    assert leads_with(cards, estimate.score)

    prefetch["observations"]["total"] = 5000
    assert "%" not in json.dumps(watch.hook("sent", fhirServer=None, prefetch=prefetch))
    assert watch.hook("sent", prefetch=prefetch)[0]["summary"] == cards[0]["summary"]


def test_after_days_with_too_little_data_the_hook_reads_the_last_good_one_itself(ehr, watch):
    without_gcs = [*day_of("sparse", 4, gcs=None), *day_of("sparse", 5, gcs=None)]
    ehr.load([*staying("sparse", 3), *without_gcs])
    watch.now = fhir.START.replace(day=6, hour=9)
    watch.hook("sparse")
    assert days_read_by_hooks(watch, "sparse") == [1, 4, 5], "with no scheduler to say which"

    stored = on_list(watch, watch.at(122)["sparse"])
    assert (stored.day, stored.course[5].cause) == (3, Cause.MISSING_DATA)
    ehr.load(day_of("sparse", 3, gcs=3, lactate_mmol_l=15))
    watch.at(122, 5)
    cards = watch.hook("sparse")
    corrected = on_list(watch, watch.at(122, 5)["sparse"])
    assert days_read_by_hooks(watch, "sparse") == [1, 3, 5]
    assert corrected.score.risk > stored.score.risk + 0.1
    assert leads_with(cards, corrected.score)


def test_a_later_day_is_corrected_and_withdrawn_in_the_ehr_and_day_one_is_left_alone(ehr, watch):
    def statuses():
        return [entry["status"] for key, entry in sorted(watch.written("redone").items())]

    ehr.load(staying("redone", 3))
    watch.at(72)
    ehr.load(day_of("redone", 3, gcs=3))
    watch.at(73)
    assert statuses() == ["final", "final", "corrected", "final"]
    ehr.load([visit("redone", end=60)])
    watch.at(74)
    assert statuses() == ["final", "final", "entered-in-error", "final"]
    ehr.load([visit("redone", status="entered-in-error")])
    watch.at(84)
    assert statuses() == ["entered-in-error"] * 4


def test_an_unread_code_status_withdraws_every_day_until_it_is_understood(ehr, watch):
    ehr.load(staying("unclear-later", 3))
    watch.at(72)
    row = fhir.observation(
        "75320-2", "Category B", hour=72.5, subject=fhir.ref("Patient/unclear-later")
    )
    ehr.load([row])
    watch.at(73)
    assert {entry["status"] for entry in watch.written("unclear-later").values()} == {
        "entered-in-error"
    }
    ehr.load([order("unclear-later", {"text": "Full code"}, 73.5)])
    watch.at(74)
    assert {entry["status"] for entry in watch.written("unclear-later").values()} == {"corrected"}


def test_one_unreadable_day_holds_up_no_other(ehr, watch):
    spoilt = day_of("one-spoilt", 2)[-1] | {"valueInteger": "nine"}
    ehr.load([*staying("one-spoilt", 4), spoilt])
    bed = watch.at(97)["one-spoilt"]
    assert [each.assessment.is_complete for each in bed.days] == [True, False, True, True]
    assert spoilt["id"] in bed.problem


@pytest.mark.parametrize("has_daily_code", [True, False])
@pytest.mark.parametrize("vendor", [Epic, Oracle])
def test_a_flowsheet_gets_later_days_only_in_a_row_of_their_own(
    ehr, tmp_path, vendor, has_daily_code
):
    name = f"{vendor.__name__}-{has_daily_code}"
    ehr.load(staying(name, 3, type=[fhir.coded(fhir.SNOMED, "305351004")]))
    (census := tmp_path / "census.csv").write_text(f"patient_id\n{name}")
    codes = {k: v for k, v in vendor.write_back_codes.items() if has_daily_code or "daily" not in k}
    with vendor(ehr) as front:
        server = front.settings(tmp_path, census=str(census), write_back="Observation")
        settings = {"fhir_servers": [server], "schedule": {"write_back_codes": codes}}
        with watching(front, tmp_path, site=SUPPLIED, **settings) as watch:
            watch.at(72), watch.at(78)
            assert watch.failing() == {}
        times = {
            key: sorted(each["effectiveDateTime"][:10] for each in found)
            for key, code in vendor.write_back_codes.items()
            if (found := front.matches("Observation", {"patient": [name], "code": [code]}))
        }
    daily = {"grace_icu_daily": ["2024-03-03", "2024-03-04"]} if has_daily_code else {}
    assert times == {"grace_icu": ["2024-03-02"], "plos": ["2024-03-02"], **daily}


class NoteModel:
    def __init__(self, version, score=None):
        self.version, self._score = version, score

    def score(self, note):
        if self._score is None:
            raise NoteModelError("the note model will not load")
        return NoteScore(NoteModelKind.STARTER, self._score)


@pytest.mark.parametrize("version", ["same", "another"])
def test_a_restart_with_a_note_model_that_will_not_load_leaves_the_ehr_alone(
    ehr, tmp_path, version
):
    name = f"restart-{version}"
    _, _, _, note = record(0, 0, note_text(0))
    ehr.load(
        [
            *staying(name, 3),
            note | {"id": name, "subject": fhir.ref(f"Patient/{name}"), "date": fhir.at(1)},
        ]
    )
    for hour, model in ((48, NoteModel("same", 3)), (72, NoteModel(version))):
        with watching(ehr, tmp_path, site=SUPPLIED) as watch:
            watch.service.assessor = replace(watch.service.assessor, notes=model)
            watch.writes()
            bed = watch.at(hour)[name]
    assert watch.writes() == []
    assert "will not load" in bed.problem
    assert sorted(watch.written(name)) == ["grace-icu", "grace-icu-day-2", "plos"]
    assert bed.days[-1].assessment.sofa.points == 1
