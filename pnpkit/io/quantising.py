"""Fitting a result's numbers into the type that its file stores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike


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
            count = 2.0 ** (bits or 8 * dtype.itemsize)
            low = -count / 2 if dtype.kind == "i" else 0.0
            high = float(np.floor(np.nextafter(low + count, 0)))  # exact for 64 bits too
            values = np.rint(values)
        values = values.astype(float)
        kept = np.clip(values, low, high)
        self._energy += float(np.square(values).sum())
        self._lost_energy += float(np.square(values - kept).sum())
        if lost := int((kept != values).sum()):
            self.clipped += lost
            self.overshoot = max(self.overshoot, float(np.abs(values - kept).max() / np.abs(values).max()))
        return kept.astype(dtype)
