"""The models to serve: a site's folder where it has one of its own, and ours otherwise."""

import logging
import re
from pathlib import Path

from msgspec.structs import replace

from scoring.assessment import NoteModelKind
from scoring.assessor import Assessor, NoteScorer
from scoring.errors import InputError
from scoring.grace.model import GraceModel
from scoring.notes.version import is_same_model
from scoring.risks import MORTALITY, RISKS

RETIRED_STARTER = re.compile(r"starter-[0-9a-f]{8}")
"""The versions of the starter note model in release 0.1."""

log = logging.getLogger(__name__)


def load_assessor(folder: Path | None, notes: NoteScorer) -> Assessor:
    if folder and not any((folder / risk.file).is_file() for risk in RISKS):
        raise InputError(f"{folder} holds neither {' nor '.join(risk.file for risk in RISKS)}")
    assessor = Assessor({risk.key: risk.load(folder) for risk in RISKS}, notes)
    fitted_with = assessor.grace_icu.note_version
    if fitted_with is None or fitted_with == notes.version:
        return assessor
    if notes.version == NoteModelKind.NONE and RETIRED_STARTER.fullmatch(fitted_with):
        return assessor  # that starter kept close to the neutral score, so the calibration holds
    mismatch = (
        f"{MORTALITY.file} in {folder} was fitted with the note model {fitted_with}, "
        f"but {notes.version} is set"
    )
    if not is_same_model(fitted_with, notes.version):
        raise InputError(mismatch)
    log.warning("Mortality is not calibrated until you run `icu-risk calibrate`: %s", mismatch)
    return assessor.with_models(grace_icu=_uncalibrated(assessor.grace_icu))


def _uncalibrated(model: GraceModel) -> GraceModel:
    links = tuple(replace(link, calibrated=False) for link in model.links)
    return replace(model, calibrated=False, links=links)
