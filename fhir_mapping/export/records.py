"""Exports, grouped by patient. They are grouped on disk, so any size will do."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from fhir_mapping.export.description import Description, description_of
from fhir_mapping.export.files import Piece, list_files, read_pieces
from fhir_mapping.export.packing import Packed
from fhir_mapping.export.sorting import FileProblem, SortedPiece, sort_piece
from fhir_mapping.export.spool import Spool
from fhir_mapping.live.offered import sources_in
from fhir_mapping.r4.decoding import NotFhirError
from fhir_mapping.site import Site

OnProblem: TypeAlias = Callable[[FileProblem], object]


def group_files(
    paths: Iterable[Path],
    site: Site,
    on_problem: OnProblem,
    keep_unmapped: bool = False,
    map_pieces: Callable[..., Iterable[SortedPiece]] = map,
) -> Iterator[Packed]:
    """`map_pieces` does as `map` does, and may spread the work over processes."""
    files = list_files(paths)
    sort = partial(sort_piece, None if keep_unmapped else site.codes)
    with closing(piece for file in files for piece in read_pieces(file)) as pieces:
        sorted_pieces = map_pieces(sort, enumerate(pieces))
        yield from _grouped(sorted_pieces, site, on_problem, description_of(files))


def group_bundle(bundle: Mapping[str, Any], site: Site, on_problem: OnProblem) -> Iterator[Packed]:
    try:
        piece = Piece("the Bundle", msgspec.json.encode(dict(bundle)))
    except (TypeError, ValueError, RecursionError) as error:
        raise NotFhirError(f"the Bundle cannot be written as JSON: {error}") from None
    return _grouped([sort_piece(site.codes, (0, piece))], site, on_problem, Description())


def _grouped(
    pieces: Iterable[SortedPiece], site: Site, on_problem: OnProblem, description: Description
) -> Iterator[Packed]:
    with closing(Spool()) as spool:
        for piece in pieces:
            spool.add(piece)
            for problem in piece.problems:
                on_problem(problem)
        spool.finish()
        unknown = frozenset(sources_in(description.not_offered))
        for packed in spool.patients():
            timestamp = packed.timestamp or description.timestamp
            yield packed._replace(timestamp=timestamp, not_offered=unknown)
