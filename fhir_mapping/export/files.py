"""The resources in files and folders: Bundles, NDJSON or single resources, gzip and bz2 too."""

import bz2
import codecs
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fhir_mapping.r4.decoding import NotFhirError, decode_document, decode_lines
from fhir_mapping.r4.resources import AnyResource, Unreadable
from scoring.errors import InputError

MAX_DOCUMENT_BYTES = 256 * 2**20
"""For a JSON file or an NDJSON line, either of which must be held in memory whole."""
MAX_EXPANSION = 500
"""MIMIC-on-FHIR's most repetitive file shrinks 33 times."""

_CHUNK_BYTES = 2**20
_ALWAYS_FINE_BYTES = 2 * 2**20
_DECOMPRESSORS: dict[str, Callable[[BinaryIO], BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
}
_LINE_SUFFIXES = (".ndjson", ".jsonl")
_TWO_OBJECT_LINES = re.compile(rb"\{.*\}\s*\n\{")
# What `$export` clients, and FHIR packages, leave beside the data.
_NOT_DATA = {"manifest.json", "package.json", "log.ndjson"}


class Piece(NamedTuple):
    """Whole lines of NDJSON or, with no `first_line`, one JSON document."""

    file: str
    data: bytes | bytearray
    first_line: int = 0

    def resources(self) -> Iterator[tuple[int, AnyResource]]:
        """Yield each resource of a type that is read, with its line (0 in a document)."""
        if not self.first_line:
            try:
                yield from ((0, resource) for resource in decode_document(self.data))
            except NotFhirError as error:
                raise InputError(f"{self.file}: {error}") from None
            return
        for line, resource in enumerate(decode_lines(bytes(self.data)), self.first_line):
            if type(resource) is Unreadable and not (resource.type or resource.subject.reference):
                # It could be anyone's, so no patient's record can be trusted to be whole.
                raise InputError(f"{self.file}, line {line}: {resource.cause}")
            if resource is not None:
                yield line, resource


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


def read_pieces(path: Path) -> Iterator[Piece]:
    """Yield a file that is one document whole, and NDJSON about a megabyte at a time."""
    try:
        with path.open("rb") as raw:
            chunks = _as_utf8(_chunks(raw, path.suffix.lower()))
            first = next(chunks, b"")
            chunks = chain([first], chunks)
            if _plain_name(path).endswith(_LINE_SUFFIXES) or _TWO_OBJECT_LINES.match(first):
                line = 1
                for block in _whole_lines(chunks):
                    yield Piece(str(path), block, line)
                    line += block.count(b"\n") + 1
            else:
                yield Piece(str(path), _whole(chunks))
    except NotFhirError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    for chunk in chunks:
        end = chunk.rfind(b"\n")
        if end >= 0:
            yield b"".join((unfinished, memoryview(chunk)[:end]))
            unfinished.clear()
        unfinished += chunk[end + 1 :]
        if len(unfinished) > MAX_DOCUMENT_BYTES:
            raise NotFhirError(f"a line is longer than {MAX_DOCUMENT_BYTES // 2**20} MB")
    yield bytes(unfinished)


def _whole(chunks: Iterable[bytes]) -> bytearray:
    document = bytearray()
    for chunk in chunks:
        document += chunk
        if len(document) > MAX_DOCUMENT_BYTES:
            raise NotFhirError(f"larger than {MAX_DOCUMENT_BYTES // 2**20} MB; export it as NDJSON")
    return document


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """PowerShell saves a download as UTF-16, and Notepad may add a byte order mark."""
    first = next(chunks, b"")
    encoding, chunks = json.detect_encoding(first), chain([first], chunks)
    return chunks if encoding == "utf-8" else map(str.encode, codecs.iterdecode(chunks, encoding))


def _chunks(raw: BinaryIO, suffix: str) -> Iterator[bytes]:
    file = _DECOMPRESSORS[suffix](raw) if suffix in _DECOMPRESSORS else raw
    chunk = file.read(_CHUNK_BYTES)
    while chunk:
        if file is not raw and file.tell() > max(raw.tell() * MAX_EXPANSION, _ALWAYS_FINE_BYTES):
            raise NotFhirError(f"it expands more than {MAX_EXPANSION} times, as no FHIR data does")
        yield chunk
        chunk = file.read(_CHUNK_BYTES)


def _plain_name(path: Path) -> str:
    return (path.stem if path.suffix.lower() in _DECOMPRESSORS else path.name).lower()


def _looks_like_data(path: Path, folder: Path) -> bool:
    name, hidden = _plain_name(path), any(p.startswith(".") for p in path.relative_to(folder).parts)
    is_json = name.endswith((".json", *_LINE_SUFFIXES))
    return is_json and name not in _NOT_DATA and not hidden and path.is_file()
