"""A first estimate of a picture's blur kernel.

Minimising over image and kernel together favours no blur at all (Levin et al. 2009). So a Gaussian blur is read
off by a network, and any other is fitted to a cartoon of the picture, whose edges are sharp by construction.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import avg_pool2d, interpolate, pad

from ...registry import BuildContext
from ...solvers.acceleration import nesterov_weights
from ..networks import BUNDLED
from ..networks.network import Denoiser
from ..networks.stored import shared_network
from .kernels import elliptical

LARGEST, SMALLEST_GAUGED = 384, 44
"""The side of the part of a picture that is looked at, and the least that the network takes."""
SOFTNESS, MOST_NEGATIVE = 0.16, 0.005
"""On scikit-image's photographs: the variance in square pixels that the network reads too much, and a share of
pixels that the true kernel stays below."""
ROUNDS = 12
"""At each scale."""
EDGE_COSTS, WEAKEST_EDGE, RIDGE = (1e-2, 8e-4), 0.04, 1.0
SPECKLE, FAINTEST = 0.05, 0.04
"""As shares of the kernel's peak: the noise that is taken out of each fit, and the entries that are dropped."""


def kernel_estimator(ctx: BuildContext, side: int) -> Callable[[Tensor], Tensor]:
    """From a (1, 1, height, width) picture to a (1, 1, side, side) kernel."""
    gauge, denoise = (shared_network(ctx, BUNDLED[name]).denoiser() for name in ("blur_gauge", "kernel"))

    def estimate(picture: Tensor) -> Tensor:
        y = _busiest(picture.cpu())
        if side == 1 or y.std() == 0:
            return elliptical(torch.zeros(2, 2), side).to(picture)[None, None]
        light = y[0, 0].float()
        y = ((y - y.mean()) * (0.22 / y.std())).float()  # the contrast that the constants below are for
        if min(y.shape[2:]) >= SMALLEST_GAUGED:
            views = [((), 1), ((2,), -1), ((3,), -1), ((2, 3), 1)]
            readings = [gauge(y.flip(axes), y.new_zeros(1))[0] * y.new_tensor([1, 1, sign, 1]) for axes, sign in views]
            yy, xx, xy, odds = torch.stack(readings).mean(0).tolist()
            if odds > 0:
                return _plausible(torch.tensor([[yy, xy], [xy, xx]]), light, side).to(picture)[None, None]
        return _coarse_to_fine(y, side, denoise).to(picture)[None, None]

    return estimate


def _plausible(spread: Tensor, y: Tensor, side: int) -> Tensor:
    """That Gaussian less a photograph's own softness, narrowed until undoing it needs no negative light."""
    widths, axes = torch.linalg.eigh(spread)
    widths, picture = (widths.clamp_min(0).square() - SOFTNESS).clamp_min(0).sqrt(), _periodic(y, side)[0]
    for share in np.geomspace(1, 0.4, 16):
        kernel = elliptical(axes * (float(share) * widths) @ axes.T, side)
        if y.min() < -0.1 * y.max() or _negative_share(picture, kernel, y.shape) <= MOST_NEGATIVE:
            break
    return kernel


def _negative_share(y: Tensor, kernel: Tensor, size: torch.Size) -> float:
    """Of a Wiener estimate's pixels, those clearly below zero."""
    transfer = _transfer(kernel, y)
    sharp = irfft2(rfft2(y) * transfer.conj() / (transfer.abs().square() + 0.01 * _laplacian(y)), y.shape)
    return float((sharp[: size[0], : size[1]] < -0.05 * y.max()).float().mean())


def _transfer(kernel: Tensor, like: Tensor) -> Tensor:
    side = len(kernel)
    return rfft2(pad(kernel, (0, like.shape[1] - side, 0, len(like) - side)).roll((-(side // 2),) * 2, (0, 1)))


def _laplacian(like: Tensor) -> Tensor:
    down, across = torch.fft.fftfreq(len(like))[:, None], torch.fft.rfftfreq(like.shape[1])
    return 4 * ((math.pi * down).sin().square() + (math.pi * across).sin().square())


def _busiest(y: Tensor) -> Tensor:
    height, width = (min(LARGEST, side) for side in y.shape[2:])
    if (height, width) == y.shape[2:]:
        return y
    energy = avg_pool2d(
        pad(y.diff(dim=2)[..., 1:].square() + y.diff(dim=3)[:, :, 1:].square(), (0, 1, 0, 1)), (height, width), 64
    )
    row, column = divmod(int(energy.argmax()), energy.shape[3])
    return y[..., 64 * row : 64 * row + height, 64 * column : 64 * column + width]


def _coarse_to_fine(y: Tensor, side: int, denoise: Denoiser) -> Tensor:
    sides = [side]
    while sides[-1] > 5:
        sides.append(int(sides[-1] / 1.4) | 1)
    kernel = elliptical(0.7 * torch.eye(2), sides[-1])
    weights = iter(np.geomspace(*EDGE_COSTS, ROUNDS * len(sides)))
    for size in reversed(sides):
        small = interpolate(y, [max(2, round(n * size / side)) for n in y.shape[2:]], mode="bilinear", antialias=True)
        picture, seen = _periodic(small[0, 0], size)
        kernel = _centred(interpolate(kernel[None, None], (size, size), mode="bilinear")[0, 0])
        for weight in itertools.islice(weights, ROUNDS):
            transfer = _transfer(kernel, picture)
            cartoon = _cartoon(picture, transfer, float(weight))
            # Beyond the border the fit stands in for the picture, so that nothing need be assumed there.
            picture = picture.where(seen, irfft2(rfft2(cartoon) * transfer, picture.shape))
            kernel = _fitted(kernel, transfer, cartoon, picture, seen)
            kernel = denoise(kernel[None, None], SPECKLE * kernel.max()[None])[0, 0]
            kernel = _centred(kernel.where(kernel > FAINTEST * kernel.max(), 0))
    return kernel


def _periodic(y: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """With a ramp from each border round to the opposite one, and the mask of the picture itself."""
    seen, picture = torch.ones_like(y), y
    for axis, n in enumerate(y.shape):
        shares = torch.linspace(0, 1, next_fast_len(n + 2 * side, real=True) - n + 2)[1:-1].unsqueeze(1 - axis)
        picture = torch.cat([picture, picture.narrow(axis, n - 1, 1).lerp(picture.narrow(axis, 0, 1), shares)], axis)
    return picture, pad(seen, (0, picture.shape[1] - y.shape[1], 0, len(picture) - len(y))) > 0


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
