"""A real PostgreSQL on loopback, from Debian's `postgresql` package or any on the PATH."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from tests.parts import require
from tests.serving import free_port


@dataclass(frozen=True)
class Postgres:
    programs: Path
    folder: Path
    port: int
    user: str | None
    """PostgreSQL will not run as root."""

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name, url = f"test_{uuid4().hex}", f"postgresql://icu@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as db:
            db.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def start(self):
        # Tests crash PostgreSQL and never the machine, so it need not wait for the disk.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self.run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", options)

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self.run("pg_ctl", "stop", "--mode", "immediate")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def postgres():
    debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb = shutil.which("initdb") or shutil.which("initdb", path=debian)
    require(initdb, "needs PostgreSQL's server programs")
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        server = Postgres(Path(initdb).resolve().parent, Path(folder), free_port(), user)
        server.run("initdb", "--username=icu", "--auth=trust", "--encoding=UTF8", "--no-sync")
        server.start()
        yield server
        if (server.folder / "data/postmaster.pid").exists():
            server.crash()
