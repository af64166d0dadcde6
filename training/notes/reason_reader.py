"""Fitting the starter's reader on synthetic, model-written text. It sees no patient's record."""

import random
import tomllib
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from scoring.notes.reader import Reader, terms
from scoring.notes.reasons import REASONS
from scoring.notes.sentence_encoder import SentenceEncoder
from training.stats.regression import Floats

TERM_C, MEANING_C = 10.0, 30.0
"""The inverse of each classifier's ridge penalty."""
PLAIN_REPEATS, ASIDE_VARIANTS = 4, 12
"""How often the written text counts for the words' classifier, and clauses for each aside."""
VARIANTS, ENCODED_VARIANTS = 16, 4
"""How many clauses are composed from each phrase, and how many of them the encoder reads."""


class Example(NamedTuple):
    text: str
    reasons: frozenset[str]


def written(name: str) -> list[Example]:
    """Return the `phrases` or the `sentences`."""
    return [
        Example(text.strip(), frozenset({key} - {"none"}))
        for key, texts in _table(name).items()
        for text in texts.replace("|", "\n").splitlines()
        if text.strip()
    ]


def fit_reader(
    encoder: SentenceEncoder, phrases: Sequence[Example], sentences: Sequence[Example]
) -> Reader:
    chance = random.Random(0)
    rounds = [list(_composed(phrases, chance)) for _ in range(VARIANTS)]
    plain = [*phrases, *sentences]
    # Only what was written is in the vocabulary, so that chance pairings are not learned.
    frames = [frame.replace("{}", " ") for kind in _table("frames").values() for frame in kind]
    vocabulary = sorted(set[str]().union(*map(terms, [*(e.text for e in plain), *frames])))

    counter = CountVectorizer(analyzer=terms, vocabulary=vocabulary, dtype=np.float32)
    asides = list(_set_aside(phrases, chance))
    by_term = _fit(counter.transform, [*plain * PLAIN_REPEATS, *chain(*rounds)], asides, TERM_C)
    by_meaning = _fit(
        encoder,
        [*plain, *chain(*rounds[:ENCODED_VARIANTS])],
        asides,
        MEANING_C,
    )
    return Reader(vocabulary, by_term, by_meaning)


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / f"data/{name}.toml").read_text(encoding="utf-8"))


def _composed(phrases: Sequence[Example], chance: random.Random) -> Iterator[Example]:
    """Put each phrase in a frame, half of the time beside another phrase."""
    frames = _table("frames")
    for text, reasons in phrases:
        if chance.random() < 0.5:
            other = chance.choice(phrases)
            text = chance.choice(frames["pair"]).format(text, other.text)
            reasons |= other.reasons
        yield Example(chance.choice(frames["single"]).format(text), reasons)


def _set_aside(phrases: Sequence[Example], chance: random.Random) -> Iterator[str]:
    short = [text for text, reasons in phrases if reasons and len(text.split()) <= 3]
    for frame in _table("frames")["aside"]:
        yield from map(frame.format, chance.sample(short, ASIDE_VARIANTS))


def _fit(
    features: Callable[[list[str]], Any],
    examples: Sequence[Example],
    asides: Sequence[str],
    inverse_penalty: float,
) -> NDArray[np.float32]:
    """Return a column of weights for each reason, and one for a reason being only an aside."""

    def column(inputs: Any, labels: Sequence[bool]) -> Floats:
        model = LogisticRegression(C=inverse_penalty, max_iter=500).fit(inputs, labels)
        return np.append(model.coef_, model.intercept_)

    inputs = features([*(example.text for example in examples), *asides])
    asserted = inputs[: len(examples)]
    columns = [column(asserted, [key in e.reasons for e in examples]) for key in REASONS]
    columns.append(column(inputs, [False] * len(examples) + [True] * len(asides)))
    return np.column_stack(columns).astype(np.float32)
