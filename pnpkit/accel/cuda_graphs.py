"""CUDA graphs, for pnpkit's own small computations, where launching the kernels takes longer than running them."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from . import enabled

MAX_ENTRIES = 1 << 19
"""Of the first input. Beyond this the kernels are long enough to hide their launches."""
CALLS_BEFORE, MAX_GRAPHS = 2, 16
"""The first calls move constants over and choose kernels, neither of which can be recorded."""


class CudaGraphed:
    """`function`, launched as one graph once it has been called a few times on inputs of one shape.

    It must never wait for the device, and may depend on no Python value that changes. It may read and replace
    the tensor attributes of `holders`; after anything else replaces one of those, make a new `CudaGraphed`.
    """

    def __init__(self, function: Callable[..., Tensor], *holders: object) -> None:
        self.function, self.holders = function, holders
        self._calls, self._graphs = Counter[Hashable](), dict[Hashable, _Graph]()

    def __call__(self, *inputs: Tensor) -> Tensor:
        first = inputs[0]
        is_differentiated = first.requires_grad and torch.is_grad_enabled()
        if not first.is_cuda or first.numel() > MAX_ENTRIES or is_differentiated or not enabled():
            return self.function(*inputs)
        cudnn: Any = torch.backends.cudnn
        modes = (cudnn.conv.fp32_precision, cudnn.deterministic, torch.backends.cuda.matmul.fp32_precision)
        key = (first.shape, first.dtype, first.device, modes, torch.is_inference_mode_enabled(), threading.get_ident())
        self._calls[key] += 1
        if torch.is_autocast_enabled() or torch.cuda.is_current_stream_capturing() or self._calls[key] <= CALLS_BEFORE:
            return self.function(*inputs)
        if key not in self._graphs:
            if len(self._graphs) == MAX_GRAPHS:
                oldest = next(iter(self._graphs))
                del self._graphs[oldest], self._calls[oldest]
            self._graphs[key] = _Graph(self.function, inputs, self.holders)
        return self._graphs[key](inputs)

    def __getstate__(self) -> dict[str, object]:
        """A graph cannot be copied, so a copy records its own."""
        return vars(CudaGraphed(self.function, *self.holders))


class _Shared(threading.local):
    """One thread's graphs never overlap, and their results are copied out at once, so they share their memory."""

    def __init__(self) -> None:
        self.by_device: dict[torch.device, tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]] = {}


_shared = _Shared()


class _Graph:
    def __init__(self, function: Callable[..., Tensor], inputs: tuple[Tensor, ...], holders: tuple[object, ...]):
        device = inputs[0].device
        self.inputs = [tensor.detach().clone() for tensor in inputs]
        slots = [
            (vars(holder), name, value.clone())
            for holder in holders
            for name, value in vars(holder).items()
            if isinstance(value, Tensor)
        ]
        self.state = [slot for _, _, slot in slots]
        for attributes, name, slot in slots:
            attributes[name] = slot
        stream, earlier = _shared.by_device.get(device) or (torch.cuda.Stream(device), None)
        self.graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also empty the allocator's cache, which costs more than a short solve.
        with torch.cuda.device(device), torch.cuda.stream(stream):
            self.graph.capture_begin(earlier.pool() if earlier else None, capture_error_mode="thread_local")
            try:
                self.output = function(*self.inputs)
                changed = [
                    (attributes, name, slot, attributes[name].clone())
                    for attributes, name, slot in slots
                    if attributes[name] is not slot
                ]
                for attributes, name, slot, value in changed:
                    attributes[name] = slot.copy_(value)
            finally:
                self.graph.capture_end()
        _shared.by_device[device] = stream, self.graph

    def __call__(self, inputs: tuple[Tensor, ...]) -> Tensor:
        for slot, tensor in zip(self.inputs, inputs, strict=True):
            slot.copy_(tensor.detach())
        self.graph.replay()
        return self.output.clone()
