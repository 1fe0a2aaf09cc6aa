"""MAT files: up to version 7 by SciPy, and 7.3 by h5py. An array has its MATLAB class, whatever stores it."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from ..core.image import Image
from ..core.limits import require_entries
from . import hdf5
from .containers import require_cell, require_key
from .quantising import Quantiser

_HDF5_VERSION = 2
_HDF5_HEADER = b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM"
_NO_NUMBERS = (scipy.io.matlab.MatlabFunction, scipy.io.matlab.MatlabOpaque)
_CLASSES = {"float64": "double", "float32": "single"}


def read(file: Path, key: str | None = None, index: int | None = None) -> Image:
    """The result's `index` is set if that chose a cell. The field of a struct is named as in MATLAB: `scan.data`."""
    version = scipy.io.matlab.matfile_version(file)[0]
    key = key and key.lstrip("/").replace("/", ".")
    name, values, is_cell = (_from_hdf5 if version == _HDF5_VERSION else _from_scipy)(file, key, index)
    return Image(values, key=name, index=index if is_cell else None, header=version)


def _from_scipy(file: Path, key: str | None, index: int | None) -> tuple[str, np.ndarray, bool]:
    variables = {
        name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file) if kind not in ("char", "function")
    }

    def load(variable: str, as_class: bool) -> dict[str, Any]:
        require_entries(variables[variable][0], file)
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            loaded = scipy.io.loadmat(file, variable_names=[variable], mat_dtype=as_class)
        return dict(_fields(variable, loaded[variable]))

    names = [key] if key and key in variables and variables[key][1] != "struct" else []
    for variable, (_, kind) in {} if names else variables.items():
        names += load(variable, False) if kind == "struct" else [variable] * (not variable.startswith("__"))
    name = require_key(file, names, key)
    for as_class in (False, True):  # SciPy's cast to the class drops an imaginary part
        value = load(name.partition(".")[0], as_class).get(name, np.empty(0))
        if is_cell := isinstance(value, list):
            value = value[require_cell(len(value), index, file)]
        if np.iscomplexobj(value):
            break
    if scipy.sparse.issparse(value):
        require_entries(value.shape, file)
        value = value.toarray().astype(bool if variables.get(name, ((), ""))[1] == "logical" else value.dtype)
    return name, np.asarray(value), is_cell


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each array under its dotted name. A cell array, or a field of a struct array, is a list."""
    if isinstance(value, _NO_NUMBERS) or not hasattr(value, "dtype"):
        return
    if value.dtype.names:
        for field in value.dtype.names:
            entries = value[field]
            yield from _fields(f"{name}.{field}", entries.item() if entries.size == 1 else entries)
    elif value.dtype == object:
        yield name, list(value.ravel(order="F"))
    elif value.dtype.kind != "U":
        yield name, value


def _from_hdf5(file: Path, key: str | None, index: int | None) -> tuple[str, np.ndarray, bool]:
    with h5py.File(file) as store:
        nodes = list(hdf5.datasets(store).values())
        nodes = [node.parent if "MATLAB_sparse" in node.parent.attrs else node for node in nodes]
        found = {node.name[1:].replace("/", "."): node for node in nodes if _class_of(node) != "char"}
        name = require_key(file, found, key)
        node = found[name]
        if is_cell := isinstance(node, h5py.Dataset) and bool(h5py.check_ref_dtype(node.dtype)):
            node = store[node[()].ravel()[require_cell(node.size, index, file)]]
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            require_entries(shape, file)
            entries = [
                hdf5.numbers(node[part], file) if part in node else np.zeros(0, int) for part in ("data", "ir", "jc")
            ]
            values = scipy.sparse.csc_array(tuple(entries), shape).toarray()
        elif node.attrs.get("MATLAB_empty") or _class_of(node) in ("char", "cell", "struct"):
            values = np.empty(0)  # what is stored is its shape, or no numbers at all
        else:
            values = hdf5.numbers(node, file).T  # MATLAB stores columns first
        return name, values.astype(bool) if _class_of(node) == "logical" else values, is_cell


def _class_of(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else kind


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    values, path, buffer = quantise(image.values), str(image.key).split("."), io.BytesIO()
    if image.header != _HDF5_VERSION:
        nested: Any = values
        for name in reversed(path):
            nested = {name: nested}
        scipy.io.savemat(buffer, nested, long_field_names=True)
        return [buffer.getvalue()]
    kind = values.real.dtype.name
    stored = np.ascontiguousarray(values.T)
    if np.iscomplexobj(stored):
        stored = stored.view([("real", kind), ("imag", kind)])
    with h5py.File(buffer, "w", userblock_size=512) as store:
        node = store.create_dataset("/".join(path), data=stored)
        node.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(kind, kind))
        while (node := node.parent).name != "/":
            node.attrs["MATLAB_class"] = np.bytes_("struct")
    return [_HDF5_HEADER + buffer.getvalue()[len(_HDF5_HEADER) :]]
