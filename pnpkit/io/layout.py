"""The axes of an array whose file does not state them: the spec's, or those that its shape leaves no doubt about."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from ..core import formats
from ..core.errors import InputError, times
from ..core.image import Image

Shape = tuple[int, ...]
MAX_CHANNELS = 4
_WORDS = {"t": "time", "z": "slice", "c": "channel", "y": "height", "x": "width"}


def with_stated_axes(image: Image, axes: str, origin: object) -> Image:
    """`axes` are the spec's, which give way to the file's own."""
    if image.axes is not None and image.axes_are_stated:
        if {letter for letter, size in image.sizes.items() if size > 1} <= set(axes):
            return image
        unused = f"data.axes was not used, since the file states its own: {in_words(image.axes)}."
        return replace(image, warnings=(*image.warnings, unused))
    if len(axes) != image.values.ndim:
        raise InputError(
            f"{origin} is {times(image.values.shape)}, but data.axes has {len(axes)} letters; "
            "give one for each dimension"
        )
    return replace(image, axes=axes, axes_are_stated=True)


def with_axes(image: Image, origin: object, slice_dims: int | None = None) -> Image:
    """With its axes known. `slice_dims` is set for k-space: 3 where it has coils, else 2."""
    if image.axes is not None and image.axes_are_stated:
        return image
    shape, from_matlab = image.values.shape, image.format == ".mat"
    if len(shape) <= 2:
        return replace(image, axes="yx"[-len(shape) :], axes_are_stated=True)
    if len(shape) > 4:
        _refuse(origin, shape, "tzcyx")
    if slice_dims:
        axes = _kspace_axes(shape, from_matlab, "c" if slice_dims > 2 else "z", origin)
    else:
        axes = image.axes or (_matlab_axes if from_matlab else _picture_axes)(shape, origin)
    image = replace(image, axes=axes, axes_are_stated=True)
    if sum(size > 1 for size in shape) <= 2:
        return image
    words = in_words(axes).replace("channel", "coil") if slice_dims else in_words(axes)
    return image.noting(f"The {times(shape)} array was read as {words}; data.axes states its axes.")


def with_complex_values(image: Image) -> Image:
    """k-space is complex, so in a real array a dimension of length 2 holds its two parts, as in PyTorch and deepinv."""
    values = image.values
    if image.axes is not None or values.dtype.kind not in "if" or values.ndim < 3 or 2 not in values.shape:
        return image
    axis = values.ndim - 1 if values.shape[-1] == 2 else values.shape.index(2)
    real, imaginary = np.moveaxis(values.astype(np.result_type(values, np.float32)), axis, 0)
    sentence = f"Dimension {axis} of the {times(values.shape)} array was read as the real and the imaginary part."
    return replace(image, values=real + 1j * imaginary).noting(sentence)


def slice_axis(image: Image) -> int:
    """The dimension that `index` counts along."""
    shape = image.values.shape
    if image.axes is not None:
        return next((image.axes.index(letter) for letter in "tz" if letter in image.axes), 0)
    has_slices_last = image.format == ".mat" and len(shape) > 2 and 2 * shape[0] > min(shape[-2:])
    return len(shape) - 1 if has_slices_last else 0


def in_words(axes: str) -> str:
    return f"({', '.join(_WORDS[letter] for letter in axes)})"


def _plane_may_be_first(shape: Shape) -> bool:
    first, middle, last = shape
    return middle != last and (first == middle or last < min(first, middle))


def _picture_axes(shape: Shape, origin: object) -> str:
    if len(shape) == 3:
        if formats.channels_last(shape):
            return "yxc"
        if shape[0] <= MAX_CHANNELS:
            return "cyx"
        return _refuse(origin, shape, "yxz", "zyx") if _plane_may_be_first(shape) else "zyx"
    if formats.channels_last(shape[1:]):
        return "zyxc"
    if shape[:2] == (3, 3) or min(shape[:2]) > max(MAX_CHANNELS, min(shape[2:])):
        _refuse(origin, shape, "zcyx", "czyx", "yxzc")
    return "czyx" if shape[0] in (1, 3) and shape[1] not in (1, 3) else "zcyx"


def _matlab_axes(shape: Shape, origin: object) -> str:
    """MATLAB puts the plane first, then colours, then slices."""
    if min(shape[:2]) <= MAX_CHANNELS < min(shape[-2:]):  # saved from Python
        return _picture_axes(shape, origin)
    if shape[2] in (1, 3):
        return "yxcz"[: len(shape)]
    if len(shape) == 4:
        _refuse(origin, shape, "yxzt", "yxcz")
    return _refuse(origin, shape, "yxz", "zyx") if _plane_may_be_first(shape[::-1]) else "yxz"


def _kspace_axes(shape: Shape, from_matlab: bool, letter: str, origin: object) -> str:
    """`letter` names the third axis of an array that has three."""
    if len(shape) == 3:
        first, last = f"{letter}yx", f"yx{letter}"
        if 2 * shape[2] < min(shape[:2]):
            return last
        if 2 * shape[0] < min(shape[1:]):
            return first
        if _plane_may_be_first(shape[::-1] if from_matlab else shape):
            _refuse(origin, shape, first, last)
        return last if from_matlab else first
    if from_matlab and shape[2] == 1:
        return "yxzc" if letter == "c" else "yxcz"
    plane_is_last = shape[1] <= 2 * min(shape[2:]) and min(shape[:2]) <= max(shape[2:])
    if not plane_is_last or (from_matlab and max(shape[:2]) >= min(shape[2:])):
        _refuse(origin, shape, "yxcz", "yxzc", "zcyx")
    return "czyx" if letter == "z" and shape[0] == 1 else "zcyx"


def _refuse(origin: object, shape: Shape, *choices: str) -> NoReturn:
    listed = ", or ".join(f"{axes} for {in_words(axes)}" for axes in choices)
    raise InputError(f"{origin} is {times(shape)}, which does not tell its axes; set data.axes, as in {listed}")
