"""A result as a file like its input: the same format, depth, geometry, orientation and colour profile."""

from dataclasses import dataclass, replace

import numpy as np

from ..core import formats
from ..core.image import AXES, Image, arranged
from .files import format_module
from .output import EARLIER, PREVIOUS
from .quantising import Quantiser

_ANY_NUMBERS = (".npz", ".mat", ".h5", ".hdf5", ".cfl", ".hdr", ".tif", ".tiff", ".nii", ".nii.gz")
"""The formats that hold complex numbers, and floats of any size."""
_FLOATS_TOO = (".npz", ".h5", ".hdf5", ".tif", ".tiff")
_OWN_FOLDERS = (PREVIOUS, EARLIER, "witnesses")


@dataclass(frozen=True)
class Restored:
    files: dict[str, bytes]
    clipped: int
    """How many values lay outside of what the format holds."""
    warnings: list[str]


def restored_names(original: Image, stem: str, is_picture: bool) -> list[str]:
    """Empty where the NPY is all that there is to write."""
    if original.format in ("", ".npy") or not (is_picture or original.format in _ANY_NUMBERS):
        return []
    if original.format in (".hdr", ".cfl"):
        return [f"{stem}.hdr", f"{stem}.cfl"]
    if original.parts:
        folder = f"{stem}-series" if stem.casefold() in _OWN_FOLDERS else stem
        return [f"{folder}/{name}{'' if formats.extension(name) else '.dcm'}" for name in original.parts]
    return [stem + original.format]


def restored(
    original: Image,
    slices: np.ndarray,
    stem: str,
    is_picture: bool,
    filled: np.ndarray | None = None,
    may_widen: bool = False,
) -> Restored:
    """`slices` are (slice, channel, height, width). `filled` marks pixels that were missing, and so become opaque.

    With `may_widen`, integers give way to floats that clip nothing. A deconvolved stack is far brighter than its file.
    """
    if not (names := restored_names(original, stem, is_picture)):
        return Restored({}, 0, [])
    warnings, dtype = [], original.values.dtype
    if np.iscomplexobj(slices) and (original.format not in _ANY_NUMBERS or original.colour != "grey"):
        slices = np.abs(slices)
        warnings.append(f"{names[0]} holds the magnitude alone; the phase is in the NPY.")
    if is_picture and original.sizes["t"] * original.sizes["z"] == len(slices):
        image = _like(original, slices, filled)
    else:
        image, dtype = _on_its_own(original, slices), slices.dtype
    quantise = Quantiser(np.dtype(np.float32) if dtype.kind == "b" else dtype)
    contents = format_module(original.format).write(image, quantise)
    if original.format in _FLOATS_TOO and quantise.overshoot > 0.01 and may_widen:
        quantise = Quantiser(np.dtype(np.float32))
        contents = format_module(original.format).write(image, quantise)
        warnings.append(f"{names[0]} holds 32-bit floats, since the result is brighter than {dtype} allows.")
    if quantise.loss_is_notable:
        warnings.append(
            f"{names[0]} cannot hold {quantise.clipped} of the values, which were clipped by up to "
            f"{quantise.overshoot:.0%} of the peak; the NPY has them whole."
        )
    return Restored(dict(zip(names, contents, strict=True)), quantise.clipped, warnings)


def _like(original: Image, slices: np.ndarray, filled: np.ndarray | None) -> Image:
    assert original.axes is not None
    axes, sizes, channels = original.axes, original.sizes, slices.shape[1]
    if channels != sizes["c"] and (channels > 1 or original.colour == "grey"):
        axes = axes.replace("c", "") if channels == 1 else axes if "c" in axes else axes.replace("y", "cy")
    if "y" not in axes and slices.shape[2] > 1:
        axes = f"y{axes}"
    full = slices.reshape(sizes["t"], sizes["z"], *slices.shape[1:])
    full = full.astype(np.result_type(full, float)) * original.levels if original.levels else full
    alpha = None
    if original.alpha is not None:
        alpha = arranged(original.alpha, original.axes, AXES)
        alpha = alpha if filled is None else np.where(filled, 1, alpha)
        for axis, start in zip((3, 4), original.grid.start, strict=True):
            nearest = np.floor(start + original.grid.step * np.arange(full.shape[axis]) + 0.5)
            alpha = alpha.take(nearest.astype(int), axis, mode="clip")
        alpha = arranged(alpha, AXES, axes)
    return replace(original, values=arranged(full, AXES, axes), axes=axes, alpha=alpha)


def _on_its_own(original: Image, slices: np.ndarray) -> Image:
    """From k-space or a sinogram, whose units and geometry are not the image's."""
    kept = {"z": len(slices) > 1, "c": slices.shape[1] > 1, "y": True, "x": True}
    axes = "".join(letter for letter in ("yxcz" if original.format == ".mat" else "zcyx") if kept[letter])
    header = original.header if original.format in (".mat", ".cfl", ".hdr") else None
    return Image(arranged(slices, "zcyx", axes), axes, format=original.format, key="reconstruction", header=header)
