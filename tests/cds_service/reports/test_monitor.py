"""The store as a source, with a real FHIR server that holds synthetic stays."""

import csv
import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from pytest import approx
from sqlalchemy import update

from cds_service.cards import notice
from cds_service.store import SITE, Feedback, Scope, Store
from cds_service.store.tables import outcomes
from fhir_mapping import Site, read_charts
from scoring.assessor import NoNoteModel
from scoring.chart import Chart
from scoring.models import load_assessor
from tests.fhir_server import running_server
from tests.resources import bundle, observation, ref
from tests.training.site.hospital import LOCATIONS, admissions, record, rows, run

pytestmark = pytest.mark.integration

ASSESSOR = load_assessor(None, NoNoteModel("off"))
MARCH, APRIL = list(admissions(20, 0, 10)), list(admissions(20, 40, 2, seed=1))
NOW = 45 * 24


@pytest.fixture
def server():
    with running_server() as server:
        yield server


def monitor(folder, *options, server=None, command="monitor", **variables):
    config = f'database_url = "sqlite:///{folder}/store.db"\n'
    config += f'[[fhir_servers]]\nurl = "{server.base}"\n' if server else ""
    (folder / "icu-risk.toml").write_text(config)
    return run(
        command, "--config", folder / "icu-risk.toml", "--out", folder, *options, **variables
    )


def charts(resources, unsupplied=(), daily=False):
    patients = read_charts(
        bundle(*LOCATIONS, *resources), Site(unsupplied=unsupplied), datetime.now(UTC)
    )
    return [chart for patient in patients for chart in patient.charts(daily)]


def score_and_show(folder, base, resources):
    """Every fifth card is a warning, and is overridden. Returns the risks."""
    risks = []
    with closing(Store(f"sqlite:///{folder}/store.db")) as store:
        for number, chart in enumerate(charts(resources)):
            indicator = "info" if number % 5 else "warning"
            card = replace(notice("Synthetic", ""), uuid=chart.stay.patient, indicator=indicator)
            with store.write(chart.stay.due) as tx:
                saved = tx.assessments.save(Scope(SITE, base), chart, ASSESSOR.assess(chart))
                tx.cards.show(saved, "Practitioner/1", [card])
                if indicator == "warning":
                    given = {"outcome": "overridden", "reason": "known", "at": datetime.now(UTC)}
                    tx.cards.give_feedback(SITE, Feedback(card=card.uuid, **given))
            risks.append(saved.assessment.grace_icu.risk)
    return risks


def test_calibration_inputs_and_cards_are_reported_by_month(tmp_path, server):
    resources = [row for stay in MARCH for row in record(stay)]
    resources += [row for stay in APRIL for row in record(stay, NOW, lactate_code="0000-0")]
    server.load([*LOCATIONS, *(row for row in resources if row["resourceType"] != "Observation")])
    risks = score_and_show(tmp_path, server.base, resources)

    result = monitor(tmp_path, server=server)

    assert result.exit_code == 3
    assert "broken feed. In 2024-04, “Lactate” was found for 0 of" in result.said
    march, april = rows(tmp_path, "GRACE-ICU", "By period").values()
    deaths = sum(stay.died for stay in MARCH)
    assert (march["Stays"], march["Events"]) == (20, deaths)
    assert march["Observed / expected"]["value"] == approx(deaths / sum(risks[:20]))
    assert (april["Scored"], april["Stays"]) == (20, 0)
    assert rows(tmp_path, "pLOS", "Subgroups") == {}  # each is too small to show
    for title, shown, overridden in (("Warning cards", 4, 4), ("Info cards", 16, 0)):
        cards = rows(tmp_path, "Cards", title)["2024-03"]
        assert (cards["Shown"], cards["Overridden"]) == (shown, overridden)

    server.requests_seen()
    later = monitor(tmp_path, "--period", "quarter", "--since", "2024-04-01", server=server)
    still_in = sum(stay.start + stay.hospital_hours > NOW for stay in APRIL)
    assert sum("/Patient/" in line for line in server.requests_seen()) == still_in
    assert (later.exit_code, list(rows(tmp_path, "GRACE-ICU", "By period"))) == (0, ["2024 Q2"])


def test_stored_later_days_are_reported_with_one_read_of_each_outcome(tmp_path, server):
    resources = [row for stay in MARCH for row in record(stay, daily=True)]
    server.load([*LOCATIONS, *(row for row in resources if row["resourceType"] != "Observation")])
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store, store.write() as tx:
        for chart in charts(resources, daily=True):
            tx.assessments.save(Scope(SITE, server.base), chart, ASSESSOR.assess(chart))
    server.requests_seen()

    monitor(tmp_path, "--daily", server=server)

    assert sum("/Patient/" in line for line in server.requests_seen()) == len(MARCH)
    third = rows(tmp_path, "Later days", "By ICU day")["Day 3"]
    still_in = [stay for stay in MARCH if stay.icu_hours >= 72]
    assert (third["Stays"], third["Events"]) == (len(still_in), sum(s.died for s in still_in))


