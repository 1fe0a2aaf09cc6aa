"""The versions that a result depends on."""

import functools
import platform
from importlib import metadata

from ..registry import Registry

_LIBRARIES = ("pnpkit", "torch", "numpy", "scipy", "pillow", "pywavelets", "scikit-image", "hypothesis", "deepinv")


@functools.cache
def _libraries() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


def versions(registry: Registry) -> dict[str, str]:
    return _libraries() | {entry.source: entry.version for entry in registry.entries if entry.version}
