"""The image that `solver.init` starts a run from."""

from dataclasses import replace

import torch

from ..core.errors import InputError, times
from ..core.setup import Setup
from ..io.pictures import to_unit_range
from .groups import Group, Slice
from .inputs import as_slices


def with_given_start(setup: Setup, group: Group, parts: list[Slice], scales: list[float]) -> Setup:
    if (source := group.spec.solver.init) is None:
        return setup
    x = setup.start["x"].clone()
    with group.spec.blame("solver", "init"):
        slices = as_slices(to_unit_range(group.context.reader.array(source)), source)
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
