"""An erasure survives a full disk, and a restore on another host."""

# ruff: noqa: F401, F811 (fixtures)
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from cds_service.store import Store, StoreError
from tests.cds_service.store.stores import SERVER, chart, save, store, url
from tests.charts import stay
from tests.postgres import postgres


def patients(address, log=None):
    with closing(Store(address, erasure_log=log)) as opened, opened.read() as tx:
        return {patient for _, patient in tx.patients.all()}


@pytest.mark.parametrize("written", [1, 60, -2])
def test_a_line_that_a_full_disk_cut_short_spoils_nothing(store, url, written):
    for patient in ("p1", "p2"):
        save(store, chart(stay(patient=patient)))
    log = store.erasure_log.path
    before = log.read_bytes()
    store.erasure_log.add(SERVER, "p1", chart().stay.start)
    log.write_bytes(before + log.read_bytes().removeprefix(before)[:written])

    assert patients(url) == {"p1", "p2"}
    store.erase(SERVER, "p2", "account/operator")
    assert patients(url) == {"p1"}
    assert len(store.erasure_log.entries()) == 2


def test_a_log_that_an_editor_saved_with_no_last_line_end_keeps_its_entries(store):
    store.erase(SERVER, "p1", "account/operator")
    store.erasure_log.path.write_bytes(store.erasure_log.path.read_bytes().rstrip())
    store.erase(SERVER, "p2", "account/operator")
    assert len(store.erasure_log.entries()) == 3


@pytest.mark.integration
def test_a_dump_that_is_restored_on_another_host_brings_nobody_back(postgres, tmp_path):
    address, ours, theirs = postgres.new_database(), tmp_path / "ours", tmp_path / "theirs"
    database, dump = address.partition("?")[0], tmp_path / "dump"
    with closing(Store(address, erasure_log=ours)) as opened:
        save(opened, chart())
        save(opened, chart(stay(patient="kept")))
        subprocess.run([postgres.programs / "pg_dump", "-Fc", "-f", dump, database], check=True)
        with pytest.raises(StoreError, match=f"needs its erasure log, which was begun at .*{ours}"):
            Store(address, erasure_log=theirs)  # so nobody can erase into another log
        opened.erase(SERVER, "p1", "account/operator")
    subprocess.run([postgres.programs / "pg_restore", "--clean", "-d", database, dump], check=True)

    with pytest.raises(StoreError, match="needs its erasure log"):
        patients(address, theirs)
    shutil.copy(ours, theirs)
    assert patients(address, theirs) == {"kept"}


def test_an_empty_file_replaces_a_log_that_is_lost_for_good(store, url, tmp_path):
    save(store, chart())
    (new := tmp_path / "new.jsonl").touch()
    assert patients(url, new) == patients(url, new) == {"p1"}
    with pytest.raises(StoreError, match=f"begun at .*{new}"):
        patients(url)
