"""A network that reads the extent of the blur off a picture."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, gelu, linear

from .network import Denoiser, Network, random_weight


class BlurGauge(Network):
    """Four numbers for each picture: the kernel's spread (yy, xx, xy), and the log odds that it is Gaussian.

    The spread is the square root of the kernel's covariance, in pixels.
    """

    STRIDES = (2, 1, 2, 1, 2, 1)

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width, width, 2 * width, 2 * width, 3 * width, 3 * width]
        first = random_weight(width, 1, 6, 6, gain=3.0)
        self.filters = nn.ParameterList(
            [first, *(random_weight(b, a, 3, 3, gain=1.5) for a, b in itertools.pairwise(widths))]
        )
        self.biases = nn.ParameterList(torch.zeros(count) for count in widths)
        self.hidden, self.read = random_weight(4 * width, 3 * width), random_weight(4, 4 * width, gain=0.3)
        self.hidden_bias, self.offset = (
            nn.Parameter(torch.zeros(4 * width)),
            nn.Parameter(torch.tensor([1.5, 1.5, 0, 0])),
        )

    def denoiser(self) -> Denoiser:
        first, *others = self.filters
        filters = [first - first.mean((2, 3), keepdim=True), *others]

        def gauge(x: Tensor, sigma: Tensor) -> Tensor:
            slopes = (x[..., 2:, 2:] - x[..., :-2, 2:]).square() + (x[..., 2:, 2:] - x[..., 2:, :-2]).square()
            h = (x - x.mean((2, 3), keepdim=True)) / slopes.mean((2, 3), keepdim=True).sqrt().clamp_min(1e-30)
            for weight, bias, stride in zip(filters, self.biases, self.STRIDES, strict=True):
                h = gelu(conv2d(h.contiguous(memory_format=torch.channels_last), weight, bias, stride))
            # Edges say more than flat parts do, so the scale of the mean is dropped.
            pooled = h.mean((2, 3))
            pooled = pooled * (pooled.square().mean(1, keepdim=True) + 1e-8).rsqrt()
            return linear(gelu(linear(pooled, self.hidden, self.hidden_bias)), 0.3 * self.read, self.offset)

        return gauge
