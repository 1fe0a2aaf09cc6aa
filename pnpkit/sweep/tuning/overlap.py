"""Whether a test image is among the validation images, under whatever name, format, depth or brightness."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ...core.errors import InputError
from ...experiment.calibration.copies import grey_planes
from ...experiment.inputs import Input, read_inputs
from ...io.reader import Reader
from ...spec.document import Document
from ...spec.model import Spec

SAME, ALIKE = 0.998, 0.98
"""Correlations. A copy in another format is above the first, and neighbouring slices of a scan reach the second."""
Pictures = dict[tuple[int, ...], list[tuple[str, Tensor]]]
"""By size: the name of each, and its pixels with mean 0 and length 1."""


def require_apart(
    validation: Spec, test: Spec, crops: Sequence[tuple[int, int] | None]
) -> tuple[tuple[int, int], list[str]]:
    """Compares them whole and as they are cropped. Gives how many each has, and a warning if some are only alike."""
    alike: dict[str, None] = {}
    inputs = _whole(validation, "validation"), _whole(test, "test")
    wholes = [list(_planes(entries)) for entries in inputs]
    for crop in dict.fromkeys([None, *crops]):
        seen, held_out = (_pictures(planes, crop) for planes in wholes)
        same, near = list[str](), list[str]()
        for pair, correlation, is_turned in _pairs(seen, held_out):
            (same if correlation >= SAME and not is_turned else near).append(pair)
        if same:
            raise InputError(
                f"the validation and the test images overlap: {_some(same)}. A score on an image that chose the "
                "settings is too high, so take each out of one of the two sets"
            )
        alike |= dict.fromkeys(near)
    warning = "Some test images look much like validation images, so the scores may be too high: {}."
    return (len(inputs[0]), len(inputs[1])), [warning.format(_some(list(alike)))] if alike else []


def _some(pairs: list[str]) -> str:
    return "; ".join(pairs[:3]) + f"; and {len(pairs) - 3} more" * (len(pairs) > 3)


def _whole(spec: Spec, name: str) -> list[Input]:
    spec = spec.model_copy(update={"data": spec.data.model_copy(update={"crop": None, "grey": True})})
    spec._document = Document()  # so that an error names the argument, and no line of the spec
    return read_inputs(spec, Reader(), (name,))


def _planes(inputs: list[Input]) -> Iterator[tuple[str, Tensor]]:
    for number, entry in enumerate(inputs):
        assert entry.truth is not None
        name = entry.source.file.name if entry.source.file else f"image {number}"
        planes = grey_planes(entry.truth)
        for index, plane in enumerate(planes):
            if len(planes) == 1 or plane.min() < plane.max():  # the empty slices of two volumes tell nothing
                yield name + f" (slice {index})" * (len(planes) > 1), plane


def _pictures(planes: list[tuple[str, Tensor]], crop: tuple[int, int] | None) -> Pictures:
    pictures: Pictures = {}
    for name, plane in planes:
        for axis, wanted in enumerate(crop or ()):
            plane = plane.narrow(axis, max(0, plane.shape[axis] - wanted) // 2, min(wanted, plane.shape[axis]))
        varying = plane - plane.mean() if plane.min() < plane.max() else plane
        pictures.setdefault(tuple(plane.shape), []).append((name, (varying / (varying.norm() or 1)).float()))
    return pictures


def _pairs(seen: Pictures, held_out: Pictures) -> Iterator[tuple[str, float, bool]]:
    """Those that are at least alike, with their correlation, and whether one had to be turned or mirrored."""
    for pictures in held_out.values():
        stack = torch.stack([picture for _, picture in pictures])
        for view in range(8):
            turned = (stack.mT if view >= 4 else stack).rot90(view % 4, (1, 2))
            if others := seen.get(tuple(turned.shape[1:])):
                correlations = turned.flatten(1) @ torch.stack([picture.flatten() for _, picture in others]).T
                for row, column in (correlations >= ALIKE).nonzero().tolist():
                    pair = f"{pictures[row][0]} in test and {others[column][0]} in validation"
                    yield pair, float(correlations[row, column]), view > 0
