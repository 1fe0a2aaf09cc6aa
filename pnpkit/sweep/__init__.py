"""One spec over a grid of values, in this process or on a dask cluster.

`pnpkit.sweep` names both this package and a function, so the package can be called: see `python.sweep`.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Callable(ModuleType):
    @property
    def __call__(self) -> Callable[..., Any]:
        from .python import sweep

        return sweep

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """Where `inspect.signature` finds the arguments."""
        return self.__call__


sys.modules[__name__].__class__ = _Callable
