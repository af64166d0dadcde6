"""Opening and migrating a database, and what a later release must still be able to read."""

# ruff: noqa: F401, F811 (fixtures)
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

import msgspec
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from cds_service.store import Store, StoreError
from cds_service.store.tables import metadata
from scoring.assessment import Assessment
from scoring.chart import Chart
from scoring.errors import InputError
from tests.cds_service.store.stores import SERVER, chart, save, store, url
from tests.charts import stay


def test_the_migrations_make_the_tables(store):
    with store.engine.connect() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_several_can_open_a_new_database_at_once(url):
    together = threading.Barrier(4)

    def secret(_):
        together.wait()
        with closing(Store(url)) as opened:
            return opened.secret()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(secret, range(4)))) == 1


def test_a_later_releases_database_is_refused(store, url):
    with store.engine.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="later release"):
        Store(url)


def test_the_default_file_is_private_and_keeps_no_trace_of_an_erased_patient(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    with closing(Store()) as opened:
        save(opened, chart(stay(patient="erased-marker")))
        files = list(tmp_path.rglob("store.db*"))
        assert any(file.name == "store.db-wal" for file in files)
        assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
        assert any(b"erased-marker" in file.read_bytes() for file in files)
        opened.erase(SERVER, "erased-marker", "account/operator")
        assert not any(b"erased-marker" in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("store.db", "must be sqlite:///FILE"),
        ("sqlite://", "must be sqlite:///FILE"),
        ("mysql://icu:hunter2@127.0.0.1/icu", "must be sqlite:///FILE"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
        ("sqlite:///{folder}/notes.txt/store.db", "cannot be created"),
        ("postgresql://icu:hunter2@127.0.0.1:{port}/absent", '"absent" does not exist'),
    ],
)
def test_a_bad_address_is_explained_without_its_password(address, cause, tmp_path, request):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    port = "{port}" in address and request.getfixturevalue("postgres").port
    with pytest.raises(InputError, match=cause) as raised:
        Store(address.format(folder=tmp_path, port=port))
    assert "hunter2" not in str(raised.value)


def test_an_old_sqlite_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"needs SQLite 3\.35"):
        Store(f"sqlite:///{tmp_path}/store.db")


def test_the_store_outlives_a_crash_of_postgresql(postgres):
    with closing(Store(postgres.new_database())) as opened:
        saved = save(opened, chart())
        postgres.crash()
        try:
            with pytest.raises(StoreError):
                opened.check_writable()
            with pytest.raises(StoreError):
                save(opened, chart())
        finally:
            postgres.start()
        assert save(opened, chart()).id == saved.id


@pytest.mark.parametrize("shape", [Chart, Assessment])
def test_what_the_first_release_stored_can_still_be_read(shape):
    """If this fails, give the new field a default or add a migration. Never edit the sample."""
    stored = Path(__file__).with_name(f"{shape.__name__.lower()}-0.1.json").read_bytes()
    if shape is Assessment:
        migration = import_module("cds_service.store.migrations.versions.0003_later_days")
        stored = msgspec.json.encode(migration.keyed_by_risk(msgspec.json.decode(stored)))
    reopened = msgspec.json.encode(msgspec.json.decode(stored, type=shape))
    assert leaves(msgspec.json.decode(stored)) <= leaves(msgspec.json.decode(reopened))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, child in children for leaf in leaves(child, (*path, key))}
