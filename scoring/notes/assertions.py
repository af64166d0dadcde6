"""What a note asserts of this patient now: not what is denied, past, a relative's or hypothetical.

As in the ConText algorithm (Harkema et al. 2009), a cue reaches forward or back through its
sentence until another ends it. The cues are in `data/cues.toml`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from scoring.notes.cues import Cue, affirms, continues_about_another, cues_in
from scoring.notes.sentences import BULLET

CLAUSE_WORDS = 16


class Clause(NamedTuple):
    text: str
    sentence: str
    """As written."""
    background: bool
    """It is chronic, or only introduces the patient, as in "a man with COPD presents with ..."."""
    affirmed: bool
    """Its words say that this is so, as "admitted with" and "CT shows" do."""


_ENDED_BY = {
    Cue.DENIED_BEFORE: {Cue.SEMICOLON, Cue.TURN, Cue.PRESENTATION, Cue.NEW_CLAUSE, Cue.COMMA},
    Cue.DENIED: {Cue.SEMICOLON, Cue.TURN, Cue.PRESENTATION, Cue.NEW_CLAUSE},
    Cue.DATED: {Cue.SEMICOLON, Cue.TURN, Cue.PRESENTATION},
    Cue.PAST: {Cue.SEMICOLON, Cue.TURN, Cue.PRESENTATION},
    Cue.UNRELATED: {Cue.SEMICOLON, Cue.TURN},
    Cue.CONDITIONAL: {Cue.SEMICOLON},
}
"""The cues that set aside what follows them, and those that end their reach."""
_REACH_BACK = {Cue.DENIED_BEFORE, Cue.DATED, Cue.CONDITIONAL}
_NAMES_SOMETHING = re.compile(
    r"\b(?!(?:an?|the|s?he|it|they|his|her|this|that|these|those|which|who|patient|pt|is|are|was"
    r"|were|be|been|has|have|had|in|on|at|of|for|to|with|all|both|any|also|about|around|back|later"
    r"|since|then|yet|once|\w+ly|evidence|signs?|one|two|three|four|five|six|ten|several|few|many"
    r"|some|admitted)\b)[a-z]{2}",
    re.IGNORECASE,
)
_CAUSE = re.compile(r"(?<!sepsis)(?<!shock) (?=(?:2/2|due to|secondary to|c/b) )", re.IGNORECASE)
"""An illness and its cause are read apart, or one can hide the other. Sepsis keeps its source."""
_CHRONIC = re.compile(r"[\d. ]*+chronic (?!.*(?:acute|exacerb|decomp|subdural))", re.IGNORECASE)
_PLURAL = re.compile(r"\b(?:were|are|have|all|both)\b", re.IGNORECASE)
_PRONOUN = re.compile(r"(?:this|that|it|these|they|both|all)\b", re.IGNORECASE)


@dataclass
class _Phrase:
    """A cue, and the words from it to the next."""

    cue: Cue
    cue_text: str
    words: str
    aside: bool = False
    background: bool = False

    @property
    def names_something(self) -> bool:
        return bool(_NAMES_SOMETHING.search(self.words))


def asserted_clauses(
    sentences: Sequence[str], about: re.Pattern[str] | None = None
) -> list[Clause]:
    """Return the clauses that are left once the rest has been set aside.

    With `about`, only the sentences that it matches are read, and those that can bear on them.
    """
    read: list[tuple[str, list[_Phrase]]] = []
    previous: list[_Phrase] = []
    before, list_is_aside = "", False
    for sentence in sentences:
        in_aside_list = list_is_aside and BULLET.match(sentence)
        phrases = []
        if not about or about.search(sentence) or _bears_on_others(sentence, previous):
            phrases = _phrases(" ".join(sentence.split()))
            _set_aside(phrases, previous)
            _mark_background(phrases)
        if phrases and not in_aside_list and not continues_about_another(before, sentence):
            read.append((sentence, phrases))
        if not in_aside_list:
            list_is_aside = sentence.endswith(":") and phrases[-1].aside
        before, previous = sentence, phrases
    return [clause for sentence, phrases in read for clause in _clauses(sentence, phrases)]


def _bears_on_others(sentence: str, previous: list[_Phrase]) -> bool:
    return sentence.endswith(":") or bool(previous and _PRONOUN.match(sentence))


def _phrases(sentence: str) -> list[_Phrase]:
    cues = cues_in(sentence)
    first, *ends = [*(match.start() for match in cues), len(sentence)]
    return [_Phrase(Cue.START, "", sentence[:first])] + [
        _Phrase(Cue(str(match.lastgroup)), match[0], sentence[match.end() : end])
        for match, end in zip(cues, ends, strict=True)
    ]


def _set_aside(phrases: list[_Phrase], previous_sentence: list[_Phrase]) -> None:
    ended_by: set[Cue] | None = None
    outside_brackets = ended_by
    named = False
    for place, phrase in enumerate(phrases):
        if phrase.cue is Cue.OPENING:
            outside_brackets = ended_by
        elif phrase.cue is Cue.CLOSING:
            ended_by, outside_brackets = outside_brackets, outside_brackets
        elif ended_by is not None and named and phrase.cue in ended_by:
            ended_by = None
        elif phrase.cue in _ENDED_BY:
            reach, named = _ENDED_BY[phrase.cue], False
            if phrase.cue in _REACH_BACK and ended_by is None:
                named = _reach_back(phrases, place)
                if not named and _PRONOUN.match(phrases[0].words):  # "This was ruled out."
                    _reach_back([*previous_sentence, phrase], len(previous_sentence))
                elif not named and phrase.cue is Cue.DATED:  # "In 2015 he was admitted with ..."
                    reach = _ENDED_BY[Cue.UNRELATED]
            if phrase.words.startswith(":"):  # a list follows
                reach = reach - {Cue.SEMICOLON}
            ended_by = reach if ended_by is None else reach & ended_by
        phrase.aside = ended_by is not None
        named = named or phrase.names_something


def _reach_back(phrases: list[_Phrase], place: int) -> bool:
    """Set aside what the cue at `place` is said of, and return whether it names anything."""
    cue = phrases[place]
    dated, named = cue.cue is Cue.DATED, False
    in_list = cue.cue is Cue.CONDITIONAL or bool(_PLURAL.search(cue.cue_text))
    for at in reversed(range(place)):
        phrase = phrases[at]
        if phrase.aside:
            return named
        phrase.aside = True
        named = named or phrase.names_something
        if phrase.cue is Cue.SEMICOLON and dated:
            break
        if not named or (dated and phrase.cue is Cue.OPENING):  # "stroke (left MCA, 2016)"
            in_list = in_list or (dated and phrase.cue_text == ",")
            continue
        after_presentation = phrases[at - 1].cue is Cue.PRESENTATION
        if phrase.cue is Cue.CONJUNCTION and (dated or not after_presentation):
            in_list = True
        elif phrase.cue is not Cue.CLOSING and (
            phrase.cue is not Cue.COMMA or not in_list or after_presentation
        ):
            break
    return named


def _mark_background(phrases: list[_Phrase]) -> None:
    cues = [phrase.cue for phrase in phrases]
    if Cue.PRESENTATION in cues and Cue.INTRODUCTION in cues[: cues.index(Cue.PRESENTATION)]:
        for phrase in phrases[: cues.index(Cue.PRESENTATION)]:
            phrase.background = True


def _clauses(sentence: str, phrases: list[_Phrase]) -> Iterator[Clause]:
    for (aside, background), run in groupby(phrases, lambda p: (p.aside, p.background)):
        if not aside:
            parts = (part for text in _joined(list(run)) for part in _CAUSE.split(text))
            texts = [part.strip(" ,;:.(-#*•") for part in parts]
            affirmed = affirms(" ".join(texts))
            for text in filter(_NAMES_SOMETHING.search, texts):
                yield Clause(text, sentence, background or bool(_CHRONIC.match(text)), affirmed)


def _joined(phrases: list[_Phrase]) -> Iterator[str]:
    """Join neighbouring phrases up to `CLAUSE_WORDS`, and cut one that is half as long again."""
    text = ""
    for phrase in phrases:
        more = phrase.cue_text + phrase.words
        if phrase.cue is Cue.SEMICOLON or len((text + more).split()) > CLAUSE_WORDS:
            yield text
            text = ""
        text += more
        if len(words := text.split()) > 1.5 * CLAUSE_WORDS:
            starts = range(0, len(words), CLAUSE_WORDS)
            yield from (" ".join(words[start : start + CLAUSE_WORDS]) for start in starts)
            text = ""
    yield text
