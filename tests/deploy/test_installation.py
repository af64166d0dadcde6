"""The compose file and the systemd unit."""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.parts import require

ROOT = Path(__file__).parents[2]


def test_only_commands_may_write_to_the_folder_that_the_service_reads():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    cli, folder = services["cli"], f"./site:{services['cli']['working_dir']}"
    assert folder in cli["volumes"]
    for running in (services["service"], services["scheduler"]):
        assert (running["working_dir"], running["environment"]) == (
            cli["working_dir"],
            cli["environment"],
        )
        assert {*running["volumes"]} == {*cli["volumes"]} - {folder} | {f"{folder}:ro"}


def test_systemd_accepts_the_unit(tmp_path):
    require(shutil.which("systemd-analyze"), "needs systemd-analyze")
    text = (ROOT / "deploy/icu-risk.service").read_text()
    unit = tmp_path / "icu-risk.service"
    unit.write_text(text.replace("/opt/icu-risk/bin/icu-risk", sys.executable))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, check=True)
    assert b"icu-risk.service" not in checked.stderr
