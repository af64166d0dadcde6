"""The words that change what a note asserts, compiled from `data/cues.toml`."""

import re
import tomllib
from enum import StrEnum, auto
from importlib.resources import files
from typing import NamedTuple


class Cue(StrEnum):
    START = auto()
    DENIED_BEFORE = auto()
    DENIED = auto()
    PAST = auto()
    DATED = auto()
    UNRELATED = auto()
    CONDITIONAL = auto()
    TURN = auto()
    PRESENTATION = auto()
    NEW_CLAUSE = auto()
    INTRODUCTION = auto()
    CONJUNCTION = auto()
    COMMA = auto()
    SEMICOLON = auto()
    OPENING = auto()
    CLOSING = auto()


_TABLE = tomllib.loads((files(__package__) / "data/cues.toml").read_text(encoding="utf-8"))


def _compiled(pattern: str) -> re.Pattern[str]:
    for name, words in reversed(_TABLE["words"].items()):  # a later one may use an earlier
        pattern = pattern.replace(f"{{{name}}}", words)
    return re.compile(pattern, re.IGNORECASE)


_KINDS = "|".join(f"(?P<{kind}>{'|'.join(cues)})" for kind, cues in _TABLE["cues"].items())
CUES = _compiled(
    rf"(?:(?<!\w)|(?=[,(]))(?:{_KINDS})(?!\w)"
    r"|(?P<comma>,)|(?P<semicolon>;)|(?P<opening>\()|(?P<closing>\))"
)
"""Each match's `lastgroup` is its kind."""

_AFFIRMS = _compiled(
    rf"\b(?:{'|'.join(_TABLE['statements']['affirming'] + _TABLE['cues']['presentation'])})(?!\w)"
)


class _Sex(NamedTuple):
    relative: re.Pattern[str]
    other_sex: re.Pattern[str]
    """A pronoun that cannot be this relative's."""


_PRONOUNS = {
    "he": _Sex(_compiled(r"\b(?:{man})\b"), _compiled(r"\b(?:she|her)\b")),
    "she": _Sex(_compiled(r"\b(?:{woman})\b"), _compiled(r"\b(?:he|him|his)\b")),
}


def affirms(text: str) -> bool:
    return bool(_AFFIRMS.search(text))


def continues_about_another(before: str, sentence: str) -> bool:
    """Return whether a sentence opens with a pronoun for a relative in the one before it."""
    sex = _PRONOUNS.get(sentence.partition(" ")[0].lower())
    if sex is None or not sex.relative.search(before) or sex.other_sex.search(sentence):
        return False
    if sex.other_sex.search(before):  # "her husband" shows that "he" is not the patient
        return True
    is_topic = any(sex.relative.search(cue) for cue in _found(Cue.UNRELATED, before))
    return is_topic and not _found(Cue.PRESENTATION, sentence)


def _found(kind: Cue, text: str) -> list[str]:
    return [match[0] for match in CUES.finditer(text) if match.lastgroup == kind]
