"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="ICU_RISK_CONFIG",
    show_envvar=True,
    help="The TOML file of settings.",
)


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--config`, and hand the command its `settings`."""

    @config_option
    @wraps(command)
    def with_loaded_settings(config: Path | None, **options: Any) -> None:
        from cds_service.settings import load_settings

        command(settings=load_settings(config), **options)

    return with_loaded_settings
