"""From the reasons that a note's clauses mention to the one that brought the patient to ICU."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scoring.chart import Note, Section
from scoring.notes.assertions import Clause, asserted_clauses
from scoring.notes.cues import heading
from scoring.notes.reasons import REASONS
from scoring.notes.sentences import sentences


class Emphasis(NamedTuple):
    """How much a section's first reason counts, and the factor for each one after it."""

    first: float
    decay: float


SECTIONS = {
    Section.CHIEF_COMPLAINT: Emphasis(4, 0.6),
    Section.ASSESSMENT: Emphasis(6, 0.2),  # a problem list runs from the main one to the chronic
    Section.PRESENT_ILLNESS: Emphasis(1, 1),
}
NAMES_THE_ICU, BACKGROUND, PRECEDENCE = 3, 0.05, 3.5
"""Factors for a sentence about the move to ICU, for background, and for each step of precedence."""
DIAGNOSIS = 2
"""The least precedence of a diagnosis, as against a symptom or a syndrome."""
UNSURE, SURE = 0.2, 0.6
"""A mention does not count up to the first probability, and counts in full from the second."""

_ICU = re.compile(r"\b(?:[a-z]{0,2}icu|ccu|itu|(?:intensive|critical|coronary) care|intubat)", re.I)
_JUST_OPERATED = re.compile(
    r"\b(?:pod|post-? ?op|pacu|theatre|operating|under(?:went|going)|performed|taken|went|emergen"
    r"|urgent|today|tonight|yesterday|now|this (?:morning|afternoon|evening)|arrive)"
    r"|(?:admitted|transferred).{0,40}\b(?:after|following|s/p|post)\b",
    re.IGNORECASE,
)

ClauseReader = Callable[[Sequence[str]], list[dict[str, float]]]
"""Each reason's probability, for each of some clauses."""


class MainReason(NamedTuple):
    probabilities: dict[str, float]
    """That each reason is the main one, the likeliest first. What is left is that none is clear."""
    sentence: str
    """The one that speaks most for the likeliest."""


class _Mention(NamedTuple):
    vote: float
    certainty: float
    reason: str
    sentence: str


def main_reason(note: Note, read: ClauseReader) -> MainReason | None:
    """Let each mention vote, and share the probability by the squares of the votes."""
    votes: dict[str, float] = {}
    certainty: dict[str, float] = {}
    sentences: dict[str, str] = {}
    for mention in sorted(_mentions(note, read)):
        key = mention.reason
        votes[key] = votes.get(key, 0) / 2 + mention.vote  # each weaker repeat adds less
        certainty[key] = max(certainty.get(key, 0), mention.certainty)
        sentences[key] = mention.sentence
    total = sum(vote**2 for vote in votes.values())
    shares = {key: certainty[key] * vote**2 / total for key, vote in votes.items()}
    ranked = sorted(shares, key=lambda key: -shares[key])
    if not ranked or shares[ranked[0]] < UNSURE:
        return None
    return MainReason({key: shares[key] for key in ranked}, sentences[ranked[0]])


def _mentions(note: Note, read: ClauseReader) -> Iterator[_Mention]:
    clauses = [
        (section, clause)
        for section in SECTIONS
        for clause in asserted_clauses(sentences(note.sections.get(section, "")))
    ]
    if not clauses:
        return
    emphasis = {section: SECTIONS[section].first for section in SECTIONS}
    likely = [
        {key: probability for key, probability in reasons.items() if probability > UNSURE}
        for reasons in read([clause.text for _, clause in clauses])
    ]
    supported = _supported(clauses, likely, read)
    supported -= _overruled(clauses, likely, supported)
    for (section, clause), reasons in zip(clauses, likely, strict=True):
        # An operation that is only named, as in "CAD s/p CABG", is nearly always an old one.
        operated = section is Section.CHIEF_COMPLAINT or _JUST_OPERATED.search(clause.sentence)
        mentions = [
            _mention(clause, key, probability, emphasis[section])
            for key, probability in reasons.items()
            if key in supported and (operated or REASONS[key].group != "surgery")
        ]
        yield from mentions
        if mentions and not clause.background:
            emphasis[section] *= SECTIONS[section].decay


def _supported(
    clauses: Sequence[tuple[Section, Clause]],
    likely: Sequence[Mapping[str, float]],
    read: ClauseReader,
) -> set[str]:
    """Return the reasons that are the complaint, affirmed, a heading, or in two sentences.

    No list of cues holds every way to deny a thing, so one passing mention is not believed.
    """
    stated: set[str] = set()
    sentences, headed = defaultdict(set), defaultdict(set)
    for (section, clause), reasons in zip(clauses, likely, strict=True):
        opening = heading(clause.text)
        for key in reasons:
            sentences[key].add(clause.sentence)
            if section is Section.CHIEF_COMPLAINT or clause.affirmed or opening == clause.text:
                stated.add(key)
            elif opening:
                headed[opening].add(key)
    stated |= {key for key in sentences if len(sentences[key]) > 1}
    openings = [opening for opening, keys in headed.items() if keys - stated]
    for opening, named in zip(openings, read(openings) if openings else [], strict=True):
        if max(named.values()) > UNSURE:
            stated |= headed[opening]
    return stated


def _overruled(
    clauses: Sequence[tuple[Section, Clause]],
    likely: Sequence[Mapping[str, float]],
    supported: set[str],
) -> set[str]:
    """Return the reasons of the present illness alone, if a diagnosis leads the assessment.

    The assessment's author knew of them, and did not think that they were why the patient is here.
    """
    named: dict[Section, list[set[str]]] = {section: [] for section in SECTIONS}
    for (section, clause), reasons in zip(clauses, likely, strict=True):
        if reasons.keys() & supported and not clause.background:
            named[section].append(reasons.keys() & supported)
    leading = [REASONS[key] for keys in named[Section.ASSESSMENT][:1] for key in keys]
    if not any(r.precedence >= DIAGNOSIS and r.group != "surgery" for r in leading):
        return set()
    return supported.difference(*named[Section.ASSESSMENT], *named[Section.CHIEF_COMPLAINT])


def _mention(clause: Clause, key: str, probability: float, emphasis: float) -> _Mention:
    certainty = min((probability - UNSURE) / (SURE - UNSURE), 1)
    vote = probability * certainty * emphasis * PRECEDENCE ** REASONS[key].precedence
    if clause.background:
        return _Mention(vote * BACKGROUND, certainty / 2, key, clause.sentence)
    if _ICU.search(clause.sentence):
        vote *= NAMES_THE_ICU
    return _Mention(vote, certainty, key, clause.sentence)
