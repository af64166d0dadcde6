"""From datasets on disk to the finished study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fhir_mapping.site import Site
from training.studies.grace.note_scores import NoteScores
from training.studies.grace.stays import read_table
from training.studies.grace.study import GraceDesign, GraceStudy
from training.tables.predictions import ExternalPredictions
from training.tables.sources import read_sources


def run_study(
    data: Sequence[Path],
    external: Sequence[Path],
    outside: ExternalPredictions,
    design: GraceDesign,
    site: Site,
    note_model: str,
) -> GraceStudy:
    notes = NoteScores.load(note_model)
    tables = read_sources([*data, *external], site, read_table)
    named = list(zip(tables, outside.joined(*tables.values()), strict=True))
    return GraceStudy.run(
        dict(named[: len(data)]),
        dict(named[len(data) :]),
        notes,
        replace(design, outside=outside.names, note_model=note_model),
    )
