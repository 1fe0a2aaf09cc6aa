"""The operations that are known to have a locally Lipschitz derivative, by their names in ATen.

Each is also made of polynomials, exp, log and analytic functions, so on bounded sets it is definable, as the
Kurdyka-Lojasiewicz inequality needs (Bolte, Daniilidis and Lewis 2007).
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .ranges import Kink, NotShown, Range


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]
    """By the names in the operation's schema, with its defaults."""
    result: Tensor
    traced: Callable[[Any], Range | None]
    """The range of an argument that depends on the image."""

    def __getitem__(self, name: str) -> Range:
        return self.range(self.arguments[name])

    def range(self, value: Any) -> Range:
        return self.traced(value) or Range.of(value)

    @property
    def first(self) -> Any:
        return next(iter(self.arguments.values()))

    @property
    def is_square(self) -> bool:
        if self.name == "pow":
            return isinstance(exponent := self.arguments["exponent"], int | float) and exponent >= 2
        other = self.arguments.get("other")
        return self.name == "mul" and isinstance(other, Tensor) and _place(other) == _place(self.first)


def _place(x: Tensor) -> tuple[Any, ...]:
    return x.data_ptr(), x.shape, x.stride(), x.dtype, x.is_conj()


def _names(text: str) -> set[str]:
    return set(text.split())


_COPIES = _names("clone _to_copy _unsafe_view flip roll rot90 repeat index index_select gather pixel_shuffle")
_COPIES |= _names("pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d")
_COPIES |= _names("replication_pad2d replication_pad3d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d")
_MEANS = _names("mean _adaptive_avg_pool2d upsample_bilinear2d upsample_trilinear3d")
_LINEAR = _names("_fft_r2c _fft_c2c _fft_c2r col2im cumsum upsample_bicubic2d complex conj_physical dot")
_MONOTONE = _names("exp expm1 tanh sigmoid atan erf sinh asinh")
_FLOORS = {"silu": -0.28, "gelu": -0.18, "mish": -0.31}
_KINKS = {
    **dict.fromkeys(("relu", "threshold"), "ReLU"),
    **dict.fromkeys(("leaky_relu", "_prelu_kernel"), "a leaky ReLU"),
    **dict.fromkeys(("max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d"), "max pooling"),
    **dict.fromkeys(("max", "amax", "maximum", "min", "amin", "minimum", "median", "sort"), "a maximum or minimum"),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max", "hardtanh", "hardswish", "hardsigmoid"), "clamping"),
    **{"abs": "abs", "linalg_vector_norm": "a norm", "softshrink": "soft thresholding"},
}


def kink(name: str) -> Kink:
    return Kink(f"it uses {name}, which has a kink, so the gradient can jump")


def range_of(call: Call) -> Range:
    """That of the call's result. It raises `NotShown` unless the call is smooth wherever its arguments can lie."""
    name, a = call.name, call.arguments
    tensors = [part for value in a.values() for part in (value if isinstance(value, list | tuple) else [value])]
    traced = [found for value in tensors if (found := call.traced(value))]
    if call.result.dtype not in (torch.float32, torch.float64, torch.complex64, torch.complex128):
        raise NotShown(f"it rounds the image or branches on it, in {name}")
    if name in _COPIES:
        return call.range(call.first)
    if (pending := next((found.kink for found in traced if found.kink), None)) and not call.is_square:
        raise kink(pending)
    if name == "copy":
        return call["src"]
    if name in _KINKS:
        return replace(_zero_at_its_kink(call), kink=_KINKS[name])
    if name in _LINEAR:
        return Range()
    if any(isinstance(value, Tensor) and value.is_complex() for value in [*tensors, call.result]):
        if name in _names("add sub rsub neg mul mm bmm sum mean cat stack") or (
            name == "div" and not call.traced(a["other"])
        ):
            return Range()
        raise NotShown(f"the trace does not know {name} of complex numbers")
    return _arithmetic(call) or _activation(call) or _layer(call) or _unknown(name)


def _unknown(name: str) -> Range:
    raise NotShown(f"the trace does not know the operation {name}")


