import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cds_service.cli.options import config_option
from scoring.errors import InputError

if TYPE_CHECKING:
    from flask import Flask

    from cds_service.settings import Settings


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option("--no-auth", is_flag=True, help="Trust every caller. Only on a loopback address.")
@click.option(
    "--fhir-server",
    "fhir_servers",
    multiple=True,
    metavar="URL",
    help="A FHIR server that the service may call, beside those in the settings.",
)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True)
@config_option
def serve(
    host: str,
    port: int,
    no_auth: bool,
    fhir_servers: tuple[str, ...],
    workers: int,
    config: Path | None,
) -> None:
    """Answer CDS Hooks calls, serve the pages and, unless told not to, run the schedule."""
    from cds_service.runtime import server
    from cds_service.runtime.logs import configure_logging
    from cds_service.settings import load_settings

    written = load_settings(config)
    added = [{"url": url} for url in dict.fromkeys(fhir_servers) if not written.server(url)]
    changes: dict[str, Any] = {"fhir_servers": [*written.fhir_servers, *added]}
    if "public_url" not in written.model_fields_set:
        changes["public_url"] = f"http://{server.url_host(host)}:{port}"
    settings = load_settings(config, no_auth=no_auth, demo=False, **changes)
    _refuse_to_be_open(settings, host)
    settings.require_mode()
    configure_logging()
    server.run(lambda: _start(settings), host, port, workers, settings.limits.keep_alive_seconds)


def _refuse_to_be_open(settings: "Settings", host: str) -> None:
    from urllib.parse import urlsplit

    from cds_service.settings.values import is_loopback

    if not settings.no_auth and not settings.issuers:
        raise InputError(
            "no trusted issuers are set: add [[issuers]] to the settings, "
            "or use --no-auth on a loopback address"
        )
    for name in (host, urlsplit(settings.public_url).hostname):
        if settings.no_auth and not is_loopback(name):
            raise InputError(f"--no-auth works only on a loopback address, and {name} is not one")


def _start(settings: "Settings") -> "Flask":
    from cds_service.app import create_app
    from cds_service.schedule.scheduler import Scheduler

    app = create_app(settings)
    if settings.schedule.in_serve:
        service = app.extensions["service"]
        service.on_close(Scheduler(service).start().shutdown)
    logging.getLogger(__name__).info(
        "ready at %s", settings.public_url, extra={"mode": settings.mode}
    )
    return app
