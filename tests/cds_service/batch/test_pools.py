"""Worker processes. Each test has an interpreter of its own, since pytest's is not safe to fork."""

import subprocess
import sys

import pytest

from cds_service.batch import pools

SCRIPT = """
import os, signal, sys, threading
from cds_service.batch.pools import local_map

def work(number):
    if number == 5 and sys.argv[1] == "raises":
        raise ValueError("five")
    if number == 5 and sys.argv[1] == "dies":  # as a rule, while it sends this long answer
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGKILL)).start()
        return [bytes(2**20) + bytes([n]) for n in range(200)]
    return number

if __name__ == "__main__":
    sys.platform = sys.argv[2]
    with local_map(3) as map_:
        print(list(map_(work, range(40))) == list(range(40)))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fate", "platform", "last_line"),
    [
        ("works", "linux", "True"),
        ("works", "darwin", "True"),
        ("raises", "linux", "ValueError: five"),
        ("dies", "linux", "ChildProcessError: a worker was killed, perhaps for lack of memory"),
    ],
)
def test_results_come_in_order_or_the_failure_is_raised(tmp_path, fate, platform, last_line):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, script, fate, platform]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (ran.stdout + ran.stderr).splitlines()[-1] == last_line


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize(("limit", "cores"), [("150000 100000", 2), ("max 100000", 64), (None, 64)])
def test_a_containers_cpu_limit_bounds_the_workers(tmp_path, monkeypatch, limit, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(pools, "CPU_LIMIT", tmp_path / "cpu.max")
    if limit:
        pools.CPU_LIMIT.write_text(f"{limit}\n")
    assert pools.usable_cores() == cores
