"""`icu-risk keys`: the service's signing keys, and their rotation."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from cds_service.auth.keys import KEY_SET, OwnKey, read_key_set, write_key_set
from cds_service.cli.options import config_option
from cds_service.settings import load_settings
from scoring.errors import InputError


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--algorithm", type=click.Choice(["RS384", "ES384"]), default="RS384", show_default=True
)
@click.option("--add", is_flag=True, help="Add the next key, and keep the others in jwks.json.")
@click.option("--retire", metavar="FILE", help="Take this key of FOLDER out of jwks.json.")
@config_option
def keys(folder: Path, algorithm: str, add: bool, retire: str | None, config: Path | None) -> None:
    """Make a key pair for SMART Backend Services: private.pem and jwks.json in FOLDER.

    To rotate: --add a key, register jwks.json, set private_key_file, restart, and --retire the old.
    """
    if add and retire:
        raise click.UsageError("add a key first, and retire the old one when nothing signs with it")
    public, private = folder / KEY_SET, folder / "private.pem"
    if retire:
        old = folder / Path(retire).name
        write_key_set(public, _without(old, read_key_set(public), config))
        click.echo(f"Register {public} with the FHIR server again, and delete {old}.")
        return
    if not add and (private.exists() or public.exists()):
        raise InputError(f"{folder} already holds a key; to rotate it, use --add")
    others = read_key_set(public) if add else []
    if add:
        private = next(p for n in count(2) if not (p := folder / f"private-{n}.pem").exists())
    folder.mkdir(parents=True, exist_ok=True)
    key = OwnKey.generate(algorithm)
    key.write(private)
    write_key_set(public, [*others, key.public_jwk()])
    click.echo(f"Register {public} with the FHIR server, then set private_key_file to {private}.")


def _without(old: Path, listed: list[dict[str, Any]], config: Path | None) -> list[dict[str, Any]]:
    kid = OwnKey.read(old).kid
    in_use = (server.private_key_file for server in load_settings(config).fhir_servers)
    if any(file and OwnKey.read(file).kid == kid for file in in_use):
        raise InputError(f"the settings still sign with {old}: change private_key_file first")
    kept = [jwk for jwk in listed if jwk.get("kid") != kid]
    if not kept:
        raise InputError(f"{old} is the only key: use --add first")
    return kept
