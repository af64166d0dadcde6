"""Gathers sorted pieces on disk, and hands out each patient with the shared resources they need."""

import sqlite3
from collections.abc import Iterator

import msgspec

from fhir_mapping.export.merges import Merges
from fhir_mapping.export.packing import Packed, pack
from fhir_mapping.export.saved_pages import SavedPages
from fhir_mapping.export.shared import SharedResources
from fhir_mapping.export.sorting import Links, SortedPiece
from fhir_mapping.r4 import resources as fhir
from fhir_mapping.r4.times import in_order

_CUT_SHORT = "it is one page of a search, and the next page is not among the files"
_MERGED_AWAY = "it has been merged into another Patient, who is not among the files"

_SCHEMA = """
    PRAGMA page_size = 65536;
    PRAGMA journal_mode = OFF;
    CREATE TABLE batch (patient TEXT, resources BLOB, links BLOB);
    CREATE INDEX batch_patient ON batch (patient);
"""
_INSERT = "INSERT INTO batch VALUES (?, ?, ?)"
_decode_links = msgspec.json.Decoder(Links).decode


class Spool:
    def __init__(self) -> None:
        # An unnamed database spills into a file that is unlinked at once, so it leaves no trace.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._shared = SharedResources(self._database)
        self._merges, self._pages = Merges(), SavedPages()

    def close(self) -> None:
        self._database.close()

    def add(self, piece: SortedPiece) -> None:
        self._database.executemany(_INSERT, piece.batches)
        self._shared.add(piece.shared)
        self._merges.update(piece.merges)
        self._pages.update(piece.pages)

    def finish(self) -> None:
        """Call once, when every piece has been added."""
        for patient in self._pages.cut_short():
            self._mark(patient, fhir.Unreadable(type="Bundle", cause=_CUT_SHORT))
        for patient in self._merges.without_survivor():
            self._mark(patient, fhir.Unreadable(id=patient, type="Patient", cause=_MERGED_AWAY))

    def patients(self) -> Iterator[Packed]:
        former = self._merges.former_ids()
        merged = set().union(*former.values())
        select = "SELECT resources, links FROM batch WHERE patient = ?"
        for (patient,) in self._database.execute("SELECT DISTINCT patient FROM batch ORDER BY 1"):
            if patient in merged:
                continue
            others = former.get(patient, set())
            rows = [
                row for id_ in (patient, *others) for row in self._database.execute(select, (id_,))
            ]
            batches, encoded = zip(*rows, strict=True)
            links = Links()
            for more in map(_decode_links, filter(None, encoded)):
                links.wanted |= more.wanted
                links.aliases |= more.aliases
                links.timestamp = max(links.timestamp, more.timestamp, key=in_order)
            shared = pack(map(msgspec.Raw, self._shared.find(links.wanted)))
            yield Packed(patient, [*batches, shared], links.aliases, links.timestamp, others)

    def _mark(self, patient: str, problem: fhir.Unreadable) -> None:
        self._database.execute(_INSERT, (patient, pack([problem]), None))
