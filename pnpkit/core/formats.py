"""File extensions and array layouts, which specs need to know without importing a reader."""

from pathlib import Path

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".cfl")
MEDICAL = (".nii", ".nii.gz", ".dcm")
READABLE = PICTURES + ARRAYS + MEDICAL


def extension(name: object) -> str:
    """The known extension of a file name, in lower case, or ""."""
    return next((ending for ending in (*READABLE, ".hdr") if str(name).lower().endswith(ending)), "")


def bart_pair(file: Path) -> list[Path]:
    """The header and the data, from either."""
    return [file.with_suffix(ending.upper() if file.suffix.isupper() else ending) for ending in (".hdr", ".cfl")]


def companions(file: Path) -> list[Path]:
    """The files that reading this one opens."""
    return [part for part in bart_pair(file) if part.exists()] if extension(file) in (".hdr", ".cfl") else [file]


def channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4


def image_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(channel, height, width) of one image in an array. Any further leading dimension counts slices."""
    if channels_last(shape):
        return (shape[2], *shape[:2])
    if len(shape) == 3 and shape[0] > 4:
        return (1, *shape[1:])
    return (1, 1, 1, *shape)[-3:]
