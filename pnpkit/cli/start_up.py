"""Importing torch and scipy in a process that is the command's own."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Hides what the imports create from the garbage collector, which would spend half a second on it for nothing."""
    if "torch" in sys.modules or not gc.isenabled():  # another program has called the command, and may own garbage
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
