"""Trying something that a component may not support, such as a gradient, a batch or float64."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def unless_unsupported(*kinds: type[Exception]) -> Iterator[None]:
    """Suppresses these exceptions, but never a lack of memory: a search cut short by it would look like a pass."""
    try:
        yield
    except kinds as error:
        # On the CPU, torch's allocator raises a plain RuntimeError.
        says_so = any(words in str(error) for words in ("out of memory", "allocate memory", "not enough memory"))
        if says_so or isinstance(error, MemoryError | torch.OutOfMemoryError):
            raise
