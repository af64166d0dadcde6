"""docs/go-live.md, followed as typed on a real FHIR server that holds synthetic stays."""

import csv
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from cds_service.app import create_app
from cds_service.cli import main
from cds_service.settings import load_settings
from tests.ehr import HOOK, hook_call
from tests.fhir_server import running_server
from tests.resources import START
from tests.training.site.hospital import LOCATIONS, admissions, encounters, record

pytestmark = [pytest.mark.integration, pytest.mark.slow]

PAGE = (Path(__file__).parents[1] / "docs" / "go-live.md").read_text(encoding="utf-8")
TODAY = (datetime.now(UTC) - START) / timedelta(days=1)
CREDENTIALS = r"(client_id|private_key_file|token_url) = .*\n"
"""The server of this test is open, and has no use for them."""
QUICKER = {command: {"resamples": 100} for command in ("evaluate", "calibrate", "monitor")}


class Reader:
    """Someone who does what each step of the page says."""

    def __init__(self, server):
        self.server, self.top, self.sections = server, "", {}
        page = re.sub(CREDENTIALS, "", PAGE).replace("https://ehr.example/fhir", server.base)
        self.steps = dict(step.split("\n", 1) for step in re.split(r"\n## \d+\. ", page))

    def follow(self, title, status=0):
        """Return what the step's command printed, if it has one."""
        printed = ""
        for language, block in re.findall(r"```(toml|sh)\n(.*?)```", self.steps[title], re.DOTALL):
            if language == "toml":
                self.edit_settings(block)
            else:
                words = shlex.split(block)[1:]
                ran = CliRunner().invoke(main, words, catch_exceptions=False, default_map=QUICKER)
                assert ran.exit_code == status, ran.output
                printed = " ".join(ran.output.split())
        return printed

    def edit_settings(self, block):
        """A section is added to the file. Other lines replace those at its top."""
        if block.startswith("["):
            self.sections[block.splitlines()[0]] = block
        else:
            self.top = block
        Path("icu-risk.toml").write_text("\n".join([self.top, *self.sections.values()]))

    def cards(self, *stays):
        """Restart the service, and return each patient's first card, as text."""
        app = create_app(load_settings(Path("icu-risk.toml")))
        try:
            calls = (hook_call(stay.name, fhirServer=self.server.base) for stay in stays)
            answers = [app.test_client().post(HOOK, json=call).json["cards"] for call in calls]
            return [str(cards[0]).lower() if cards else "" for cards in answers]
        finally:
            app.extensions["service"].close()

    def admit(self, stays, **options):
        rows = (row for stay in stays for row in record(stay, stay.start + 25, **options))
        self.server.load([*LOCATIONS, *rows])


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {
        "CONFIG": "icu-risk.toml",
        "DATABASE_URL": f"sqlite:///{tmp_path}/store.db",
        "NOTE_MODEL": "none",
        "NO_AUTH": "true",
    }.items():
        monkeypatch.setenv(f"ICU_RISK_{name}", value)
    with running_server(page_size=500) as server:
        yield Reader(server)


def test_the_whole_way_from_doctor_to_a_rollback(reader):
    past = list(admissions(200, TODAY - 100, 40, seed=2, strength=0.9))
    recent = list(admissions(25, TODAY - 1.4, 0.25, seed=1))
    medical, surgical = (next(s for s in recent if s.unit == unit) for unit in ("micu", "sicu"))

    reader.admit(past)
    not_ready = 3  # these synthetic stays have few of the inputs
    assert "lactate" in reader.follow("Check the data", not_ready).lower()
    reader.follow("Map your codes", not_ready)
    reader.follow("Score in silence")
    assert reader.cards(past[0]) == [""]
    assert reader.server.search("RiskAssessment") == []

    reader.server.load([row for stay in past for row in encounters(stay)])
    verdict = "GRACE-ICU ranks patients usefully, but needs recalibration"
    assert verdict in reader.follow("Evaluate")
    with Path("stays.csv").open(newline="") as file:
        died = {row["patient"]: row["died_in_hospital"] == "1" for row in csv.DictReader(file)}
    assert died == {stay.name: stay.died for stay in past}
    assert "GRACE-ICU is calibrated for this hospital" in reader.follow("Calibrate")

    reader.admit(recent, lactate_code="0000-0")
    reader.follow("Pilot on one unit")
    on_pilot_unit, elsewhere = reader.cards(medical, surgical)
    assert "grace-icu" in on_pilot_unit
    assert "not calibrated" not in on_pilot_unit
    assert elsewhere == ""

    reader.follow("Go live")
    assert all(reader.cards(*recent))

    example = re.search(r"“Lactate.*", reader.steps["Monitor"]).group()
    assert example in reader.follow("Monitor", status=3)

    reader.follow("Roll back")
    assert reader.cards(medical, surgical) == ["", ""]  # the restart is what the record shows
    changes = reader.follow("Roll back")
    assert re.search(r"silent.*published-2025\+.*silent", changes), changes
