"""What a model file says of where it came from, and which stays it has seen."""

from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from scoring.model_folder import ModelFile, read_model, write_model

TRAINED, CALIBRATED = ".stays", ".calibration-stays"
"""The suffixes of the two lists of stays that may lie beside a model's file."""


def provenance(command: str, stays: pl.DataFrame, outcome: str) -> dict[str, Any]:
    """Counts and figures only: a model file may leave the hospital."""
    return {
        "command": command,
        "release": version("icu-risk"),
        "data": sorted(set(stays["dataset"])),
        "stays": len(stays),
        "events": int(stays[outcome].sum()),
    }


def write_dated(path: Path, file: ModelFile[Any], today: date) -> None:
    made = {"made": today.isoformat()}
    write_model(path, msgspec.structs.replace(file, provenance=file.provenance | made))


def fitted_on(model_file: Path) -> frozenset[str]:
    """Return the sources of a model's training data, by the names that their readers give them."""
    if not model_file.is_file():
        return frozenset()
    data = read_model(model_file, msgspec.Raw).provenance.get("data", [])
    return frozenset([data] if isinstance(data, str) else data)


def stays_seen(model_file: Path, how: str = TRAINED) -> frozenset[str]:
    """Return the digests of a model's stays, and the names of sources with unlisted stays."""
    if (listing := model_file.with_suffix(how)).is_file():
        return frozenset(listing.read_text().splitlines())
    return fitted_on(model_file) if how == TRAINED else frozenset()


def list_stays_seen(model_file: Path, digests: Iterable[str], how: str = TRAINED) -> None:
    """Write the digests beside the model and not in it, since they should stay in the hospital."""
    listing = model_file.with_suffix(how)
    listing.touch(mode=0o600)
    listing.write_text("".join(f"{digest}\n" for digest in sorted(set(digests))))
