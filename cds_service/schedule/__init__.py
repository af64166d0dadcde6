"""Scoring each ICU stay at its hour 24, when no hook fires."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from scoring.errors import InputError

# The settings import this package, so it leaves the store and APScheduler until they are needed.
if TYPE_CHECKING:
    from cds_service.schedule.scheduler import Scheduler
    from cds_service.service import Service
    from cds_service.settings import Settings


def start(service: "Service") -> "Scheduler":
    """Work in the background until `shutdown()`."""
    from cds_service.schedule.scheduler import Scheduler

    scheduler = Scheduler(service)
    scheduler.start()
    return scheduler


def run_once(service: "Service", on_job: Callable[[], object] = lambda: None) -> None:
    """Take each census and look at every patient, whether or not they are due."""
    from cds_service.schedule.scheduler import Scheduler

    Scheduler(service).run_once(on_job)


def watched_servers(settings: "Settings") -> list[str]:
    """For the commands that have nothing to do without one."""
    if servers := [server.url for server in settings.fhir_servers if server.census]:
        return servers
    raise InputError("no FHIR server in the settings has a `census`, so there is no ward to score")
