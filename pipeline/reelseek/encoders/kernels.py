"""Compute a transformer's matrix products, each prepared once for the hardware at hand."""

import math
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

if TYPE_CHECKING:
    from reelseek.encoders.hardware import Hardware

Activation = Literal["none", "swish", "gelu"]

INT8_STEPS = 30.0  # per standard deviation: 8 bits then span 4.2 of them either way
INT8_ZERO = 128
LOW_ZERO = 10  # after an activation, which leaves little below zero
LEAST = {"swish": -0.279, "gelu": -0.17}
_ACTIVATIONS = {"none": lambda x: x, "swish": lambda x: F.silu(x, inplace=True), "gelu": F.gelu}


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor, hardware: "Hardware", activation: Activation = "none") -> None:
        self._hardware, self._activation = hardware, activation
        self._weight, self._bias = weight.to(hardware.dtype).contiguous(), bias.to(hardware.dtype)
        if hardware.onednn:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 512)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._hardware.dtype)
        if self._hardware.onednn:
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, self._activation, [], "none")
        return _ACTIVATIONS[self._activation](F.linear(x, self._weight, self._bias))

    def over(self, x: Tensor, thresholds: Tensor) -> Tensor:
        """Return a mask that is not zero where a result is above its column's threshold."""
        return self(x) > thresholds


class NormedLinear(Linear):
    """Applies layer normalisation with no scale or shift of its own, then the product."""

    def __call__(self, x: Tensor) -> Tensor:
        return super().__call__(F.layer_norm(x, x.shape[-1:]))


class Int8Linear:
    """Multiplies in 8 bits, with a step that fits each input's largest value. No channel may dwarf the others."""

    def __init__(self, weight: Tensor, bias: Tensor, hardware: "Hardware", activation: Activation = "none") -> None:
        assert hardware.int8_limit
        scales = weight.abs().amax(dim=1).clamp_min(1e-12) / hardware.int8_limit
        packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round_().to(torch.int8).contiguous(), None)
        zeros = torch.zeros(len(weight), dtype=torch.long)
        self._weights, self._bias = (packed, scales, zeros), bias
        self._output: tuple[object, ...] = (bias, 1.0, 0, hardware.dtype, activation, [], "none")

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(*_in_steps(x))

    def over(self, x: Tensor, thresholds: Tensor) -> Tensor:
        """Do as `Linear.over`. Results are rounded to bytes as they are made, in steps too fine to matter."""
        return self._product(*_in_steps(x), output=(self._bias - thresholds, 1e-7, 0, None, "none", [], "none"))

    def _product(self, steps: Tensor, step: float, zero: int = INT8_ZERO, output: tuple[object, ...] = ()) -> Tensor:
        """Round `steps` down, so callers add a half, and multiply. `output` replaces the bias and what follows it."""
        with np.errstate(invalid="ignore"):  # NumPy's cast is seven times as fast as torch's
            x = torch.from_numpy(steps.numpy().astype(np.uint8))
        return torch.ops.onednn.qlinear_pointwise(x, step, zero, *self._weights, *(output or self._output))


def _in_steps(x: Tensor) -> tuple[Tensor, float]:
    step = max(*(abs(float(end)) for end in x.aminmax()), 1e-12) / (INT8_ZERO - 1)
    return (x / step).add_(INT8_ZERO + 0.5), step


class NormedInt8Linear(Int8Linear):
    """Runs NormedLinear in 8 bits. Its input must be mixed (see `mix`), so that one step suits every channel."""

    def __init__(self, weight: Tensor, bias: Tensor, hardware: "Hardware", activation: Activation = "none") -> None:
        super().__init__(weight, bias, hardware, activation)
        self._steps, self._zero = (torch.full(weight.shape[1:], value) for value in (INT8_STEPS, INT8_ZERO + 0.5))

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(F.layer_norm(x, x.shape[-1:], self._steps, self._zero).clamp_(0, 255), 1 / INT8_STEPS)


class CentredInt8Linear(Int8Linear):
    """Multiplies an input less its `centre`, in 8 bits. Each channel is cut off at its `reach` from there."""

    def __init__(self, weight: Tensor, centre: Tensor, reach: Tensor, hardware: "Hardware") -> None:
        self._steps = INT8_ZERO / reach
        super().__init__(weight / self._steps, torch.zeros(len(weight)), hardware)
        self._zero = INT8_ZERO + 0.5 - centre * self._steps

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(torch.addcmul(self._zero, x, self._steps).clamp_(0, 255), 1.0)


class RowInt8Linear(Int8Linear):
    """Multiplies in 8 bits, with a step of its own for each token. With `least`, no input is below it."""

    def __init__(self, weight: Tensor, bias: Tensor, hardware: "Hardware", least: float | None = None) -> None:
        super().__init__(weight, torch.zeros_like(bias), hardware)
        self._shift, self._least, self._zero = bias, least, INT8_ZERO if least is None else LOW_ZERO

    def __call__(self, x: Tensor) -> Tensor:
        largest = (x.abs() if self._least is None else x).amax(dim=-1, keepdim=True)
        steps = largest.div_(255 - self._zero).clamp_min_(-(self._least or -1e-12) / self._zero)
        return torch.addcmul(self._shift, self._product((x / steps).add_(self._zero + 0.5), 1.0, self._zero), steps)


def gives_right_products(hardware: "Hardware") -> bool:
    """Try each use of torch's private operators that `hardware` implies, since any release may change or drop them."""
    numbers = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=numbers) for shape in ((4, 32), (16, 32), (16,)))
    kind, plain = Int8Linear if hardware.int8_limit else Linear, F.linear(x, weight, bias)
    activations: tuple[Activation, ...] = "none", "swish", "gelu"
    thresholds = torch.tensor([-100.0, 100.0]).repeat(8)
    try:
        return torch.equal(kind(weight, bias, hardware).over(x, thresholds) != 0, plain > thresholds) and all(
            torch.allclose(kind(weight, bias, hardware, name)(x), _ACTIVATIONS[name](plain.clone()), atol=0.5)
            for name in activations
        )
    except (AttributeError, RuntimeError, TypeError):
        return False


def attend(projected: Tensor) -> Tensor:
    """Apply attention to stacked queries, keys and values, each [sequences, heads, tokens, channels]."""
    if projected.is_cpu and projected.dtype == torch.bfloat16:
        query, key, value = projected.contiguous()  # two plain products beat the CPU's fused kernel about twofold
        return (query.mul_(query.shape[-1] ** -0.5) @ key.transpose(2, 3)).softmax(dim=-1) @ value
    query, key, value = projected
    return F.scaled_dot_product_attention(query, key, value)


def mix(x: Tensor) -> Tensor:
    """Turn the last dimension by a fixed rotation that spreads each channel over all the others.

    A few of CLIP's channels are far larger than the rest, which ruins 8-bit rounding; mixed, all look alike.
    The rotation keeps means and lengths, so it commutes with layer normalisation and can be folded into the
    weights on both sides of the residual stream. It needs no calibration data and costs nothing per picture.
    """
    width = x.shape[-1]
    return torch.fft.irfft(torch.fft.rfft(x).mul_(_phases(width)), n=width)


@cache
def _phases(width: int) -> Tensor:
    angles = torch.rand(width // 2 + 1, generator=torch.Generator().manual_seed(0)) * 2 * math.pi
    angles[0] = angles[-1] = 0
    return torch.polar(torch.ones_like(angles), angles)
