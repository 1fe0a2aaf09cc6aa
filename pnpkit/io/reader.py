"""Every input goes through a `Reader`, which validates it, reads it once and records its hash."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..core import formats
from ..core.errors import InputError, one_line
from ..core.image import Image
from ..core.limits import require_entries
from ..registry import ArraySource
from . import dicom
from .atomic import sha256
from .checkpoints import Checkpoint, remembered_checkpoint
from .containers import SeveralArrays
from .files import read_image, selected


class Reader:
    def __init__(self) -> None:
        self.hashes: dict[str, str] = {}
        self.seconds = 0.0
        """Time spent on files, which does not count as solving."""
        self.derived: dict[object, Any] = {}
        """What components have made of the files."""
        self._images: dict[tuple[object, ...], Image] = {}
        self._weights: dict[Path, Checkpoint] = {}

    def image(self, source: ArraySource, axes: str | None = None, keep: bool = True) -> Image:
        """Its values are finite numbers. `axes` are for a file that does not state its own."""
        if source.file is None:
            return _checked(selected(Image(_from_values(source.values)), source.index, axes, source), source)
        key = (source.file, source.key, source.index, axes)
        if key in self._images:
            return self._images[key]
        with self._reading(source.file):
            image = _checked(read_image(*key), source)
        if keep:
            self._images[key] = image
        return image

    def images(
        self, sources: Sequence[ArraySource], axes: str | None = None, usual_key: str | None = None
    ) -> Iterator[tuple[ArraySource, Image]]:
        """One for each source, but one for each series where the sources name all the DICOM files of a folder.

        `usual_key` is the array to take from a file that holds several, if the source names none.
        """
        series = self._series(sources)
        for source in sources:
            files = series.get(source.file) if source.file and source.key is None else None
            if files is None or len(files) == 1:
                yield source, self._image_or_usual(source, axes, usual_key)
            elif files:
                require_entries((len(files), *self.image(ArraySource(file=files[0])).values.shape[1:]), files[0].parent)
                whole = dicom.joined([self.image(ArraySource(file=file), keep=False) for file in files], files)
                folder = ArraySource.model_construct(file=files[0].parent, index=source.index)
                yield folder, selected(whole, source.index, axes, folder)

    def _image_or_usual(self, source: ArraySource, axes: str | None, usual_key: str | None) -> Image:
        try:
            return self.image(source, axes, keep=False)
        except SeveralArrays as error:
            if usual_key not in error.names:
                raise
        image = self.image(source.model_copy(update={"key": usual_key}), axes, keep=False)
        return image.noting(f"Of the file's arrays, only {usual_key} was read; data.measurements.key names another.")

    def _series(self, sources: Sequence[ArraySource]) -> dict[Path, list[Path]]:
        """A series stands under its first file. Its others, and DICOM files without an image, have an empty list."""
        named = {source.file for source in sources if source.file and formats.format_of(source.file) == ".dcm"}
        series: dict[Path, list[Path]] = {}
        for folder, count in Counter(file.parent for file in named).items():
            present = formats.readable_among(folder.iterdir()) if count > 1 else []
            files = [file for file in present if formats.format_of(file) == ".dcm"]
            if not named.issuperset(files):
                continue
            places = {}
            for file in files:
                with self._reading(file):
                    places[file] = dicom.place_of(file)
            if found := dicom.in_series(places):
                series |= {file: [] for file in files} | {min(members): members for members in found}
        return series

    def weights(self, file: Path) -> Checkpoint:
        if file not in self._weights:
            with self._reading(file):
                self._weights[file] = remembered_checkpoint(file, self.hashes[str(file)])
        return self._weights[file]

    def record(self, file: Path) -> None:
        self.hashes |= {str(part): sha256(part) for part in formats.companions(file)}

    @contextmanager
    def _reading(self, file: Path) -> Iterator[None]:
        began = time.perf_counter()
        try:
            if file.stat().st_size == 0:
                raise InputError(f"{file} is empty; save or copy it again")
            self.record(file)
            yield
        except InputError:
            raise
        except Exception as error:  # each format's library has its own exceptions for a damaged file
            raise InputError(
                f"{file} cannot be read ({one_line(error)}); it may be cut short, or not what its name says"
            ) from error
        self.seconds += time.perf_counter() - began


def _from_values(values: object) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().cpu().resolve_conj().numpy()
    try:
        return values if isinstance(values, np.ndarray) else np.array(values, dtype=np.float64)
    except (ValueError, TypeError):
        raise InputError("the values are not an array; give numbers, in rows of equal length") from None


def _checked(image: Image, source: ArraySource) -> Image:
    array = image.values
    if array.dtype.kind not in "biufc" or array.size == 0:
        raise InputError(f"{source} holds no numbers; give a numeric array that is not empty")
    if bad := int((~np.isfinite(array)).sum()):
        raise InputError(f"{source} holds NaN or infinity in {bad} of {array.size} entries; replace them")
    return replace(image, values=np.array(array, dtype=array.dtype.newbyteorder("="), order="C", ndmin=1))
