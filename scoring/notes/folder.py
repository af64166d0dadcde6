"""A note model on disk: the files of a Hugging Face model, and ours that says how to use it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from scoring.assessment import NoteModelKind
from scoring.errors import InputError
from scoring.model_folder import BUNDLED, ModelFile, read_model, write_model
from scoring.notes.link import Link, PublishedLink
from scoring.notes.mentions import SECTIONS, ClauseReader
from scoring.notes.model import ClassifierModel, Network, NoteModel
from scoring.notes.reasons import REASONS
from scoring.notes.starter import StarterModel
from scoring.notes.text import PAPER_SECTIONS
from scoring.notes.version import classifier_version, starter_version

NOTE_MODEL_FILE = "note_model.json"
READER_FILE = "reader.safetensors"
WEIGHT_FILES = "model*.safetensors"
ENCODER_FILES = ("config.json", "model.safetensors", "tokenizer.json")
CLASSIFIER_FILES = ("config.json", "model*.safetensors*")
TOKENIZER_FILES = ("*token*.json", "vocab.*", "merges.txt", "*.model")
HUB_TIMEOUT_S = 5
FETCH_ADVICE = "run `icu-risk models fetch` with a network, and set note_model to its folder"


class Starter(Struct, frozen=True, kw_only=True):
    """The starter's parts, beside the reader's own file."""

    encoder: str
    encoder_digest: str
    weights: dict[str, float]
    """Each reason's, in steps of the note score."""


class Manifest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: NoteModelKind
    link: Link | None = None
    """That of a sequence classifier, which lies in the same folder."""
    starter: Starter | None = None


def read_manifest(folder: Path) -> Manifest:
    """A classifier that comes without one is the site's own choice, used as in the paper."""
    if (path := folder / NOTE_MODEL_FILE).is_file():
        return read_model(path, Manifest).model
    return Manifest(kind=NoteModelKind.SITE, link=PublishedLink())


def write_manifest(folder: Path, manifest: Manifest, provenance: dict[str, Any]) -> None:
    sections = list(map(str, SECTIONS if manifest.starter else PAPER_SECTIONS))
    file = ModelFile(features=sections, provenance=provenance, model=manifest)
    write_model(folder / NOTE_MODEL_FILE, file)


def note_model(folder: Path) -> NoteModel:
    """Return the model with its version, and its weights not yet read."""
    manifest = read_manifest(folder)
    if manifest.kind is NoteModelKind.STARTER:
        return _starter(folder)
    if not any(folder.glob(WEIGHT_FILES)):
        raise InputError(
            f"{folder} has no model.safetensors (`icu-risk models import` converts a checkpoint)"
        )
    if manifest.link is None:
        raise InputError(f"{folder / NOTE_MODEL_FILE} has no link")
    weights = digest(folder, CLASSIFIER_FILES + TOKENIZER_FILES)
    version = classifier_version(manifest.kind, (manifest, weights))
    return ClassifierModel(manifest.kind, version, manifest.link, partial(_classifier, folder))


def digest(folder: Path, patterns: Sequence[str]) -> str:
    """Names the content of the files that match, wherever they lie."""
    whole = hashlib.sha256()
    for path in _matching(folder, patterns):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def model_files(folder: Path) -> list[Path]:
    """Every file that the model needs. The starter's encoder may lie elsewhere."""
    if read_manifest(folder).kind is NoteModelKind.STARTER:
        home, starter = _starter_parts(folder)
        encoder = _matching(_encoder_folder(folder, starter), ENCODER_FILES)
        return [home / NOTE_MODEL_FILE, home / READER_FILE, *encoder]
    return _matching(folder, (NOTE_MODEL_FILE, *CLASSIFIER_FILES, *TOKENIZER_FILES))


def model_folder(
    name_or_folder: str | Path, needed: Sequence[str], optional: Sequence[str] = ()
) -> Path:
    """The folder itself, or the cached copy of a hub model. Only a first use needs the network."""
    if Path(name_or_folder).is_dir():
        return Path(name_or_folder)

    from huggingface_hub import model_info, snapshot_download

    name = str(name_or_folder)
    download = partial(
        snapshot_download, name, allow_patterns=[*needed, *optional], ignore_patterns="*/*"
    )
    try:
        with suppress(FileNotFoundError):
            cached = Path(download(local_files_only=True))
            if all(any(cached.glob(file)) for file in needed):  # other programs cache just a part
                return cached
        model_info(name, timeout=HUB_TIMEOUT_S)  # a download would wait on a firewall for ever
        return Path(download())
    except Exception as error:  # the hub's client raises its HTTP library's errors as well
        raise InputError(
            f"{name} is not a folder here, and could not be downloaded ({type(error).__name__}): "
            f"{FETCH_ADVICE}"
        ) from error


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


def _has_encoder(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ENCODER_FILES)


def _encoder_folder(folder: Path, starter: Starter) -> Path:
    """Return the encoder beside the reader, as `models fetch` leaves it, or else the hub's."""
    found = folder if _has_encoder(folder) else model_folder(starter.encoder, ENCODER_FILES)
    if digest(found, ENCODER_FILES) != starter.encoder_digest:
        raise InputError(
            f"{starter.encoder} differs from the one that the starter was trained on: "
            f"{FETCH_ADVICE}"
        )
    return found


def _starter_parts(folder: Path) -> tuple[Path, Starter]:
    """Of a folder from release 0.1, only the encoder is used. The rest is then the bundled one."""
    starter = read_manifest(folder).starter
    return (folder, starter) if starter else _starter_parts(BUNDLED)


def _starter(folder: Path) -> StarterModel:
    home, starter = _starter_parts(folder)
    if starter.weights.keys() != REASONS.keys() or not (home / READER_FILE).is_file():
        raise InputError(f"{home} lacks its {READER_FILE}, or a weight for each reason")

    def load() -> ClauseReader:
        encoder = _encoder_folder(folder, starter)

        from scoring.notes.reader import Reader
        from scoring.notes.sentence_encoder import SentenceEncoder

        return partial(Reader.load(home / READER_FILE).read, SentenceEncoder(encoder))

    version = starter_version((starter, digest(home, [READER_FILE])))
    return StarterModel(version, starter.weights, load)


def _classifier(folder: Path) -> Network:
    from scoring.notes.classifier import classifier_network

    return classifier_network(folder)
