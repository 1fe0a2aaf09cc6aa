"""A spec's data as named stacks of slices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core import formats
from ..core.errors import InputError, times
from ..core.image import Grid, Image, Voxel, arranged
from ..core.limits import require_entries, require_pixels
from ..core.scan import Scan
from ..core.tensors import Shape
from ..io.layout import with_axes, with_complex_values
from ..io.reader import Reader
from ..plugins.operators.options import KSpaceConfig
from ..registry import ArraySource
from ..spec.model import Data, Spec, unbatched
from .phantom import beads_and_filaments
from .scans import read_scans

_LUMINANCE = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


@dataclass(frozen=True)
class Input:
    """One file or series. Exactly one of `truth`, (slice, channel, height, width), and `measured` is set."""

    name: str
    source: ArraySource
    shape: Shape
    dtype: torch.dtype
    original: Image
    """The file without its values, and with the grid that the result lies on."""
    truth: Tensor | None = None
    measured: Tensor | None = None
    axes: str | None = None
    """A letter of "zcyx" for each dimension of `measured`, where they are known."""
    is_picture: bool = True
    """Whether the file holds the same kind of thing as the result, unlike k-space or a sinogram."""
    is_rgb: bool = False
    scan: Scan | None = None
    channels: int = 1
    """For volumes that are one image each: how many of them in turn make one time."""
    voxel: Voxel | None = None

    @property
    def is_volume(self) -> bool:
        """Whether the operator takes its stacks whole. `truth` and `measured` are then (stack, 1, depth, *size)."""
        return len(self.shape) > 3

    @property
    def levels(self) -> int | None:
        """What the file's integers were divided by."""
        return self.original.levels

    @property
    def white(self) -> float | None:
        """The top of the range, where the file states or implies it."""
        return self.original.white and self.original.white / (self.levels or 1)

    @property
    def inferred(self) -> tuple[str, ...]:
        """What neither the file nor the spec stated, as sentences."""
        return self.original.inferred

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.original.warnings

    @property
    def extension(self) -> str:
        return self.original.format


def read_inputs(spec: Spec, reader: Reader, place: tuple[str, ...] = ()) -> list[Input]:
    """`place` is the key that errors name, if the files are not those of `data`."""
    data = spec.data
    if data.measurements and spec.operator.reads_scans:
        scans = [_scanned(*found, spec) for found in read_scans(spec, reader)]
        return [replace(entry, name=name) for entry, name in zip(scans, _names(scans), strict=True)]
    key = "measurements" if data.measurements else "images" if data.images else "sample"
    sources = data.measurements or data.images or [_sample(str(data.sample))]
    is_volume = len(data.axes or "") == 4 or bool(data.measurements and spec.operator.slice_dims == 3)
    axes, inputs = "zyx" if data.sample == "beads" else data.axes, []
    usual_key = "kspace" if data.measurements and isinstance(spec.operator, KSpaceConfig) else None  # as in fastMRI
    with spec.blame(*(place or ("data", key))):
        for source, image in reader.images(sources if is_volume else unbatched(sources), axes, usual_key):
            if image.map_sets > 1:
                raise InputError(
                    f"{source} has {image.map_sets} sets along BART's dimension 4, which is for coil maps; take one "
                    "with bart slice 4 0, or if they are slices, move them with bart transpose 4 13"
                )
            if image.alpha is not None and image.alpha.min() < 1:
                image = image.noting("Transparency is left out of the reconstruction, and comes back with the result.")
            entry = _measurements(image, source, spec) if data.measurements else _ground_truth(image, source, spec)
            inputs.append(replace(entry, original=entry.original.without_values()))
    return [
        replace(entry, name=name)
        for entry, name in zip(inputs, [data.sample] if data.sample else _names(inputs), strict=True)
    ]


def as_slices(image: Image, source: ArraySource) -> np.ndarray:
    """An image or a volume as (slice, channel, height, width), in the units of ground truth."""
    image = with_axes(image, source).in_unit_range()
    return image.in_units(image.slices())


def _precision(values: np.ndarray, spec: Spec) -> torch.dtype:
    precise = values.dtype in (np.float64, np.complex128) if spec.dtype == "auto" else spec.dtype == "float64"
    return torch.float64 if precise else torch.float32


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, order="C"))


