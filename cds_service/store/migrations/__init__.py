"""Brings a database up to this release's tables."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import Connection, Engine, func, select

from scoring.errors import InputError

_LOCK_NUMBER = 0x1C0_415C


def migrate(engine: Engine) -> None:
    """All or nothing, and one process at a time."""
    if engine.dialect.name == "postgresql":
        with engine.begin() as db:
            db.execute(select(func.pg_advisory_xact_lock(_LOCK_NUMBER)))
            _upgrade(db)
        return
    # The switch to WAL fails at once, instead of waiting, if another process is making it too.
    with FileLock(f"{engine.url.database}-lock", mode=0o600), engine.begin() as db:
        db.exec_driver_sql("PRAGMA journal_mode = WAL")
        db.exec_driver_sql("BEGIN IMMEDIATE")
        _upgrade(db)


def configuration(db: Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def _upgrade(db: Connection) -> None:
    try:
        command.upgrade(configuration(db), "head")
    except CommandError as error:
        raise InputError(
            f"the store was made by a later release, or another program: {error}"
        ) from error
