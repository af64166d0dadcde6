"""`icu-risk serve` as a real process on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def serving(folder, *arguments, port=None, **variables):
    """Yields the process, with its `url`, once ready. Its store and `serve.log` are in `folder`."""
    port = port or free_port()
    command = [sys.executable, "-m", "cds_service", "serve", "--port", str(port), *arguments]
    variables = {"ICU_RISK_DATABASE_URL": f"sqlite:///{folder}/store.db", **variables}
    with (
        (folder / "serve.log").open("a") as log,
        subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log) as process,
    ):
        process.url = f"http://127.0.0.1:{port}"
        try:
            while not _is_ready(process.url):
                assert process.poll() is None, (folder / "serve.log").read_text()
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


def _is_ready(url):
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/readyz", timeout=600).ok
    return False
