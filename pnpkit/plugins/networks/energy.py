"""A U-Net's energy E, and the denoiser D = I - grad E (Hurault et al. 2022).

E is half the squared noise that the U-Net finds, plus soft absolute values of some filters. The first term is nearly
flat along whatever looks like detail, and the second keeps a descent from drifting that way. For any weights every
layer is smooth, E >= 0, and E(a x + b, a sigma) = a^2 E(x, sigma).
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from .network import Denoiser
from .unet import SEEN, Unet

SOFTENING = 0.01
"""Under the root of the gate's norm, which would have a kink at zero."""
RIDGE_WEIGHT = 0.02


def smoothly_gated(h: Tensor) -> Tensor:
    if not h.is_contiguous():  # torch's own convolution has the batch first, and sums are slow across the layout
        return _gated(h.permute(2, 0, 1, 3)).permute(1, 2, 0, 3)
    return _gated(h)


def _gated(h: Tensor) -> Tensor:
    value, gate = h.chunk(2, -1)
    return value * gate * ((h * h).sum(-1, keepdim=True) / h.shape[-1] + SOFTENING).rsqrt()


def _differences() -> Tensor:
    """Between each pixel in the middle of a patch and four of its neighbours: a total variation to start from."""
    filters, middle = [], (SEEN // 2 - 1, SEEN // 2)
    for row, column, (down, across) in itertools.product(middle, middle, [(0, 1), (1, 0), (1, 1), (1, -1)]):
        filters.append(torch.zeros(SEEN, SEEN))
        filters[-1][row, column], filters[-1][row + down, column + across] = -1, 1
        filters[-1] /= down**2 + across**2
    return torch.stack(filters).flatten(1)


class EnergyNetwork(Unet):
    def __init__(self, widths: Sequence[int], blocks: int) -> None:
        super().__init__(widths, blocks)
        self.reach *= 2  # there and back
        self.patch_ridges = nn.Parameter(_differences())
        self.feature_ridges = nn.Parameter(torch.zeros(len(self.patch_ridges), widths[0]))

    def density(self) -> Denoiser:
        """The map to each pixel's share of E."""
        analysed = self.analysis(smoothly_gated)

        def density(x: Tensor, sigma: Tensor) -> Tensor:
            patches, features = analysed(x, sigma)
            ridges = (linear(patches, self.patch_ridges) + linear(features, self.feature_ridges)).to(x.dtype)
            of_cells = ((ridges * ridges + 1).sqrt() - 1).sum(-1).permute(2, 0, 1)
            of_pixels = of_cells[:, :, None, :, None].expand(-1, -1, 2, -1, 2).flatten(3).flatten(1, 2)
            noise = self.noise(features, x).to(x.dtype)
            total = noise * noise / 2 + RIDGE_WEIGHT / 4 * of_pixels[:, None, : x.shape[2], : x.shape[3]]
            return sigma.view(-1, 1, 1, 1) ** 2 * total

        return density

    def denoiser(self) -> Denoiser:
        density = self.density()

        def denoise(x: Tensor, sigma: Tensor) -> Tensor:
            is_differentiated = torch.is_grad_enabled()
            with torch.enable_grad():
                point = x if x.requires_grad else x.detach().requires_grad_()
                (gradient,) = torch.autograd.grad(density(point, sigma).sum(), point, create_graph=is_differentiated)
            return x - gradient

        return denoise
