"""Gunicorn, set up so that the database and the note model are first touched after the fork."""

import errno
import gc
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from multiprocessing import SimpleQueue
from typing import TYPE_CHECKING, Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from scoring.errors import InputError

if TYPE_CHECKING:
    from flask import Flask

THREADS = 32
FIRST_START_SECONDS = 600
"""A worker says nothing to gunicorn while it downloads and warms the note model."""


def run(
    app_factory: Callable[[], "Flask"],
    host: str,
    port: int,
    workers: int = 1,
    keep_alive_seconds: int = 2,
) -> None:
    _refuse_unusable(host, port)
    options = {
        "bind": f"{url_host(host)}:{port}",
        "workers": workers,
        "worker_class": _Worker,
        "threads": THREADS,
        "timeout": FIRST_START_SECONDS,
        "keepalive": keep_alive_seconds,
        "graceful_timeout": 30,
        "control_socket_disable": True,
        "logger_class": _Logger,
        "loglevel": "warning",
        "worker_exit": _close_service,
    }
    if workers > 1 and "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared = tempfile.mkdtemp(prefix="icu-risk-")
        options["on_exit"] = lambda arbiter: shutil.rmtree(shared)
    _Server(app_factory, options).run()


def url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _refuse_unusable(host: str, port: int) -> None:
    """Gunicorn would say so too, but only after five tries and ten lines."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise InputError(f"cannot listen on {url_host(host)}:{port}: {cause}") from error


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, app_factory: Callable[[], "Flask"], options: dict[str, Any]) -> None:
        self._app_factory, self._options, self._master = app_factory, options, os.getpid()
        self._refusals: SimpleQueue[str] = SimpleQueue()
        super().__init__()

    def run(self) -> None:
        """Gunicorn ends by exiting, in the master and in each worker."""
        try:
            super().run()
        except SystemExit:
            if os.getpid() == self._master and not self._refusals.empty():
                raise InputError(self._refusals.get()) from None
            raise

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> "Flask":
        try:
            app = self._app_factory()
        except InputError as error:
            # The master says it once. Gunicorn's own way ends in a traceback if two workers fail.
            self._refusals.put(str(error))
            os.kill(self._master, signal.SIGTERM)
            sys.exit()
        gc.freeze()  # or a hook now and then waits while the collector walks every library
        return app


class _Worker(ThreadWorker):  # type: ignore[misc]
    alive: bool

    def handle_quit(self, sig: int, frame: object) -> None:
        """Stop as on SIGTERM. Ctrl-C arrives twice, and gunicorn's own handler then deadlocks."""
        if self.booted:
            self.handle_exit(sig, frame)
        elif self.alive:
            self.alive = False
            sys.exit()


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: object) -> None:
        """Leave the format to our own handler."""
        super().setup(cfg)
        self.error_log.handlers, self.error_log.propagate = [], True


def _close_service(arbiter: Any, worker: Any) -> None:
    if app := getattr(worker, "wsgi", None):
        app.extensions["service"].close()
