"""A spec's data as named stacks of slices."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core import formats
from ..core.errors import InputError, times
from ..core.limits import require_entries, require_pixels
from ..core.tensors import Shape
from ..io.pictures import to_unit_range, white_level
from ..io.reader import Reader
from ..registry import ArraySource
from ..spec.model import Data, Spec

_LUMINANCE = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


@dataclass(frozen=True)
class Input:
    """One file. Exactly one of `truth`, (slice, channel, height, width), and `measured` is set."""

    name: str
    source: ArraySource
    shape: Shape
    dtype: torch.dtype
    truth: Tensor | None = None
    measured: Tensor | None = None
    white: float = 1.0
    """The top of a picture's range."""
    levels: int | None = None
    """What the file's integers were divided by."""
    axes: str | None = None
    """A letter of "tzcyx" for each dimension of `measured`, where the file or the spec states them."""
    inferred: tuple[str, ...] = ()
    """What neither the file nor the spec stated, as sentences."""
    warnings: tuple[str, ...] = ()

    @property
    def extension(self) -> str:
        return formats.extension(self.source.file)


def read_inputs(spec: Spec, reader: Reader) -> list[Input]:
    data = spec.data
    key = "measurements" if data.measurements else "images" if data.images else "sample"
    sources = data.measurements or data.images or [_sample_file(str(data.sample))]
    inputs = []
    for name, source in zip(_names(sources), sources, strict=True):
        with spec.blame("data", key):
            array = reader.array(source, keep=False)
        white, levels = 1.0, None
        if not data.measurements or formats.extension(source.file) in formats.PICTURES:
            white, levels = _range(array, source, data)
            array = to_unit_range(array)
        precise = array.dtype in (np.float64, np.complex128) if spec.dtype == "auto" else spec.dtype == "float64"
        dtype = torch.float64 if precise else torch.float32
        if data.measurements:
            with spec.blame("data", key):
                shape, measured = _measurements(array, spec, source)
            inputs.append(Input(name, source, shape, dtype, measured=measured, white=white, levels=levels))
        else:
            with spec.blame("data", key):
                slices = as_slices(array, source)
                require_pixels(slices.shape[2:], source)
            with spec.blame("data", "crop"):
                truth = _prepared(slices, data, source)
            inputs.append(Input(name, source, tuple(truth.shape[1:]), dtype, truth=truth, white=white, levels=levels))
    return inputs


def _range(array: np.ndarray, source: ArraySource, data: Data) -> tuple[float, int | None]:
    """The `white` and the `levels` of an input."""
    levels = np.iinfo(array.dtype).max if array.dtype in (np.uint8, np.uint16) else None
    if levels == 65535 and data.scale != "auto":  # its depth is only a guess
        return data.scale, levels
    return 1.0 if formats.extension(source.file) in formats.MEDICAL else white_level(array), levels


def as_slices(array: np.ndarray, source: object) -> np.ndarray:
    """(slice, channel, height, width), from any of the layouts that images are stored in."""
    if array.ndim > 4:
        raise InputError(f"{source} is {times(array.shape)}; an image or a volume has at most four dimensions")
    if array.ndim == 4:
        return array if array.shape[1] in (1, 3) or len(array) not in (1, 3) else array.swapaxes(0, 1)
    shape = formats.image_shape(array.shape)
    return (np.moveaxis(array, 2, 0) if formats.channels_last(array.shape) else array).reshape(-1, *shape)


def _prepared(slices: np.ndarray, data: Data, source: ArraySource) -> Tensor:
    if data.sample:
        height, width = (side // 2 for side in slices.shape[2:])
        slices = slices[..., : 2 * height, : 2 * width].reshape(1, -1, height, 2, width, 2).mean((3, 5))
    if data.grey and slices.shape[1] == 3:
        slices = np.einsum("schw,c->shw", slices, _LUMINANCE).astype(slices.dtype)[:, None]
    if data.crop:
        top, left = ((side - wanted) // 2 for side, wanted in zip(slices.shape[2:], data.crop, strict=True))
        if min(top, left) < 0:
            raise InputError(f"{source} is {times(slices.shape[2:])}, smaller than the crop; make the crop smaller")
        slices = slices[..., top : top + data.crop[0], left : left + data.crop[1]]
    return torch.from_numpy(slices.astype(np.result_type(slices, np.float32), order="C"))


def _measurements(array: np.ndarray, spec: Spec, source: ArraySource) -> tuple[Shape, Tensor]:
    dims = spec.operator.slice_dims
    if array.ndim == 3 and (2 * array.shape[2] < min(array.shape[:2]) if dims else formats.channels_last(array.shape)):
        array = np.moveaxis(array, 2, 0)
    if dims and array.ndim < dims:
        array = array.reshape((1,) * (dims - array.ndim) + array.shape)
    shape = (1, 1, *spec.data.shape)[-3:] if spec.data.shape else spec.operator.image_shape(array.shape)
    if shape is None:
        raise InputError(
            f"{spec.operator.type} cannot tell the image's size from {source}; add data.shape: [height, width]"
        )
    require_pixels(shape[1:], f"the image behind {source}")
    require_entries(shape, f"the image behind {source}")
    return tuple(shape), torch.from_numpy(array.astype(np.result_type(array, np.float32), order="C"))


def _sample_file(name: str) -> ArraySource:
    import skimage.data

    return ArraySource(file=Path(skimage.data.__file__).with_name(f"{name}.png"))


def _names(sources: list[ArraySource]) -> Iterator[str]:
    """Each file's stem, numbered where two would give the same output on any file system."""
    stems = [source.file.name[: -len(formats.extension(source.file))] if source.file else "image" for source in sources]
    reserved, used = {stem.casefold() for stem in stems}, dict[str, int]()
    for stem in stems:
        count = used.get(stem.casefold(), 0) + 1
        while count > 1 and f"{stem}-{count}".casefold() in reserved:
            count += 1
        used[stem.casefold()] = count
        yield stem if count == 1 else f"{stem}-{count}"
