"""Array files: NPY, NPZ, MATLAB, HDF5, BART, NIfTI and DICOM."""

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..core import formats
from ..core.errors import InputError, suggest, times
from ..core.limits import require_entries
from .pictures import read_picture

Cells = list[np.ndarray]


def read_array(file: Path, key: str | None = None, index: int | None = None) -> np.ndarray:
    ending = formats.extension(file)
    if not ending:
        raise InputError(f"{file} is of no known type; use one of {', '.join(formats.READABLE)}")
    found: np.ndarray | Cells
    if ending in _CONTAINERS:
        found = _CONTAINERS[ending](file, key)
    elif key is not None:
        raise InputError(f"{file} holds a single array; remove key")
    else:
        found = _SINGLE.get(ending, read_picture)(file)
    return pick(found, index, file)


def pick(found: np.ndarray | Cells, index: int | None, origin: object) -> np.ndarray:
    if index is None and isinstance(found, list):
        if len(found) != 1:
            raise InputError(f"{origin} holds {len(found)} cells; choose one with index: 0 to {len(found) - 1}")
        return found[0]
    if index is not None and index >= len(found):
        raise InputError(f"{origin} has {len(found)} entries, so index must be 0 to {len(found) - 1}")
    return np.asarray(found if index is None else found[index])


def _choose(file: Path, names: Iterable[str], key: str | None) -> str:
    names = sorted(names)
    if key in names or (key is None and len(names) == 1):
        return key or names[0]
    if not names:
        raise InputError(f"{file} holds no array of numbers; save one in it")
    listed = ", ".join(names)
    if key is None:
        raise InputError(f"{file} holds several arrays ({listed}); choose one with {{file: ..., key: NAME}}")
    raise InputError(f'{file} has no array "{key}", only {listed}; {suggest(key, names)}')


def _npz(file: Path, key: str | None) -> np.ndarray:
    with np.load(file) as archive:
        name = _choose(file, archive.files, key)
        with archive.zip.open(f"{name}.npy") as stream:
            _require_plain_header(stream, file)
        return archive[name]


def _npy(file: Path) -> np.ndarray:
    with file.open("rb") as stream:
        _require_plain_header(stream, file)
    return np.load(file)


def _require_plain_header(stream: IO[bytes], file: Path) -> None:
    is_first = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(f"{file} holds pickled objects, which pnpkit does not run; save a plain array of numbers")
    require_entries(shape, file)


def _mat(file: Path, key: str | None) -> np.ndarray | Cells:
    import scipy.io

    if scipy.io.matlab.matfile_version(file)[0] == 2:
        return _hdf5(file, key, matlab=True)
    shapes = {name: shape for name, shape, kind in scipy.io.whosmat(file) if kind != "char"}
    name = _choose(file, shapes, key)
    require_entries(shapes[name], file)
    value = scipy.io.loadmat(file, variable_names=[name])[name]
    if hasattr(value, "toarray"):
        return value.toarray()
    return list(value.ravel(order="F")) if value.dtype == object else value


def _hdf5(file: Path, key: str | None, matlab: bool = False) -> np.ndarray | Cells:
    import h5py

    def numbers(dataset: Any) -> np.ndarray:
        require_entries(dataset.shape, file)
        value = np.asarray(dataset)
        if value.dtype.names == ("real", "imag"):
            value = value["real"] + 1j * value["imag"]
        return value.T if matlab else value  # MATLAB stores columns first

    def is_array(name: str, node: Any) -> bool:
        is_text = isinstance(node, h5py.Dataset) and h5py.check_string_dtype(node.dtype)
        is_text = is_text or node.attrs.get("MATLAB_class") == b"char"
        return isinstance(node, h5py.Dataset) and not is_text and not name.startswith("#")

    with h5py.File(file) as store:
        names: list[str] = []
        store.visititems(lambda name, node: names.append(name) if is_array(name, node) else None)
        dataset = store[_choose(file, names, key and key.lstrip("/"))]
        if h5py.check_ref_dtype(dataset.dtype):
            return [numbers(store[reference]) for reference in dataset[()].ravel()]
        return numbers(dataset)


def _bart(file: Path) -> np.ndarray:
    """([slice,] [coil,] height, width), from BART's three spatial dimensions, then coils, then the rest."""
    header, data = formats.bart_pair(file)
    lines = header.read_text(encoding="utf-8-sig").splitlines()
    sizes = [int(word) for word in next(line for line in lines if line.strip() and line[0] != "#").split()]
    sizes += [1] * (4 - len(sizes))
    require_entries(sizes[:4] + [size for size in sizes[4:] if size != 1], file)
    if data.stat().st_size != 8 * np.prod(sizes):
        raise InputError(
            f"{data} does not hold the {times(sizes[:4])} numbers that {header.name} states; copy both again"
        )
    if min(sizes[:3]) > 1:
        raise InputError(
            f"{file} is three-dimensional ({times(sizes[:3])}); move the slices to BART's dimension 13, "
            "after an inverse FFT along them if this is k-space"
        )
    plane = sizes[:3]
    plane.remove(1)
    array = np.fromfile(data, np.complex64).reshape(*plane, sizes[3], -1, order="F").transpose(3, 2, 0, 1)
    return array if len(array) > 1 else array[0] if sizes[3] > 1 else array[0, 0]


def _optional(name: str, file: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f'reading {file} needs {name}; pip install {name}, or the extra "medical"') from None


def _nifti(file: Path) -> np.ndarray:
    volume = _optional("nibabel", file).load(file)
    require_entries(volume.shape, file)
    voxels = np.asanyarray(volume.dataobj)
    if any(size > 1 for size in voxels.shape[3:]):
        raise InputError(f"{file} is a series of volumes ({times(voxels.shape)}); save one volume as a file")
    slices = voxels.reshape(*voxels.shape[:2], 1, -1).transpose(3, 2, 0, 1)
    return slices.astype(np.complex64 if np.iscomplexobj(slices) else np.float32)


def _dicom(file: Path) -> np.ndarray:
    pydicom = _optional("pydicom", file)
    dataset = pydicom.dcmread(file)
    require_entries((dataset.get("NumberOfFrames") or 1, dataset.Rows, dataset.Columns), file)
    pixels = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset).astype(np.float32)
    return pixels.reshape(-1, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel).transpose(0, 3, 1, 2)


_CONTAINERS: dict[str, Any] = {".npz": _npz, ".mat": _mat, ".h5": _hdf5, ".hdf5": _hdf5}
_SINGLE: dict[str, Any] = {
    ".npy": _npy,
    ".cfl": _bart,
    ".hdr": _bart,
    ".nii": _nifti,
    ".nii.gz": _nifti,
    ".dcm": _dicom,
}
