"""Whether two images are one picture, whatever their names, formats, sizes and brightness."""

import math
from enum import IntEnum
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import fft
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ..io.reader import Reader
from ..spec.document import Document
from ..spec.model import Spec
from .inputs import Input, read_inputs

EXACT, SAME, SIMILAR = 0.9995, 0.97, 0.85
"""Correlations of fine detail. A JPEG of ordinary quality keeps more than `SAME`."""
FINE, COARSE = 0.8, 2.5
"""In pixels: what lies between these widths counts as detail."""
PATCH, MARGIN, LEAST_PIXELS = 64, 3, 100
THUMBNAIL, CLOSE_LOOK = 32, 128
"""All pairs of planes are compared at the first size, and those that are similar there at up to the second."""


class Likeness(IntEnum):
    NONE = 0
    SIMILAR = 1
    TURNED = 2
    """A copy that is also turned or mirrored."""
    COPY = 3


class Picture:
    """The grey planes of (slice, channel, *sides)."""

    def __init__(self, slices: Tensor) -> None:
        grey = (slices.abs() if slices.is_complex() else slices).double().mean(1)
        self._slices, self._depth = slices, math.prod(grey.shape[:-2])
        planes = enumerate(grey.reshape(-1, *grey.shape[-2:]).numpy())
        self._planes = [_Plane(plane, z) for z, plane in planes if np.ptp(plane)]  # empty slices tell nothing

    def likeness(self, other: "Picture") -> Likeness:
        """That of the two planes which are most alike."""
        if self._slices.shape == other._slices.shape and bool((self._slices == other._slices).all()):
            return Likeness.COPY
        if not (self._planes and other._planes):
            return Likeness.NONE
        found = self._likeness_of_frames(other)
        return Likeness.COPY if found < Likeness.COPY and self._overlaps(other) else found

    @cached_property
    def _frames(self) -> list["_Plane"]:
        """Each plane, and its middle square, which is what is usually kept of a picture that is resized."""
        squares = (plane.middle_square() for plane in self._planes if len(set(plane.values.shape)) > 1)
        return [*self._planes, *squares]

    @cached_property
    def _thumbnails(self) -> np.ndarray:
        """(frame, orientation, pixel), each of length 1."""
        details = (frame.detail_at((THUMBNAIL, THUMBNAIL)) for frame in self._frames)
        small = [[_turned(detail, way).ravel() for way in range(8)] for detail in details]
        return np.array(small) / np.linalg.norm(small, axis=2, keepdims=True).clip(1e-12)

    def _likeness_of_frames(self, other: "Picture") -> Likeness:
        found = Likeness.NONE
        for own, way, theirs in np.argwhere(self._thumbnails @ other._thumbnails[:, 0].T > SIMILAR):
            a, b = self._frames[own], other._frames[theirs]
            if SAME < (correlation := a.correlation(way, b)) <= EXACT:
                a, b = self._projections(other, a, b)
                correlation = a.correlation(way, b)
            if correlation > SAME and not way:
                return Likeness.COPY
            if correlation > SIMILAR:
                found = max(found, Likeness.TURNED if correlation > SAME else Likeness.SIMILAR)
        return found

    def _overlaps(self, other: "Picture") -> bool:
        """A search for all pairs of slices would cost too much, so each middle one is sought in the other's."""
        own, theirs = (picture._planes[len(picture._planes) // 2] for picture in (self, other))
        pairs = [*((own, plane) for plane in other._planes), *((plane, theirs) for plane in self._planes)]
        return any(_overlap(a, b) and _overlap(*self._projections(other, a, b)) for a, b in dict.fromkeys(pairs))

    def _projections(self, other: "Picture", own: "_Plane", theirs: "_Plane") -> tuple["_Plane", "_Plane"]:
        """Of the slices that two stacks share if these two planes are one. A single bead is like any other."""
        if min(self._depth, other._depth) == 1:
            return own, theirs
        reach = range(-min(own.z, theirs.z), min(self._depth - own.z, other._depth - theirs.z))
        return self._projection(own, reach), other._projection(theirs, reach)

    def _projection(self, like: "_Plane", reach: range) -> "_Plane":
        shared = (f for f in self._frames if f.z - like.z in reach and f.values.shape == like.values.shape)
        return _Plane(np.sum([frame.values for frame in shared], axis=0))


class _Plane:
    def __init__(self, values: np.ndarray, z: int = 0) -> None:
        self.z = z
        self.values = ((values - values.mean()) / (np.ptp(values) or 1.0)).astype(np.float32)
        self._patches: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def detail(self) -> np.ndarray:
        return _detail(self.values)[MARGIN:-MARGIN, MARGIN:-MARGIN]  # a crop's border is filtered differently

    def detail_at(self, size: tuple[int, ...]) -> np.ndarray:
        return _detail(np.asarray(Image.fromarray(self.values).resize((size[1], size[0]), Image.Resampling.LANCZOS)))

    def middle_square(self) -> "_Plane":
        sides = np.array(self.values.shape)
        return _Plane(self.values[_window((sides - sides.min()) // 2, sides.min())], self.z)

    def correlation(self, way: int, other: "_Plane") -> float:
        """Of its turned self with the other, once both have one size."""
        turned = _Plane(_turned(self.values, way))
        size = tuple(min(*sides, CLOSE_LOOK) for sides in zip(turned.values.shape, other.values.shape, strict=True))
        return _correlation(turned.detail_at(size), other.detail_at(size))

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

    def lies_in(self, other: "_Plane") -> bool:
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
        return _correlation(self.detail[_window(first, shared)], other.detail[_window(first + shift, shared)]) > SAME


def _overlap(a: _Plane, b: _Plane) -> bool:
    return a.lies_in(b) if a.values.size <= b.values.size else b.lies_in(a)


def _window(corner: np.ndarray, size: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, corner, corner + size))


def _detail(values: np.ndarray) -> np.ndarray:
    detail: np.ndarray = gaussian_filter(values, FINE) - gaussian_filter(values, COARSE)
    return detail


def _turned(values: np.ndarray, way: int) -> np.ndarray:
    """In one of the eight orientations, of which 0 is its own."""
    return np.ascontiguousarray(np.rot90(values.T if way >= 4 else values, way))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """0 where there is too little to judge by."""
    sizes = np.linalg.norm(a), np.linalg.norm(b)
    has_detail = a.size >= LEAST_PIXELS and min(sizes) > 1e-5 * np.sqrt(a.size)
    return float((a * b).sum() / (sizes[0] * sizes[1])) if has_detail else 0.0


def uncropped(spec: Spec, place: str) -> list[Input]:
    """The spec's ground truth, whole and grey. An error names `place`, and no line of the spec."""
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"crop": None, "grey": True})})
    spec._document = Document()
    return read_inputs(spec, Reader(), (place,))
