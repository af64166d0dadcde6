"""The words that change what a note asserts, compiled from `data/cues.toml`."""

import re
import tomllib
from enum import StrEnum, auto
from functools import cache
from importlib.resources import files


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


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use, which spares a command that meets no note."""
    for name, words in reversed(_TABLE["words"].items()):  # a later one may use an earlier
        pattern = pattern.replace(f"{{{name}}}", words)
    return re.compile(pattern, re.IGNORECASE)


_KINDS = "|".join(f"(?P<{kind}>{'|'.join(cues)})" for kind, cues in _TABLE["cues"].items())
_CUES = (
    rf"(?:(?<!\w)|(?=[,(]))(?:{_KINDS})(?!\w)"
    r"|(?P<comma>,)|(?P<semicolon>;)|(?P<opening>\()|(?P<closing>\))"
)
_AFFIRMS = (
    rf"\b(?:{'|'.join(_TABLE['statements']['affirming'] + _TABLE['cues']['presentation'])})(?!\w)"
)
_PRONOUNS = {
    "he": (r"\b(?:{man})\b", r"\b(?:she|her)\b"),
    "she": (r"\b(?:{woman})\b", r"\b(?:he|him|his)\b"),
}
"""The relatives that each can stand for, and the pronouns that cannot be theirs."""


def cues_in(text: str) -> list[re.Match[str]]:
    """Each match's `lastgroup` is its kind."""
    return [match for match in _compiled(_CUES).finditer(text) if match.lastgroup != "harmless"]


def affirms(text: str) -> bool:
    return bool(_compiled(_AFFIRMS).search(text))


def continues_about_another(before: str, sentence: str) -> bool:
    """Return whether a sentence opens with a pronoun for a relative in the one before it."""
    if (patterns := _PRONOUNS.get(sentence.partition(" ")[0].lower())) is None:
        return False
    relative, other_sex = map(_compiled, patterns)
    if not relative.search(before) or other_sex.search(sentence):
        return False
    if other_sex.search(before):  # "her husband" shows that "he" is not the patient
        return True
    is_topic = any(relative.search(cue) for cue in _found(Cue.UNRELATED, before))
    return is_topic and not _found(Cue.PRESENTATION, sentence)


def _found(kind: Cue, text: str) -> list[str]:
    return [match[0] for match in cues_in(text) if match.lastgroup == kind]
