"""The starter's sentence encoder, a small BERT.

It is computed with numpy, because importing torch and transformers takes as long as reading a
hundred notes. Texts lie end to end, so no work goes on padding.
"""

import json
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from scoring.notes.tokens import Ids, TextTokenizer

Floats = NDArray[np.float32]

CLAUSE_TOKENS = 48
TEXTS_AT_ONCE, TOKENS_IN_CACHE = 32, 16
ERFC_SCALE = 0.3275911
ERFC_POLYNOMIAL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
"""Abramowitz and Stegun's formula 7.1.26, right to 1.5e-7. Numpy has no error function."""


class SentenceEncoder:
    """Gives a text as the mean of its tokens' states, at unit length."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._width, self._epsilon = config["hidden_size"], config["layer_norm_eps"]
        self._weights = {  # a short text is multiplied faster by a matrix kept in columns
            name: np.asfortranarray(weight) if name.startswith("encoder.") else weight
            for name, weight in load_file(folder / "model.safetensors").items()
        }
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer = TextTokenizer(tokenizer, CLAUSE_TOKENS)

    def __call__(self, texts: Sequence[str]) -> Floats:
        rows = list(map(self._tokenizer.ids, texts))
        sums = np.empty((len(rows), self._width), np.float32)
        for start in range(0, len(rows), TEXTS_AT_ONCE):
            batch = slice(start, start + TEXTS_AT_ONCE)
            sums[batch] = [states.sum(0) for states in self._states(rows[batch])]
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)
        return sums

    def _states(self, rows: Sequence[Ids]) -> list[Floats]:
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, rows), initial=0))]
        states = self._embed(rows)
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", states, spans)
            states = self._add_and_normalise(f"{layer}.attention.output", attended, states)
            widened = self._linear(f"{layer}.intermediate.dense", states)
            for block in np.array_split(widened, ceil(len(widened) / TOKENS_IN_CACHE)):
                block[:] = _gelu(block)
            states = self._add_and_normalise(f"{layer}.output", widened, states)
        return [states[span] for span in spans]

    def _embed(self, rows: Sequence[Ids]) -> Floats:
        words, positions, kinds = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        places = [place for row in rows for place in range(len(row))]
        summed = words[list(chain(*rows))] + positions[places] + kinds[0]
        return self._normalise("embeddings", summed)

    def _attend(self, name: str, states: Floats, spans: Sequence[slice]) -> Floats:
        query, key, value = (
            self._linear(f"{name}.{part}", states)
            .reshape(len(states), self._heads, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        query /= sqrt(self._width / self._heads)
        attended = np.empty_like(value)
        for span in spans:
            scores = query[:, span] @ key[:, span].mT
            shares = np.exp(scores - scores.max(2, keepdims=True))
            attended[:, span] = shares / shares.sum(2, keepdims=True) @ value[:, span]
        return attended.swapaxes(0, 1).reshape(states.shape)

    def _add_and_normalise(self, name: str, inputs: Floats, residual: Floats) -> Floats:
        return self._normalise(name, self._linear(f"{name}.dense", inputs) + residual)

    def _linear(self, name: str, inputs: Floats) -> Floats:
        outputs: Floats = inputs @ self._weights[f"{name}.weight"].T
        outputs += self._weights[f"{name}.bias"]
        return outputs

    def _normalise(self, name: str, states: Floats) -> Floats:
        states -= states.mean(1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(1, keepdims=True) + self._epsilon)
        states *= self._weights[f"{name}.LayerNorm.weight"]
        states += self._weights[f"{name}.LayerNorm.bias"]
        return states


def _gelu(values: Floats) -> Floats:
    """Return max(x, 0) - |x| erfc(|x| / √2) / 2, which is x times the normal distribution at x."""
    size = np.abs(values)
    step = 1 / (1 + ERFC_SCALE / sqrt(2) * size)
    tail = np.zeros_like(values)
    for coefficient in ERFC_POLYNOMIAL:
        tail += coefficient / 2
        tail *= step
    tail *= np.exp(-0.5 * np.square(size))
    tail *= size
    return np.maximum(values, 0) - tail
