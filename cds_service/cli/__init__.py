"""The `icu-risk` command. Each subcommand is a module, imported only when it is needed."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import click

from scoring.errors import InputError

COMMANDS = {
    "demo": "Run the service on a synthetic ICU ward.",
    "score": "Score every ICU stay in FHIR files.",
    "serve": "Answer CDS Hooks calls and serve the pages.",
    "doctor": "Say whether a FHIR server or export is ready, and what to do next.",
    "scheduler": "Score each ICU stay at its hour 24.",
    "batch": "Score the ward once, or a past cohort from a bulk export.",
    "written": "List or withdraw the numbers that were written to the EHR.",
    "keys": "Make or rotate the keys for SMART Backend Services.",
    "store": "Look up, prune or erase stored assessments.",
    "monitor": "Compare stored scores with what happened.",
    "models": "List, fetch or import models.",
    "train": "Rebuild either study, a note model or the bundled models.",
    "evaluate": "Measure the models on data with outcomes.",
    "calibrate": "Refit the models' calibration on local outcomes.",
}
TRAINING_COMMANDS = {"monitor", "train", "evaluate", "calibrate"}
UNIX_MODULES = {"fcntl", "grp", "pwd", "resource"}
"""Gunicorn imports these, and Windows has none of them."""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Before numpy loads. Our matrices are small, and on a busy machine its threads only spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            with _cleaning_up_on_sigterm():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.filename is not None:
                raise click.FileError(error.filename, error.strerror) from error
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise click.ClickException(f"could not write: {error.strerror}") from error
        except ModuleNotFoundError as error:
            if error.name in UNIX_MODULES:
                raise click.ClickException(
                    "this command needs Linux or macOS: on Windows, use WSL or the Docker image"
                ) from error
            if ctx.invoked_subcommand not in TRAINING_COMMANDS:
                raise
            raise click.ClickException(
                f"{error.name} is missing: install icu-risk with its `train` extra"
            ) from error


@contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    """Exit by an exception, which removes the temporary folders. They hold patients' data."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@click.group(cls=Commands)
@click.version_option(package_name="icu-risk")
def main() -> None:
    """Day-1 ICU risk from FHIR: GRACE-ICU mortality and prolonged stay."""
