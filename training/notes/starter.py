"""Building the starter note model: a reader of reasons for admission, and each reason's weight."""

from pathlib import Path
from typing import Any

from scoring.assessment import NoteModelKind
from scoring.notes.folder import (
    ENCODER_FILES,
    READER_FILE,
    Manifest,
    Starter,
    digest,
    model_folder,
    write_manifest,
)
from scoring.notes.sentence_encoder import SentenceEncoder
from training.notes.reason_reader import fit_reader, written
from training.notes.reason_weights import fit_weights

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def train_starter(eicu: Path, out: Path) -> dict[str, Any]:
    """Write the model into a folder, and return its provenance."""
    fitted = fit_weights(eicu)
    encoder = model_folder(ENCODER, ENCODER_FILES)
    phrases, sentences = written("phrases"), written("sentences")
    reader = fit_reader(SentenceEncoder(encoder), phrases, sentences)
    provenance = {
        "command": "icu-risk train starter",
        "reader": {
            "model_written_phrases": len(phrases),
            "model_written_sentences": len(sentences),
        },
        "weights": {
            "source": "eICU",
            "apache_iva_r_squared": fitted.r_squared,
            "stays": fitted.stays,
        },
    }
    starter = Starter(
        encoder=ENCODER, encoder_digest=digest(encoder, ENCODER_FILES), weights=fitted.weights
    )
    write_manifest(out, Manifest(kind=NoteModelKind.STARTER, starter=starter), provenance)
    reader.save(out / READER_FILE)
    return provenance
