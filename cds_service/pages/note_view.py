"""The note as a page shows it. A classifier's words are shaded by SHAP.

SHAP is slow, so it runs when no hook is waiting, and its result is kept.
"""

from collections.abc import Sequence
from itertools import groupby
from math import ceil, copysign
from typing import NamedTuple

from cds_service.service import Service
from scoring.assessment import Assessment, GraceScore, NoteModelKind
from scoring.chart import Chart, Section
from scoring.grace.wording import note_has_weight
from scoring.notes.attributions import AttributedWord, WordAttributions
from scoring.notes.model import ClassifierModel

SHADES = 3
FAINTEST = 0.15
"""Of the strongest word's value. Shading every word would say nothing."""


class Phrase(NamedTuple):
    text: str
    space: str
    level: int
    """From -SHADES, strongly toward survival, to SHADES, strongly toward death."""


class NoteView(NamedTuple):
    sections: dict[Section, list[Phrase]]
    sources: tuple[str, ...]
    shaded: bool
    waiting: bool


def note_view(
    service: Service, assessment: Assessment, chart: Chart, start: bool
) -> NoteView | None:
    """With `start`, shading that is not there yet is asked for."""
    note, score, version = chart.note, assessment.grace_icu, assessment.models["note"]
    if note is None:
        return None
    if version.startswith(NoteModelKind.STARTER) and note.about_icu.sections:
        note = note.about_icu
    plain = {
        section: [Phrase(note.sections[section], "", 0)]
        for section in Section
        if section in note.sections
    }
    if not (isinstance(score, GraceScore) and _note_counts(score)):
        return NoteView(plain, note.sources, shaded=False, waiting=False)
    with service.store.read() as tx:
        shading = tx.notes.get(note, version, WordAttributions)
    if shading:
        return NoteView(plain | phrases(shading), note.sources, shaded=True, waiting=False)
    model = service.note_model
    if not isinstance(model, ClassifierModel) or model.version != version:
        return NoteView(plain, note.sources, shaded=False, waiting=False)
    if start and service.note_scores:
        service.note_scores.request_attributions(note)
    return NoteView(plain, note.sources, shaded=False, waiting=True)


def _note_counts(score: GraceScore) -> bool:
    return score.note.probability is not None and note_has_weight(score)


def phrases(shading: WordAttributions) -> dict[Section, list[Phrase]]:
    strongest = max((abs(w.value) for part in shading.sections for w in part.words), default=0)

    def level(word: AttributedWord) -> int:
        share = abs(word.value) / strongest if strongest else 0
        return int(copysign(ceil(SHADES * share), word.value)) if share >= FAINTEST else 0

    return {
        part.section: [_phrase(list(words), depth) for depth, words in groupby(part.words, level)]
        for part in shading.sections
    }


def _phrase(words: Sequence[AttributedWord], level: int) -> Phrase:
    text = "".join(word.text + word.space for word in words)
    return Phrase(text.rstrip(), words[-1].space, level)
