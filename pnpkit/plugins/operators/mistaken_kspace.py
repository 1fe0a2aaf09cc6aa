"""Arrays that are given as k-space and are something else. Each would be explained perfectly by a wrong picture."""

import torch
from torch import Tensor

from ...core.errors import InputError
from ...registry import BuildContext
from .fourier import to_image
from .options import KSpaceConfig


def require_kspace(kspace: Tensor, config: KSpaceConfig, ctx: BuildContext) -> None:
    """`kspace` is (coil, height, width)."""
    power = kspace.abs().square().sum(0)
    if min(power.shape) < 8 or power.min() == power.max():
        return
    _require_a_grid(power)
    if not kspace.imag.any() and kspace.real.min() >= 0 and power.count_nonzero() > 8:
        raise InputError(
            "the k-space has neither a phase nor a sign, so it seems to be a magnitude or a picture; give the "
            "complex samples, or a picture as data.images, or set trust_dc: true if it is k-space"
        )
    is_centred = config.dc == "centre"
    energy = to_image(kspace, is_centred).abs().square().sum(0)
    if _share_near_origin(energy, is_centred) > max(0.5, 4 * _share_near_origin(power, is_centred)):
        ctx.warn("The k-space looks like an image, and its transform like k-space. An image belongs in data.images.")
    elif _is_inside_out(energy.sqrt()) and _is_inside_out(energy.sqrt().T):
        remedy = "ifftshift to the k-space and set dc: corner" if is_centred else "fftshift to the k-space, without dc"
        ctx.warn(
            "The image seems to be shifted by half its size, with its border through the middle. "
            f"With dc: {config.dc}, the image's origin is at its {config.dc} too; otherwise apply {remedy}."
        )


def _require_a_grid(power: Tensor) -> None:
    """Every spoke passes through DC, so all are about as strong. On a grid, the lines far from DC are faint."""
    lines = [power.sum(0), power.sum(1)]
    faintest, usual = (
        [float(measure(of_axis) / of_axis.max()) for of_axis in lines] for measure in (torch.min, torch.median)
    )
    if power.all() and max(faintest) > max(0.1, 50 * min(usual)):
        raise InputError(
            "every line of the k-space has a peak about as high as DC's, so these seem to be spokes and no Cartesian "
            "grid; pattern only draws masks on a grid. Grid them first, or set trust_dc: true if it is one"
        )


def _share_near_origin(energy: Tensor, is_centred: bool) -> float:
    cornered = torch.fft.ifftshift(energy) if is_centred else energy
    return float(cornered.roll((1, 1), (0, 1))[:3, :3].sum() / energy.sum())


def _is_inside_out(image: Tensor) -> bool:
    """Whether the middle rows are what a border is: the empty space around an object, or a seam."""
    middle = slice(len(image) // 2 - 1, (len(image) + 1) // 2 + 1)
    rows, jumps = image.square().sum(1), (image - image.roll(1, 0)).square().sum(1)
    is_empty = rows[middle].min() < 0.1 * rows.mean() < 0.2 * min(rows[0], rows[-1])
    return bool(is_empty or jumps[middle].max() > 3 * max(jumps[0], jumps.median()))
