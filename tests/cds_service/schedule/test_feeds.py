"""Feeds that break on a real FHIR server while the scheduler runs, and a misspelt pilot unit."""

import logging

import pytest
from prometheus_client import REGISTRY

from cds_service.reports.ward import ward_row
from scoring.risks import MORTALITY
from tests import resources as fhir
from tests.cds_service.schedule.hospital import SUPPLIED, UNITS, admitted, lactate, result, watching
from tests.fhir_server import running_server

pytestmark = pytest.mark.integration

PATIENTS = ["p1", "p2", "p3"]
LOCAL = "urn:example:flowsheet"
NAMED = "The EHR stopped sending Ventilation and Lactate"


@pytest.fixture
def server():
    with running_server(page_size=200) as server:
        server.load([*UNITS, *(row for each in PATIENTS for row in admitted(each))])
        yield server


def rows(recoded=False):
    for patient in PATIENTS:
        mode = result(patient, fhir.observation("20124-4", "SIMV", hour=23), "vital-signs")
        for number, row in enumerate([lactate(patient, 9), mode]):
            yield (
                row | {"code": fhir.coded(LOCAL, str(number), f"Row {number}")} if recoded else row
            )


def broken(server):
    labels = ({"server": server.base, "input": key} for key in ("lactate", "ventilation", "gcs"))
    return [REGISTRY.get_sample_value("icu_risk_feed_broken", each) for each in labels]


def has_a_number(watch):
    return ["prediction" in watch.written(each)["grace-icu"] for each in PATIENTS]


def test_codes_that_change_are_named_and_leave_no_unmarked_number(server, tmp_path, caplog):
    server.load(rows())
    with watching(server, tmp_path, site=SUPPLIED) as watch:
        watch.at(24.5)
        right = watch.written("p1")["grace-icu"]["prediction"]
        server.load(rows(recoded=True))
        watch.until(34)
        beds = watch.at(35)
        assert broken(server) == [1, 1, 0]
        logged = [r.input for r in caplog.records if r.getMessage() == "a feed is broken"]
        assert logged == ["lactate", "ventilation"]
        assert watch.census().warnings == (f"{NAMED}, so recent scores may be wrong",)
        assert has_a_number(watch) == [False] * 3
        service = watch.service
        row = ward_row(beds["p1"], service.assessor, service.settings.cards, watch.now)
        assert row.cells[MORTALITY].qualifier.startswith("may be wrong")
        assert row.sofa.qualifier.startswith("may be wrong")
        card = watch.hook("p1")[0]
        assert "may be wrong" in card["summary"] and NAMED in card["detail"]

    code_map = tmp_path / "map.csv"
    code_map.write_text(f"system,code,concept\n{LOCAL},0,lactate\n{LOCAL},1,ventilator_mode")
    with watching(server, tmp_path, site=SUPPLIED | {"code_map": code_map}) as watch:
        for hour in (36, 37, 38):
            watch.at(hour)
        assert broken(server) == [0, 0, 0]
        assert watch.census().warnings == ()
        assert watch.written("p1")["grace-icu"]["prediction"] == right


def test_a_pilot_unit_that_does_not_exist_is_named_at_start_and_on_the_list(
    server, tmp_path, caplog
):
    with watching(server, tmp_path, mode="silent") as watch:
        watch.at(2)
    named = 'no patient is in "Medcal ICU", which pilot.units lists; check its spelling'
    pilot = {"units": ["medical  icu", "Medcal ICU"]}
    with watching(server, tmp_path, mode="pilot", pilot=pilot) as watch:
        assert [r.problem for r in caplog.records if r.levelno == logging.WARNING] == [named]
        watch.at(3)
        assert watch.census().warnings == (named,)
