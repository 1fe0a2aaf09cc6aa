"""What blur kernels look like: a Gaussian, the disc of a lens out of focus, or the thin trace of a shake.

Each function gives the kernel of its kind that a quadratic misfit prefers.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import avg_pool2d

from .kernel_likelihood import Quadratic
from .kernels import elliptical, spread_of

KernelDenoiser = Callable[[Tensor, Tensor], Tensor]
"""Of a (side, side) kernel and a noise level."""

NARROWEST = 0.3
"""In pixels. A Gaussian of this width is all but no blur, and a narrower one has no gradient to widen it again."""
RIM = (0.15, 0.6)
"""The range of the width of a disc's soft edge, in pixels."""
DISC_COST = 10.0
"""By how much a disc must lower the misfit, to be preferred to a Gaussian."""
NEWTON_STEPS, NUDGE, LONGEST_MOVE = 2, 0.02, 0.4
SPLITS, STIFFNESS, STRENGTH, FAINTEST = 8, 0.5, 2.0, 0.02
"""For a shake: the steps of ADMM, its penalty over the mean curvature, the denoiser's level over the one that Bayes'
rule gives, and the share of the peak below which the mean of 3x3 entries counts as haze."""
VISIBLE, GAP = 0.025, 1
"""A path is made of the entries above this share of the peak, and each reaches so many pixels to the next."""
PATH_WIDTH, LONG_PATH = 3, 27
STRAY = 0.03
"""The share of the light under which a piece that lies apart is no part of a shake."""


def gaussians(spreads: Tensor, side: int) -> Tensor:
    """One for each row (yy, xx, xy)."""
    return torch.stack([elliptical(spread, side) for spread in spreads[:, [0, 2, 2, 1]].view(-1, 2, 2)])


def discs(shapes: Tensor, side: int) -> Tensor:
    """One for each row (radius, rim)."""
    offsets = torch.arange(side).to(shapes) - side // 2
    radius, rim = shapes.T[..., None, None]
    light = ((radius - offsets[:, None].hypot(offsets)) / rim).sigmoid()
    return light / light.sum((1, 2), keepdim=True)


