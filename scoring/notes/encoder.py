"""A BERT-style encoder for scoring only. It takes one chunk at a time, with no padding."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from msgspec import Struct
from torch import Tensor
from torch.nn import functional

from scoring.notes.tokens import Ids

Weights = Mapping[str, Tensor]
Linear = Callable[[Tensor], Tensor]


class Shape(Struct, frozen=True):
    """Named as in a model's config.json."""

    num_attention_heads: int
    layer_norm_eps: float


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def linear(weight: Tensor, bias: Tensor) -> Linear:
    by_columns = weight.T.contiguous().T  # a processor multiplies this layout 3 % faster
    return partial(functional.linear, weight=by_columns, bias=bias)


def weight_and_bias(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _layer_norm(weights: Weights, name: str, shape: Shape) -> Linear:
    weight, bias = weight_and_bias(weights, f"{name}.LayerNorm")
    return lambda states: functional.layer_norm(
        states, weight.shape, weight, bias, shape.layer_norm_eps
    )


class Embeddings:
    def __init__(self, weights: Weights, shape: Shape, first_position: int = 0) -> None:
        self._words = weights["embeddings.word_embeddings.weight"]
        self._kind = weights["embeddings.token_type_embeddings.weight"][0]
        self._positions = weights["embeddings.position_embeddings.weight"][first_position:]
        self._norm = _layer_norm(weights, "embeddings", shape)

    def __call__(self, ids: Ids) -> Tensor:
        return self._norm(self._words[list(ids)] + self._positions[: len(ids)] + self._kind)


class Layer:
    def __init__(self, weights: Weights, number: int, shape: Shape) -> None:
        def part(name: str) -> tuple[Tensor, Tensor]:
            return weight_and_bias(weights, f"encoder.layer.{number}.{name}")

        self._heads = shape.num_attention_heads
        projections = [part(f"attention.self.{name}") for name in ("query", "key", "value")]
        self._project = linear(*map(torch.cat, zip(*projections, strict=True)))
        self._merge = linear(*part("attention.output.dense"))
        self._widen = linear(*part("intermediate.dense"))
        self._narrow = linear(*part("output.dense"))
        self._merged_norm = _layer_norm(weights, f"encoder.layer.{number}.attention.output", shape)
        self._final_norm = _layer_norm(weights, f"encoder.layer.{number}.output", shape)

    def attend(self, states: Tensor, mask: Tensor) -> Tensor:
        """Self-attention. `mask` is added to the scores."""
        length = len(states)
        projected = self._project(states).view(1, length, 3, self._heads, -1)
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(
            query, key, value, mask[:length, :length].contiguous()
        )
        return heads[0].transpose(0, 1).flatten(1)

    def feed_forward(self, states: Tensor, attended: Tensor) -> Tensor:
        states = self._merged_norm(self._merge(attended).add_(states))
        return self._final_norm(self._narrow(functional.gelu(self._widen(states))).add_(states))
