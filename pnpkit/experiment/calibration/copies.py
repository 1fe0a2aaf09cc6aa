"""Whether two images are one picture, whatever their names, formats and brightness."""

from functools import cached_property

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter
from torch import Tensor

ALIKE = 0.97
"""The correlation of fine detail above which two pictures are one. A JPEG of ordinary quality keeps more."""
FINE, COARSE = 0.8, 2.5
"""In pixels: what lies between these widths counts as detail."""
PATCH, MARGIN, LEAST_PIXELS = 64, 3, 100


class Plane:
    """The fine detail of one grey plane."""

    def __init__(self, values: np.ndarray) -> None:
        values = (values - values.mean()) / (np.ptp(values) or 1.0)
        detail = (gaussian_filter(values, FINE) - gaussian_filter(values, COARSE)).astype(np.float32)
        self.detail = detail[MARGIN:-MARGIN, MARGIN:-MARGIN]  # a crop's border is filtered differently
        self._patches: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def _signs(self) -> np.ndarray:
        """So that a strong edge elsewhere cannot outweigh a true match."""
        return np.tanh(self.detail / 1e-3)

    @cached_property
    def _spectrum(self) -> np.ndarray:
        return fft.rfft2(self._signs, self._extent)

    @cached_property
    def _extent(self) -> tuple[int, ...]:
        return tuple(fft.next_fast_len(side, real=True) for side in self.detail.shape)

    def is_turned(self, other: "Plane") -> bool:
        """Whether it is the other in any of the eight orientations."""
        stride = max(1, min(self.detail.shape) // PATCH)
        views = (np.rot90(view, turns) for view in (self.detail, self.detail.T) for turns in range(4))
        return any(
            _are_alike(view[::stride, ::stride], other.detail[::stride, ::stride])
            for view in views
            if view.shape == other.detail.shape
        )

    def lies_in(self, other: "Plane") -> bool:
        """Whether its middle is found in the other, and all that then overlaps agrees."""
        own, theirs = np.array(self.detail.shape), np.array(other.detail.shape)
        size = np.minimum(np.minimum(own * 3 // 4, theirs), PATCH)
        if size.prod() < LEAST_PIXELS:
            return False
        corner = (own - size) // 2
        if (key := (*size, *other._extent)) not in self._patches:
            self._patches = {key: fft.rfft2(self._signs[_window(corner, size)], other._extent).conj()}
        matches = fft.irfft2(other._spectrum * self._patches[key], other._extent)[_window(0 * size, theirs - size + 1)]
        shift = np.array(np.unravel_index(matches.argmax(), matches.shape)) - corner
        first = np.maximum(0, -shift)
        shared = np.minimum(own, theirs - shift) - first
        return _are_alike(self.detail[_window(first, shared)], other.detail[_window(first + shift, shared)])


def _window(corner: np.ndarray, size: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, corner, corner + size))


def _are_alike(a: np.ndarray, b: np.ndarray) -> bool:
    sizes = np.linalg.norm(a), np.linalg.norm(b)
    has_detail = a.size >= LEAST_PIXELS and min(sizes) > 1e-5 * np.sqrt(a.size)
    return bool(has_detail and (a * b).sum() > ALIKE * sizes[0] * sizes[1])


def grey_planes(slices: Tensor) -> Tensor:
    """From (slice, channel, *sides) to (plane, height, width)."""
    grey = (slices.abs() if slices.is_complex() else slices).double().mean(1)
    return grey.reshape(-1, *grey.shape[-2:])


def planes_of(slices: Tensor) -> list[Plane]:
    return [Plane(plane) for plane in grey_planes(slices).numpy()]


def middle(planes: list[Plane]) -> Plane:
    return planes[len(planes) // 2]
