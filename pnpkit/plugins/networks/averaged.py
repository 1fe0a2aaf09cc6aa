"""A denoiser that is averaged whatever its weights.

Each layer is h <- h - 2 W' T^-1 clip(W h). With a diagonal T >= W W' it is nonexpansive (Araujo et al. 2023,
theorem 1), since clip has slopes in [0, 1]. Gershgorin's discs give such a T from the filters alone, for the
convolution on the whole plane; on an image, W is a submatrix of that, so T serves every size. The image enters
as one channel among zeros and leaves as that channel, and neither step can lengthen a difference.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, hardtanh, pad

from .network import Denoiser, Network, random_weight

PACE = 5
"""A factor on the logarithms, which must move further in training than the filters do."""


class ConvexStep(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = random_weight(width, width, 3, 3)
        self.log_limit = nn.Parameter(torch.full((width,), -2.5 / PACE))
        self.log_disc = nn.Parameter(torch.zeros(width))
        with torch.no_grad():
            self.weight[:, 0] *= width**0.5

    def filters(self) -> tuple[Tensor, Tensor]:
        """W and 2 T^-1 W, each scaled by the limits of clip so that those become 1."""
        # Filters that are blind to a constant image make the map commute with offsets.
        on_image = self.weight[:, :1]
        weight = torch.cat([on_image - on_image.mean((2, 3), keepdim=True), self.weight[:, 1:]], dim=1)
        discs = (PACE * self.log_disc).exp()
        bound = (conv2d(weight, weight, padding=2).abs().sum((2, 3)) @ discs / discs).clamp_min(1e-12)
        weight, limit = weight * bound.rsqrt().view(-1, 1, 1, 1), (PACE * self.log_limit).exp().view(-1, 1, 1, 1)
        forth, back = weight / limit, 2 * weight * limit
        return forth.contiguous(memory_format=torch.channels_last), back.contiguous(memory_format=torch.channels_last)


class AveragedNetwork(Network):
    def __init__(self, width: int, depth: int, theta: float) -> None:
        super().__init__()
        self.width, self.theta, self.reach = width, theta, 2 * depth
        self.chain = [ConvexStep(width) for _ in range(depth)]
        self.steps = nn.ModuleList(self.chain)

    def denoiser(self) -> Denoiser:
        filters = [step.filters() for step in self.chain]

        def denoise(x: Tensor, sigma: Tensor) -> Tensor:
            if min(x.shape[2:]) < 3:
                return x
            unit = sigma.view(-1, 1, 1, 1)
            image = (x - x.mean((2, 3), keepdim=True)) / unit  # the offset would only cost digits
            h = pad(image, (0, 0, 0, 0, 0, self.width - 1)).contiguous(memory_format=torch.channels_last)
            for forth, back in filters:
                h = h - conv_transpose2d(hardtanh(conv2d(h, forth)), back)
            return x + self.theta * unit * (h[:, :1] - image)

        return denoise
