"""NIfTI, by nibabel. Its first two axes are taken as rows and columns, and the third as slices."""

import gzip
from pathlib import Path

import numpy as np
from numpy.lib import recfunctions

from ..core.errors import InputError, times
from ..core.image import Image, arranged
from ..core.limits import require_entries
from .containers import medical_library
from .quantising import Quantiser


def _stored_axes(shape: tuple[int, ...]) -> str:
    """A single slice may lie across any of the three axes of space."""
    if len(shape) < 3 or shape[2] == 1 or shape[:2].count(1) != 1:
        return "yxztc"
    return "zyxtc" if shape[0] == 1 else "yzxtc"


def read(file: Path) -> Image:
    volume = medical_library("nibabel", file).load(file, mmap=False)
    require_entries(volume.shape, file)
    voxels = np.asanyarray(volume.dataobj)
    if any(size > 1 for size in voxels.shape[4 if voxels.dtype.names else 5 :]):
        raise InputError(f"{file} is {times(voxels.shape)}, with more than space, time and channels; save a part")
    is_colour = voxels.dtype.names is not None
    if is_colour:
        voxels = recfunctions.structured_to_unstructured(voxels)[..., :3].reshape(*(*voxels.shape, 1, 1, 1)[:4], 3)
    voxels = voxels.reshape((*voxels.shape, 1, 1, 1, 1)[:5])
    axes = "tzcyx" if voxels.shape[3] > 1 else "zcyx"
    is_scaled = (volume.dataobj.slope, volume.dataobj.inter) != (1, 0)
    return Image(
        arranged(voxels, _stored_axes(volume.shape), axes).astype(
            np.complex64 if np.iscomplexobj(voxels) else np.float32
        ),
        axes,
        affine=volume.affine,
        header=(type(volume), volume.header, is_scaled),
        colour="rgb" if is_colour else "grey",
        white=255 if is_colour else None,
    )


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    assert image.axes is not None
    nibabel = medical_library("nibabel", "NIfTI")
    kind, header, is_scaled = image.header or (nibabel.Nifti1Image, nibabel.Nifti1Header(), False)
    stored = _stored_axes(header.get_data_shape())
    voxels, dtype, header = arranged(image.values, image.axes, stored), header.get_data_dtype(), header.copy()
    if image.colour == "rgb":
        dtype = np.dtype([(name, "u1") for name in "RGB"])
        voxels = np.ascontiguousarray(quantise(voxels, np.uint8)).view(dtype)
    elif np.iscomplexobj(voxels) or not is_scaled:  # else nibabel finds a new slope, which clips nothing
        voxels = quantise(voxels, np.uint8 if dtype.names else dtype)
        dtype = voxels.dtype
    while voxels.ndim > len(header.get_data_shape()) and voxels.ndim > 2 and voxels.shape[-1] == 1:
        voxels = voxels[..., 0]
    steps = {"y": image.grid.step, "x": image.grid.step, "z": 1}
    starts = {"y": image.grid.start[0], "x": image.grid.start[1], "z": 0 if "z" in image.axes else image.index or 0}
    move = np.diag([*(steps[letter] for letter in stored[:3]), 1.0])
    move[:3, 3] = [starts[letter] for letter in stored[:3]]
    header.extensions.clear()
    header.set_data_dtype(dtype)
    volume = kind(voxels, image.affine, header)
    if image.affine is not None and not np.array_equal(move, np.eye(4)):
        # The scanner's coordinates and the aligned ones may differ, and each keeps its code.
        volume.set_qform(header.get_qform() @ move, int(header["qform_code"]), update_affine=False)
        volume.set_sform(header.get_sform() @ move, int(header["sform_code"]))
    data = volume.to_bytes()
    return [gzip.compress(data, 3, mtime=0) if image.format.endswith(".gz") else data]
