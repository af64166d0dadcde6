"""From datasets to the study's report and model folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fhir_mapping.site import Site
from scoring.errors import InputError
from training.datasets import read_cases
from training.evaluation.predictions import Outside
from training.evaluation.progress import progress
from training.grace.note_scores import NoteScores
from training.grace.stays import read_table
from training.grace.study import Design, Study


def run_study(
    data: Sequence[Path],
    external: Sequence[Path],
    outside: Outside,
    design: Design,
    site: Site,
    note_model: str,
) -> Study:
    paths = {path.resolve().name: path for path in (*data, *external)}
    if len(paths) < len(data) + len(external):
        raise InputError("two datasets have the same name, by which the report tells them apart")
    notes = NoteScores.load(note_model)
    tables = [read_table(progress(read_cases(p, site), f"Reading {n}")) for n, p in paths.items()]
    named = list(zip(paths, outside.joined(*tables), strict=True))
    return Study.run(
        dict(named[: len(data)]),
        dict(named[len(data) :]),
        notes,
        replace(design, outside=outside.names),
    )
