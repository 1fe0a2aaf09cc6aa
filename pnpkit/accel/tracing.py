"""Find out whether a module computes skip * x + gain * chain(x), by watching every torch call it makes.

One call that is not understood, on anything derived from the input, and the module is declined. That
covers hooks, branches on values or shapes, and in-place edits.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..core.structure import Convolutional
from ..core.tensors import noise_like, norm
from .chain import ConvChain
from .layer import Activation, Layer


def recognise(module: nn.Module, call: Callable[[Tensor], Tensor], like: Tensor) -> Convolutional | None:
    """The structure of `call`, which runs `module` on float64 images such as `like`, or None."""
    watcher = _Watcher(x := noise_like(like, seed=0))
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            before = _state(module)
            with _HiddenCalls(watcher), watcher:
                output = call(x)
            value = watcher.values.get(id(output))
            if watcher.declined or value is None or not value.layers or len(value.layers[-1].weight) != x.shape[1]:
                return None
            found = Convolutional(ConvChain(value.layers), value.skip, value.gain)
            # Native code can read and edit a tensor unseen, so the reading must also reproduce the module.
            noise = noise_like(like, seed=1)
            probes = [0.5 + 1e-3 * noise, 0.5 + 0.2 * noise, 1e3 * noise]
            agrees = all(_reproduces(found, probe, call(probe.clone())) for probe in probes)
            return found if agrees and _state(module) == before else None
    except Exception:  # whatever the module raises, it can still be run as it is
        return None


def _reproduces(found: Convolutional, x: Tensor, expected: Tensor) -> bool:
    chain = found.gain * found.chain(x)
    return bool(norm(found.skip * x + chain - expected) <= 1e-9 * (norm(chain) + norm(expected)))


def _state(module: nn.Module) -> list[object]:
    """Everything that would make a second call differ from the first."""
    state: list[object] = [random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()]
    for part in module.modules():
        for name, value in {**vars(part), **part._parameters, **part._buffers}.items():
            if name not in ("_modules", "_parameters", "_buffers"):
                state.append((name, _fingerprint(value)))
    return state


def _fingerprint(value: object) -> object:
    return (value.sum().item(), (value * value).sum().item()) if isinstance(value, Tensor) else repr(value)


@dataclass(frozen=True)
class _Value:
    """skip * x + gain * layers(x)."""

    skip: float = 0.0
    gain: float = 0.0
    layers: tuple[Layer, ...] = ()

    def times(self, factor: float) -> "_Value":
        return replace(self, skip=self.skip * factor, gain=self.gain * factor)

    def plus(self, other: "_Value") -> "_Value":
        _require(not self.layers or not other.layers or self.layers == other.layers)
        return _Value(self.skip + other.skip, self.gain + other.gain, self.layers or other.layers)

    def edit_last(self, edit: Callable[[Layer], Layer]) -> "_Value":
        """Fold one more operation into the last layer, whose activation must still be free."""
        _require(self.skip == 0 and bool(self.layers) and self.layers[-1].activation == Activation())
        last = self.layers[-1]
        if self.gain != 1:
            last = Layer(self.gain * last.weight, None if last.bias is None else self.gain * last.bias)
        return _Value(0.0, 1.0, (*self.layers[:-1], edit(last)))


class _NotUnderstood(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _NotUnderstood


def _number(value: object) -> float:
    if isinstance(value, Tensor) and value.numel() == 1:
        return float(value)
    if isinstance(value, int | float):
        return value
    raise _NotUnderstood


def _pair(value: Any) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value) * (2 // len(value))


def _conv2d(
    input: _Value,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> _Value:
    _require(_pair(stride) == (1, 1) and groups == 1 and not (input.skip and input.layers))
    (down, across), (height, width) = _pair(dilation), weight.shape[2:]
    dense = weight.new_zeros(*weight.shape[:2], down * (height - 1) + 1, across * (width - 1) + 1)
    dense[:, :, ::down, ::across] = weight
    layer = Layer(dense * (input.gain if input.layers else input.skip), bias)
    _require(dense.shape[2] % 2 == dense.shape[3] % 2 == 1)
    _require(padding == "same" or _pair(padding) == layer.reach)
    return _Value(0.0, 1.0, (*input.layers, layer))


def _batch_norm(
    input: _Value,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> _Value:
    _require(not training)
    return input.edit_last(lambda layer: layer.then_batch_norm(running_mean, running_var, weight, bias, eps))


def _activate(value: _Value, name: Any, parameter: float = 0.0) -> _Value:
    _require(0 <= parameter <= 1)
    return value.edit_last(lambda layer: layer.then(Activation(name, parameter)))


def _multiply(a: Any, b: Any) -> _Value:
    return a.times(_number(b)) if isinstance(a, _Value) else b.times(_number(a))


def _dropout(input: _Value, p: float = 0.5, training: bool = True, inplace: bool = False) -> _Value:
    _require(not training)
    return input


_RULES: dict[str, Callable[..., _Value]] = {
    "conv2d": _conv2d,
    "batch_norm": _batch_norm,
    "relu": lambda x, inplace=False: _activate(x, "relu"),
    "leaky_relu": lambda x, negative_slope=0.01, inplace=False: _activate(x, "leaky_relu", negative_slope),
    "elu": lambda x, alpha=1.0, inplace=False: _activate(x, "elu", alpha),
    "tanh": lambda x: _activate(x, "tanh"),
    "sigmoid": lambda x: _activate(x, "sigmoid"),
    "add": lambda a, b, alpha=1: a.plus(b.times(alpha)),
    "sub": lambda a, b, alpha=1: a.plus(b.times(-alpha)),
    "mul": _multiply,
    "div": lambda a, b: a.times(1 / _number(b)),
    "neg": lambda x: x.times(-1),
    "clone": lambda x: x,
    "contiguous": lambda x: x,
    "dropout": _dropout,
    "dropout2d": _dropout,
}
_FUNCTIONS = {
    getattr(namespace, name + suffix): rule
    for name, rule in _RULES.items()
    for namespace in (torch, Tensor, nn.functional)
    for suffix in ("", "_")
    if hasattr(namespace, name + suffix)
}


class _Watcher(TorchFunctionMode):
    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self.values = {id(x): _Value(skip=1.0)}
        self.declined = self.in_call = False
        self._alive = [x]  # an id is only unique while its tensor lives

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.in_call = True
        try:
            return self._follow(func, args, kwargs or {})
        finally:
            self.in_call = False

    def _follow(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        touches_input = any(id(leaf) in self.values for leaf in tree_leaves((args, kwargs)))
        if touches_input and func is not Tensor.dim and not self.declined:
            try:
                symbols = [self.values.get(id(argument), argument) for argument in args]
                self.values[id(result)] = _FUNCTIONS[func](*symbols, **kwargs)
                self._alive.append(result)
            except (_NotUnderstood, KeyError, TypeError, AttributeError):
                self.declined = True  # remembered, in case the module catches what is raised
                raise _NotUnderstood from None
        return result


class _HiddenCalls(TorchDispatchMode):
    """TorchScript runs its operators without going through Python, where the watcher would miss them."""

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()
        self.watcher = watcher

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes longer than a reconstruction

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.watcher.declined |= not self.watcher.in_call
        return func(*args, **(kwargs or {}))
