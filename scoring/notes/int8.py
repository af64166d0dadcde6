"""A linear layer in 8-bit integers: about twice as quick on an x86 processor, and approximate."""

import platform

import torch
from torch import Tensor

EXACT_COLUMNS = 16
"""A few features of a BERT-like model dwarf the rest, and would leave them no precision."""
TINY = 1e-12

_UNSCALED = (1.0, 0)
_PLAIN_FLOATS = (torch.float32, "none", (), "")


def int8_is_quicker(device: torch.device) -> bool:
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and x86 and hasattr(torch.ops.onednn, "qlinear_pointwise")


class Int8Linear:
    """Its first call is exact, and shows it where each feature's values lie.

    After that, each token's range is cut into 255 steps. Its lowest value, and the largest
    features, are multiplied in floats.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._uncalibrated: Tensor | None = weight
        self._bias = bias

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._uncalibrated is not None:
            return self._calibrate(inputs, self._uncalibrated)
        centred = inputs - self._centre
        largest = centred[:, self._columns]
        lowest = centred.index_fill_(1, self._columns, 0).amin(1, keepdim=True)
        step = (centred.amax(1, keepdim=True) - lowest) / 255 + TINY
        integers = centred.sub_(lowest - step / 2).div_(step).to(torch.uint8)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, *_UNSCALED, *self._integer_weight, None, *_UNSCALED, *_PLAIN_FLOATS
        )
        torch.addcmul(self._bias, outputs, step, out=outputs)
        return outputs.addmm_(torch.cat([largest, lowest], 1), self._float_weight)

    def _calibrate(self, inputs: Tensor, weight: Tensor) -> Tensor:
        outputs = inputs @ weight.T + self._bias
        self._centre = inputs.mean(0)
        self._bias = self._bias + weight @ self._centre
        self._columns = (inputs - self._centre).abs().amax(0).topk(EXACT_COLUMNS).indices
        rest = weight.index_fill(1, self._columns, 0)
        steps = _steps(rest)
        integers = (rest / steps[:, None]).round()
        packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self._integer_weight = packed, steps, torch.zeros(len(steps), dtype=torch.long)
        self._float_weight = torch.vstack([weight[:, self._columns].T, integers.sum(1) * steps])
        self._uncalibrated = None
        return outputs


def _steps(weight: Tensor) -> Tensor:
    """For each row, the finest step at which no two neighbours can add up to more than 127.

    Without VNNI, a processor adds neighbouring products in 16 bits, and more would overflow.
    """
    even, odd = weight[:, 0::2], weight[:, 1::2]
    return torch.stack([even, odd, even + odd]).abs().amax((0, 2)) / 127 + TINY
