"""The torch functions that the tracer understands. Each is given nodes for traced tensors, and gives a node.

Any exception declines the module, so a function here takes only the arguments whose meaning it models.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .graph import Concatenation, Conv, Entrywise, Fixed, Node, Resampling, Selection, combination, terms
from .layer import Activation, batch_norm_map, then_affine


class NotUnderstood(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise NotUnderstood


def _exact(value: Any) -> Any:
    """A private copy of a constant."""
    require(not isinstance(value, Node))
    if isinstance(value, Tensor):
        require(not value.is_complex())
        return value.detach().to("cpu", torch.float64, copy=True)
    return None if value is None else torch.tensor(value, dtype=torch.float64)


def _pair(value: Any) -> Any:
    return tuple(value) * (2 // len(value)) if isinstance(value, Sequence) else (value, value)


def _unscaled(node: Node) -> tuple[float, Node]:
    return terms(node)[0] if len(terms(node)) == 1 else (1.0, node)


def _written_out(weight: Tensor, dilation: Any, groups: int) -> Tensor:
    (down, across), (height, width) = _pair(dilation), weight.shape[2:]
    dense = weight.new_zeros(len(weight), groups * weight.shape[1], down * (height - 1) + 1, across * (width - 1) + 1)
    for group, (rows, block) in enumerate(zip(dense.chunk(groups), weight.chunk(groups), strict=True)):
        rows.chunk(groups, 1)[group][:, :, ::down, ::across] = block
    return dense


def _conv2d(
    input: Node, weight: Tensor, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Node:
    (gain, source), stride, circular = _unscaled(input), _pair(stride), False
    weight = gain * _written_out(_exact(weight), dilation, groups)
    taps = weight.shape[2:]
    if padding == "same":
        margins: Any = ((taps[1] - 1) // 2, taps[1] // 2, (taps[0] - 1) // 2, taps[0] // 2)
    else:
        down, across = _pair(0 if padding == "valid" else padding)
        margins = (across, across, down, down)
    padded = (source.shape[1] + sum(margins[2:]), source.shape[2] + sum(margins[:2]))
    size = tuple((side - count) // step + 1 for side, count, step in zip(padded, taps, stride, strict=True))
    if isinstance(source, Resampling) and source.padding and not any(margins):
        mode, unpadded = source.padding[0], source.sources[0]
        circular = mode == "circular" and unpadded.shape[1:] == (size[0] * stride[0], size[1] * stride[1])
        if circular or mode == "constant":
            margins, source = source.padding[1], unpadded
    return Conv((len(weight), *size), (source,), weight, _exact(bias), margins, stride, False, circular, groups > 1)


def _conv_transpose2d(
    input: Node,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Node:
    (gain, source), stride = _unscaled(input), _pair(stride)
    weight = gain * _written_out(_exact(weight), dilation, groups).transpose(0, 1)
    (top, left), (below, beside), (height, width) = _pair(padding), _pair(output_padding), weight.shape[2:]
    cut = (left, left - beside, top, top - below)
    rows = (source.shape[1] - 1) * stride[0] + height - sum(cut[2:])
    shape = (len(weight), rows, (source.shape[2] - 1) * stride[1] + width - sum(cut[:2]))
    if stride != (1, 1):
        return Conv(shape, (source,), weight, _exact(bias), cut, stride, transposed=True)
    margins = (width - 1 - cut[0], width - 1 - cut[1], height - 1 - cut[2], height - 1 - cut[3])
    return Conv(shape, (source,), weight.flip(2, 3), _exact(bias), margins, sparse=groups > 1)


def _affine(node: Node, scale: Tensor, shift: Tensor) -> Conv:
    """scale * x + shift in each channel, as part of the convolution before it if there is one."""
    (gain, source), channels = _unscaled(node), node.shape[0]
    if not isinstance(source, Conv):
        source = Conv(node.shape, (source,), torch.eye(channels).double()[..., None, None], None, (0,) * 4, sparse=True)
    weight, bias = then_affine(source.weight, source.bias, gain * scale.expand(channels), shift.expand(channels))
    return replace(source, weight=weight, bias=bias)


def _by_channel(value: Tensor) -> Tensor | None:
    """The entries of a constant that broadcasts to one number for each channel."""
    return value.flatten() if value.numel() == 1 or (value.ndim > 2 and value.numel() == value.shape[-3]) else None


def _batch_norm(
    input: Node,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Node:
    require(not training)
    mean, variance, weight, bias = map(_exact, (running_mean, running_var, weight, bias))
    return _affine(input, *batch_norm_map(mean, variance, weight, bias, eps))


def _entrywise(node: Node, function: Callable[[Tensor], Tensor], slopes: Any = 0.0) -> Node:
    require(_exact(slopes).min() >= 0 and _exact(slopes).max() <= 1)
    gain, source = _unscaled(node)
    if gain != 1 and isinstance(source, Conv):
        node = _affine(node, _exact(1), _exact(0))
    return Entrywise(node.shape, (node,), function)


def _clamp(input: Node, min: Any = None, max: Any = None) -> Node:
    return _entrywise(input, partial(torch.clamp, min=_exact(min), max=_exact(max)))


def _add(a: Any, b: Any, gains: tuple[float, float]) -> Node:
    if isinstance(a, Node) and isinstance(b, Node):
        return combination(zip(gains, (a, b), strict=True))
    if isinstance(b, Node):
        return _add(b, a, (gains[1], gains[0]))
    value = gains[1] * _exact(b)
    if isinstance(_unscaled(a)[1], Conv) and (shift := _by_channel(value)) is not None:
        return _affine(a, _exact(gains[0]), shift)
    return combination([(gains[0], a), (1.0, Fixed(a.shape, (), value))])


def _multiply(a: Any, b: Any) -> Node:
    node, factor = (a, _exact(b)) if isinstance(a, Node) else (b, _exact(a))
    require(factor.isfinite().all())
    if factor.numel() == 1:
        return combination([(float(factor), node)])
    scale = _by_channel(factor)
    assert scale is not None
    return _affine(node, scale, _exact(0))


def _cat(tensors: Sequence[Any], dim: int = 0, *, axis: int | None = None) -> Node:
    require((dim if axis is None else axis) in (1, -3))
    parts = [t if isinstance(t, Node) else Fixed(tuple(t.shape[1:]), (), _exact(t)) for t in tensors]
    return Concatenation((sum(part.shape[0] for part in parts), *parts[0].shape[1:]), tuple(parts))


def _separable(node: Node, along: Callable[[Tensor, int], Tensor], at_any_size: bool = False) -> Resampling:
    """`along(x, axis)` does to the rows of x what the operation does along that axis. The identity gives its matrix."""
    rows, columns = (along(torch.eye(node.shape[1 + axis]).double()[None, None], axis)[0, 0] for axis in (0, 1))
    return Resampling((node.shape[0], len(rows), len(columns)), (node,), rows, columns, at_any_size)


def _avg_pool2d(
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: None = None,
) -> Node:
    require(divisor_override is None)
    size, step, margin = _pair(kernel_size), _pair(stride or kernel_size), _pair(padding)

    def along(x: Tensor, axis: int) -> Tensor:
        options = (size[axis], 1), (step[axis], 1), (margin[axis], 0), ceil_mode, count_include_pad
        return functional.avg_pool2d(x, *options)

    return _separable(input, along, at_any_size=count_include_pad and not ceil_mode)


def _adaptive_avg_pool2d(input: Node, output_size: Any) -> Node:
    return _separable(input, lambda x, axis: functional.adaptive_avg_pool2d(x, (_pair(output_size)[axis], None)))


def _interpolate(
    input: Node, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Node:
    def along(x: Tensor, axis: int) -> Tensor:
        if size is not None:
            return functional.interpolate(x, (_pair(size)[axis], x.shape[3]), None, mode, **options)
        return functional.interpolate(x, None, (float(_pair(scale_factor)[axis]), 1.0), mode, **options)

    repeats = mode == "nearest" and size is None and all(factor % 1 == 0 for factor in _pair(scale_factor))
    return _separable(input, along, at_any_size=repeats)


def _pad(input: Node, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Node:
    require(not value and len(pad) in (2, 4))
    margins: Any = (*map(int, pad), 0, 0)[:4]
    ends = margins[2:], margins[:2]
    node = _separable(input, lambda x, axis: functional.pad(x, (0, 0, *ends[axis]), mode), mode == "constant")
    return replace(node, padding=(mode, margins)) if min(margins) >= 0 else node


def _selection(node: Node, function: Callable[[Tensor], Tensor], uses: int = 1) -> Node:
    return Selection(tuple(function(torch.zeros(1, *node.shape)).shape[1:]), (node,), function, uses)


def _rearranged(node: Node, dims: Any, function: Callable[[Tensor], Tensor]) -> Node:
    require(all(dim % 4 for dim in (dims if isinstance(dims, Sequence) else [dims])))  # never across the batch
    return _selection(node, function)


def _getitem(input: Node, index: Any) -> Node:
    index = index if isinstance(index, tuple) else (index,)
    require(all(part is ... or isinstance(part, slice) for part in index) and index[0] in (..., slice(None)))
    require(index[0] is not ... or len(index) < 5)
    return _selection(input, lambda x: x[index])


def _pieces(name: str, input: Node, sizes: Any, dim: int = 0) -> tuple[Node, ...]:
    """For `chunk` and `split`."""

    def piece(index: int, x: Tensor) -> Tensor:
        return getattr(x, name)(sizes, dim)[index]

    count = len(getattr(torch.zeros(1, *input.shape), name)(sizes, dim))
    return tuple(_rearranged(input, dim, partial(piece, index)) for index in range(count))


def _over_channels(input: Node, dim: Any, keepdim: bool, gain: float) -> Node:
    require(keepdim and dim in (1, -3, (1,), (-3,)))
    return _conv2d(input, torch.full((1, input.shape[0], 1, 1), gain, dtype=torch.float64))


def _max_pool2d(
    input: Node,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Node:
    require(_pair(dilation) == (1, 1) and not return_indices)
    size, step = _pair(kernel_size), _pair(stride or kernel_size)
    uses = math.prod(-(-side // every) for side, every in zip(size, step, strict=True))
    return _selection(input, lambda x: functional.max_pool2d(x, size, step, padding, 1, ceil_mode), uses)


def _dropout(input: Node, p: float = 0.5, training: bool = True, inplace: bool = False) -> Node:
    require(not training)
    return input


def _leaky_relu(input: Node, negative_slope: float = 0.01, inplace: bool = False) -> Node:
    return _entrywise(input, Activation("leaky_relu", negative_slope), negative_slope)


_BY_NAME: dict[str, Callable[..., Node | tuple[Node, ...]]] = {
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "batch_norm": _batch_norm,
    "relu": lambda input, inplace=False: _entrywise(input, Activation("relu")),
    "leaky_relu": _leaky_relu,
    "elu": lambda input, alpha=1.0, inplace=False: _entrywise(input, Activation("elu", alpha), alpha),
    "tanh": lambda input: _entrywise(input, Activation("tanh")),
    "sigmoid": lambda input: _entrywise(input, Activation("sigmoid")),
    "prelu": lambda input, weight: _entrywise(input, partial(functional.prelu, weight=_exact(weight)), weight),
    "softshrink": lambda input, lambd=0.5: _entrywise(input, partial(functional.softshrink, lambd=lambd)),
    "hardtanh": lambda input, min_val=-1.0, max_val=1.0, inplace=False: _clamp(input, min_val, max_val),
    "relu6": lambda input, inplace=False: _clamp(input, 0, 6),
    "clamp": _clamp,
    "clamp_min": lambda input, min: _clamp(input, min),
    "clamp_max": lambda input, max: _clamp(input, None, max),
    "add": lambda input, other, alpha=1: _add(input, other, (1.0, float(alpha))),
    "sub": lambda input, other, alpha=1: _add(input, other, (1.0, -float(alpha))),
    "__rsub__": lambda a, b: _add(a, b, (-1.0, 1.0)),
    "lerp": lambda input, end, weight: _add(input, end, (1 - float(weight), float(weight))),
    "mul": _multiply,
    "div": lambda a, b: _multiply(a, 1 / _exact(b)),
    "neg": lambda input: _multiply(input, -1),
    "cat": _cat,
    "chunk": lambda input, chunks, dim=0: _pieces("chunk", input, chunks, dim),
    "split": partial(_pieces, "split"),
    "sum": lambda input, dim, keepdim=False: _over_channels(input, dim, keepdim, 1.0),
    "mean": lambda input, dim, keepdim=False: _over_channels(input, dim, keepdim, 1 / input.shape[0]),
    "avg_pool2d": _avg_pool2d,
    "adaptive_avg_pool2d": _adaptive_avg_pool2d,
    "max_pool2d": _max_pool2d,
    "interpolate": _interpolate,
    "pad": _pad,
    "pixel_shuffle": lambda input, factor: _selection(input, lambda x: torch.pixel_shuffle(x, factor)),
    "pixel_unshuffle": lambda input, factor: _selection(input, lambda x: torch.pixel_unshuffle(x, factor)),
    "flip": lambda input, dims: _rearranged(input, dims, lambda x: x.flip(dims)),
    "roll": lambda input, shifts, dims: _rearranged(input, dims, lambda x: x.roll(shifts, dims)),
    "__getitem__": _getitem,
    "clone": lambda input: input,
    "contiguous": lambda input, memory_format=None: input,
    "to": lambda input, *_, **__: input,  # the tracer declines any result that is not float64
    "type_as": lambda input, other: input,
    "dropout": _dropout,
    "dropout2d": _dropout,
}
_SYNONYMS = {"concat": "cat", "concatenate": "cat", "clip": "clamp", "subtract": "sub", "multiply": "mul"}
_BY_NAME |= {name: _BY_NAME[usual] for name, usual in _SYNONYMS.items()}
OPERATIONS = {
    getattr(namespace, name + suffix): operation
    for name, operation in _BY_NAME.items()
    for namespace in (torch, Tensor, functional)
    for suffix in ("", "_")
    if hasattr(namespace, name + suffix)
}
