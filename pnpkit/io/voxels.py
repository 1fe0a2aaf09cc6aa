"""The size of a file's voxels, where it states one."""

import math

import numpy as np

from ..core.image import Image, Voxel

_MICROMETRES = {"nm": 1e-3, "um": 1.0, "µm": 1.0, "μm": 1.0, "\\u00b5m": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICROMETRES |= {"micron": 1.0, "microns": 1.0, "micrometer": 1.0, "meter": 1e6}


def voxel_of(image: Image) -> Voxel | None:
    """None unless all three sides are known."""
    if image.affine is not None:
        sides = _of_nifti(image)
    elif image.format in (".tif", ".tiff"):
        sides = _of_tiff(image)
    else:
        return None
    depth, height, width = sides
    return (depth, height, width) if all(0 < side < math.inf for side in sides) else None


def _length(value: object, unit: object) -> float:
    try:
        return float(value) * _MICROMETRES[str(unit).lower()]  # type: ignore[arg-type]
    except (KeyError, TypeError, ValueError):
        return math.nan


def _of_nifti(image: Image) -> list[float]:
    header = image.header[1]
    row, column, across = np.linalg.norm(header.get_best_affine()[:3, :3], axis=0)
    return [_length(side, header.get_xyzt_units()[0]) for side in (across, row, column)]


def _of_tiff(image: Image) -> list[float]:
    stated = image.header.metadata
    if "PhysicalSizeX" in stated:
        return [_length(stated.get(f"PhysicalSize{a}"), stated.get(f"PhysicalSize{a}Unit", "um")) for a in "ZYX"]
    unit, (across, down) = stated.get("unit"), image.resolution or (1.0, 1.0)
    depth = _length(stated.get("spacing"), stated.get("zunit", unit))
    return [depth, _length(1 / down, stated.get("yunit", unit)), _length(1 / across, unit)]
