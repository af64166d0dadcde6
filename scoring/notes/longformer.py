"""A Longformer classifier, computed without its sliding windows.

On a chunk of 512 tokens or fewer, its attention is ordinary attention under a band mask, and the
first token attends to all through projections of its own. That needs no padding. Only the first
token reaches the head, so the last layer is computed for it alone.
"""

from math import inf, sqrt
from typing import Any

import torch
from torch import Tensor

from scoring.notes.encoder import (
    Embeddings,
    Layer,
    Shape,
    Weights,
    linear,
    weight_and_bias,
)
from scoring.notes.text import CHUNK_TOKENS
from scoring.notes.tokens import Ids


class DenseLongformer:
    def __init__(self, weights: Weights, config: Any) -> None:
        body = {name.removeprefix("longformer."): value for name, value in weights.items()}
        shape = Shape(config.num_attention_heads, config.layer_norm_eps)
        device = weights["classifier.dense.weight"].device
        *inner, last = range(config.num_hidden_layers)
        self._embeddings = Embeddings(body, shape, first_position=config.pad_token_id + 1)
        self._inner = [
            (
                Layer(body, number, shape),
                _FirstTokenAttention(body, number, shape),
                _band(config.attention_window[number]).to(device),
            )
            for number in inner
        ]
        self._last = Layer(body, last, shape), _FirstTokenAttention(body, last, shape)
        self._dense = linear(*weight_and_bias(weights, "classifier.dense"))
        self._logits = linear(*weight_and_bias(weights, "classifier.out_proj"))

    @torch.inference_mode()
    def __call__(self, ids: Ids) -> float:
        """Return a chunk's log-odds of death."""
        states = self._embeddings(ids)
        for layer, first_token, band in self._inner:
            attended = layer.attend(states, band)
            attended[0] = first_token(states)
            states = layer.feed_forward(states, attended)
        layer, first_token = self._last
        summary = layer.feed_forward(states[0], first_token(states))
        survival, death = self._logits(self._dense(summary).tanh())
        return float(death - survival)


def _band(window: int) -> Tensor:
    """Each token sees the first, and those within half a window of itself."""
    position = torch.arange(CHUNK_TOKENS)
    seen = ((position[:, None] - position).abs() <= window // 2) | (position == 0)
    return torch.where(seen, 0.0, -inf)


class _FirstTokenAttention:
    """With one query, its key and value projections need not be applied to every token.

    The query is carried back through the key weights, and the value weights are applied to the
    weighted mean. The key bias shifts all scores alike, so the softmax ignores it.
    """

    def __init__(self, weights: Weights, number: int, shape: Shape) -> None:
        query, (key, _), (value, self._value_bias) = (
            weight_and_bias(weights, f"encoder.layer.{number}.attention.self.{name}_global")
            for name in ("query", "key", "value")
        )
        self._query = linear(*query)
        self._key, self._value = (
            weight.view(shape.num_attention_heads, -1, len(weight)) for weight in (key, value)
        )

    def __call__(self, states: Tensor) -> Tensor:
        heads, size, _ = self._key.shape
        query = self._query(states[0]).view(heads, 1, size) / sqrt(size)
        carried = (query @ self._key).squeeze(1)
        means = (carried @ states.T).softmax(1) @ states
        return (means.unsqueeze(1) @ self._value.mT).flatten() + self._value_bias
