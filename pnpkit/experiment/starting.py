"""The image that `solver.init` starts a run from."""

from dataclasses import replace

import numpy as np
import torch

from ..core.errors import InputError, times
from ..core.setup import Setup
from ..registry import ArraySource
from .groups import Group, Slice
from .inputs import as_slices
from .volumes import volumes_of


def with_given_start(setup: Setup, group: Group, parts: list[Slice], scales: list[float]) -> Setup:
    if (source := group.spec.solver.init) is None:
        return setup
    x = setup.start["x"].clone()
    with group.spec.blame("solver", "init"):
        slices = _read_start(group, source)
        for image, part, scale in zip(setup.problem.operator.image(x), parts, scales, strict=True):
            if slices.shape[1:] != image.shape or 1 < len(slices) <= part.index:
                raise InputError(
                    f"{source} is {times(slices.shape[len(slices) == 1 :])}, but the image is "
                    f"{times(image.shape)}; start from an image of that shape"
                )
            if slices.dtype.kind == "c" and not x.is_complex():
                raise InputError(f"{source} is complex, but the image is real; start from a real image")
            image.copy_(torch.from_numpy(slices[part.index % len(slices)].copy()) / scale)
    return replace(setup, start={**setup.start, "x": x})


def _read_start(group: Group, source: ArraySource) -> np.ndarray:
    """Laid out as the image is, as an earlier result's NPY is, or else as the data are."""
    reader, channels, size = group.context.reader, group.slices[0].input.channels, list(group.context.shape[-2:])
    channels *= group.context.shape[0]
    image, axes = reader.image(source), group.spec.data.axes
    shape = image.values.shape
    if image.axes is None and len(shape) in (3, 4) and list(shape[-2:]) == size:
        axes = ("cz" if shape[0] == channels else "zc")[: len(shape) - 2] + "yx"
    slices = as_slices(reader.image(source, axes if len(axes or "") == len(shape) else None), source)
    if len(group.context.shape) > 3 and len(slices) % (depth := group.context.shape[1]) == 0:
        return volumes_of(torch.from_numpy(slices.copy()), depth).numpy()
    return slices
