"""Watching every operation that a function applies to an image.

The function may not look at the image's values, so it applies the same operations to every image of that shape. Torch
differentiates each of them itself, so its gradient is the true one.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ...accel.tracing import tensors_in
from ...core.energy import differentiating
from .operations import Call, kink, range_of
from .ranges import NotShown, Range

_BLIND_TO_VALUES = ("zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full")
_BLIND_TO_VALUES += ("new_empty", "new_empty_strided")  # type: ignore[assignment]
_ESCAPES = {"numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage", "register_hook"}
_ESCAPES |= {"__repr__", "__format__", "__reduce_ex__", "__set__", "grad_fn"}
_UNTRACKED = "part of it is detached from the gradient, or has a gradient of its own"


def smooth_range(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Range, list[object]]:
    """Where function(x) can lie, and the operations that it took. Unless it is smooth, this raises."""
    with differentiating(x.detach()) as point:
        image = point.clone()
        watcher = _Operations(image)
        with watcher, _Escapes(watcher):
            output = function(image)
    if watcher.failure:
        raise watcher.failure
    if (found := watcher.traced(output)) is None or not output.requires_grad or _has_own_gradient(output):
        raise NotShown(_UNTRACKED)
    if found.kink:
        raise kink(found.kink)
    if not output.isfinite().all():
        raise NotShown("it is NaN or infinite")
    return found, watcher.operations


def _has_own_gradient(output: Tensor) -> bool:
    nodes, seen = [output.grad_fn], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
    return any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in seen)


class _Operations(TorchDispatchMode):
    """Ranges belong to memory and not to tensors, so that views and edits in place need no rules of their own."""

    def __init__(self, image: Tensor) -> None:
        super().__init__()
        self.failure: NotShown | None = None
        self.operations: list[object] = []
        self._ranges: weakref.WeakKeyDictionary[object, Range] = weakref.WeakKeyDictionary()
        self._ranges[image.untyped_storage()] = Range()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler

    def traced(self, value: object) -> Range | None:
        is_dense = isinstance(value, Tensor) and value.layout == torch.strided
        return self._ranges.get(value.untyped_storage()) if is_dense else None  # type: ignore[attr-defined]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.failure is None:
            try:
                with torch._C.DisableTorchFunction():
                    self._follow(func, args, kwargs or {}, result)
            except NotShown as failure:  # kept, and not raised, in case the function would catch it
                self.failure = failure
        return result

    def _follow(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        name, traced = func.overloadpacket.__name__, [t for t in tensors_in((args, kwargs)) if self.traced(t)]
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise NotShown("it draws random numbers")
        if not traced or name == "detach" or name in _BLIND_TO_VALUES:  # autograd detaches what it saves
            return
        self.operations.append(func)
        if (output := next(tensors_in(result), None)) is None:
            raise NotShown("it reads the image's values, and so may branch on them")
        if func.namespace != "aten" or name == "_neg_view" or (func.is_view and func._overloadname == "dtype"):
            raise NotShown(f"the trace does not know the operation {name}")
        if not (torch.is_grad_enabled() and all(tensor.requires_grad for tensor in traced)):
            raise NotShown(_UNTRACKED)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return
        schema = func._schema.arguments
        named = {part.name: part.default_value for part in schema} | dict(zip((p.name for p in schema), args)) | kwargs  # noqa: B905
        found = range_of(Call(name.removesuffix("_"), named, output, self.traced))
        is_part = output.numel() * output.element_size() < output.untyped_storage().nbytes()
        if func._schema.is_mutable and is_part:
            found |= self.traced(output) or Range()
        for tensor in tensors_in(result):
            self._ranges[tensor.untyped_storage()] = found if tensor is output else Range()


class _Escapes(TorchFunctionMode):
    """The ways to a tensor's values, or to its gradient, that are no operations."""

    def __init__(self, watcher: _Operations) -> None:
        super().__init__()
        self.watcher = watcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = (
            getattr(getattr(func, "__self__", None), "__name__", None) if func.__name__ == "__get__" else func.__name__
        )
        if name in _ESCAPES and any(map(self.watcher.traced, tensors_in(args))):
            self.watcher.failure = self.watcher.failure or NotShown(
                "it handles the image or its gradient outside torch"
            )
        return func(*args, **(kwargs or {}))
