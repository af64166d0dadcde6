"""What a model file says of where it came from."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from scoring.model_folder import read_model


def provenance(
    command: str, stays: pl.DataFrame, outcome: str, held_out: Mapping[str, object]
) -> dict[str, Any]:
    """Counts and figures only: a model file may leave the hospital."""
    return {
        "command": command,
        "release": version("icu-risk"),
        "made": datetime.now(UTC).date().isoformat(),
        "data": sorted(set(stays["dataset"])),
        "stays": len(stays),
        "events": int(stays[outcome].sum()),
        "held_out": held_out,
    }


def fitted_on(model_file: Path) -> frozenset[str]:
    """The sources of a model's training data, by the names that their readers give them."""
    if not model_file.is_file():
        return frozenset()
    data = read_model(model_file, msgspec.Raw).provenance.get("data", [])
    return frozenset([data] if isinstance(data, str) else data)
