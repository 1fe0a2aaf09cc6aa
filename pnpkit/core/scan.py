"""A scanner's file, as its operator has understood it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Scan:
    values: np.ndarray
    """One slice after another, each laid out as the operator gives it."""
    shape: tuple[int, ...]
    """That of one image."""
    geometry: Any
    """Whatever the operator's `build` needs of what was found."""
    stored_shape: tuple[int, ...]
    arranged: Callable[[np.ndarray], np.ndarray]
    """From an array of the file's `stored_shape` to one that is laid out like `values`."""
