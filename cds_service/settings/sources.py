"""Where settings come from: the TOML file, variables, and files that each hold one secret."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from scoring.errors import InputError
from scoring.spreadsheet import read_text

PREFIX = "ICU_RISK_"
_SECRETS = ("database_url", "database_password", "secret_key", "smart_client_secret")
"""Each can instead be read from the file that is named by the same key with `_file` added."""
_LISTS = ("fhir_servers", "issuers")
_ENTRY_VARIABLE = re.compile(rf"{PREFIX}({'|'.join(_LISTS)})__(.*)", re.IGNORECASE)


def gather(
    settings: type[BaseSettings], path: Path | None, overrides: dict[str, Any]
) -> dict[str, Any]:
    """Return the file's settings, replaced key by key by the variables and then by `overrides`."""
    values = _merged(_read_secrets(_from_file(path)), _read_secrets(_from_variables(settings)))
    for variable, name, index, entry in sorted(_entry_variables(), key=lambda each: each[2]):
        entries = values.setdefault(name, [])
        if not isinstance(entries, list) or index > len(entries):
            raise InputError(f"{variable}: there is no such entry of {name}; the first is 0")
        if index == len(entries):
            entries.append({})
        entries[index] = _merged(entries[index], _read_secrets(entry))
    return dict(_merged(values, overrides))


def _from_file(path: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path)) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}") from error


def _from_variables(settings: type[BaseSettings]) -> dict[str, Any]:
    source = EnvSettingsSource(settings, env_prefix=PREFIX, env_nested_delimiter="__")
    source.env_vars = {k: v for k, v in source.env_vars.items() if not _ENTRY_VARIABLE.match(k)}
    try:
        values = source()
    except SettingsError as error:
        raise InputError(f"settings: {error}") from error
    files = {f"{name}_file": os.getenv(f"{PREFIX}{name}_file".upper()) for name in _SECRETS}
    return values | {key: file for key, file in files.items() if file}


def _entry_variables() -> Iterator[tuple[str, str, int, dict[str, Any]]]:
    """Yield each variable that sets one key of a list's entry, which pydantic-settings cannot."""
    for variable, value in os.environ.items():
        if found := _ENTRY_VARIABLE.match(variable):
            index, _, key = found[2].lower().partition("__")
            if not (index.isdecimal() and key):
                raise InputError(f"{variable} must be written as {PREFIX}{found[1]}__0__KEY")
            yield variable, found[1].lower(), int(index), {key: _parsed(key, value)}


def _parsed(key: str, value: str) -> Any:
    try:
        is_json = key not in _SECRETS and value.startswith(("[", "{"))
        return json.loads(value) if is_json else value
    except ValueError:
        return value


def _read_secrets(values: Any) -> Any:
    if isinstance(values, list):
        return [_read_secrets(each) for each in values]
    if not isinstance(values, dict):
        return values
    read = {key: _read_secrets(each) if key in _LISTS else each for key, each in values.items()}
    for name in _SECRETS:
        if (file := read.pop(f"{name}_file", None)) is not None:
            if name in read:
                raise InputError(f"give either {name} or {name}_file")
            read[name] = _secret_in(Path(str(file)), name)
    return read


def _secret_in(file: Path, name: str) -> str:
    try:
        secret = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise InputError(f"{name}_file: {file}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{name}_file: {file} is not text in UTF-8") from None
    if not secret:
        raise InputError(f"{name}_file: {file} is empty")
    return secret


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
