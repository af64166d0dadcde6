"""The note term of GRACE-ICU. Only loading a classifier imports torch."""

import os
from pathlib import Path

from scoring.assessment import NoteModelKind
from scoring.assessor import NoNoteModel, NoteScorer
from scoring.model_folder import BUNDLED
from scoring.notes.folder import (
    CLASSIFIER_FILES,
    NOTE_MODEL_FILE,
    TOKENIZER_FILES,
    model_folder,
    note_model,
)
from scoring.notes.model import NoteModel

__all__ = ["NoteModel", "find_note_model", "load_note_model", "note_folder", "use_one_numpy_thread"]

# torch reads this when it is imported. By default its threads spin while they wait for each other,
# which makes a note cost five times as much when the cores are busy with other work.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def load_note_model(name_or_folder: str | Path, *, lazy: bool = False) -> NoteScorer:
    """Takes `starter`, `none`, a folder or a hub name. `lazy` leaves loading to the first note.

    A model that will not load is never done without: it raises `InputError` here or, if lazy,
    `NoteModelError` for each note.
    """
    if name_or_folder == NoteModelKind.NONE:
        return NoNoteModel("the note model is turned off")
    model = find_note_model(name_or_folder)
    if not lazy:
        model.warm_up()
    return model


def use_one_numpy_thread() -> None:
    """For a process that only scores, before it imports numpy.

    The starter's matrices are small, so more threads mostly spin, on cores that other work needs.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def find_note_model(name_or_folder: str | Path) -> NoteModel:
    """The model with its version, and its weights not yet read."""
    return note_model(note_folder(name_or_folder))


def note_folder(name_or_folder: str | Path) -> Path:
    if name_or_folder == NoteModelKind.STARTER:
        return BUNDLED
    return model_folder(name_or_folder, CLASSIFIER_FILES, (NOTE_MODEL_FILE, *TOKENIZER_FILES))
