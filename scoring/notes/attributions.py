"""SHAP values for a note's words, toward death or survival.

They are Owen values over a hierarchy of phrases, as from the Partition explainer that the shap
library uses for text. That library is not imported: it would bring pandas and numba into the
service, and its first use takes seconds, for which hooks' notes would wait.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress, count
from typing import ClassVar, NamedTuple

from msgspec import Struct

from scoring.chart import Note, Section
from scoring.notes.model import ClassifierModel, refuse_too_long
from scoring.notes.text import PAPER_SECTIONS, Word, chunk_words

SPLITS_PER_CHUNK = 100
SPLITS_PER_NOTE = 400
"""Each split costs two passes of the model. A longer note is shaded in longer phrases."""

Game = Callable[[Sequence[frozenset[int]]], list[float]]
"""The outcome with each of some sets of words present."""


class AttributedWord(Struct, frozen=True, array_like=True):
    text: str
    value: float
    """Its share of the model's probability: positive toward death, negative toward survival."""
    space: str
    """The white space that follows it."""


class AttributedSection(Struct, frozen=True):
    section: Section
    words: tuple[AttributedWord, ...]


class WordAttributions(Struct, frozen=True):
    """`probability` is `baseline`, that of the headings alone, plus every word's value."""

    stored_as: ClassVar[str] = "Shading"

    sections: tuple[AttributedSection, ...]
    baseline: float
    probability: float


def attribute_words(model: ClassifierModel, note: Note) -> WordAttributions:
    refuse_too_long(note)
    chunks = chunk_words(note)
    values: dict[tuple[Section, int | None], float] = defaultdict(float)
    baseline = 0.0
    # The note's probability is the mean over its chunks, so its words' values are too.
    for chunk in chunks:
        words = [word for word in chunk if word.place is not None]
        splits = min(SPLITS_PER_CHUNK, SPLITS_PER_NOTE // len(chunks))
        empty, shares = owen_values(_deletion_game(model, chunk), _breaks(words), splits)
        baseline += empty / len(chunks)
        for word, share in zip(words, shares, strict=True):
            values[word.section, word.place] += share / len(chunks)

    def shaded(section: Section) -> AttributedSection:
        written = enumerate(re.findall(r"(\S+)(\s*)", note.sections[section]))
        words = (AttributedWord(text, values[section, n], space) for n, (text, space) in written)
        return AttributedSection(section, tuple(words))

    sections = tuple(shaded(section) for section in PAPER_SECTIONS if section in note.sections)
    return WordAttributions(sections, baseline, baseline + sum(values.values()))


def _deletion_game(model: ClassifierModel, chunk: list[Word]) -> Game:
    players = count()
    numbers = [None if word.place is None else next(players) for word in chunk]
    texts = [word.text for word in chunk]

    def play(coalitions: Sequence[frozenset[int]]) -> list[float]:
        kept = ((n is None or n in present for n in numbers) for present in coalitions)
        return model.probabilities([" ".join(compress(texts, mask)) for mask in kept])

    return play


def _breaks(words: list[Word]) -> list[int]:
    """How firmly each word is parted from the one before: by a section, a sentence or a comma."""

    def firmness(before: Word, word: Word) -> int:
        if before.section is not word.section:
            return 4
        return 2 if before.text[-1] in ".;!?" else int(before.text[-1] == ",")

    return [firmness(words[n - 1], word) for n, word in enumerate(words)]


class _Phrase(NamedTuple):
    """Some neighbouring words, and the outcome without and with them beside `context`."""

    words: range
    context: frozenset[int]
    without: float
    within: float
    weight: float

    @property
    def value(self) -> float:
        return self.weight * (self.within - self.without)


def owen_values(game: Game, breaks: Sequence[int], splits: int) -> tuple[float, list[float]]:
    """The outcome with no words, and each word's share of the rest.

    The phrase that matters most is split in two, and each half valued with and without the other,
    `splits` times. The words of a phrase that was never split share its value.
    """
    words = range(len(breaks))
    empty, full = game([frozenset(), frozenset(words)])
    whole = _Phrase(words, frozenset(), empty, full, 1.0)
    order = count()
    queue = [(0.0, next(order), whole)]
    shares = [0.0 for _ in words]
    while queue:
        *_, phrase = heapq.heappop(queue)
        if splits and len(phrase.words) > 1:
            splits -= 1
            for part in _split(game, phrase, breaks):
                heapq.heappush(queue, (-abs(part.value), next(order), part))
        else:
            for word in phrase.words:
                shares[word] += phrase.value / len(phrase.words)
    return empty, shares


def _split(game: Game, phrase: _Phrase, breaks: Sequence[int]) -> list[_Phrase]:
    start, stop = phrase.words.start, phrase.words.stop
    middle = (start + stop) / 2
    cut = max(phrase.words[1:], key=lambda n: breaks[n] - 6 * abs(n - middle) / (stop - start))
    left, right = range(start, cut), range(cut, stop)
    beside_left, beside_right = phrase.context.union(left), phrase.context.union(right)
    with_left, with_right = game([beside_left, beside_right])
    weight = phrase.weight / 2
    return [
        _Phrase(left, phrase.context, phrase.without, with_left, weight),
        _Phrase(left, beside_right, with_right, phrase.within, weight),
        _Phrase(right, phrase.context, phrase.without, with_right, weight),
        _Phrase(right, beside_left, with_left, phrase.within, weight),
    ]
