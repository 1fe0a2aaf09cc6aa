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
from torch.nn.functional import conv2d, interpolate, pad

from ...solvers.acceleration import nesterov_weights
from .kernel_evidence import Evidence
from .kernel_likelihood import Quadratic, busiest, periodic, transfer_of
from .kernel_shapes import pieces
from .kernel_spectrum import is_sharp, noise_of
from .kernels import elliptical

LARGEST = 384
"""The side of the part of a picture that is looked at."""
COARSEST, FIRST_WIDTH = 9, 1.2
"""In pixels of the coarsest scale: the kernel's largest side, and the width of the Gaussian that it starts as."""
ROUNDS, FITTING_STEPS = 12, 25
"""The rounds at each scale, and the gradient steps on the kernel in each."""
EDGE_COSTS, WEAKEST_EDGE = (1e-2, 1.5e-3), 0.04
RIDGE, SMOOTHNESS = 0.01, 0.03
"""The costs of the kernel's squared entries and slopes, over the power of the cartoon's edges."""
SOFTENING, FAINTEST = 0.6, (0.1, 0.03)
"""After a blur of this width, the entries under a share of the peak are dropped, as are the pieces under twice that
share of the largest. The first share loses a shake's faint stretches and the second lets haze in, so both are tried."""


def first_kernel(picture: Tensor, side: int) -> Tensor:
    """From a (height, width) picture to a (side, side) kernel."""
    y = busiest(picture.cpu(), LARGEST)
    if side == 1 or y.std() <= 1e-6 * y.abs().max() or is_sharp(y):
        return elliptical(torch.zeros(2, 2), side).to(picture)
    y = ((y - y.mean()) * (0.22 / y.std())).float()  # the contrast that the constants are for
    evidence = Evidence(y / y.std(), side, noise_of(y[None, None]) / float(y.std()))
    kernels = (_coarse_to_fine(y[None, None], side, faintest) for faintest in FAINTEST)
    return max(kernels, key=evidence.credit).to(picture)


def _laplacian(like: Tensor) -> Tensor:
    down, across = torch.fft.fftfreq(len(like))[:, None], torch.fft.rfftfreq(like.shape[1])
    return 4 * ((math.pi * down).sin().square() + (math.pi * across).sin().square())


def _coarse_to_fine(y: Tensor, side: int, faintest: float) -> Tensor:
    sides = [side]
    while sides[-1] > COARSEST:
        sides.append(int(sides[-1] / 1.4) | 1)
    kernel = elliptical(FIRST_WIDTH * sides[-1] / COARSEST * torch.eye(2), sides[-1])
    weights = iter(np.geomspace(*EDGE_COSTS, ROUNDS * len(sides)))
    for size in reversed(sides):
        small = interpolate(y, [max(2, round(n * size / side)) for n in y.shape[2:]], mode="bilinear", antialias=True)
        picture, seen = periodic(small[0, 0], size + 2)
        kernel = _centred(interpolate(kernel[None, None], (size, size), mode="bilinear")[0, 0])
        for weight in itertools.islice(weights, ROUNDS):
            transfer = transfer_of(kernel, picture.shape)
            cartoon = _cartoon(picture, transfer, float(weight))
            # Beyond the border the fit stands in for the picture, so that nothing need be assumed there.
            picture = picture.where(seen, irfft2(rfft2(cartoon) * transfer, picture.shape))
            kernel = _centred(_without_strays(_fitted(kernel, transfer, cartoon, picture, seen), faintest))
    return kernel


def _slopes(x: Tensor) -> Tensor:
    return torch.stack([x.roll(-1, 0) - x, x.roll(-1, 1) - x])


def _strong(slopes: Tensor, least_square: float) -> Tensor:
    return slopes * (slopes.square().sum(0) > least_square)


def _cartoon(y: Tensor, transfer: Tensor, weight: float) -> Tensor:
    """Deblurs with a cost on the number of edges, by half-quadratic splitting (Xu et al. 2011)."""
    laplacian = _laplacian(y)
    data, power, x, coupling = transfer.conj() * rfft2(y), transfer.abs().square(), y, 2 * weight
    while coupling < 1e2:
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
    """The smooth, non-negative kernel that best blurs the cartoon's edges into the picture's (Cho and Lee 2009)."""
    inside = seen & seen.roll((-1, -1), (0, 1))
    edges = rfft2(_strong(_slopes(cartoon), WEAKEST_EDGE**2) * inside)
    power = edges.abs().square().sum(0)
    if not power.any():
        return kernel
    cost = power.mean() * (RIDGE + SMOOTHNESS * _laplacian(y))
    residual = rfft2((irfft2(edges * transfer, y.shape) - _slopes(y)) * inside)
    misfit = Quadratic.of_spectra(kernel, (residual * edges.conj()).sum(0) + cost * transfer, power + cost, y.shape)
    k = ahead = kernel
    step = 1 / misfit.eigenvalues.max()
    for weight in itertools.islice(nesterov_weights(), FITTING_STEPS):
        k, before = (ahead - step * (misfit.gradient + misfit.curved(ahead - kernel))).clamp_min(0), k
        ahead = k + weight * (k - before)
    return k if k.any() else kernel


def _without_strays(kernel: Tensor, faintest: float) -> Tensor:
    soft = conv2d(kernel[None, None], elliptical(SOFTENING * torch.eye(2), 5)[None, None], padding=2)[0, 0]
    shares = pieces(soft, faintest, gap=0)
    return kernel * (shares >= 2 * faintest * shares.max())
