"""Priors from the weights that `pnpkit train` writes."""

import copy
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ...accel.cuda_graphs import CudaGraphed
from ...accel.layer import Activation
from ...accel.precision import bfloat16_pays_off, full_precision
from ...accel.tiles import in_tiles
from ...core.bounds import Bounds
from ...core.errors import InputError
from ...core.prior import Prior
from ...core.structure import Averaged, Differentiable
from ...registry import BuildContext
from ..networks import BUNDLED, AveragedConfig, DncnnNetworkConfig
from ..networks.card import require_card
from ..networks.energy import EnergyNetwork
from ..networks.network import Denoiser, Network
from ..networks.stored import shared_network
from ..networks.unet import Unet
from .convolutional import ConvPrior
from .dncnn import StoredLayers
from .energies import FrozenDensity, NetworkGradientStep
from .levelled import AtLevel

ROUGH_REACH = 32
"""What lies further away than this changes a U-Net's output by less than bfloat16's rounding does."""


class Frozen:
    """A network's map, on whatever device and in whatever precision it is called."""

    def __init__(self, network: Network) -> None:
        self.network, self._maps = network, dict[tuple[torch.device, torch.dtype], Denoiser]()

    def __call__(self, x: Tensor, sigma: float | Tensor, reach: int | None = None) -> Tensor:
        """A tensor has the level of each image. Tiles overlap by `reach`, and are exact by default."""
        if (key := (x.device, x.dtype)) not in self._maps:
            with torch.inference_mode(False), full_precision():
                self._maps[key] = CudaGraphed(copy.deepcopy(self.network).to(*key).denoiser())

        planes, halo = x.reshape(-1, 1, *x.shape[2:]), (min(reach or self.network.reach, self.network.reach),) * 2
        if isinstance(sigma, Tensor):  # complex images come as two batches
            levels = sigma.view(1, -1, 1).expand(len(x) // len(sigma), -1, x.shape[1]).flatten()
        else:
            levels = planes.new_full((len(planes),), sigma)
        return in_tiles(self._maps[key], planes, 1, halo, self.network.period, levels).view(x.shape)

    def in_bfloat16(self, x: Tensor, sigma: float | Tensor) -> Tensor:
        """Only the noise that the network finds is rounded. The image keeps its digits."""
        with torch.autocast(x.device.type, torch.bfloat16):
            return self(x, sigma, ROUGH_REACH)


class NetworkPrior(AtLevel):
    local = per_image = grey = True

    def __init__(self, network: Frozen, sigma: float, theta: float | None = None) -> None:
        super().__init__(network, sigma, network.network.period)
        self.theta = theta
        if theta is not None:
            self.bounds = Bounds(lipschitz=1.0, alpha=2 * theta, averaged=theta)

    def structure(self) -> Averaged | Differentiable:
        return Differentiable() if self.theta is None else Averaged(self.theta)


def frozen(ctx: BuildContext, file: Path) -> Frozen:
    network = shared_network(ctx, file)
    return ctx.once(("frozen", file), lambda: Frozen(network))


def load_energy(ctx: BuildContext, file: Path, sigma: float | None, views: int, teacher: Path | None) -> Prior:
    """`teacher` runs the warm-up of a descent, which it does better than the energy and in half the time."""
    network = shared_network(ctx, file)
    if not isinstance(network, EnergyNetwork):
        raise InputError(f"{file} holds no energy; train one with network: energy, or use the prior learned")
    level = sigma or ctx.once(("card", file), lambda: require_card(file)).sigma or ctx.schedule().level
    assert level is not None
    prior = NetworkGradientStep(ctx.once(("density", file), lambda: FrozenDensity(network)), level, views)
    if teacher and not sigma and ctx.conditions().is_minimised:
        prior.denoiser = of_warm_up = frozen(ctx, teacher)
        prior.rough = rough_form(ctx, of_warm_up)
    return prior


def load_learned(ctx: BuildContext, file: Path, sigma: float | None) -> Prior:
    ctx.weights(file)  # which explains a file that cannot be read
    card = ctx.once(("card", file), lambda: require_card(file))
    if isinstance(card.network, DncnnNetworkConfig):
        if sigma:
            raise InputError(f"{file.name} is a DnCNN, which takes no sigma; remove it, or wrap the prior in scaled")
        chain = ctx.once(("chain", file), lambda: StoredLayers(ctx, file).chain(Activation("relu")))
        return ConvPrior(chain, skip=1.0, gain=-1.0)
    theta = card.network.theta if isinstance(card.network, AveragedConfig) else None
    if level := sigma or card.sigma:
        return _network_prior(ctx, file, level, theta)
    schedule = ctx.schedule(is_averaged=theta is not None)
    assert schedule.level is not None
    prior = _network_prior(ctx, file, schedule.level, theta)
    if schedule.pace and file == BUNDLED["learned"]:
        prior.paced = _network_prior(ctx, BUNDLED["unrolled"], schedule.level)
    return prior


def _network_prior(ctx: BuildContext, file: Path, level: float, theta: float | None = None) -> NetworkPrior:
    prior = NetworkPrior(network := frozen(ctx, file), level, theta)
    prior.rough = rough_form(ctx, network)
    return prior


def rough_form(ctx: BuildContext, network: Frozen) -> Callable[[Tensor, float], Tensor] | None:
    """The network in bfloat16, where that is quicker and the spec has not asked for float64."""
    suits = isinstance(network.network, Unet) and ctx.dtype == torch.float32
    return network.in_bfloat16 if suits and bfloat16_pays_off(ctx.device) else None
