"""Real measurements whose operator reads them itself: sinograms, and samples along a trajectory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.image import Image
from ..core.limits import require_entries, require_pixels
from ..core.scan import Scan
from ..io.reader import Reader
from ..registry import ArraySource
from ..spec.model import Spec


@dataclass(frozen=True)
class Reading:
    """The `ScanContext` of one file."""

    reader: Reader
    source: ArraySource
    axes: str | None
    shape: tuple[int, ...] | None
    inferred: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def for_shape(self, shape: tuple[int, ...] | None) -> "Reading":
        return replace(self, shape=shape)

    def image(self, source: ArraySource) -> Image:
        return self.reader.image(source)

    def infer(self, sentence: str) -> None:
        self.inferred.append(sentence)

    def warn(self, sentence: str) -> None:
        self.warnings.append(sentence)


def read_scans(spec: Spec, reader: Reader) -> Iterator[tuple[ArraySource, Image, Scan]]:
    """Each source, the record of its file with all that was inferred, and what the operator made of it."""
    data, files = spec.data, []
    with spec.blame("data", "measurements"):
        for source in data.measurements or []:
            files.append((source, reader.image(source, None if source.index is None else data.axes, keep=False)))

    def reading(source: ArraySource) -> Reading:
        return Reading(reader, source, data.axes, data.shape and tuple(data.shape))  # type: ignore[arg-type]

    with spec.blame("operator"):
        are_alike = len(files) > 1 and len({image.values.shape for _, image in files}) == 1
        if are_alike and spec.operator.files_in_a_scan(reading(files[0][0])) == len(files):
            files = [_joined(files)] if files[0][1].values.ndim <= 2 else files
        for source, image in files:
            scan = spec.operator.read_scan(image, ctx := reading(source))
            require_pixels(scan.shape[1:], f"the image behind {source}")
            inferred, warnings = (*image.inferred, *ctx.inferred), (*image.warnings, *ctx.warnings)
            # The file's range is that of the detector, and says nothing of the image's.
            yield (
                source,
                replace(image, levels=None, white=None, companions={}, inferred=inferred, warnings=warnings),
                scan,
            )


def _joined(files: list[tuple[ArraySource, Image]]) -> tuple[ArraySource, Image]:
    """One file for each view. A folder's are taken in the order of their numbers, with 9 before 10."""
    names = [str(source.file) for source, _ in files]
    if names == sorted(names):
        files = sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file[0].file)))
    source, first = files[0]
    source = ArraySource.model_construct(file=source.file.parent) if source.file else source
    require_entries((len(files), *first.values.shape), source)
    whole = replace(first, values=np.stack([image.values for _, image in files]), axes=None, index=None)
    return source, whole.noting(f"The {len(files)} files were read as one scan, with a view in each.")
