"""The closed vocabulary in `data/phrases/`, and how a text is split into its terms.

In a phrase there, `a|b` is either word, `a?` may be left out, and `a_b` is two words as one
alternative. `#` is any number (one to a phrase), `*` a word that is not listed, `,` any
punctuation that ends a clause, and `^` and `$` are the start and the end of the text.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from typing import TypeAlias

from msgspec import Struct, convert

Phrases: TypeAlias = dict[tuple[str, ...], str]
"""The meaning of each run of words."""
UNKNOWN = "?"
"""The meaning of a word that is in no phrase."""

_LONGEST_NAME = 2000
_CLAUSE_END = re.compile(r"[,;()\[\]\n–—]|\.(?!\d)|(?<=\s)-(?!>)|-(?=\s)")
# Signs such as "<" and "?" change what is said, so they are words. So is a leading minus.
_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|-+>|[^\w\s/\\:=+&'’\"%°@#|-]")


class Question(Struct, frozen=True, forbid_unknown_fields=True):
    terms: list[str]
    """The groups of terms that it is read with. A later group's phrase replaces an earlier's."""
    rules: dict[str, str] = {}
    """Findings, and the answer that they give. The first rule whose findings are all there wins."""


class _File(Struct, forbid_unknown_fields=True):
    terms: dict[str, dict[str, list[str]]]
    questions: dict[str, Question] = {}


class Vocabulary:
    def __init__(self, *groups: Phrases) -> None:
        self._meanings = {phrase: meaning for group in groups for phrase, meaning in group.items()}
        self._words = {word for phrase in self._meanings for word in phrase}
        self._longest = max(map(len, self._meanings))

    def meanings(self, text: str) -> Iterator[str]:
        """Yield the meaning of each term, taking the longest phrase at each point."""
        words = ["^", *split(text), "$"]
        words = [word if word in self._words or word[0].isdecimal() else "*" for word in words]
        while words:
            length, meaning = self._first_term(words)
            yield meaning
            del words[:length]

    def _first_term(self, words: list[str]) -> tuple[int, str]:
        masked = words[: self._longest]
        number = next((word for word in masked if word[0].isdecimal()), "")
        if number:
            masked[masked.index(number)] = "#"
        for length in range(len(masked), 0, -1):
            if meaning := self._meanings.get(tuple(words[:length])):
                return length, meaning
            if meaning := self._meanings.get(tuple(masked[:length])):
                return length, meaning.replace("#", number)
        return 1, UNKNOWN


def split(text: str) -> list[str]:
    """Return the words, without case or accents. Letters and digits part, as in `BiPAP12/8`."""
    text = unicodedata.normalize("NFKD", text.strip().casefold().replace("→", "->"))
    text = "".join(letter for letter in text if not unicodedata.combining(letter))
    text = re.sub(r"^-(?=\d)", "−", re.sub(r"(?<=\d)\.0+(?!\d)", "", text))
    text = re.sub(r"(?<=\d)-(?=\d)", " to ", text)  # "3-4" is a range, and "3/4" a score
    text = re.sub(r"(?<=\d)\s?(v?(?:n?t|ett?))m(?=\d)", r" \1 m", text)  # E1VTM1
    words = _WORD.findall(_CLAUSE_END.sub(" , ", text))
    return ["->" if word.endswith("->") else word for word in words]


def alternatives(pattern: str) -> Iterator[list[str]]:
    """Yield each way to write out a pattern's `|` and `?`."""
    choices = [
        [*part.removesuffix("?").split("|"), *[""] * part.endswith("?")] for part in pattern.split()
    ]
    return ([word for word in choice if word] for choice in product(*choices))


def phrases(terms: Mapping[str, Iterable[str]]) -> Phrases:
    """Write out the patterns that are listed for each meaning."""
    return {
        tuple(re.findall(r"\d+|[a-z]+|->|[^\s_]", " ".join(words))): meaning
        for meaning, patterns in terms.items()
        for pattern in patterns
        for words in alternatives(pattern)
    }


@cache
def vocabulary(*groups: str) -> Vocabulary:
    return Vocabulary(*map(_group, groups))


@lru_cache(maxsize=4096)
def mentions(group: str, text: str) -> bool:
    """Return whether a text holds any term of the group, whatever else it holds."""
    return any(meaning != UNKNOWN for meaning in vocabulary(group).meanings(text[:_LONGEST_NAME]))


@cache
def questions() -> dict[str, Question]:
    return {name: question for file in _files() for name, question in file.questions.items()}


@cache
def _group(name: str) -> Phrases:
    [terms] = (file.terms[name] for file in _files() if name in file.terms)
    return phrases(terms)


@cache
def _files() -> list[_File]:
    folder = files(__package__) / "data" / "phrases"
    texts = (file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith(".toml"))
    return [convert(tomllib.loads(text), _File) for text in texts]