def all_discs(side: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Every quarter of a pixel in radius: their rows for `discs`, and themselves."""
    radii = torch.arange(1, max(side / 2, 1.1), 0.25).to(like)
    shapes = torch.stack([radii, torch.full_like(radii, 0.2)], 1)
    return shapes, discs(shapes, side)


def lens_blur(misfit: Quadratic, near: Tensor, may_be_disc: bool = True) -> Tensor:
    """A Gaussian about as wide as the kernel `near`, or a disc of any radius."""
    side = len(near)

    def possible_spread(spread: Tensor) -> Tensor:
        widths, axes = torch.linalg.eigh(spread[[0, 2, 2, 1]].view(2, 2))
        return (axes * widths.clamp(NARROWEST, side / 4) @ axes.T).flatten()[[0, 3, 1]]

    def possible_disc(shape: Tensor) -> Tensor:
        return torch.stack([shape[0].clamp(1, side / 2), shape[1].clamp(*RIM)])

    gaussian = _fitted(misfit, gaussians, spread_of(near).flatten()[[0, 3, 1]], possible_spread)
    if not may_be_disc:
        return gaussian
    shapes, drawn = all_discs(side, near)
    disc = _fitted(misfit, discs, shapes[misfit.at(drawn).argmin()], possible_disc)
    return disc.where(misfit.at(disc) + DISC_COST < misfit.at(gaussian), gaussian)


def oddness(kernel: Tensor) -> float:
    """How far the kernel is from any lens's blur, wherever it lies, as a share of its own size."""
    size = torch.Size([2 * len(kernel)] * 2)
    centred = irfft2(rfft2(kernel, size) * shift_by(-centroid(kernel), size), size)[: len(kernel), : len(kernel)]
    lags = kernel.new_zeros(size)
    lags[0, 0] = 1e6  # so that the costs which are meant for a likelihood count for nothing
    distance, nearest = Quadratic(centred, torch.zeros_like(kernel), lags), kernel
    for _ in range(2):
        nearest = lens_blur(distance, nearest)
    return float((nearest - centred).norm() / centred.norm())


def _fitted(
    misfit: Quadratic, draw: Callable[[Tensor, int], Tensor], numbers: Tensor, possible: Callable[[Tensor], Tensor]
) -> Tensor:
    """Gauss-Newton steps on the few numbers that describe a kernel."""
    side, identity = len(misfit.around), torch.eye(len(numbers)).to(numbers)
    numbers = possible(numbers)
    for _ in range(NEWTON_STEPS):
        kernels = draw(torch.cat([numbers[None], numbers + NUDGE * identity]), side)
        slopes = (kernels[1:] - kernels[0]) / NUDGE
        gradient = slopes.flatten(1) @ (misfit.gradient + misfit.curved(kernels[0] - misfit.around)).flatten()
        hessian = slopes.flatten(1) @ misfit.curved(slopes).flatten(1).T
        move = torch.linalg.solve_ex(hessian + (1 + 1e-4 * hessian.trace()) * identity, gradient).result
        numbers = possible(numbers - move.clamp(-LONGEST_MOVE, LONGEST_MOVE))
    return draw(numbers[None], side)[0]


def shake(misfit: Quadratic, near: Tensor, denoise: KernelDenoiser) -> Tensor:
    """Any kernel that the denoiser accepts, by plug-and-play ADMM from the kernel `near`."""
    side, size = len(near), misfit.lags.shape
    # Cutting H off at the torus leaves negative eigenvalues, which the window of Bohman 1960 does not.
    lag = torch.fft.fftfreq(size[0]).to(near).abs() * 2
    taper = (1 - lag) * (math.pi * lag).cos() + (math.pi * lag).sin() / math.pi
    curvature = rfft2(misfit.lags * taper[:, None] * taper).real.clamp_min(0)
    penalty = STIFFNESS * misfit.lags[0, 0]
    target = curvature * rfft2(misfit.around, size) - rfft2(misfit.gradient, size)
    kernel, dual = near, torch.zeros_like(misfit.lags)
    for _ in range(SPLITS):
        dual += irfft2((target + penalty * (rfft2(kernel, size) - rfft2(dual))) / (curvature + penalty), size)
        clean = denoise(dual[:side, :side], STRENGTH * penalty.rsqrt())
        local = avg_pool2d(clean[None], 3, stride=1, padding=1)[0]
        clean = clean.clamp_min(0) * (local > FAINTEST * local.max())
        kernel = (clean / clean.sum()).where(clean.sum() > 0, kernel)
        dual[:side, :side] -= kernel
    shares = pieces(kernel)
    kernel = kernel * (shares >= STRAY * shares.max())
    return kernel / kernel.sum()


def pieces(kernel: Tensor, visible: float = VISIBLE, gap: int = GAP) -> Tensor:
    """For each entry, the share of the kernel's light that is connected with it. A shake is all one piece."""
    light = kernel.cpu().numpy()
    is_lit, around = light > visible * light.max(), np.ones((3, 3), bool)
    labels, _ = ndimage.label(ndimage.binary_dilation(is_lit, around, gap) if gap else is_lit, around)
    shares = np.bincount(labels.ravel(), (light * (labels > 0)).ravel()) / light.sum()
    return torch.from_numpy(shares[labels]).to(kernel)


def excess_area(kernel: Tensor) -> float:
    """How many more entries the kernel's light covers than that of a long path would, by its entropy."""
    area = float(torch.special.entr(kernel.clamp_min(0)).sum().exp())
    return max(0.0, area - PATH_WIDTH * max(len(kernel), LONG_PATH))


def centroid(kernel: Tensor) -> Tensor:
    """In rows and columns from the entry (height // 2, width // 2)."""
    profiles = (kernel.sum(1), kernel.sum(0))
    return torch.stack([p @ (torch.arange(len(p)).to(p) - len(p) // 2) for p in profiles]) / kernel.sum()


def shift_by(offset: Tensor, size: torch.Size) -> Tensor:
    """The transfer function of a shift by any fraction of a pixel."""
    down, across = torch.fft.fftfreq(size[0]).to(offset), torch.fft.rfftfreq(size[1]).to(offset)
    return torch.exp(-2j * math.pi * (down[:, None] * offset[0] + across * offset[1]))
