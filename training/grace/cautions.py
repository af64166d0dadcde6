"""When GRACE-ICU, or its note model, is being measured on data that it may have learned from."""

import polars as pl

from training.evaluation.report import Caution, Text
from training.grace.note_scores import NoteScores


def published_cautions(stays: pl.DataFrame) -> list[Caution]:
    if not stays["dataset"].str.starts_with("MIMIC").any():
        return []
    return [
        Caution(
            "The published GRACE-ICU was developed on MIMIC, perhaps on some of these very stays. "
            "Its figures on MIMIC are no external validation."
        )
    ]


def note_cautions(notes: NoteScores, stays: pl.DataFrame) -> list[Caution | Text]:
    shared = ", ".join(sorted(notes.trained_on.intersection(stays["dataset"])))
    if notes.refits(stays):
        return [
            Text(
                f"The starter note model was trained on {shared} data. Note scores for {shared} "
                "stays therefore come from refits of it that never saw the patient."
            )
        ]
    return [seen_before("The note model", shared)] if shared else []


def seen_before(model: str, source: str) -> Caution:
    return Caution(
        f"{model} was fitted on {source} data, and so is measured on its own source. For stays "
        "that it was fitted on, these figures are optimistic; its held-out figures are in its file."
    )
