"""The models to serve: a site's folder where it has one of its own, and ours otherwise."""

import logging
import re
from pathlib import Path

from scoring.assessor import Assessor, NoNoteModel, NoteScorer
from scoring.errors import InputError
from scoring.risks import MORTALITY, PROLONGED_STAY, RISKS

GRACE_ICU_FILE, PLOS_FILE = MORTALITY.file, PROLONGED_STAY.file
RETIRED_STARTER = re.compile(r"starter-[0-9a-f]{8}")
"""The versions of the starter note model in release 0.1."""

log = logging.getLogger(__name__)


def load_assessor(folder: Path | None, notes: NoteScorer) -> Assessor:
    if folder and not any((folder / risk.file).is_file() for risk in RISKS):
        raise InputError(f"{folder} holds neither {' nor '.join(risk.file for risk in RISKS)}")
    models = {risk.key: risk.load(folder) for risk in RISKS}
    fitted_with = Assessor(models, notes).grace_icu.note_version
    if fitted_with and RETIRED_STARTER.fullmatch(fitted_with):
        # That starter kept close to the neutral score, so the calibration holds there.
        notes = NoNoteModel(
            "this hospital's calibration was made with the starter note model of release 0.1, so "
            "the note is held at 1.5: recalibrate with `icu-risk calibrate`"
        )
        log.warning("Scoring without a note model: %s", notes.reason)
    elif fitted_with not in (None, notes.version):
        raise InputError(
            f"{GRACE_ICU_FILE} in {folder} was fitted with the note model {fitted_with}, "
            f"but {notes.version} is set"
        )
    return Assessor(models, notes)
