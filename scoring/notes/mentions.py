"""The reason for ICU admission: the first that the assessment names, or else the complaint.

The story of the illness can only supply a diagnosis that it states outright, where those two give
a symptom, a complication or nothing, or where it explains a complaint that has no assessment.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from scoring.chart import Note, Section
from scoring.notes.assertions import Clause, asserted_clauses
from scoring.notes.reasons import COMPLICATION, DIAGNOSIS, REASONS
from scoring.notes.sentences import sentences

SUMMARIES = (Section.ASSESSMENT, Section.CHIEF_COMPLAINT)
STORIES = (Section.PRESENT_ILLNESS, Section.COURSE)
SECTIONS = (*SUMMARIES, *STORIES)
LEADING_SENTENCES = 3
"""A list of problems runs from the main one to the chronic, so only its top is read."""
UNSURE, SURE = 0.3, 0.6
"""A mention does not count up to the first probability, and counts in full from the second."""

_ADMITTED = re.compile(r"\b(?:admitted|found to have|diagnosed)\b", re.IGNORECASE)
_JUST_OPERATED = re.compile(
    r"\b(?:pod|post-? ?op|pacu|theatre|operating|under(?:went|going)|performed|taken|went|emergen"
    r"|urgent|today|tonight|yesterday|now|this (?:morning|afternoon|evening)|arrive)"
    r"|(?:admitted|transferred).{0,40}\b(?:after|following|s/p|post)\b",
    re.IGNORECASE,
)
_NO_CARDIAC_ARREST = {
    r"(?<!cardio[- ])(?<!and )(?<!/)\b(?:resp\w*|pulmonary) arrest": "respiratory failure",
    r"\bsinus arrest": "sinus pauses with bradycardia",
    r"\b(?:peri|near|pre)[- ]?arrest": "hypotension",
}
"""The reader takes the word "arrest" for the heart's, so it is given these in other words."""

ClauseReader = Callable[[Sequence[str]], list[dict[str, float]]]
"""Each reason's probability, for each of some clauses."""


class Mention(NamedTuple):
    reason: str
    certainty: float
    clause: Clause
    section: Section

    @property
    def precedence(self) -> int:
        return REASONS[self.reason].precedence


def main_reason(note: Note, read: ClauseReader, weights: Mapping[str, float]) -> Mention | None:
    """`weights` say which of two reasons is the graver."""
    found = None
    for mention in _summarised(note, read):
        if found is None or _replaces(mention, found, weights):
            found = mention
    if found and found.precedence >= DIAGNOSIS and found.certainty == 1:
        if found.section is Section.ASSESSMENT:
            return found
        return next((m for m in _told(note, read) if _explains(m, found, weights)), found)
    for mention in _told(note, read):
        if found is None or _replaces(mention, found, weights):
            found = mention
    return found


def _replaces(mention: Mention, found: Mention, weights: Mapping[str, float]) -> bool:
    """A symptom gives way to any illness, but a complication only to a graver diagnosis."""
    if mention.certainty < 1:
        return False
    if mention.reason == found.reason or found.clause.background:
        return True
    if mention.reason == "cardiac-arrest" and mention.section in SUMMARIES:
        return True
    if REASONS[mention.reason].group == "surgery" or found.precedence >= DIAGNOSIS:
        return False
    if found.precedence < COMPLICATION:
        return mention.precedence >= COMPLICATION
    # An assessment's author knew the story, but a consultant writes only of the complication.
    overrules = found.section is Section.ASSESSMENT and mention.section is not Section.ASSESSMENT
    if overrules and not _ADMITTED.search(mention.clause.text):
        return False
    return mention.precedence >= DIAGNOSIS and weights[mention.reason] > weights[found.reason]


def _explains(mention: Mention, complaint: Mention, weights: Mapping[str, float]) -> bool:
    """A complaint of pneumonia is a diagnosis, but "admitted after an arrest" is the one."""
    return (
        mention.certainty == 1
        and mention.precedence > complaint.precedence
        and weights[mention.reason] > weights[complaint.reason]
        and REASONS[complaint.reason].group != "surgery"
        and bool(_ADMITTED.search(mention.clause.text))
    )


def _summarised(note: Note, read: ClauseReader) -> Iterator[Mention]:
    """Yield the reason in each leading sentence of the assessment, and then of the complaint."""
    for section in SUMMARIES:
        by_sentence = groupby(_clauses(note, section), lambda clause: clause.sentence)
        for _, clauses in islice(by_sentence, LEADING_SENTENCES):
            yield from _mentions(list(clauses), read, section)[:1]


def _told(note: Note, read: ClauseReader) -> Iterator[Mention]:
    """Yield only what the story affirms, since no list of cues holds every way to deny."""
    clauses = [clause for section in STORIES for clause in _clauses(note, section)]
    mentions = _mentions([clause for clause in clauses if clause.affirmed], read, STORIES[0])
    yield from (each for each in mentions if each.certainty == 1 or each.clause.background)


def _clauses(note: Note, section: Section) -> list[Clause]:
    return asserted_clauses(sentences(note.sections.get(section, "")))


def _mentions(clauses: Sequence[Clause], read: ClauseReader, section: Section) -> list[Mention]:
    """Return the reasons that the clauses name, the one that takes precedence first."""
    if not clauses:
        return []
    # An operation that is only named, as in "CAD s/p CABG", is nearly always an old one.
    written = {clause.sentence for clause in clauses}
    is_complaint = section is Section.CHIEF_COMPLAINT
    operated = written if is_complaint else set(filter(_JUST_OPERATED.search, written))
    read_as = zip(clauses, read([_reworded(clause.text) for clause in clauses]), strict=True)
    mentions = [
        Mention(key, _certainty(probability, clause), clause, section)
        for clause, reasons in read_as
        for key, probability in reasons.items()
        if probability > UNSURE and (REASONS[key].group != "surgery" or clause.sentence in operated)
    ]
    return sorted(mentions, key=lambda m: (m.clause.background, -m.precedence - 2 * m.certainty))


def _reworded(text: str) -> str:
    for wording, meaning in _NO_CARDIAC_ARREST.items():
        text = re.sub(wording, meaning, text, flags=re.IGNORECASE)
    return text


def _certainty(probability: float, clause: Clause) -> float:
    certainty = min((probability - UNSURE) / (SURE - UNSURE), 1)
    return certainty / 2 if clause.background else certainty
