"""A first estimate of a picture's blur kernel.

Minimising over image and kernel together favours no blur at all (Levin et al. 2009). So the kernel is fitted to a
cartoon of the picture, whose edges are sharp by construction.
"""

import itertools
import math

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import interpolate, pad

from ...defaults.noise import estimate_noise
from ...solvers.acceleration import nesterov_weights
from .inpainting import Inpainting
from .kernel_likelihood import busiest, periodic, transfer_of
from .kernel_shapes import KernelDenoiser
from .kernel_spectrum import is_sharp
from .kernels import elliptical

LARGEST = 384
"""The side of the part of a picture that is looked at."""
ROUNDS = 12
"""At each scale."""
EDGE_COSTS, WEAKEST_EDGE, RIDGE = (1e-2, 8e-4), 0.04, 1.0
SPECKLE, FAINTEST = 0.05, 0.04
"""As shares of the kernel's peak: the noise that is taken out of each fit, and the entries that are dropped."""


def noise_of(y: Tensor) -> float:
    """As if there were no blur. Under too wide a kernel, a sharp picture's detail would count as noise."""
    return estimate_noise(Inpainting(torch.ones(y.shape[2:], dtype=torch.float64)), y)


def first_kernel(picture: Tensor, side: int, denoise: KernelDenoiser) -> Tensor:
    """From a (height, width) picture to a (side, side) kernel."""
    y = busiest(picture.cpu(), LARGEST)
    if side == 1 or y.std() <= 1e-6 * y.abs().max() or is_sharp(y, noise_of(y[None, None])):
        return elliptical(torch.zeros(2, 2), side).to(picture)
    y = ((y - y.mean()) * (0.22 / y.std())).float()  # the contrast that the constants are for
    return _coarse_to_fine(y[None, None], side, denoise).to(picture)


def _laplacian(like: Tensor) -> Tensor:
    down, across = torch.fft.fftfreq(len(like))[:, None], torch.fft.rfftfreq(like.shape[1])
    return 4 * ((math.pi * down).sin().square() + (math.pi * across).sin().square())


def _coarse_to_fine(y: Tensor, side: int, denoise: KernelDenoiser) -> Tensor:
    sides = [side]
    while sides[-1] > 5:
        sides.append(int(sides[-1] / 1.4) | 1)
    kernel = elliptical(0.7 * torch.eye(2), sides[-1])
    weights = iter(np.geomspace(*EDGE_COSTS, ROUNDS * len(sides)))
    for size in reversed(sides):
        small = interpolate(y, [max(2, round(n * size / side)) for n in y.shape[2:]], mode="bilinear", antialias=True)
        picture, seen = periodic(small[0, 0], 2 * size)
        kernel = _centred(interpolate(kernel[None, None], (size, size), mode="bilinear")[0, 0])
        for weight in itertools.islice(weights, ROUNDS):
            transfer = transfer_of(kernel, picture.shape)
            cartoon = _cartoon(picture, transfer, float(weight))
            # Beyond the border the fit stands in for the picture, so that nothing need be assumed there.
            picture = picture.where(seen, irfft2(rfft2(cartoon) * transfer, picture.shape))
            kernel = _fitted(kernel, transfer, cartoon, picture, seen)
            kernel = denoise(kernel, SPECKLE * kernel.max())
            kernel = _centred(kernel.where(kernel > FAINTEST * kernel.max(), 0))
    return kernel


def _slopes(x: Tensor) -> Tensor:
    return torch.stack([x.roll(-1, 0) - x, x.roll(-1, 1) - x])


def _strong(slopes: Tensor, least_square: float) -> Tensor:
    return slopes * (slopes.square().sum(0) > least_square)


def _cartoon(y: Tensor, transfer: Tensor, weight: float) -> Tensor:
    """Deblurs with a cost on the number of edges, by half-quadratic splitting (Xu et al. 2011)."""
    laplacian = _laplacian(y)
    data, power, x, coupling = transfer.conj() * rfft2(y), transfer.abs().square(), y, 2 * weight
    while coupling < 1e3:
        edges = _strong(_slopes(x), weight / coupling)
        pull = edges[0].roll(1, 0) + edges[1].roll(1, 1) - edges.sum(0)
        x = irfft2((data + coupling * rfft2(pull)) / (power + coupling * laplacian), y.shape)
        coupling *= 2
    return x


def _centred(kernel: Tensor) -> Tensor:
    """With its centre of mass on the middle pixel, and a sum of 1."""
    offsets = torch.arange(len(kernel)) - len(kernel) // 2
    down, across = (int((kernel.sum(axis) @ offsets.float() / kernel.sum()).round()) for axis in (1, 0))
    kernel = pad(kernel, (-across, across, -down, down))
    return kernel / kernel.sum()


def _fitted(kernel: Tensor, transfer: Tensor, cartoon: Tensor, y: Tensor, seen: Tensor) -> Tensor:
    """The non-negative kernel that best blurs the cartoon's edges into the picture's slopes (Cho and Lee 2009)."""
    side, inside = len(kernel), seen & seen.roll((-1, -1), (0, 1))
    edges = rfft2(_strong(_slopes(cartoon), WEAKEST_EDGE**2) * inside)
    slopes = _slopes(y).where(inside, irfft2(edges * transfer, y.shape))
    auto = irfft2(edges.abs().square().sum(0), y.shape)
    cross = irfft2((rfft2(slopes) * edges.conj()).sum(0), y.shape).roll((side // 2,) * 2, (0, 1))[:side, :side]
    lags = torch.arange(side)[:, None] - torch.arange(side)
    normal = auto[lags][:, :, lags].transpose(1, 2).reshape(side**2, -1) + RIDGE * torch.eye(side**2)
    k = ahead = kernel.flatten()
    step = 1 / normal.abs().sum(1).max()
    for weight in itertools.islice(nesterov_weights(), 60):
        k, before = (ahead - step * (normal @ ahead - cross.flatten())).clamp_min(0), k
        ahead = k + weight * (k - before)
    return (k / k.sum()).view(side, side) if k.sum() > 0 else kernel
