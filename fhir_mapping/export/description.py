"""The files beside an export's data that say when it was made, and what its server lacks."""

from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from fhir_mapping.live.queries import MAY_BE_LACKING
from fhir_mapping.r4.times import instant
from scoring.errors import InputError
from scoring.spreadsheet import read_text

NOT_OFFERED, MANIFEST = "not-offered.txt", "manifest.json"
_HEADING = "# What this export's FHIR server does not offer. Keep this file beside the data."


class Description(NamedTuple):
    not_offered: Set[str] = frozenset()
    """Searches and Epic sub-APIs."""
    timestamp: str = ""
    """The time up to which all of its files are complete, if they say."""


class _Manifest(msgspec.Struct, rename="camel"):
    transaction_time: str


def describe(folder: Path, not_offered: Set[str], timestamp: str) -> None:
    lines = (_HEADING, *sorted(not_offered))
    (folder / NOT_OFFERED).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    (folder / MANIFEST).write_bytes(msgspec.json.encode(_Manifest(timestamp)))


def description_of(data_files: Iterable[Path]) -> Description:
    folders = {file.parent for file in data_files}
    lists = [_names(folder / NOT_OFFERED) for folder in folders if (folder / NOT_OFFERED).is_file()]
    timestamp = ""
    # Another program's manifest.json may be anything, and then only says nothing.
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        manifests = ((folder / MANIFEST).read_bytes() for folder in folders)
        times = [msgspec.json.decode(each, type=_Manifest).transaction_time for each in manifests]
        timestamp = min(times, key=instant)
    return Description(set().union(*lists), timestamp)


def _names(path: Path) -> set[str]:
    lines = [line.strip() for line in read_text(path).splitlines()]
    known, names = {name.lower(): name for name in MAY_BE_LACKING}, set()
    for number, line in enumerate(lines, start=1):
        if line.lower() in known or " - " in line or line.isdecimal():
            names.add(known.get(line.lower(), line))
        elif line and not line.startswith("#"):
            raise InputError(f"{path}, line {number}: not the name of an optional resource type")
    return names
