"""Stacks that an operator takes whole. Each channel at each time is one image: (1, depth, height, width)."""

from dataclasses import replace

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.limits import require_entries
from ..io.reader import Reader
from ..io.voxels import voxel_of
from ..spec.model import Spec
from .inputs import Input


def with_volumes(entries: list[Input], spec: Spec, reader: Reader) -> list[Input]:
    with spec.blame("operator"):
        return [_as_volumes(entry, spec) for entry in entries] if spec.operator.spans_slices(reader.image) else entries


def _as_volumes(entry: Input, spec: Spec) -> Input:
    """From an input of slices."""
    if not entry.is_picture:
        raise InputError(
            f"{spec.operator.type} mixes slices, so its measurements must be a stack; {entry.source} is not read as one"
        )
    sizes, stated = entry.original.sizes, spec.data.shape or []
    if (depth := sizes["z"]) == 1:
        _refuse_a_plane(entry)
    shape = (1, *stated) if len(stated) == 3 else (1, depth, *entry.shape[1:])
    require_entries(shape, f"the image behind {entry.source}")
    entry = replace(entry, shape=shape, channels=entry.shape[0], voxel=voxel_of(entry.original))
    if entry.truth is not None:
        return replace(entry, truth=volumes_of(entry.truth, depth))
    assert entry.measured is not None
    slices = entry.measured.reshape(sizes["t"] * depth, -1, *entry.measured.shape[-2:])
    return replace(entry, measured=volumes_of(slices, depth), channels=slices.shape[1])


def volumes_of(slices: Tensor, depth: int) -> Tensor:
    """From (slice, channel, height, width), where times vary slowest."""
    return slices.unflatten(0, (-1, depth)).transpose(1, 2).flatten(0, 1)[:, None].contiguous()


def joined(entry: Input, images: list[Tensor]) -> Tensor:
    """The images of an input as its result: (channel, height, width), or (channel, slice, height, width)."""
    is_several = entry.is_volume and len(images) > 1
    return whole_volumes(torch.stack(images), entry.channels) if is_several else stacked(images)


def stacked(images: list[Tensor]) -> Tensor:
    """Slices as (channel, slice, height, width). A single one stays as it is."""
    return images[0] if len(images) == 1 else torch.stack(images, dim=1)


def whole_volumes(volumes: Tensor, channels: int) -> Tensor:
    """From (stack, 1, depth, height, width) to (channel, slice, height, width)."""
    return volumes[:, 0].unflatten(0, (-1, channels)).transpose(0, 1).flatten(1, 2)


def _refuse_a_plane(entry: Input) -> None:
    sizes, remedy = entry.original.sizes, "give a stack, or a kernel of two dimensions, or pick one plane with index"
    if sizes["t"] > 1 or sizes["c"] > 1:
        kind = "times" if sizes["t"] > 1 else "channels"
        remedy = f"if its {kind} are slices, label them so in the file, or for a plain array set data.axes: zyx"
    raise InputError(f"the blur has three dimensions, but {entry.source} is only one slice; {remedy}")
