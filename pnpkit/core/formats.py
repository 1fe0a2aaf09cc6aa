"""File extensions and array layouts, which specs need to know without importing a reader."""

import os
from collections.abc import Iterable
from pathlib import Path

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".cfl")
MEDICAL = (".nii", ".nii.gz", ".dcm")
READABLE = PICTURES + ARRAYS + MEDICAL
LOSSY = (".jpg", ".jpeg")
_DICOM_PREAMBLE = 128


def extension(name: object) -> str:
    """The known extension of a file name, in lower case, or ""."""
    return next((ending for ending in (*READABLE, ".hdr") if str(name).lower().endswith(ending)), "")


def format_of(file: Path) -> str:
    """Its extension. Scanners give DICOM files any name, so those are known by their content."""
    if (ending := extension(file)) or not (file.is_file() and os.access(file, os.R_OK)):
        return ending
    with file.open("rb") as stream:
        return ".dcm" if stream.read(_DICOM_PREAMBLE + 4)[_DICOM_PREAMBLE:] == b"DICM" else ""


def readable_among(paths: Iterable[Path]) -> list[Path]:
    visible = (path for path in paths if path.is_file() and not path.name.startswith("."))
    return sorted(file for file in visible if format_of(file) in READABLE)


def stem(file: Path) -> str:
    return file.name[: len(file.name) - len(extension(file))] or "image"


def bart_pair(file: Path) -> list[Path]:
    """The header and the data, from either."""
    return [file.with_suffix(ending.upper() if file.suffix.isupper() else ending) for ending in (".hdr", ".cfl")]


def companions(file: Path) -> list[Path]:
    """The files that reading this one opens."""
    return [part for part in bart_pair(file) if part.exists()] if extension(file) in (".hdr", ".cfl") else [file]


def channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4


def image_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(channel, height, width), from as many of them as a picture has."""
    return (1, 1, 1, *shape)[-3:]