def _zero_at_its_kink(call: Call) -> Range:
    """For the operations whose square is smooth."""
    a = call.arguments
    is_ramp = (
        call.name in ("clamp", "clamp_min") and type(a["min"]) in (int, float) and (a["min"], a.get("max")) == (0, None)
    )
    if call.name in ("abs", "relu") or is_ramp or (call.name == "linalg_vector_norm" and a["ord"] == 2):
        return Range(0.0, math.inf)
    raise kink(_KINKS[call.name])


def _arithmetic(call: Call) -> Range | None:
    a = call.arguments
    match call.name:
        case "add" | "sub":
            return call["self"] + call["other"] * Range.of(a["alpha"] * (1 if call.name == "add" else -1))
        case "rsub":
            return call["other"] + -call["self"] * call["alpha"]
        case "neg":
            return -call["self"]
        case "mul":
            return call["self"].power(2) if call.is_square else call["self"] * call["other"]
        case "div" if not a.get("rounding_mode"):
            return call["self"] * call["other"].reciprocal()
        case "reciprocal":
            return call["self"].reciprocal()
        case "pow" if isinstance(a["exponent"], int | float):
            return call["self"].power(a["exponent"])
        case "sqrt" | "rsqrt":
            return call["self"].power(0.5 if call.name == "sqrt" else -0.5)
        case "log" | "log1p":
            return (call["self"] + Range.of(call.name == "log1p")).positive("the logarithm").through(torch.log)
        case "hypot":
            return (call["self"].power(2) + call["other"].power(2)).power(0.5)
        case "sum":
            return call["self"] * Range.of(call.first.numel() / max(1, call.result.numel()))
        case "cat" | "stack":
            return functools.reduce(operator.or_, map(call.range, a["tensors"]))
        case "constant_pad_nd":
            return call["self"] | call["value"]
        case "var" | "mse_loss" | "huber_loss" | "smooth_l1_loss" if a.get("beta", 1) > 0:
            return Range(0.0, math.inf)
    return call["self"] if call.name in _MEANS else None


def _activation(call: Call) -> Range | None:
    name, a = call.name, call.arguments
    if name in _MONOTONE:
        return call["self"].through(getattr(torch, name))
    if name in _FLOORS:
        return Range(_FLOORS[name], max(0.0, call["self"].high))
    match name:
        case "softplus":
            # Beyond its threshold torch takes x itself, which from 20 on differs by less than float32 resolves.
            if a["beta"] <= 0 or a["threshold"] < 20:
                raise kink("softplus with a low threshold")
            return Range(0.0, math.inf)
        case "elu" | "celu":
            if a["alpha"] <= 0 or a.get("scale", 1) <= 0 or (name == "elu" and a["alpha"] * a["input_scale"] != 1):
                raise kink("SELU, or ELU with an alpha other than 1")
            return Range(-a["alpha"] * a.get("scale", 1), math.inf)
        case "cosh":
            return call["self"].magnitude().through(torch.cosh)
        case "sin" | "cos":
            return Range(-1.0, 1.0)
        case "_softmax":
            return Range(0.0, 1.0)
        case "log_sigmoid_forward" | "_log_softmax":
            return Range(-math.inf, 0.0)
        case "logsumexp":
            return Range(call["self"].low, math.inf)
        case "logaddexp":
            return Range(max(call["self"].low, call["other"].low), math.inf)
    return None


def _layer(call: Call) -> Range | None:
    a = call.arguments
    match call.name:
        case "convolution":
            return _weighted(call, a["input"], a["weight"]) + (Range.of(0) if a["bias"] is None else call["bias"])
        case "mm" | "bmm":
            return _weighted(call, a["self"], a["mat2"])
        case "addmm":
            return call["self"] * call["beta"] + _weighted(call, a["mat1"], a["mat2"]) * call["alpha"]
        case "avg_pool2d" | "avg_pool3d" | "im2col" if not a.get("divisor_override"):
            return call["self"] | Range.of(0)
        case "native_group_norm" | "native_layer_norm" | "native_batch_norm" | "cudnn_batch_norm":
            learns = a.get("training") and a.get("running_mean") is not None
            return Range() if a.get("eps", a.get("epsilon", 0)) > 0 and not learns else None
    return None


def _weighted(call: Call, first: Tensor, second: Tensor) -> Range:
    """Sums of products, each of which takes an entry of the smaller tensor at most once."""
    return call.range(first) * call.range(second) * Range(0.0, min(first.numel(), second.numel()))
