"""A score depends on the chart, the models and the settings, and on nothing else."""

import json
import os
import random
import subprocess
import sys
from collections import defaultdict

import icu_risk
from tests import resources as r

CROWD = 35


def stay_of(number):
    """Nobody has an airway row or an infusion, which a crowd must not be taken to explain."""
    chance, subject = random.Random(number), r.ref(f"Patient/p{number}")
    rows = [
        *(row for row in r.ordinary_day() if chance.random() < 0.95),
        r.observation("2524-7", chance.randint(1, 12), "mmol/L"),
        r.icu_encounter(f"e{number}", end=chance.randint(30, 90)),
        *[r.order(chance.choice(["DNR", "Full code"]), 2)] * chance.randint(0, 1),
    ]
    return [r.patient(id=f"p{number}"), *(row | {"subject": subject} for row in rows)]


def test_alone_or_in_a_crowd_and_in_a_warm_process_or_a_fresh_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ICU_RISK_NOTE_MODEL", "none")
    stays, by_type = [stay_of(number) for number in range(CROWD)], defaultdict(list)
    for resource in (each for stay in stays for each in stay):
        by_type[resource["resourceType"]].append(json.dumps(resource))
    for kind, lines in by_type.items():
        random.Random(kind).shuffle(lines)
        (tmp_path / f"{kind}.ndjson").write_text("\n".join(lines))

    def by_patient(results):
        return {result["patient"]: result for result in results}

    alone = by_patient(next(icu_risk.score(r.bundle(*stay))).to_dict() for stay in stays)
    assert by_patient(result.to_dict() for result in icu_risk.score(tmp_path)) == alone
    command = [sys.executable, "-m", "cds_service", "score", tmp_path, "--format", "json"]
    fresh = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert by_patient(map(json.loads, fresh.splitlines())) == alone
    in_doubt = [each["plos"]["doubt"] for each in alone.values() if "risk" in each["plos"]]
    assert len(in_doubt) > CROWD / 2
