"""The precision that pnpkit computes in, and the way back to the settings of the program around it.

torch has an old and a new set of switches, and reading an old one raises unless the two agree. A new one that says
"none" follows the one above it, and reads as that one's value.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from . import enabled

_backends: Any = torch.backends
_SWITCHES = (
    _backends,
    _backends.cudnn,  # which is above cuda.matmul too
    *(_backends.cuda.matmul, _backends.cudnn.conv, _backends.cudnn.rnn),
    *(_backends.mkldnn.matmul, _backends.mkldnn.conv, _backends.mkldnn.rnn),
)


@dataclass(frozen=True)
class _Settings:
    own: tuple[str, ...]
    """What each switch reads as while those above it say "none"."""
    effective: tuple[str, ...]
    matmul: str
    cudnn_tf32: bool
    deterministic: bool
    benchmark: bool

    def apply(self) -> None:
        torch.set_float32_matmul_precision(self.matmul)
        _backends.cudnn.allow_tf32 = self.cudnn_tf32
        for switch, own, effective in zip(_SWITCHES, self.own, self.effective, strict=True):
            switch.fp32_precision = own if own == effective else "none"
        _backends.cudnn.deterministic, _backends.cudnn.benchmark = self.deterministic, self.benchmark


_FULL = _Settings(("ieee",) * len(_SWITCHES), ("ieee",) * len(_SWITCHES), "highest", False, True, False)


def _taken_apart() -> _Settings:
    """The present settings. Some can only be read by changing others, so this leaves them changed."""
    effective, own = tuple(switch.fp32_precision for switch in _SWITCHES), []
    for switch in _SWITCHES:
        own.append(switch.fp32_precision)
        switch.fp32_precision = "none"
    try:
        cudnn_tf32 = _backends.cudnn.allow_tf32
    except RuntimeError:  # it disagrees with the new switches, which are now off
        cudnn_tf32 = True
    matmul, cudnn = torch.get_float32_matmul_precision(), _backends.cudnn
    return _Settings(tuple(own), effective, matmul, cudnn_tf32, cudnn.deterministic, cudnn.benchmark)


_lock, _users = threading.Lock(), list[_Settings]()
"""The switches belong to the whole process, so only the last thread to leave may put them back."""


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, bfloat16, autocast or kernels that vary between runs, whatever the caller has switched on."""
    with _lock:
        _users.append(_users[0] if _users else _taken_apart())
        _FULL.apply()
    try:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        with _lock:
            found = _users.pop()
            if not _users:
                found.apply()


def bfloat16_pays_off(device: torch.device) -> bool:
    """Whether this is a CPU with instructions for it. A rule, since timing would make results depend on the load."""
    return enabled() and device.type == "cpu" and _has_avx512_bf16()


@functools.cache
def _has_avx512_bf16() -> bool:
    """Every CPU with AMX has it too. The user may have capped torch's level, or that of oneDNN."""
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return bool(is_allowed and torch.cpu.get_capabilities().get("avx512_bf16"))


def has_bfloat16_cores(device: torch.device) -> bool:
    """Whether this is a GPU of compute capability 8 or more."""
    return enabled() and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
