"""The probability that a clause gives each reason for admission. It may give several.

The log-odds of two linear classifiers are averaged. One reads the words, so it knows shorthand; the
other reads a frozen sentence encoder, so it knows other ways to say a thing.
"""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from scoring.notes.reasons import REASONS
from scoring.notes.sentence_encoder import Floats, SentenceEncoder

ENCODED_WORDS = 160
"""The encoder takes the likeliest clauses up to this length, so a long note costs no more."""
AFFIX = 5


def terms(text: str) -> set[str]:
    """Return the words, their pairs, and the two ends of long ones, such as `-ctomy`."""
    words = re.findall(r"[a-z][a-z0-9]*", re.sub("ae|oe", "e", text.lower()))
    long = [word for word in words if len(word) >= AFFIX]
    return {
        *words,
        *map(" ".join, pairwise(words)),
        *(f"{word[:AFFIX]}-" for word in long),
        *(f"-{word[-AFFIX:]}" for word in long),
    }


class Reader:
    """Each matrix has a column for each reason, and a last row of intercepts.

    Its last column finds clauses that deny a reason, or the like, in words that are no known cue.
    """

    def __init__(self, vocabulary: Sequence[str], by_term: Floats, by_meaning: Floats) -> None:
        self._rows = {term: row for row, term in enumerate(vocabulary)}
        self._by_term, self._by_meaning = (
            _as_stored(matrix).astype(np.float32) for matrix in (by_term, by_meaning)
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "np") as file:
            vocabulary = json.loads(file.metadata()["vocabulary"])
            return cls(vocabulary, file.get_tensor("by_term"), file.get_tensor("by_meaning"))

    def save(self, path: Path) -> None:
        matrices = {
            "by_term": _as_stored(self._by_term),
            "by_meaning": _as_stored(self._by_meaning),
        }
        path.write_bytes(save(matrices, {"vocabulary": json.dumps(list(self._rows))}))

    def read(self, encoder: SentenceEncoder, clauses: Sequence[str]) -> list[dict[str, float]]:
        """Return each clause's probability of each reason."""
        by_term = np.stack([self._term_logits(clause) for clause in clauses])
        likeliest = np.argsort(-by_term[:, :-1].max(1), stable=True)
        words = np.array([len(clause.split()) for clause in clauses])
        encoded = likeliest[words[likeliest].cumsum(0) <= ENCODED_WORDS].tolist()
        meanings = encoder([clauses[n] for n in encoded])
        by_meaning = np.full_like(by_term, -np.inf)
        by_meaning[encoded] = meanings @ self._by_meaning[:-1] + self._by_meaning[-1]
        both = 1 / (1 + np.exp(-(by_term + by_meaning) / 2))
        asserted = both[:, :-1] * (1 - both[:, -1:]) ** 2
        return [dict(zip(REASONS, row, strict=True)) for row in asserted.tolist()]

    def _term_logits(self, clause: str) -> Floats:
        rows = sorted(self._rows[term] for term in terms(clause) if term in self._rows)
        logits: Floats = self._by_term[[*rows, -1]].sum(0)
        return logits


def _as_stored(matrix: Floats) -> NDArray[np.float16]:
    return np.ascontiguousarray(matrix, np.float16)
