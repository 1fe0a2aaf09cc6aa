"""The precision that pnpkit computes in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, bfloat16, autocast or kernels that vary between runs, whatever the caller has switched on."""
    backends: Any = torch.backends
    switches = [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv]
    settings = [(switch, "fp32_precision", "ieee") for switch in switches]
    with ExitStack() as stack:
        for owner, name, value in [
            *settings,
            (backends.cudnn, "deterministic", True),
            (backends.cudnn, "benchmark", False),
        ]:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
