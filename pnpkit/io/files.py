"""From a file of any format to an `Image`."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core import formats
from ..core.errors import InputError
from ..core.image import Image
from . import text
from .containers import require_cell
from .layout import slice_axis, with_stated_axes

_MODULES = {
    "png": (".png",),
    "jpeg": (".jpg", ".jpeg"),
    "bmp": (".bmp",),
    "tiff": (".tif", ".tiff"),
    "npy": (".npy", ".npz"),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5"),
    "bart": (".cfl", ".hdr"),
    "nifti": (".nii", ".nii.gz"),
    "dicom": (".dcm",),
}
_WITH_KEYS = (".npz", ".mat", ".h5", ".hdf5")
_WITH_CELLS = (".mat", ".h5", ".hdf5", ".tif", ".tiff")


def format_module(ending: str) -> Any:
    """It has `read` and `write`. Each is imported when it is needed, with its library."""
    name = next(name for name, endings in _MODULES.items() if ending in endings)
    return importlib.import_module(f".{name}", __package__)


def read_image(file: Path, key: str | None = None, index: int | None = None, axes: str | None = None) -> Image:
    ending = formats.format_of(file)
    if not ending and key is None and file.suffix.lower() in text.ENDINGS:
        return selected(text.read(file), index, axes, file)
    if not ending:
        raise InputError(f"{file} is of no known type; use one of {', '.join(formats.READABLE)}")
    if key is not None and ending not in _WITH_KEYS:
        raise InputError(f"{file} holds a single array; remove key")
    choices = ({"key": key} if ending in _WITH_KEYS else {}) | ({"index": index} if ending in _WITH_CELLS else {})
    image = replace(format_module(ending).read(file, **choices), format=ending)
    return selected(image, index if image.index is None else None, axes, file)


def selected(image: Image, index: int | None, axes: str | None, origin: object) -> Image:
    """The slice `index`, with the spec's `axes`. They may describe the slice, or the array that it is taken from."""
    if axes and (index is None or len(axes) == image.values.ndim):
        image, axes = with_stated_axes(image, axes, origin), None
    if index is not None:
        along, image = slice_axis(image), replace(image, values=np.atleast_1d(image.values))
        require_cell(image.values.shape[along], index, origin)
        left = image.axes and image.axes[:along] + image.axes[along + 1 :]
        is_channel = image.axes is not None and image.axes[along] == "c"
        image = replace(
            image,
            values=np.take(image.values, index, along),
            alpha=None if image.alpha is None else np.take(image.alpha, index, along, mode="clip"),
            axes=left if left and "y" in left else None,
            index=index,
            parts=(),
        )
        image = replace(image, colour="grey", profile=None) if is_channel else image
    return with_stated_axes(image, axes, origin) if axes else image
