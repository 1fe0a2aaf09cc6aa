"""NumPy's NPY and NPZ, without pickles."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..core import formats
from ..core.errors import InputError
from ..core.image import Image
from ..core.limits import require_entries
from .containers import require_key
from .quantising import Quantiser


def read(file: Path, key: str | None = None) -> Image:
    if formats.extension(file) == ".npy":
        with file.open("rb") as stream:
            _require_plain_header(stream, file)
        return Image(np.load(file))
    with np.load(file) as archive:
        name = require_key(file, archive.files, key)
        with archive.zip.open(f"{name}.npy") as stream:
            _require_plain_header(stream, file)
        return Image(archive[name], key=name)


def _require_plain_header(stream: IO[bytes], file: Path) -> None:
    is_first = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(f"{file} holds pickled objects, which pnpkit does not run; save a plain array of numbers")
    require_entries(shape, file)


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    """An NPZ. An NPY input needs nothing beside the NPY that every result has."""
    buffer = io.BytesIO()
    arrays: dict[str, Any] = {str(image.key): quantise(image.values)}
    np.savez(buffer, **arrays)
    return [buffer.getvalue()]
