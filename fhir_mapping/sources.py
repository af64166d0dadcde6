"""The resources in files and folders: Bundles, NDJSON or single resources, gzip and bz2 too."""

import bz2
import codecs
import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from fhir_mapping.decoding import NotFhirError, decode, decode_part
from fhir_mapping.resources import AnyResource, Unreadable
from scoring.errors import InputError

MAX_DOCUMENT_BYTES = 256 * 2**20
"""For a JSON file or an NDJSON line, either of which must be held in memory whole."""
MAX_EXPANSION = 500
"""FHIR compresses about 30 times, and 200 at the very most."""

_CHUNK_BYTES = 2**20
_ALWAYS_FINE_BYTES = 16 * 2**20
_OPENERS: dict[str, Callable[[Path], BufferedIOBase]] = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File}
_LINE_SUFFIXES = (".ndjson", ".jsonl")
# What `$export` clients, and FHIR packages, leave beside the data.
_NOT_DATA = {"manifest.json", "package.json", "log.ndjson"}


def list_files(paths: Iterable[Path]) -> list[Path]:
    """A file that is named is always read; in a folder, only those named like JSON are."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif inside := sorted(p for p in path.rglob("*") if _looks_like_data(p, path)):
            files += inside
        else:
            raise InputError(f"{path}: the folder has no .json or .ndjson files")
    return list(dict.fromkeys(files))


def read_resources(path: Path) -> Iterator[tuple[int, AnyResource]]:
    """Each resource of a type that is read, with its line (0 in a file that is one document)."""
    try:
        with _OPENERS.get(path.suffix.lower(), _open_plain)(path) as file:
            chunks = _chunks(file, path)
            if _plain_name(path).endswith(_LINE_SUFFIXES):
                yield from _by_line(chunks, path)
            elif resource := decode(_whole(chunks)):
                yield 0, resource
    except NotFhirError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _by_line(chunks: Iterable[bytes], path: Path) -> Iterator[tuple[int, AnyResource]]:
    for number, line in enumerate(_lines(chunks), start=1):
        if not line or line.isspace() or (resource := decode_part(line)) is None:
            continue
        if isinstance(resource, Unreadable) and not (resource.type or resource.subject.reference):
            # It could be anyone's, so no patient's record can be trusted to be whole.
            raise InputError(f"{path}, line {number}: {resource.cause}")
        yield number, resource


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    for chunk in chunks:
        first, *others = chunk.split(b"\n")
        unfinished += first
        if others:
            yield bytes(unfinished)
            unfinished = bytearray(others.pop())
            yield from others
        elif len(unfinished) > MAX_DOCUMENT_BYTES:
            raise NotFhirError(f"a line is longer than {MAX_DOCUMENT_BYTES // 2**20} MB")
    yield bytes(unfinished)


def _whole(chunks: Iterable[bytes]) -> bytearray:
    document = bytearray()
    for chunk in chunks:
        document += chunk
        if len(document) > MAX_DOCUMENT_BYTES:
            raise NotFhirError(f"larger than {MAX_DOCUMENT_BYTES // 2**20} MB; export it as NDJSON")
    return document


def _chunks(file: BufferedIOBase, path: Path) -> Iterator[bytes]:
    compressed = path.suffix.lower() in _OPENERS
    allowed = max(path.stat().st_size * MAX_EXPANSION, _ALWAYS_FINE_BYTES)
    chunk = file.read(_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    while chunk:
        if compressed and file.tell() > allowed:
            raise NotFhirError(f"it expands more than {MAX_EXPANSION} times, as no FHIR data does")
        yield chunk
        chunk = file.read(_CHUNK_BYTES)


def _open_plain(path: Path) -> BufferedIOBase:
    return path.open("rb")


def _plain_name(path: Path) -> str:
    return (path.stem if path.suffix.lower() in _OPENERS else path.name).lower()


def _looks_like_data(path: Path, folder: Path) -> bool:
    name, hidden = _plain_name(path), any(p.startswith(".") for p in path.relative_to(folder).parts)
    is_json = name.endswith((".json", *_LINE_SUFFIXES))
    return is_json and name not in _NOT_DATA and not hidden and path.is_file()
