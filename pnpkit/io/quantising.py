"""Fitting a result's numbers into the type that its file stores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

PIECE = 1 << 20
"""About so many values are taken at a time, since the arithmetic is in float64."""


@dataclass
class Quantiser:
    """Rounds and clips, so that nothing wraps around, and keeps count of what was clipped."""

    dtype: np.dtype
    """The type that the input came in."""
    clipped: int = 0
    overshoot: float = 0.0
    """The most that clipping took from a value, as a share of the largest value."""
    _lost_energy: float = 0.0
    _energy: float = 0.0

    @property
    def loss_is_notable(self) -> bool:
        """Nearly every result rings a little past black or white, which is no cause for a warning."""
        return self.overshoot > 0.1 and self._lost_energy > 0.01**2 * self._energy

    def __call__(self, values: np.ndarray, dtype: DTypeLike | None = None, bits: int | None = None) -> np.ndarray:
        """`bits` is how many of an integer's bits are in use, if not all."""
        dtype = np.dtype(dtype or self.dtype)
        if np.iscomplexobj(values):
            return values.astype(np.result_type(dtype, np.complex64))
        if dtype.kind in "fc":
            high = float(np.finfo(dtype.name).max)
            low = -high
        else:
            levels = 2.0 ** (bits or 8 * dtype.itemsize)
            low = -levels / 2 if dtype.kind == "i" else 0.0
            high = float(np.floor(np.nextafter(low + levels, 0)))  # exact for 64 bits too
        result, most_lost, largest = np.empty_like(values, dtype), 0.0, 0.0
        count = min(len(values), 1 + values.size // PIECE)
        for piece, out in zip(np.array_split(values, count), np.array_split(result, count), strict=True):
            exact = (piece if dtype.kind in "fc" else np.rint(piece)).astype(float)
            out[...] = kept = np.clip(exact, low, high)
            self._energy += float(np.square(exact).sum())
            self._lost_energy += float(np.square(exact - kept).sum())
            self.clipped += int((kept != exact).sum())
            most_lost, largest = max(most_lost, np.abs(exact - kept).max()), max(largest, np.abs(exact).max())
        self.overshoot = max(self.overshoot, float(most_lost / largest) if most_lost else 0.0)
        return result
