"""The JSON files that models are kept in. They outlive library upgrades, as a pickle would not."""

import hashlib
from collections.abc import Set
from importlib.resources import files
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from scoring.accuracy import Accuracy
from scoring.errors import InputError

FORMAT = 2
"""Format 2 adds `accuracy` and GRACE-ICU's links. A file of format 1 is read as it is."""
BUNDLED = Path(str(files("scoring") / "bundled"))

_Model = TypeVar("_Model")


class ModelFile(msgspec.Struct, Generic[_Model], kw_only=True):
    format: int = FORMAT
    features: list[str]
    """What the model reads, so that a release that no longer makes one of them can refuse it."""
    provenance: dict[str, Any]
    """The data, command and held-out figures behind it."""
    accuracy: Accuracy | None = None
    model: _Model


def read_model(path: Path, kind: type[_Model]) -> ModelFile[_Model]:
    try:
        content = path.read_bytes()
        written_as = msgspec.json.decode(content, type=ModelFile[msgspec.Raw]).format
        if written_as > FORMAT:
            raise InputError(f"{path} has format {written_as}: it needs a newer icu-risk")
        return msgspec.json.decode(content, type=ModelFile[kind])  # type: ignore[valid-type]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a model file of the expected kind: {error}") from error


def refuse_unknown(path: Path, wanted: Set[str], known: Set[str]) -> None:
    if unknown := sorted(wanted - known):
        raise InputError(
            f"{path} needs inputs that this release does not make: {', '.join(unknown)}"
        )


def write_model(path: Path, file: ModelFile[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(file), indent=1) + b"\n")


def fingerprint(parameters: object) -> str:
    """A short name for a model's numbers, so that no two different models share a version."""
    return hashlib.sha256(msgspec.json.encode(parameters, order="sorted")).hexdigest()[:8]