def _ground_truth(image: Image, source: ArraySource, spec: Spec) -> Input:
    data, image = spec.data, with_axes(image, source).in_unit_range()
    require_pixels(image.slices().shape[2:], source)
    slices = image.in_units(image.slices())
    slices = slices.astype(np.float32, copy=False) if image.values.dtype.kind in "iu" else slices
    if data.sample and source.file:
        height, width = (side // 2 for side in slices.shape[2:])
        slices = slices[..., : 2 * height, : 2 * width].reshape(1, -1, height, 2, width, 2).mean((3, 5))
        image = replace(image, format="")  # it is no file of the user's
    image, slices = _greyed(image, slices, data)
    if data.crop:
        top, left = ((side - wanted) // 2 for side, wanted in zip(slices.shape[2:], data.crop, strict=True))
        if min(top, left) < 0:
            with spec.blame("data", "crop"):
                raise InputError(f"{source} is {times(slices.shape[2:])}, smaller than the crop; make the crop smaller")
        slices = slices[..., top : top + data.crop[0], left : left + data.crop[1]]
        image = replace(image, grid=Grid(1, (top, left)))
    return Input("", source, slices.shape[1:], _precision(image.values, spec), image, truth=_tensor(slices))


def _greyed(image: Image, slices: np.ndarray, data: Data) -> tuple[Image, np.ndarray]:
    if not data.grey or (channels := slices.shape[1]) == 1:
        return image, slices
    if channels != 3:
        unused = f"data.grey was not used, since {channels} channels are not red, green and blue."
        return replace(image, warnings=(*image.warnings, unused)), slices
    luminance = np.einsum("schw,c->shw", slices, _LUMINANCE).astype(slices.dtype)[:, None]
    return replace(image, colour="grey", profile=None), luminance


def _measurements(image: Image, source: ArraySource, spec: Spec) -> Input:
    dims, sampling = spec.operator.slice_dims, spec.operator.picture_sampling()
    if isinstance(spec.operator, KSpaceConfig):
        image = with_complex_values(image)
    if sampling or dims in (2, 3):
        image = with_axes(image, source, dims)
    elif not image.axes_are_stated:
        image = replace(image, axes=None)
    elif image.axes is None and formats.channels_last(image.values.shape):
        image = with_axes(replace(image, axes="yxc", axes_are_stated=False), source)
    axes, values = None, image.in_units(image.values if image.axes is None else image.slices())
    if image.axes is not None:
        image, values = _greyed(image, values, spec.data)
        if dims == 2 and values.shape[1] > 1:
            raise InputError(
                f"{source} has {values.shape[1]} coils or channels, and {spec.operator.type} takes one; "
                "use parallel_mri for coils, or data.grey for colours"
            )
        one_image = values.shape[1:]
        axes = "z" * (len(values) > 1) + "c" * (values.shape[1] > 1 or dims == 3) + "yx"
        values = arranged(values, "zcyx", axes)
    if dims and values.ndim < dims:
        values, axes = values.reshape((1,) * (dims - values.ndim) + values.shape), None
    shape = _image_shape(one_image if sampling else values.shape, source, spec)
    if sampling and spec.data.shape and len(spec.data.shape) < 3:
        shape = (one_image[0], *shape[1:])
    grid = None if dims else _grid(values, shape, sampling)
    if grid is not None and image.axes is None and values.ndim == 2:
        image = with_axes(image, source)
    is_picture = grid is not None and image.axes is not None
    image = replace(image, grid=grid or Grid())
    return Input("", source, shape, _precision(image.values, spec), image, None, _tensor(values), axes, is_picture)


def _scanned(source: ArraySource, image: Image, scan: Scan, spec: Spec) -> Input:
    dtype, values = _precision(image.values, spec), torch.from_numpy(np.ascontiguousarray(scan.values))
    return Input("", source, scan.shape, dtype, image.without_values(), measured=values, is_picture=False, scan=scan)


def _image_shape(measured: Shape, source: ArraySource, spec: Spec) -> Shape:
    shape = (1, 1, *spec.data.shape)[-3:] if spec.data.shape else spec.operator.image_shape(measured)
    if shape is None:
        raise InputError(
            f"{spec.operator.type} cannot tell the image's size from {source}; add data.shape: [height, width]"
        )
    require_pixels(shape[1:], f"the image behind {source}")
    require_entries(shape, f"the image behind {source}")
    return tuple(shape)


def _grid(measured: np.ndarray, shape: Shape, sampling: tuple[int, float] | None) -> Grid | None:
    """Where the image lies on measurements that are a picture. Real ones of its proportions count as one."""
    size, wanted = np.array((1, *measured.shape)[-2:]), np.array(shape[1:])
    if sampling is None:
        factor = int(wanted[0] // size[0])
        if np.iscomplexobj(measured) or (factor * size != wanted).any():
            return None
        sampling = (factor, (factor - 1) / 2)
    factor, first = sampling
    top, left = -(first + np.maximum(wanted - factor * size, 0) / 2) / factor
    return Grid(1 / factor, (float(top), float(left)))


def _sample(name: str) -> ArraySource:
    import skimage.data

    if name == "beads":
        return ArraySource(values=beads_and_filaments())
    return ArraySource(file=Path(skimage.data.__file__).with_name(f"{name}.png"))


def _names(inputs: list[Input]) -> Iterator[str]:
    """Each file's stem, numbered where two would give the same output on any file system."""
    stems = [formats.stem(entry.source.file) if entry.source.file else "image" for entry in inputs]
    reserved, used = {stem.casefold() for stem in stems}, dict[str, int]()
    for stem in stems:
        count = used.get(stem.casefold(), 0) + 1
        while count > 1 and f"{stem}-{count}".casefold() in reserved:
            count += 1
        used[stem.casefold()] = count
        yield stem if count == 1 else f"{stem}-{count}"
