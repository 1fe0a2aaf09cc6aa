"""HDF5, by h5py, with the layouts of fastMRI and of Data Exchange."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..core.errors import InputError
from ..core.image import AXES, Image
from ..core.limits import require_entries
from .containers import require_cell, require_key
from .quantising import Quantiser

_FASTMRI = {("kspace", 4): "zcyx", ("kspace", 3): "zyx", ("reconstruction_rss", 3): "zyx"}
_FASTMRI["reconstruction_esc", 3] = "zyx"
_VOXEL_SIZE = "element_size_um"
"""The attribute of Fiji and ilastik. It ends with the rows and the columns."""
_EXCHANGE = "exchange/data"
_BESIDE_PROJECTIONS = {"angles": "exchange/theta", "flat": "exchange/data_white", "dark": "exchange/data_dark"}


def read(file: Path, key: str | None = None, index: int | None = None) -> Image:
    with h5py.File(file) as store:
        found, key = datasets(store), key and key.lstrip("/")
        raw = [name for name, node in found.items() if {"head", "traj", "data"} <= set(node.dtype.names or ())]
        if raw and (key is None or key in raw or key not in found):
            raise InputError(
                f"{file} holds ISMRMRD acquisitions, which pnpkit does not read; sort them into k-space of "
                "(slice, coil, height, width) with the ismrmrd package or BART's ismrmrd command, and give that"
            )
        if _EXCHANGE in found and key in (None, _EXCHANGE):
            return _exchange(found, file)
        name = require_key(file, found, key)
        dataset = found[name]
        if h5py.check_ref_dtype(dataset.dtype):
            return replace(Image(cell(store, dataset, index, file)), key=name, index=index)
        geometry = {_VOXEL_SIZE: dataset.attrs[_VOXEL_SIZE]} if _VOXEL_SIZE in dataset.attrs else None
        return Image(numbers(dataset, file), _axes(store, name, dataset), key=name, header=geometry)


def _exchange(found: dict[str, Any], file: Path) -> Image:
    """Data Exchange (De Carlo et al. 2014). The angle is the y of a sinogram, and the detector's row its slice."""

    def text(name: str, attribute: str) -> str:
        value = np.ravel(found[name].attrs.get(attribute, ""))[0]
        return value.decode() if isinstance(value, bytes) else str(value)

    def by_view(name: str) -> np.ndarray:
        values = numbers(found[name], file)
        return values.swapaxes(0, 1) if values.ndim == 3 and text(name, "axes").startswith("y:") else values

    companions = {
        role: by_view(name) for role, name in _BESIDE_PROJECTIONS.items() if name in found and found[name].size
    }
    if "angles" in companions:
        companions["angle_unit"] = np.array(text(_BESIDE_PROJECTIONS["angles"], "units"))
    values = by_view(_EXCHANGE)
    return Image(values, "yzx" if values.ndim == 3 and companions else None, key=_EXCHANGE, companions=companions)


def datasets(store: Any) -> dict[str, Any]:
    """Those that may hold numbers, by name."""
    found = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and not h5py.check_string_dtype(node.dtype) and not name.startswith("#"):
            found[name] = node

    store.visititems(visit)
    return found


def numbers(dataset: Any, file: Path) -> np.ndarray:
    require_entries(dataset.shape, file)
    value = np.asarray(dataset)
    return value["real"] + 1j * value["imag"] if value.dtype.names == ("real", "imag") else value


def cell(store: Any, references: Any, index: int | None, file: Path) -> np.ndarray:
    return numbers(store[references[()].ravel()[require_cell(references.size, index, file)]], file)


def _axes(store: Any, name: str, dataset: Any) -> str | None:
    labels = "".join(dimension.label or "?" for dimension in dataset.dims).lower()
    if len(labels) == len(set(labels)) == dataset.ndim and {"y", "x"} <= set(labels) <= set(AXES):
        return labels
    is_fastmri = "ismrmrd_header" in store or "acquisition" in store.attrs or name.startswith("reconstruction_")
    return _FASTMRI.get((name, dataset.ndim)) if is_fastmri else None


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as store:
        dataset = store.create_dataset(image.key, data=quantise(image.values))
        for dimension, letter in zip(dataset.dims, image.axes or "", strict=True):
            dimension.label = letter
        if image.header:
            sizes = np.array(image.header[_VOXEL_SIZE], dtype=float, ndmin=1)
            sizes[-2:] *= image.grid.step
            dataset.attrs[_VOXEL_SIZE] = sizes
    return [buffer.getvalue()]
