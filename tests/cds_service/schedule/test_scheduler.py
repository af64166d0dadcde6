"""The scheduler when the clock is wrong or the server hangs, and what the ward list is told."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import requests
from msgspec.structs import replace
from prometheus_client import REGISTRY
from werkzeug import Request, Response

from cds_service.schedule import scheduler
from tests import resources as fhir
from tests.cds_service.schedule.hospital import admitted, lactate, percent, watching
from tests.resources import START
from tests.serving import hosting, wait_until

pytestmark = pytest.mark.integration

HOUR = timedelta(hours=1)


class Gateway:
    """Passes GETs on to the FHIR server, and holds those that name a word in `held`."""

    def __init__(self, ehr, held):
        self.ehr, self.held, self.released, self.waiting = ehr, held, threading.Event(), set()

    @Request.application
    def __call__(self, request):
        if words := {word for word in self.held if word in request.full_path}:
            self.waiting |= words
            self.released.wait()
        answer = requests.get(self.ehr.base + request.full_path, timeout=60)
        return Response(answer.content, answer.status_code, mimetype="application/fhir+json")


@contextmanager
def hanging(ehr, folder, held):
    gateway = Gateway(ehr, held)
    with (
        hosting(gateway) as gateway.base,
        watching(gateway, folder, write_back=None, schedule={"poll_seconds": 0.05}) as watch,
    ):
        try:
            watch.now = START + 24 * HOUR
            watch.scheduler.start()
            wait_until(lambda: gateway.waiting == set(held))
            yield watch
        finally:
            gateway.released.set()


def scored(watch):
    with watch.store.read() as tx:
        return {bed.stay.patient for bed in tx.ward.beds(watch.server.base) if bed.saved}


def last_census(watch):
    name = "icu_risk_census_last_success_timestamp_seconds"
    return REGISTRY.get_sample_value(name, {"server": watch.server.base})


def test_four_patients_who_hang_hold_up_neither_the_census_nor_the_rest(ehr, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "HUNG_SECONDS", 0.1)
    hung = [f"hung-{number}" for number in range(4)]
    ehr.load([resource for patient in hung for resource in admitted(patient)])
    with hanging(ehr, tmp_path, hung) as watch:
        ehr.load(admitted("sound"))
        watch.now += timedelta(seconds=50)  # within the leases
        with watch.store.write(watch.now) as tx:
            tx.jobs.make_all_due([watch.server.base])
        wait_until(lambda: scored(watch) == {"sound"})
        census = watch.census()
        assert (census.read_at, census.listed, census.waiting) == (watch.now, 5, 4)
        assert watch.failing() == {}


def test_a_first_census_that_hangs_never_looks_fresh(ehr, tmp_path):
    with hanging(ehr, tmp_path, ["in-progress"]) as watch:
        assert (watch.census().read_at, last_census(watch)) == (None, 0)
        assert watch.census().problem == "the first census has not finished"
        with watch.store.read(watch.now + timedelta(minutes=2)) as tx:
            assert "has not yet answered" in tx.ward.census(watch.server.base).problem


def test_the_last_good_census_is_kept_when_it_fails_or_stops(ehr, tmp_path):
    ehr.load(admitted("listed"))
    (file := tmp_path / "census.csv").write_text("patient_id\nlisted")
    with watching(ehr, tmp_path, str(file)) as watch:
        watch.at(1)
        assert (watch.census().problem, watch.census().warnings) == (None, ())
        file.unlink()
        watch.at(2)
        assert "census.csv" in watch.census().problem
        assert (
            watch.census().read_at.timestamp() == last_census(watch) == (START + HOUR).timestamp()
        )
        watch.now += HOUR
        assert watch.census().problem == "the scheduler is not running"


@pytest.mark.parametrize("kind", ["encounters", "Group/ward"])
def test_a_census_with_no_icu_in_it_says_so(ehr, tmp_path, kind):
    group = fhir.resource("Group", id="ward", member=[{"entity": fhir.ref("Patient/well")}])
    ehr.load([*admitted("well", place="ward"), group])
    with watching(ehr, tmp_path, kind) as watch:
        assert watch.at(1) == {}
        census = watch.census()
    assert census.unread or "recognised ICU" in census.warnings[0]


def test_a_misspelt_unit_is_named(ehr, tmp_path):
    ehr.load(admitted("seen"))
    with watching(ehr, tmp_path, site={"icu_units": ["Medical ICU", "Nuero ICU"]}) as watch:
        assert list(watch.at(1)) == ["seen"]
        [warning] = watch.census().warnings
    assert '"Nuero ICU"' in warning


def test_the_clock_jumps_forward_an_hour_and_back(ehr, tmp_path):
    ehr.load([*admitted("stale", start=-100), *admitted("early", start=0.5)])
    with watching(ehr, tmp_path) as watch:
        watch.at(24)
        assert watch.at(25)["early"].saved
        before = percent(watch.written("stale")["grace-icu"])
        with watch.store.write(START + 26 * HOUR) as tx:  # a scheduler dies with a job in hand
            assert tx.jobs.claim([ehr.base], tx.now, timedelta(minutes=1))
    ehr.load([*admitted("newcomer", start=23), lactate("stale", 9, hour=-98)])
    with watching(ehr, tmp_path) as watch:
        watch.now = START + 24 * HOUR
        assert "clock" in watch.census().problem
        with watch.store.write(START + 25 * HOUR) as tx:
            [stay] = tx.ward.tracked(ehr.base, "stale").values()
            tx.ward.put(ehr.base, stay.with_day(1, replace(stay.day(1), read_at=tx.now)))
        ward = watch.at(24, 1)
        assert (ward.keys(), ward["early"].saved) == ({"stale", "early", "newcomer"}, None)
        assert watch.written("early")["plos"]["status"] == "entered-in-error"
        assert percent(watch.written("stale")["grace-icu"]) > before
        assert (watch.census().problem, watch.census().read_at) == (None, watch.now)


def test_polling_goes_on_when_the_clock_is_set_back(ehr, tmp_path):
    with watching(ehr, tmp_path, schedule={"poll_seconds": 0.05}) as watch:
        [tick] = watch.scheduler.start()._timer.get_jobs()
        wait_until(lambda: watch.census().read_at)
        tick.modify(next_run_time=datetime.now(UTC) + HOUR)  # as it stands after such a jump
        watch.now += HOUR
        wait_until(lambda: watch.census().read_at == watch.now)
