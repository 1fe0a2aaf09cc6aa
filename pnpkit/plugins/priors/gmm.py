"""The exact MMSE denoiser of a mixture of Gaussians N(m_j, s_j I)."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ...core.errors import InputError, times
from ...core.mmse import Tweedie
from ...core.prior import Prior
from ...core.tensors import Constant, Shape


class GaussianMixture(Prior):
    per_image = True

    def __init__(
        self, means: Tensor, variances: Sequence[float], weights: Sequence[float], sigma: float, shape: Shape
    ) -> None:
        count, entries = len(means), math.prod(shape)
        if means.is_complex() or means[0].numel() not in (1, entries):
            raise InputError(
                f"the means are {times(means.shape)}; give one real number for each component, or one row of "
                f"{entries} for a {times(shape)} image"
            )
        for name, values in (("variances", variances), ("weights", weights)):
            if len(values) not in (1, count):
                raise InputError(f"there are {count} means and {len(values)} {name}; give one, or one for each")
        self.sigma, self.local = sigma, means[0].numel() == 1
        spread, share = (torch.tensor(values, dtype=torch.float64).expand(count) for values in (variances, weights))
        self._means, self._total = Constant(means.reshape(count, -1)), Constant(spread + sigma**2)
        dimension = self._means.value.shape[1]
        self._log_scale = Constant(
            (share / share.sum()).log() - dimension / 2 * (2 * math.pi * self._total.value).log()
        )
        self.least_slope = float((spread / self._total.value).min())
        self.regulariser = Tweedie(self)

    def denoise(self, x: Tensor) -> Tensor:
        return self.linearised(x)[0]

    def log_density(self, z: Tensor) -> Tensor:
        return self._components(z)[1].logsumexp(2).sum(1, dtype=torch.float64)

    def linearised(self, z: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """D* = sum w_j u_j, and J* = (sum w_j k_j) I + Cov_w(u) / sigma^2 (P2-H)."""
        offsets, logs = self._components(z)
        w, k = logs.softmax(2)[..., None], (1 - self.sigma**2 / self._total.like(z))[:, None]
        u = self._means.like(z) + k * offsets
        mean = (w * u).sum(2, keepdim=True)

        def jacobian(v: Tensor) -> Tensor:
            v, apart = v.reshape(mean.shape), u - mean
            return (w * (k * v + apart * (apart * v).sum(3, keepdim=True) / self.sigma**2)).sum(2).reshape(z.shape)

        return mean.reshape(z.shape), jacobian

    def _components(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """z - m_j as (image, draw, component, entry), and the log of each component's share of the density."""
        means = self._means.like(z)
        offsets = z.reshape(len(z), -1, 1, means.shape[1]) - means
        return offsets, self._log_scale.like(z) - offsets.square().sum(3) / (2 * self._total.like(z))
