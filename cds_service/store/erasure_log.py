"""The list of erased patients. It is a file outside the database, so that no restore undoes it."""

import codecs
import hashlib
import os
import socket
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import msgspec
from msgspec import Struct

from cds_service.store.failures import StoreError

BEGUN = "begun at "
"""How the id of a store's first entry starts."""


class Erasure(Struct, frozen=True):
    id: str
    at: datetime
    patient: str
    """As `patient_digest` gives it."""


def patient_digest(server: str, patient: str) -> str:
    return hashlib.sha256(msgspec.json.encode([server, patient])).hexdigest()


@dataclass(frozen=True)
class ErasureLog:
    """One JSON object a line. A store writes one with no patient, by which it knows its log."""

    path: Path

    def add(self, server: str, patient: str, now: datetime) -> Erasure:
        return self._append(Erasure(str(uuid4()), now, patient_digest(server, patient)))

    def begin(self, now: datetime) -> Erasure:
        """The id says where the log is, so that the store can name the place if it is missing."""
        place = f"{socket.gethostname()}:{self.path.absolute()}"
        return self._append(Erasure(f"{BEGUN}{place} ({uuid4()})", now, ""))

    def entries(self) -> list[Erasure]:
        """A last line that was cut short is left out: the erasure that began it failed."""
        try:
            *lines, last = self.path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n")
            whole = [*lines, last] if _is_whole(last) else lines
            return msgspec.json.Decoder(Erasure).decode_lines(b"\n".join(whole))
        except FileNotFoundError:
            return []
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise StoreError(f"the erasure log {self.path} cannot be read: {cause}") from error

    def is_blank(self) -> bool:
        return self.path.is_file() and not self.path.stat().st_size

    def _append(self, entry: Erasure) -> Erasure:
        """The caller holds the store's lock on the log."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with self.path.open("a+b") as file:
                file.seek(0)
                last = file.read().rpartition(b"\n")[2]
                if _is_whole(last):
                    file.write(b"\n")
                else:
                    file.truncate(file.seek(-len(last), os.SEEK_END))
                file.write(msgspec.json.encode(entry) + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StoreError(
                f"the erasure log {self.path} cannot be written: {error.strerror}"
            ) from error
        return entry


def _is_whole(line: bytes) -> bool:
    return line.rstrip().endswith(b"}")
