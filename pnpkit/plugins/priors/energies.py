"""Priors that are the gradient step on an energy: the bundled network's, a user's own, and deepinv's."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...accel.precision import full_precision
from ...accel.tiles import in_tiles
from ...core.energy import Energy, Viewed, differentiating, is_differentiated
from ...core.prior import Prior
from ...core.structure import Differentiable
from ...core.tensors import flat
from ..networks.energy import EnergyNetwork
from ..networks.network import Denoiser
from .levelled import AtLevel


class GradientStep(Prior):
    per_image = True

    def __init__(self, energy: Energy, views: int = 1) -> None:
        self.energy: Energy = averaged(energy, views)

    def denoise(self, x: Tensor) -> Tensor:
        return _step(self.energy, x)


class GradientStepAtLevel(AtLevel):
    """The stages of a warm-up take one view each, so only the final prior is averaged."""

    per_image = True

    def __init__(self, energy_at: Callable[[float], Energy], sigma: float, views: int = 1, period: int = 1) -> None:
        super().__init__(lambda x, level: _step(energy_at(level), x), sigma, period)
        self.energy: Energy = averaged(energy_at(sigma), views)

    def denoise(self, x: Tensor) -> Tensor:
        return _step(self.energy, x)


class NetworkGradientStep(GradientStepAtLevel):
    local = grey = True

    def __init__(self, network: "FrozenDensity", sigma: float, views: int) -> None:
        super().__init__(partial(NetworkEnergy, network), sigma, views, network.network.period)

    def structure(self) -> Differentiable:
        return Differentiable()


def _step(energy: Energy, x: Tensor) -> Tensor:
    return x - energy.value_and_gradient(x)[1]


def averaged(energy: Energy, views: int) -> Energy:
    return energy if views == 1 else Viewed(energy, [partial(_view, k) for k in range(views)], 1 / views)


def _view(number: int, x: Tensor) -> Tensor:
    """The first eight are the turns and mirrors of the square. Each further eight are shifted by one more pixel."""
    shift = number // 8
    turned = (x.mT if number // 4 % 2 else x).rot90((0, 2, 1, 3)[number % 4], (-2, -1))
    return pad(turned, (shift, shift, shift, shift), mode="replicate") if shift else turned


@dataclass(frozen=True)
class FunctionEnergy(Energy):
    """A function of x, or of x and sigma. It sees one image at a time, so it may sum over the batch too."""

    function: Callable[..., Any]
    sigma: float | None = None

    def value(self, x: Tensor) -> Tensor:
        arguments = () if self.sigma is None else (self.sigma,)
        values = [self.function(image, *arguments) for image in x.split(1)]
        if not isinstance(values[0], Tensor) or values[0].numel() != 1:
            return values[0]  # for `value_and_gradient` to explain
        return torch.cat([value.reshape(1) for value in values])


def is_gradient_step(model: object) -> bool:
    """Whether it is deepinv's GSPnP, which GSDRUNet returns. A subclass may have another map."""
    return f"{type(model).__module__}.{type(model).__name__}" == "deepinv.models.GSPnP.GSPnP"


def potential(model: Any, x: Tensor, sigma: float) -> Tensor:
    """That of deepinv's GSPnP, whose own is summed in float32 and takes a root only to square it."""
    return model.alpha * _total((x - model.student_grad(x, sigma)) ** 2) / 2


def _total(density: Tensor) -> Tensor:
    # Near a stationary point the changes in E are below the resolution of a float32 sum.
    return flat(density).sum(1, dtype=torch.float64)


class FrozenDensity:
    """Each pixel's share of a network's energy, on whatever device and in whatever precision it is called."""

    def __init__(self, network: EnergyNetwork) -> None:
        self.network, self._maps = network, dict[tuple[torch.device, torch.dtype], Denoiser]()

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        if (key := (x.device, x.dtype)) not in self._maps:
            with torch.inference_mode(False), full_precision():
                self._maps[key] = copy.deepcopy(self.network).to(*key).density()
        return self._maps[key](x, x.new_full((len(x),), sigma))


@dataclass(frozen=True)
class NetworkEnergy(Energy):
    """The sum over the image's channels."""

    density: FrozenDensity
    sigma: float

    def value(self, x: Tensor) -> Tensor:
        return _total(self.density(_planes(x), self.sigma).reshape(x.shape))

    def value_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if is_differentiated(x):
            return super().value_and_gradient(x)

        def both(tile: Tensor) -> Tensor:
            with differentiating(tile) as point:
                density = self.density(point, self.sigma)
                return torch.cat([density.detach(), *torch.autograd.grad(density.sum(), point)], dim=1)

        network = self.density.network
        density, gradient = in_tiles(both, _planes(x), 2, (network.reach,) * 2, network.period).unbind(1)
        return _total(density.reshape(x.shape)), gradient.reshape(x.shape)


def _planes(x: Tensor) -> Tensor:
    return x.reshape(-1, 1, *x.shape[-2:])