def test_a_survival_that_the_first_release_stored_is_read_again(tmp_path, server):
    resources = record(next(stay for stay in MARCH if stay.died))
    server.load([*LOCATIONS, *resources])
    score_and_show(tmp_path, server.base, resources)
    monitor(tmp_path, server=server)
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store, store.engine.begin() as db:
        db.execute(update(outcomes).values(died_in_hospital=False, reader_version=None))

    monitor(tmp_path)
    assert rows(tmp_path, "Summary", "At a glance")["GRACE-ICU"]["Stays"] == 0
    monitor(tmp_path, server=server)
    assert rows(tmp_path, "Summary", "At a glance")["GRACE-ICU"]["Events"] == 1


def test_an_unlisted_server_is_not_called_and_an_outage_is_no_survival(tmp_path, server):
    server.load([*LOCATIONS, *record(MARCH[0])])
    score_and_show(tmp_path, server.base, record(MARCH[0]))
    server.requests_seen()
    assert "not in fhir_servers" in monitor(tmp_path).said
    assert server.requests_seen() == []
    server.stop()
    for command in ("calibrate", "evaluate", "monitor"):
        said = monitor(tmp_path, server=server, command=command).said
        assert "No outcome could be read for 1 of the stays" in said
    march = rows(tmp_path, "GRACE-ICU", "By period")["2024-03"]
    assert (march["Scored"], march["Stays"]) == (1, 0)


def test_a_registry_gives_the_outcomes_of_stored_stays(tmp_path):
    score_and_show(tmp_path, "https://ehr.example", [row for s in MARCH for row in record(s)])
    lines = [f"9{number},{number % 2}\n" for number in range(len(MARCH))]
    (tmp_path / "registry.csv").write_text("".join(["mrn,died_in_hospital\n", *lines]))
    monitor(tmp_path, "--outcomes", tmp_path / "registry.csv", command="evaluate")
    measured = rows(tmp_path, "Summary", "At a glance")["GRACE-ICU"]
    assert (measured["Stays"], measured["Events"]) == (20, 10)


def stay_rows(folder, server=None, **variables):
    options = ["--stays", folder / "stays.csv"]
    monitor(folder, *options, server=server, command="evaluate", **variables)
    with (folder / "stays.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_stored_stay_has_its_outcome_in_the_file_of_stays_which_is_audited(tmp_path, server):
    child = MARCH[0]._replace(born=2015, died=True)
    server.load([*LOCATIONS, *record(child)])
    [chart] = charts(record(child))
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store:
        with store.write() as tx:
            tx.assessments.save(Scope(SITE, server.base), chart, ASSESSOR.assess(chart))
        [row] = stay_rows(tmp_path, server)
        with store.read() as tx:
            assert [entry.action for entry in tx.audit.trail(child.name)] == ["evaluate --stays"]
    assert (row["died_in_hospital"], row["grace_icu"]) == ("1", "")


def test_stored_stays_are_scored_by_what_the_site_is_now_known_to_supply(tmp_path):
    resources = [row for stay in MARCH + APRIL for row in record(stay)]
    resources += [
        observation("3150-0", 21, "%", stay.start + 1, subject=ref(f"Patient/{stay.name}"))
        for stay in MARCH + APRIL
    ]
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store, store.write() as tx:
        for chart in charts(resources):
            tx.assessments.save(Scope(SITE, "https://ehr.example"), chart, ASSESSOR.assess(chart))

    def risks(setting):
        found = stay_rows(tmp_path, ICU_RISK_SITE__UNSUPPLIED=setting)
        return sorted(float(row["plos"]) for row in found if row["plos"])

    for unsupplied in ([], ["ventilation"]):
        today = (ASSESSOR.assess(chart).plos.risk for chart in charts(resources, unsupplied))
        assert risks(json.dumps(unsupplied)) == approx(sorted(today))


def test_a_demo_server_s_stays_are_no_evidence(tmp_path):
    score_and_show(tmp_path, "https://demo.example", record(MARCH[0]))
    demo = '[{"url": "https://demo.example", "demo_data": true}]'
    assert "demo_data are left out (1)" in monitor(tmp_path, ICU_RISK_FHIR_SERVERS=demo).said


def test_a_stay_seen_only_before_hour_24_did_not_lack_data(tmp_path):
    base, [early] = "https://ehr.example/fhir", charts(record(MARCH[1]))
    score_and_show(tmp_path, base, record(MARCH[0]))
    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store, store.write() as tx:
        assessment = ASSESSOR.assess(Chart(stay=early.stay, too_early=True))
        tx.assessments.save(Scope(SITE, base), early, assessment)
    assert "too few stays to look for a break" in monitor(tmp_path).said

    march = rows(tmp_path, "Inputs", "What was found, %")["2024-03"]
    assert (march["Stays"], march["Enough for GRACE-ICU"]) == (2, 100)


def test_an_empty_store_is_named(tmp_path):
    assert monitor(tmp_path).said == "Error: the store holds no assessment"
