"""Find out what a module computes, by watching every torch call that it makes.

One call that is not understood, on anything derived from the input, and the module is declined. That
covers branches on values, and whatever hooks do.
"""

import random
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .graph import Graph, Input, Node, Shape
from .operations import OPERATIONS, NotUnderstood, require

_RANK = (Tensor.dim, Tensor.ndimension, Tensor.ndim.__get__)  # type: ignore[attr-defined]
_SIZES = (Tensor.size, Tensor.shape.__get__)  # type: ignore[attr-defined]
_BLIND_TO_VALUES = (
    *(Tensor.dtype.__get__, Tensor.device.__get__),  # type: ignore[attr-defined]
    *(torch.zeros_like, torch.ones_like, torch.full_like, Tensor.new_zeros, Tensor.new_ones, Tensor.new_full),
)
_CONVERSIONS = (Tensor.contiguous, Tensor.to, Tensor.type_as)
"""Whether these copy depends on the layout, the type and the device of the input."""


def trace(module: nn.Module, call: Callable[[Tensor], Tensor], shape: Shape, may_read_size: bool) -> Graph | None:
    """The graph of `call`, which runs `module` on float64 images of this shape, or None.

    A module that never reads the size makes the same calls at every size.
    """
    noise = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    try:
        with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
            before, x = _state(module), noise[:1].clone()
            watcher = _Watcher(x, may_read_size)
            with _HiddenCalls(watcher), watcher:
                output = watcher.node_of(call(x))
            if watcher.declined or output is None or output.shape != tuple(shape):
                return None
            graph = Graph(watcher.input, output)
            # Native code can read and edit a tensor unseen, so the graph must also reproduce the module.
            probes = [0.5 + 1e-3 * noise[1:], 0.5 + 0.2 * noise, 1e3 * noise[1:]]
            agrees = all(reproduces(graph, probe, call(probe.clone()), 1e-9) for probe in probes)
            return graph if agrees and _state(module) == before else None
    except Exception:  # whatever the module raises, it can still be run as it is
        return None


def reproduces(graph: Graph, x: Tensor, output: Tensor, tolerance: float) -> bool:
    x, output = (value.to("cpu", torch.float64) for value in (x, output))
    return bool((graph(x) - output).norm() <= tolerance * (x.norm() + output.norm()))


def _state(module: nn.Module) -> list[object]:
    """Everything that would make a second call differ from the first."""
    generators = [random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()]
    return [generators, *(_fingerprint(vars(part)) for part in module.modules())]


def _fingerprint(value: object) -> object:
    if isinstance(value, Tensor):
        return value.sum().item(), (value * value).sum().item()
    if isinstance(value, Mapping):
        return [(key, _fingerprint(entry)) for key, entry in value.items()]
    return id(value) if isinstance(value, nn.Module) else repr(value)


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for entry in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(entry)


class _Watcher(TorchFunctionMode):
    def __init__(self, x: Tensor, may_read_size: bool) -> None:
        super().__init__()
        self.input, self.may_read_size = Input(tuple(x.shape[1:]), ()), may_read_size
        self.declined = self.in_call = False
        # Weak, or every activation would stay in memory. An id is only unique while its tensor lives.
        self._traced: dict[int, tuple[weakref.ref[Tensor], Node]] = {id(x): (weakref.ref(x), self.input)}
        self._perhaps_copied: set[Node] = set()

    def node_of(self, value: object) -> Node | None:
        reference, node = self._traced.get(id(value), (None, None))
        return node if reference and reference() is value else None

    def decline(self, *_: object) -> NoReturn:
        self.declined = True  # remembered, in case the module catches what is raised
        raise NotUnderstood

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.in_call, kwargs = True, kwargs or {}
        try:
            traced = [tensor for tensor in tensors_in((args, kwargs)) if self.node_of(tensor)]
            result = func(*args, **kwargs)
            if not traced or func in _RANK:
                return result
            try:
                return self._follow(func, args, kwargs, result, traced)
            except Exception:
                self.decline()
        finally:
            self.in_call = False

    def _follow(self, func: Any, args: Any, kwargs: Any, result: Any, traced: list[Tensor]) -> Any:
        if func in _SIZES or func in _BLIND_TO_VALUES:
            require(self.may_read_size and len(traced) == 1 and traced[0] is args[0])
            return self._guarded(result) if func in _SIZES else result
        if func in _CONVERSIONS and not self.node_of(args[0]):  # a constant takes the image's type or device
            return result
        found = OPERATIONS[func](*self._symbols(args), **{key: self._symbols(value) for key, value in kwargs.items()})
        for output, node in zip(tensors_in(result), found if isinstance(found, tuple) else [found], strict=True):
            require(output.shape == (1, *node.shape) and output.dtype == torch.float64)
            if func in _CONVERSIONS:
                self._perhaps_copied.add(node)
            elif any(output is tensor for tensor in tensors_in((args, kwargs))) and node is not self.node_of(output):
                require(self._is_alone(output))
            self._traced[id(output)] = (weakref.ref(output), node)
        return result

    def _symbols(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(self._symbols, value))
        return self.node_of(value) or value

    def _is_alone(self, edited: Tensor) -> bool:
        """Whether an edit in place changes no other tensor."""
        memory, others = edited.untyped_storage().data_ptr(), (reference() for reference, _ in self._traced.values())
        shared = any(t is not None and t is not edited and t.untyped_storage().data_ptr() == memory for t in others)
        return not shared and self.node_of(edited) not in (None, *self._perhaps_copied)

    def _guarded(self, size: Any) -> Any:
        """A size may say how far to pad or crop. Against a threshold it would choose between networks."""

        class Side(int):
            __lt__ = __le__ = __gt__ = __ge__ = self.decline

        return Side(size) if isinstance(size, int) else torch.Size(map(Side, size))


class _HiddenCalls(TorchDispatchMode):
    """TorchScript runs its operators without going through Python, where the watcher would miss them.

    torch has no public name for this class, so pyproject.toml bounds its version.
    """

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()
        self.watcher = watcher

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes longer than a reconstruction

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.watcher.declined |= not self.watcher.in_call
        return func(*args, **(kwargs or {}))
