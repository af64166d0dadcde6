"""A new risk is one new file and its entry in `RISKS`."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent


@pytest.mark.slow
def test_a_third_risk_is_served_and_stored_assessments_still_open(tmp_path):
    scoring = Path(shutil.copytree(ROOT / "scoring", tmp_path / "scoring"))
    shutil.copy(HERE / "toy.py", scoring)
    with (scoring / "risks.py").open("a") as registry:
        print("from scoring.toy import TOY; RISKS += (TOY,)", file=registry)
    with tarfile.open(ROOT / "tests" / "released" / "0.2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.third_risk.served", tmp_path],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "ICU_RISK_NOTE_MODEL": "none"},
    )
    seen = json.loads(printed)
    assert seen["json"]["risk"] == seen["csv"] == 0.7311
    assert seen["json"]["doubt"]["concepts"] == ["magnesium"]
    assert "73%" in seen["card"]["summary"]
    assert (seen["card"]["source"]["topic"]["code"], seen["card"]["indicator"]) == (
        "toy",
        "warning",
    )
    assert "Death in ICU" in seen["page"]
    assert "Death in ICU" in seen["committee"]
    assert "toy_risk" in seen["ward"]
    assert (seen["earlier"], seen["added"]) == (["grace_icu", "plos"], "not_in_use")
