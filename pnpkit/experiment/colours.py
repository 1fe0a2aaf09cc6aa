"""Whether an input's three channels are the red, green and blue of one scene."""

from dataclasses import replace

import torch
from torch import Tensor

from ..core.errors import InputError
from ..spec.model import Spec
from .inputs import Input

LEAST_SHARED = 0.55
"""The luminance's share of the detail. It is a third in channels that are unrelated, and near 0.9 in a photograph."""
MOST_PIXELS = 1 << 22


def with_colours(entry: Input, spec: Spec) -> Input:
    stated, channels = spec.data.rgb, entry.shape[0]
    if stated and channels not in (1, 3):
        with spec.blame("data", "rgb"):
            raise InputError(f"{entry.source} has {channels} channels, which are not red, green and blue; remove rgb")
    if stated is not None or channels != 3 or entry.original.colour == "grey":
        return replace(entry, is_rgb=bool(stated) and channels == 3)
    picture = entry.measured if entry.truth is None else entry.truth
    assert picture is not None
    if entry.truth is None and not entry.is_picture:
        return entry
    if _luminance_share(picture.reshape(-1, 3, *picture.shape[-2:])) >= LEAST_SHARED:
        return replace(entry, is_rgb=True)
    sentence = (
        "The file is RGB, but its channels share little detail, as those of fluorescence do, so the prior takes each "
        "alone; data.rgb states which they are."
    )
    return replace(entry, original=entry.original.noting(sentence))


def _luminance_share(slices: Tensor) -> float:
    """From the products of differences in neighbouring rows, to which white noise adds nothing."""
    slices = slices[:: 1 + slices[:, 0].numel() // MOST_PIXELS].real
    covariance = torch.zeros(3, 3, dtype=torch.float64, device=slices.device)
    for planes in (slices, slices.mT):
        detail = planes[..., 2:] - planes[..., :-2]
        covariance += torch.einsum("sahw,sbhw->ab", detail[:, :, 1:], detail[:, :, :-1])
    return float(covariance.sum() / 3 / covariance.trace()) if covariance.trace() > 0 else 1.0
