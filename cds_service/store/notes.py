"""What a note model made of a note, kept so that it is worked out once."""

import hashlib
from typing import TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, select

from cds_service.store.database import Part
from cds_service.store.tables import notes
from scoring.chart import Note

_Result = TypeVar("_Result", bound=Struct)
_GET = select(notes.c.result).where(*(key == bindparam(key.name) for key in notes.primary_key))


def note_digest(note: Note) -> str:
    return hashlib.sha256(msgspec.json.encode(note, order="deterministic")).hexdigest()


class Notes(Part):
    """One result of each type, such as `NoteScore` or `Shading`, for a note and a model version."""

    def get(self, note: Note, model: str, kind: type[_Result]) -> _Result | None:
        key = {"digest": note_digest(note), "model": model, "kind": kind.__name__}
        found = self.db.scalar(_GET, key)
        return None if found is None else msgspec.json.decode(found, type=kind)

    def put(self, note: Note, model: str, result: Struct) -> None:
        key = {"digest": note_digest(note), "model": model, "kind": type(result).__name__}
        self.insert_new(notes, **key, made_at=self.now, result=result)
