"""A patient's resources as bytes: small on disk, and cheap to send to another process.

Most Observations repeat an earlier one but for their ids, times and value. What repeats is stored
once, as a template, and the unpacked Observations share it in memory.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from fhir_mapping.r4.datatypes import Meta, Quantity
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import NO_ITEMS, AnyResource, Observation, Resource
from scoring.chart import Source


class _Batch(Struct, array_like=True):
    others: list[AnyResource]
    templates: list[Observation]
    rows: Raw


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Batch).decode
_decode_rows = msgspec.json.Decoder(
    list[tuple[int, str, Meta | None, str, str, Quantity | None, Raw]]
).decode


def pack(resources: Iterable[Resource | Raw]) -> bytes:
    others, rows = [], []
    templates: dict[bytes, int] = {}
    for each in resources:
        if type(each) is Observation:
            template = replace(
                each,
                identifier=NO_ITEMS,
                id="",
                meta=None,
                effective_date_time="",
                issued="",
                value_quantity=None,
            )
            index = templates.setdefault(_encode(template), len(templates))
            time = each.effective_date_time
            rows.append(
                (index, each.id, each.meta, time, each.issued, each.value_quantity, each.identifier)
            )
        else:
            others.append(each)
    return _encode((others, list(map(Raw, templates)), rows))


class Packed(NamedTuple):
    """One patient's batches, each made by `pack`, and what the export says about them."""

    patient_id: str
    batches: Sequence[bytes]
    aliases: dict[str, str]
    timestamp: str
    former_ids: set[str]
    not_offered: frozenset[Source] = frozenset()

    def unpack(self) -> Record:
        record = Record(self.patient_id)
        record.timestamp, record.former_ids = self.timestamp, set(self.former_ids)
        record.not_offered = set(self.not_offered)
        record.add_aliases(self.aliases)
        seen: dict[Any, Any] = {}
        shared = seen.setdefault  # equal times and values are held once
        for batch in map(_decode, self.batches):
            observations = (
                replace(
                    batch.templates[index],
                    id=id_,
                    identifier=NO_ITEMS if identifier == NO_ITEMS else identifier,
                    meta=meta,
                    effective_date_time=shared(time, time),
                    issued=shared(issued, issued),
                    value_quantity=shared(quantity, quantity),
                )
                for index, id_, meta, time, issued, quantity, identifier in _decode_rows(batch.rows)
            )
            record.add(*batch.others, *observations)
        return record
